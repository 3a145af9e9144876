//! Counts the fixer's work, and puts its first failure into words.

use std::{
    ffi::{CStr, OsStr},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use common::values::text;
use rustix::io::Errno;

use super::entry::Failure;

/// By then the cause is the volume, not a file, and a large share would take an hour to fail in full.
const MOST_FAILURES: u64 = 100;

#[derive(Default)]
pub struct Report {
    checked: AtomicU64,
    changed: AtomicU64,
    failed: AtomicU64,
    first_failure: OnceLock<String>,
}

impl Report {
    pub fn count(&self, checked: u64) {
        self.checked.fetch_add(checked, Relaxed);
    }

    /// Takes the outcome for one entry: whether it was written to, or how that failed.
    pub fn note(&self, folder: &OwnedFd, name: &CStr, outcome: Result<bool, Failure>) {
        match outcome {
            Ok(true) => drop(self.changed.fetch_add(1, Relaxed)),
            // Other pods may be using the volume, and deleting or replacing entries.
            Ok(false) | Err((_, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => {}
            Err((action, errno)) => {
                self.failed.fetch_add(1, Relaxed);
                self.first_failure.get_or_init(|| {
                    let folder =
                        std::fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd())).unwrap_or_default();
                    explain(action, folder.join(OsStr::from_bytes(name.to_bytes())).components().as_path(), errno)
                });
            }
        }
    }

    pub fn has_failures(&self) -> bool {
        self.failed.load(Relaxed) > 0
    }

    pub fn is_hopeless(&self) -> bool {
        self.failed.load(Relaxed) >= MOST_FAILURES
    }

    pub fn progress(&self) -> String {
        // Workers report what they checked only after each batch.
        let changed = self.changed.load(Relaxed);
        format!("checked {} entries, changed {changed}", self.checked.load(Relaxed).max(changed))
    }

    pub fn finish(&self, path: &Path) -> Result<String, String> {
        let Some(failure) = self.first_failure.get() else {
            return Ok(format!("{}: {}", path.display(), self.progress()));
        };
        let end = if self.is_hopeless() { ", and stopped" } else { "" };
        Err(format!("{failure} ({}, failed on {}{end})", self.progress(), self.failed.load(Relaxed)))
    }
}

pub fn explain(action: &str, path: &Path, errno: Errno) -> String {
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
        Errno::NOSYS => "The fixer needs Linux 4.11 or later, and /proc.",
        Errno::NOENT | Errno::NOTDIR | Errno::LOOP => "Give a folder that exists and is not a symlink.",
        _ => "Check the volume and its server.",
    };
    format!("cannot {action} {:?}: {errno}. {remedy}", text::shorten(&path.to_string_lossy(), 500))
}
