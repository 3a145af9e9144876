//! The work on one entry: read it, choose, change, and report what stays unusable.

use std::{
    collections::BTreeSet,
    ffi::{CStr, OsStr},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use crate::{
    advice::Examination,
    batch::Batch,
    change::{Change, Made},
    choice::{Policy, Scope},
    entry::{self, Entry},
    job::Job,
    outcome::{Step, Why},
    progress::Progress,
    rights::{Rights, SET_UID},
    users::{Kind, Role},
};

/// What holds for the whole of one run.
pub struct Context<'a> {
    pub job: &'a Job,
    pub progress: &'a Progress,
    pub device: (u32, u32),
    /// The top directory, as `/proc` names it.
    pub top_path: PathBuf,
    /// The job runs on the node, on a shared volume, and may not take private data.
    pub guards_private_data: bool,
    /// The inodes of other volumes' top directories.
    pub other_volumes: BTreeSet<u64>,
    /// The inodes of the places that are done. A walk from a place above does not decide about them again.
    pub done: BTreeSet<u64>,
    /// The inodes of the directories that this run has made. They are no data.
    pub made: BTreeSet<u64>,
}

/// Visits the entries below one place.
pub struct Visitor<'a> {
    pub context: &'a Context<'a>,
    pub policy: Policy<'a>,
    /// Otherwise it only reports.
    pub may_change: bool,
}

/// A directory to go into.
pub struct Subdirectory {
    pub directory: OwnedFd,
    pub inode: u64,
    /// For the roles of its entries.
    pub inside_private: Option<u32>,
}

/// One worker's counts. Adding each entry to the shared ones would pass their cache line from core to core.
#[derive(Default)]
pub struct Counts {
    pub checked: u64,
    pub changed: u64,
}

impl Context<'_> {
    fn path(&self, directory: &OwnedFd, name: &CStr) -> PathBuf {
        let directory = entry::path(directory);
        let inside = directory.strip_prefix(&self.top_path).unwrap_or(Path::new(""));
        inside.join(OsStr::from_bytes(name.to_bytes())).components().collect()
    }

    pub fn fail(&self, directory: &OwnedFd, name: &CStr, step: Step, errno: Errno) {
        self.progress.fail(step, errno, || self.path(directory, name));
    }

    pub fn leave(&self, directory: &OwnedFd, name: &CStr, why: Why) {
        self.progress.leave(why, || self.path(directory, name).to_string_lossy().into_owned());
    }

    pub fn flush(&self, counts: &mut Counts) {
        let Counts { checked, changed } = std::mem::take(counts);
        self.progress.count(checked, changed);
    }

    /// A directory that cannot be read counts as full.
    pub fn is_empty(&self, directory: &OwnedFd) -> bool {
        let Ok((reopened, _)) = entry::open_directory(directory, c".") else { return false };
        loop {
            match Batch::read(&reopened, |name, inode| !self.job.excludes(name) && !self.made.contains(&inode)) {
                Ok((batch, Some(_))) if batch.len() == 0 => {}
                read => return read.is_ok_and(|(batch, _)| batch.len() == 0),
            }
        }
    }

    /// Makes a change, unless this is a dry run.
    pub fn make(&self, change: &Change) -> Made {
        if self.job.dry_run {
            return Made { has_set_owner: true, ..Made::default() };
        }
        let made = change.make(self.job.on_node.is_some());
        if made.has_set_mode && change.is_exact {
            self.progress.note_mode_set();
        }
        if made.is_hard_linked {
            self.leave(change.directory, change.name, Why::HardLink);
        }
        made
    }
}

/// Capabilities take a call to find, so they are not looked for on the users' own files, which never change owner.
pub fn is_privileged(policy: &Policy, directory: &OwnedFd, name: &CStr, entry: &Entry) -> bool {
    let Rights { uid, mode, .. } = entry.rights();
    let may_have_capabilities = mode & 0o111 != 0 && policy.scope == Scope::Own && !policy.users.include(uid);
    entry.kind == Some(Kind::File)
        && (mode & SET_UID != 0 || (may_have_capabilities && entry::has_capabilities(directory, name)))
}

