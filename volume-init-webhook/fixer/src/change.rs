//! Takes one entry from the rights it has to those it should have, and judges a refusal.

use std::{ffi::CStr, os::fd::OwnedFd};

use rustix::{
    fs::{self, Access, AtFlags, Gid, Uid},
    io::{self, Errno},
};

use crate::{
    choice::{Policy, Role},
    context::{self, Context},
    entry::Entry,
    filesystem,
    outcome::{Failure, Step, Why},
    pinned::Pinned,
    rights::{Rights, SET_GID},
};

pub struct Change<'a> {
    pub directory: &'a OwnedFd,
    pub name: &'a CStr,
    /// `None` if at most the owner and group change. `chown` can go by name without following a symlink.
    pub pinned: Option<Pinned>,
    pub role: Role,
    pub now: Rights,
    pub wanted: Rights,
}

impl Change<'_> {
    pub fn is_needed(&self) -> bool {
        self.wanted != self.now
    }

    /// Makes the change unless this is a dry run, and notes how that went. Returns the entry's rights afterwards.
    pub fn apply(&mut self, context: &Context, policy: &Policy) -> Rights {
        // On the node the volume is no mount of its own, so a hard link may be a file of the node or of another pod.
        let is_hard_linked = self.pinned.as_ref().is_some_and(|pinned| pinned.entry.is_hard_linked);
        let after = if !self.is_needed() {
            self.now.clone()
        } else if is_hard_linked && context.job.on_node.is_some() {
            context.leave(self.directory, self.name, Why::HardLink);
            self.now.clone()
        } else if context.job.dry_run {
            self.wanted.clone()
        } else {
            self.make(context, policy)
        };
        if after != self.now || self.role.is_new {
            context.note_change(self.directory, self.name, &self.now, &after);
        }
        after
    }

    fn make(&mut self, context: &Context, policy: &Policy) -> Rights {
        let is_exact = policy.exact_mode(self.role).is_some();
        let mut result = self.call(is_exact);
        // Some file systems show that they have no ACLs only when one is set. Nothing has changed yet.
        if let Err((Step::KeepGroup, _)) = result {
            self.wanted = Policy { has_acls: false, ..*policy }.choose(&self.now, self.role);
            result = self.call(is_exact);
        }
        // Whether the file system really does as it is told is checked once for each place.
        if result.is_ok() && !self.role.is_place {
            return self.wanted.clone();
        }
        let Ok(read_back) = Entry::uncached(self.directory, self.name).map(|entry| entry.rights()) else {
            return self.now.clone();
        };
        // Some file systems have no setgid bit, and the users can work without it.
        let essence = |rights: &Rights| (rights.uid, rights.gid, rights.mode & 0o777);
        if essence(&read_back) == essence(&self.wanted) && result.is_ok() {
            return Rights { acl: self.wanted.acl.clone(), ..read_back };
        }
        let after = Rights { acl: self.now.acl.clone(), ..read_back };
        let (step, errno) = result.err().unwrap_or((Step::ReadBack, Errno::OPNOTSUPP));
        if !context::has_vanished(errno) {
            self.report_refusal(context, policy, &after, Failure { step, errno, wanted: Some(self.wanted.clone()) });
        }
        after
    }

    /// In this order nobody loses or gains anything by a run that is cut short: first the ACL entry that keeps the old
    /// group's rights, then the new owner and group, and only then the new bits. `is_exact` says that the job names the
    /// mode, which then holds whichever group the entry has.
    fn call(&self, is_exact: bool) -> Result<(), (Step, Errno)> {
        let Self { now, wanted, .. } = self;
        let Some(pinned) = &self.pinned else {
            return self
                .chown(self.directory, self.name, AtFlags::SYMLINK_NOFOLLOW)
                .map_err(|errno| (Step::Chown, errno));
        };
        let (changes_group, changes_acl) = (wanted.gid != now.gid, wanted.acl != now.acl);
        if changes_group && changes_acl && wanted.acl.as_ref().is_some_and(|acl| acl.groups.contains_key(&now.gid)) {
            pinned.set_acl(&now.clone().with_group_kept()).map_err(|errno| (Step::KeepGroup, errno))?;
        }
        let chowned = self.chown(&pinned.file, c"", AtFlags::EMPTY_PATH).map_err(|errno| (Step::Chown, errno));
        // A server that squashes root refuses chown and may take chmod. The bits that were meant for the new group
        // would then go to the old one, for good.
        let has_group_bits = (wanted.mode ^ now.mode) & (0o070 | SET_GID) != 0 || changes_acl;
        if chowned.is_err() && changes_group && has_group_bits && !is_exact {
            return chowned;
        }
        let acl_set = if changes_acl { pinned.set_acl(wanted) } else { Ok(()) };
        let mode_set =
            acl_set.and_then(|()| if wanted.mode == now.mode { Ok(()) } else { pinned.set_mode(wanted.mode) });
        chowned.and(mode_set.map_err(|errno| (Step::Chmod, errno)))
    }

    fn chown(&self, directory: &OwnedFd, name: &CStr, flags: AtFlags) -> io::Result<()> {
        let uid = Some(self.wanted.uid).filter(|uid| *uid != self.now.uid).map(Uid::from_raw);
        let gid = Some(self.wanted.gid).filter(|gid| *gid != self.now.gid).map(Gid::from_raw);
        if uid.is_none() && gid.is_none() { Ok(()) } else { fs::chownat(directory, name, uid, gid, flags) }
    }

    /// A refusal is a failure only if it plainly keeps the users from working.
    fn report_refusal(&self, context: &Context, policy: &Policy, after: &Rights, failure: Failure) {
        if *after == self.now {
            context.progress.count_refusal();
        }
        let is_usable = !policy.users.are_none() && policy.users.can_use(after, self.role.kind);
        let lacks_exact_mode = policy.exact_mode(self.role).is_some_and(|mode| mode != after.mode);
        if is_usable && (failure.step == Step::ReadBack || (policy.owner.is_none() && !lacks_exact_mode)) {
            return;
        }
        // Somebody who runs the fixer by hand has no users, and wants to know whether the change was made.
        let is_for_a_pod = !context.job.places.is_empty();
        let may_work = is_usable || failure.errno == Errno::ROFS || self.may_map_all_users(context, &failure);
        let why = if is_for_a_pod && may_work { Why::Refused(failure) } else { Why::Failed(failure) };
        context.leave(self.directory, self.name, why);
    }

    /// Whether the pod may work although the change was refused. With `all_squash` or an EFS access point, the server
    /// takes every user for one, who can write and not `chown`. If the fixer can write, so can the pod. This is only a
    /// guess, as the fixer sees the same under root squash on an entry of `nobody`'s.
    fn may_map_all_users(&self, context: &Context, failure: &Failure) -> bool {
        let may_be_the_mapped_users = (self.now.uid, self.now.gid) != (0, 0);
        let can_write = || fs::accessat(self.directory, self.name, Access::WRITE_OK, AtFlags::empty()).is_ok();
        // nfs-ganesha maps the new owner too, and so accepts the call. On FUSE or SMB, that is no sign of mapping.
        let fits_the_server = failure.step != Step::ReadBack || filesystem::has_type(self.directory, filesystem::NFS);
        !context.is_local && fits_the_server && may_be_the_mapped_users && can_write()
    }
}
