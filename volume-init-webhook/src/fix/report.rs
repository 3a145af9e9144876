//! Counts the fixer's work, and puts its first failure into words.

use std::{
    ffi::{CStr, OsStr},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use common::values::text;
use rustix::io::{self, Errno};

use super::entry::proc_path;

/// By then the cause is the volume, not a file, and a large share would take an hour to fail in full.
const MOST_FAILURES: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Look,
    Open,
    Read,
    Return,
    Make,
    Chown,
    Chmod,
}

#[derive(Default)]
pub struct Report {
    checked: AtomicU64,
    changed: AtomicU64,
    failed: AtomicU64,
    is_stopped: AtomicBool,
    has_set_a_mode: AtomicBool,
    /// Of the failures, those to change an owner.
    refused_owners: AtomicU64,
    first_failure: OnceLock<String>,
    /// What was left undone on purpose, although the pod may need it.
    first_remark: OnceLock<String>,
}

impl Report {
    pub fn count(&self, checked: u64) {
        self.checked.fetch_add(checked, Relaxed);
    }

    pub fn count_change(&self) {
        self.changed.fetch_add(1, Relaxed);
    }

    /// Takes the result of one step on `name` in `folder`, and returns whether it worked.
    pub fn note(&self, folder: &OwnedFd, name: &CStr, step: Step, result: io::Result<()>) -> bool {
        match result {
            Ok(()) if step == Step::Chmod => self.has_set_a_mode.store(true, Relaxed),
            Ok(()) => {}
            Err(errno) => self.fail(folder, name, step, errno),
        }
        result.is_ok()
    }

    pub fn fail(&self, folder: &OwnedFd, name: &CStr, step: Step, errno: Errno) {
        // Other pods may be using the volume, and deleting or replacing entries.
        if matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::LOOP) {
            return;
        }
        self.failed.fetch_add(1, Relaxed);
        self.refused_owners.fetch_add(u64::from(step == Step::Chown), Relaxed);
        self.first_failure.get_or_init(|| {
            let folder = std::fs::read_link(proc_path(folder)).unwrap_or_default();
            explain(step, folder.join(OsStr::from_bytes(name.to_bytes())).components().as_path(), errno)
        });
    }

    /// The pod starts all the same, even under `--on-error=fail`: it may well work as it is.
    pub fn remark(&self, remark: impl FnOnce() -> String) {
        self.first_remark.get_or_init(remark);
    }

    pub fn has_remark(&self) -> bool {
        self.first_remark.get().is_some()
    }

    pub fn has_failures(&self) -> bool {
        self.failed.load(Relaxed) > 0
    }

    /// Ends the run early, as SIGTERM would.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// A server that refuses every new owner and takes modes is worth the whole walk.
    pub fn is_hopeless(&self) -> bool {
        let excused = if self.has_set_a_mode.load(Relaxed) { self.refused_owners.load(Relaxed) } else { 0 };
        self.is_stopped() || self.failed.load(Relaxed) >= MOST_FAILURES + excused
    }

    pub fn progress(&self) -> String {
        // Workers report what they checked only after each batch.
        let changed = self.changed.load(Relaxed);
        format!("checked {} entries, changed {changed}", self.checked.load(Relaxed).max(changed))
    }

    /// Every message about something left undone starts with "cannot".
    pub fn finish(&self, path: &Path) -> Result<String, String> {
        let Some(failure) = self.first_failure.get() else {
            return Ok(match self.first_remark.get() {
                Some(remark) => format!("{remark} ({})", self.progress()),
                None => format!("{}: {}", path.display(), self.progress()),
            });
        };
        let failed = self.failed.load(Relaxed);
        let only_owners_failed = self.has_set_a_mode.load(Relaxed) && failed == self.refused_owners.load(Relaxed);
        let modes = if only_owners_failed { " The modes were set." } else { "" };
        let end = if self.is_hopeless() { ", and stopped" } else { "" };
        Err(format!("{failure}{modes} ({}, failed on {failed}{end})", self.progress()))
    }
}

pub fn explain(step: Step, path: &Path, errno: Errno) -> String {
    let action = match step {
        Step::Look => "look at",
        Step::Open => "open",
        Step::Read => "read",
        Step::Return => "return to",
        Step::Make => "make",
        Step::Chown => "change the owner of",
        Step::Chmod => "change the mode of",
    };
    let remedy = match errno {
        Errno::PERM | Errno::ACCESS => {
            "On NFS the usual cause is root squash: export with no_root_squash, or set the owner on the server. \
             Elsewhere, the file is immutable or this process is not root."
        }
        Errno::ROFS => "The export or its mount is read-only: make it writable, or mark the pod's volume readOnly.",
        Errno::INVAL => "The server or the user namespace does not know this id: check NFSv4 id mapping.",
        Errno::OPNOTSUPP => "This filesystem has no owners or modes: set them with mount options.",
        Errno::NOSPC | Errno::DQUOT => "The volume or the new owner's quota is full: free some space.",
        Errno::STALE => "The folder was moved, or the export changed on the server: start the pod again.",
        Errno::NAMETOOLONG => "The name is too long, or the folder too deep.",
        Errno::NOSYS => "The fixer needs Linux 4.11 or later, and /proc.",
        Errno::NOENT | Errno::NOTDIR | Errno::LOOP => "Give a folder that exists and is not a symlink.",
        _ => "Check the volume and its server.",
    };
    format!("cannot {action} {:?}: {errno}. {remedy}", text::shorten(&path.to_string_lossy(), 500))
}
