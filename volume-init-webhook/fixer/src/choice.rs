//! What one entry should become: the ownership rules, numbered as in the manual. Nothing here makes a system call.

use crate::{
    entry::Kind,
    job::Owner,
    modes::Modes,
    rights::{ALL, READ, Rights, SET_GID, SET_UID},
    users::Users,
};

/// All that holds for one place and everything below it.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub users: Users<'a>,
    pub trust: Trust,
    /// The owner that the job names, if any.
    pub owner: Option<Owner>,
    pub modes: Modes,
    /// Who owned the place when the job began.
    pub former_owner: u32,
    /// Whether the file system has POSIX ACLs.
    pub has_acls: bool,
}

/// How sure it is that the data on the volume is meant for these users.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    /// Other workloads may use the volume.
    Shared,
    /// The volume was made for this PVC.
    Own,
    /// An administrator has said that the volume is one workload's.
    Vouched,
}

/// What the choice needs to know of an entry, apart from its rights.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Role {
    pub kind: Kind,
    /// The users mount this very entry. Otherwise it lies below one that they mount.
    pub is_place: bool,
    /// It is a directory that the fixer has just made.
    pub is_new: bool,
    /// It is a directory that holds no data. This is looked up only for places.
    pub is_empty: bool,
    /// It is a program that is setuid, setgid or has capabilities. A change would take that from it.
    pub is_privileged: bool,
    /// The owner of the private directory that it lies in, if any.
    pub inside_private: Option<u32>,
}