impl Visitor<'_> {
    /// Handles one entry, and returns it if it is a directory to go into.
    pub fn visit(
        &self,
        parent: &OwnedFd,
        name: &CStr,
        inside_private: Option<u32>,
        counts: &mut Counts,
    ) -> Option<Subdirectory> {
        let context = self.context;
        // A sample is taken where root may well be squashed. What root cannot read there is no failure of the job.
        let fail = |step, errno: &Errno| {
            if self.may_change {
                context.fail(parent, name, step, *errno);
            }
        };
        let is_ours = |entry: &Entry| {
            let is_on_volume = !entry.is_foreign(context.device);
            let is_other_volume = is_on_volume && context.other_volumes.contains(&entry.inode);
            if is_other_volume && self.may_change {
                context.leave(parent, name, Why::OtherVolume);
            }
            is_on_volume && !is_other_volume && !context.done.contains(&entry.inode)
        };
        let entry = Entry::at(parent, name).inspect_err(|errno| fail(Step::Stat, errno)).ok().filter(is_ours)?;
        counts.checked += 1;
        let mut role = Role { kind: entry.kind?, inside_private, ..Role::default() };
        if role.kind != Kind::Directory {
            if !self.policy.is_settled(&entry.rights(), role) {
                role.is_privileged = is_privileged(&self.policy, parent, name, &entry);
                self.handle(parent, name, entry, role, counts);
            }
            return None;
        }
        let (directory, entry) = match entry::open_directory(parent, name) {
            Ok(opened) => Some(opened).filter(|(_, entry)| is_ours(entry))?,
            Err(errno) => {
                fail(Step::Open, &errno);
                (!self.may_change).then(|| self.handle(parent, name, entry, role, counts));
                return None;
            }
        };
        let rights = entry.rights();
        role.is_empty = rights.uid == 0 && rights.other_bits() == 0 && context.is_empty(&directory);
        let (before, after) = self.handle(&directory, c".", entry, role, counts)?;
        let inside_private = self.inside_private(&after, role);
        self.policy.enters(&before, &after, role).then_some(Subdirectory {
            directory,
            inode: entry.inode,
            inside_private,
        })
    }

    /// For the entries of a directory that has `rights`.
    pub fn inside_private(&self, rights: &Rights, role: Role) -> Option<u32> {
        let is_private = rights.is_private() && self.policy.is_private(rights, role);
        is_private.then_some(rights.uid).or(role.inside_private)
    }

    /// Returns the rights before and after, unless the entry is withheld.
    fn handle(
        &self,
        directory: &OwnedFd,
        name: &CStr,
        entry: Entry,
        role: Role,
        counts: &mut Counts,
    ) -> Option<(Rights, Rights)> {
        let change = self.decide(directory, name, entry, role)?;
        let made = if change.is_needed() { self.context.make(&change) } else { Made::default() };
        counts.changed += u64::from(made.has_set_owner || made.has_set_mode);
        match made.failure {
            Some((step, errno)) => self.context.fail(directory, name, step, errno),
            None => self.report_if_unusable(directory, name, &change.wanted, role),
        }
        Some((change.now, change.wanted))
    }

    /// `None` if the entry is withheld.
    pub fn decide<'e>(&self, directory: &'e OwnedFd, name: &'e CStr, entry: Entry, role: Role) -> Option<Change<'e>> {
        let policy = &self.policy;
        let choose =
            |now: &Rights| if self.may_change || role.is_place { policy.choose(now, role) } else { now.clone() };
        let mut now = entry.rights();
        let mut wanted = choose(&now);
        // A place goes into the record, so its ACL is always read.
        if (role.is_place && policy.has_acls) || policy.depends_on_acl(&now, &wanted, role) {
            now.acl = entry::read_acl(directory, name);
            if now.acl.is_some() {
                wanted = choose(&now);
            }
        }
        // Without a change to a closed directory, a named owner or a named walk would still go into it.
        let touches =
            wanted != now || (role.kind == Kind::Directory && self.may_change && policy.enters(&now, &now, role));
        if self.context.guards_private_data && touches && policy.is_closed_to_users(&now, role) {
            self.context.leave(directory, name, Why::PrivateData);
            return None;
        }
        Some(Change { directory, name, entry, now, wanted, is_exact: policy.exact_mode(role).is_some() })
    }

    pub fn report_if_unusable(&self, directory: &OwnedFd, name: &CStr, rights: &Rights, role: Role) {
        let examination =
            Examination { job: self.context.job, policy: &self.policy, rights, role, walks: self.may_change };
        if let Some(unusable) = examination.unusable() {
            self.context.leave(directory, name, Why::Unusable(unusable));
        }
    }
}
