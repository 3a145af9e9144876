//! What holds for the whole of one run, and how an entry gets into its outcome and its log.

use std::{
    collections::BTreeSet,
    ffi::{CStr, OsStr},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use crate::{
    entry,
    job::Job,
    outcome::{Failure, Step, Why},
    progress::Progress,
    rights::Rights,
};

/// So many changes are logged. A million lines would take longer than the work, and fill the node's disk.
const MOST_LOGGED: u64 = 1000;

/// Is told an entry's path, what it was and what it is.
pub type Log<'a> = &'a (dyn Fn(&str, &Rights, &Rights) + Sync);

pub struct Context<'a> {
    pub job: &'a Job,
    pub progress: &'a Progress,
    pub log: Log<'a>,
    pub device: (u32, u32),
    /// The top directory, as `/proc` names it.
    pub top_path: PathBuf,
    /// The file system is no server's.
    pub is_local: bool,
    pub has_acls: bool,
    /// The inodes of other volumes' top directories.
    pub other_volumes: BTreeSet<u64>,
    /// The inodes of the places that are done. A walk from a place above does not decide about them again.
    pub done: BTreeSet<u64>,
}

impl Context<'_> {
    /// Whether the volume was made for these users alone.
    pub fn is_own(&self) -> bool {
        self.job.exclusive && self.is_local
    }

    /// On the node the job has rights that its users could never get, and does not use them to open others' secrets.
    pub fn guards_private_data(&self) -> bool {
        !self.is_own() && self.job.on_node.as_ref().is_some_and(|on_node| !on_node.takes_private_data)
    }

    fn path(&self, directory: &OwnedFd, name: &CStr) -> String {
        let directory = entry::path(directory);
        let inside = directory.strip_prefix(&self.top_path).unwrap_or(Path::new(""));
        let path: PathBuf = inside.join(OsStr::from_bytes(name.to_bytes())).components().collect();
        path.to_string_lossy().into_owned()
    }

    pub fn leave(&self, directory: &OwnedFd, name: &CStr, why: Why) {
        self.progress.leave(why, || self.path(directory, name));
    }

    /// For a call that was not to change the entry.
    pub fn fail(&self, directory: &OwnedFd, name: &CStr, step: Step, errno: Errno) {
        if has_vanished(errno) {
            return;
        }
        self.progress.count_refusal();
        let failure = Failure { step, errno, wanted: None };
        // A server that squashes root keeps it out of the users' private directories, which need nothing from it.
        let is_squashed = !self.is_local && (step, errno) == (Step::Read, Errno::ACCESS);
        self.leave(directory, name, if is_squashed { Why::Refused(failure) } else { Why::Failed(failure) });
    }

    pub fn note_change(&self, directory: &OwnedFd, name: &CStr, before: &Rights, after: &Rights) {
        if self.progress.count_change() <= MOST_LOGGED {
            (self.log)(&self.path(directory, name), before, after);
        }
    }
}

/// Other pods may be using the volume, and deleting or replacing entries. That is no failure.
pub fn has_vanished(errno: Errno) -> bool {
    matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
}