impl Policy<'_> {
    /// The rights that the entry is to have: the rules first, then the job's exact mode, if any.
    pub fn choose(&self, now: &Rights, role: Role) -> Rights {
        let mut wanted = self.with_exact_mode(now, self.apply_rules(now, role), role);
        // The next start must find nothing to do, but a change can make another rule hold. For example, a private file
        // whose exact mode is 0644 is no longer private, and so gets `fs_group`. An empty directory 0:7 that gets
        // `fs_group` then counts as root's, and so gets the pod's user. One more round settles both.
        if wanted != *now && (role.is_empty || self.exact_mode(role).is_some()) {
            wanted = self.with_exact_mode(&wanted, self.apply_rules(&wanted, role), role);
        }
        // Whoever can write a set-id program, or becomes its owner, must not get its former owner's rights by it.
        if role.kind != Kind::Directory && wanted != *now {
            wanted.mode &= !(SET_UID | SET_GID);
        }
        wanted
    }

    /// By rule 2, only the first and the last step can give data another owner, and somebody has asked for those.
    fn apply_rules(&self, now: &Rights, role: Role) -> Rights {
        if let Some(owner) = self.named_owner(now, role) {
            return self.give_to_named(owner, now, role);
        }
        if self.is_fresh(now, role) {
            return self.give_fresh_directory(now, role);
        }
        let shared = if self.needs_fs_group(now, role) { self.with_fs_group(now, role) } else { now.clone() };
        match self.heir_of_root(&shared, role) {
            Some(uid) => Rights { uid, ..shared },
            None => shared,
        }
    }

    /// Whether rule 1 holds: the directory is empty and root's, as a provisioner, kubelet or the fixer makes it. kubelet
    /// gives a `local` PV the pod's `fsGroup` before the fixer runs, so that group counts as root's too.
    pub fn is_fresh(&self, rights: &Rights, role: Role) -> bool {
        let is_roots = rights.uid == 0 && (rights.gid == 0 || Some(rights.gid) == self.users.fs_group);
        role.is_new || (role.is_empty && is_roots)
    }

    /// Whether the entry is private, or lies in a private directory. A fresh one has nothing to keep private.
    pub fn is_private(&self, rights: &Rights, role: Role) -> bool {
        (rights.is_private() || role.inside_private.is_some()) && !self.is_fresh(rights, role)
    }

    /// Rule 1. A program such as PostgreSQL must own its directory. But git refuses to let root work in one that is
    /// another user's, so beside root the application becomes the owner only if it cannot write otherwise.
    fn give_fresh_directory(&self, now: &Rights, role: Role) -> Rights {
        let place = self.users.place;
        if place.writers.is_empty() && self.users.can_use(now, role.kind) {
            return now.clone();
        }
        let still_roots = self.let_users_in(now, role);
        let Some((user, uid)) = self.users.application().and_then(|user| Some((user, user.uid?))) else {
            return still_roots;
        };
        if place.writers.is_empty() || (place.root_writes && self.users.is_served((user, ALL), &still_roots)) {
            return still_roots;
        }
        let mut owned = now.clone().with_owner(uid, ALL);
        if place.root_writes {
            // Root without capabilities is bound by modes, and must not lose the directory.
            owned = owned.with_group(now.gid, ALL);
        } else if !now.favours_its_group() && self.users.fs_group.is_none() {
            owned.gid = user.gid.unwrap_or(now.gid);
        }
        let owned = self.let_users_in(&owned, role);
        let locks_root_out = self.users.unserved(&owned, role.kind).any(|(user, _)| user.uid == Some(0));
        if locks_root_out { still_roots } else { owned }
    }

    /// Opens an empty directory to the users who do not own it.
    fn let_users_in(&self, now: &Rights, role: Role) -> Rights {
        let (need, read) = (self.users.need(role.kind), role.kind.bits_to_read());
        let shared = self.users.group_for(now).and_then(|gid| self.with_group(now, gid, need, role));
        let shared = shared.unwrap_or_else(|| now.clone());
        if self.users.place.readers.iter().all(|reader| self.users.is_served((*reader, read), &shared)) {
            return shared;
        }
        // A reader shares no group with the writers. There is no data yet, so all may be let in to read.
        Rights { mode: shared.mode | read, ..shared.clone() }.with_group(shared.gid, read)
    }

    /// Rules 3 and 4.
    fn needs_fs_group(&self, now: &Rights, role: Role) -> bool {
        let is_in_reach = role.is_place || self.trust != Trust::Shared;
        let may_be_the_images = now.uid != 0 && self.users.have_an_unknown();
        let is_protected = self.is_private(now, role) || role.is_privileged || may_be_the_images;
        is_in_reach && !is_protected && !self.users.can_use(now, role.kind)
    }

    /// What kubelet does: the entry gets `fs_group`, and that group and the owner may write. Unchanged where the pod has
    /// no `fs_group`, or the present group would lose by it.
    pub fn with_fs_group(&self, now: &Rights, role: Role) -> Rights {
        let need = self.users.need(role.kind);
        let shared = self.users.fs_group.and_then(|gid| self.with_group(now, gid, need, role));
        shared.map_or_else(|| now.clone(), |shared| shared.with_owner(now.uid, need))
    }

    /// Gives the entry the group `gid` with `bits`. `None` if its present group would lose rights by that.
    fn with_group(&self, now: &Rights, gid: u32, bits: u32, role: Role) -> Option<Rights> {
        let is_directory = role.kind == Kind::Directory;
        let mut shared = now.clone();
        if gid != now.gid && now.favours_its_group() {
            // An ACL entry keeps the old group's rights to this entry, but not to the files that other workloads will
            // make in it, which inherit a directory's group.
            let is_teams = is_directory && !role.is_new && self.trust == Trust::Shared && now.is_shared_with_a_group();
            if is_teams || !self.has_acls {
                return None;
            }
            shared = shared.with_group_kept();
        }
        shared.mode |= if is_directory { SET_GID } else { 0 };
        // The new group's members counted as "others" until now, and must keep what those may do.
        Some(shared.with_group(gid, bits | now.other_bits()))
    }

    /// On a volume that an administrator vouches for, the user who gets an entry of root's that is still unusable.
    fn heir_of_root(&self, rights: &Rights, role: Role) -> Option<u32> {
        // Root is among the users if it runs without capabilities, and would then lose its files.
        if self.trust != Trust::Vouched || rights.uid != 0 || role.is_privileged || self.users.include(0) {
            return None;
        }
        let heir = match role.inside_private {
            None | Some(0) => self.users.application()?.uid?,
            Some(owner) => owner,
        };
        self.users.unserved(rights, role.kind).any(|(user, _)| user.uid == Some(heir)).then_some(heir)
    }

    /// Whether the walk goes into a directory that was `before` and is `after`. What the users cannot list is reported
    /// as a whole, since the names in it are not theirs to learn.
    pub fn enters(&self, before: &Rights, after: &Rights, role: Role) -> bool {
        let list = role.kind.bits_to_read();
        self.users.are_none()
            || self.named_owner(before, role).is_some()
            || self.users.needs(role.kind).any(|(user, _)| self.users.is_served((user, list), after))
    }

    /// Whether the entry is another user's and kept from these users, so that a change could show them data.
    pub fn is_closed_to_users(&self, now: &Rights, role: Role) -> bool {
        let can_read = |(user, _)| self.users.access(user, now) & READ != 0;
        let is_readable = now.other_bits() & READ != 0 || self.users.needs(role.kind).any(can_read);
        let is_no_secret = if now.uid == 0 { role.is_empty } else { self.users.include(now.uid) };
        !is_no_secret && (now.is_private() || !is_readable)
    }
}
