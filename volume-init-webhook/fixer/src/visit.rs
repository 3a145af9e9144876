//! The work on one entry: read it, choose, change, and report what stays unusable.

use std::{ffi::CStr, os::fd::OwnedFd};

use rustix::io;

use crate::{
    change::Change,
    choice::{Policy, Role},
    context::Context,
    entry::{self, Entry, Kind},
    filesystem,
    job::Owner,
    outcome::{Step, Why},
    pinned::Pinned,
    rights::{Rights, SET_GID, SET_UID},
};

pub struct Visitor<'a> {
    pub context: &'a Context<'a>,
    pub policy: Policy<'a>,
    /// Otherwise it only reports.
    pub may_change: bool,
}

/// What the entries of a directory take over from it.
#[derive(Clone, Copy, Default)]
pub struct Inside {
    /// The owner of this directory, or of one above it, if that is private.
    pub private_to: Option<u32>,
    /// It has an ACL, so its entries are likely to have one too.
    pub has_acl: bool,
}

/// A directory to go into.
pub struct Subdirectory {
    pub directory: OwnedFd,
    pub inode: u64,
    pub inside: Inside,
}

impl Visitor<'_> {
    /// Handles one entry below a place, adds it to `checked`, and returns it if it is a directory to go into.
    pub fn visit(&self, parent: &OwnedFd, name: &CStr, inside: Inside, checked: &mut u64) -> Option<Subdirectory> {
        let entry =
            self.or_fail(Entry::at(parent, name), parent, name).filter(|entry| self.is_ours(entry, parent, name))?;
        *checked += 1;
        let role = Role { kind: entry.kind?, inside_private: inside.private_to, ..Role::default() };
        // At most starts nearly every file ends here.
        if role.kind != Kind::Directory && !inside.has_acl && self.is_plainly_right(&entry.rights(), role) {
            return None;
        }
        let mut change = self.decide(parent, name, entry, role, inside.has_acl)?;
        let after = self.finish(&mut change);
        if role.kind != Kind::Directory || !self.policy.enters(&change.now, &after, role) {
            return None;
        }
        let (directory, opened) = self.or_fail(entry::open_directory(parent, name), parent, name)?;
        let inside = self.inside(&directory, &after, role);
        let is_the_same = opened.is_same_as(&entry) && !opened.is_foreign(self.context.device);
        is_the_same.then_some(Subdirectory { directory, inode: entry.inode, inside })
    }

    /// What root cannot read is no failure where it would only have looked.
    fn or_fail<T>(&self, result: io::Result<T>, directory: &OwnedFd, name: &CStr) -> Option<T> {
        if let (Err(errno), true) = (&result, self.may_change) {
            self.context.fail(directory, name, Step::Read, *errno);
        }
        result.ok()
    }

    /// Whether the entry is part of this volume, and was not handled as a place of its own.
    fn is_ours(&self, entry: &Entry, directory: &OwnedFd, name: &CStr) -> bool {
        let context = self.context;
        let is_on_volume = !entry.is_foreign(context.device);
        let is_other_volume = is_on_volume && context.other_volumes.contains(&entry.inode);
        if is_other_volume && self.may_change {
            context.leave(directory, name, Why::OtherVolume);
        }
        is_on_volume && !is_other_volume && !context.done.contains(&entry.inode)
    }

    fn is_plainly_right(&self, now: &Rights, role: Role) -> bool {
        let has =
            |owner: Owner| owner.uid.is_none_or(|uid| uid == now.uid) && owner.gid.is_none_or(|gid| gid == now.gid);
        let has_named_owner = self.policy.owner.is_none_or(has);
        has_named_owner && self.policy.exact_mode(role).is_none() && self.policy.users.can_use(now, role.kind)
    }

    pub fn inside(&self, directory: &OwnedFd, rights: &Rights, role: Role) -> Inside {
        Inside {
            private_to: rights.is_private().then_some(rights.uid).or(role.inside_private),
            has_acl: self.policy.has_acls && filesystem::acl_size(directory).is_ok(),
        }
    }

    /// What is to become of an entry. `None` if it has gone, or is withheld.
    ///
    /// Pinning an entry and reading its ACL take longer than all else. So that is done only where it `expects_acl`, or
    /// where the mode alone speaks for a change or a report.
    pub fn decide<'e>(
        &self,
        directory: &'e OwnedFd,
        name: &'e CStr,
        entry: Entry,
        role: Role,
        expects_acl: bool,
    ) -> Option<Change<'e>> {
        let Self { context, policy, .. } = self;
        let now = entry.rights();
        let mut change = Change { directory, name, pinned: None, role, wanted: self.choose(&now, role), now };
        if expects_acl || self.needs_closer_look(&change) {
            // Opening costs a round trip on a server's file system. On the node, a device could be swapped in.
            let may_open = context.is_local && context.job.on_node.is_none() && role.kind != Kind::Channel;
            let pinned = self.or_fail(Pinned::new(directory, name, may_open), directory, name);
            let pinned = pinned.filter(|pinned| pinned.entry.is_same_as(&entry))?;
            change.now = Rights { acl: policy.has_acls.then(|| pinned.acl()).flatten(), ..pinned.entry.rights() };
            let (is_set_id, is_program) = (change.now.mode & (SET_UID | SET_GID) != 0, change.now.mode & 0o111 != 0);
            change.role.is_privileged =
                role.kind == Kind::File && (is_set_id || (is_program && pinned.has_capabilities()));
            change.wanted = self.choose(&change.now, change.role);
            change.pinned = Some(pinned);
        }
        // Even without a change to a closed directory, a named owner would still go into it.
        let goes_in =
            || role.kind == Kind::Directory && self.may_change && policy.enters(&change.now, &change.now, role);
        if context.guards_private_data()
            && (change.is_needed() || goes_in())
            && policy.is_closed_to_users(&change.now, role)
        {
            context.leave(directory, name, Why::PrivateData);
            return None;
        }
        Some(change)
    }

    fn choose(&self, now: &Rights, role: Role) -> Rights {
        if self.may_change { self.policy.choose(now, role) } else { now.clone() }
    }

    fn needs_closer_look(&self, change: &Change) -> bool {
        let Change { now, wanted, role, .. } = change;
        let is_plain_chown = self.policy.named_owner(now, *role).is_some()
            && (wanted.mode, &wanted.acl) == (now.mode, &now.acl)
            && self.context.job.on_node.is_none();
        let would_be_reported =
            || self.policy.finding(wanted, *role).is_some_and(|why| self.context.progress.is_gravest(&why));
        (change.is_needed() && !is_plain_chown) || would_be_reported()
    }

    /// Makes the change, and reports what the users cannot use even so. Returns the entry's rights afterwards.
    pub fn finish(&self, change: &mut Change) -> Rights {
        let after = change.apply(self.context, &self.policy);
        if let Some(why) = self.policy.finding(&after, change.role).filter(|why| self.context.progress.is_gravest(why))
        {
            self.context.leave(change.directory, change.name, why);
        }
        after
    }
}
