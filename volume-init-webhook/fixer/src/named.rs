//! What an entry becomes where the job names its owner or its mode.

use crate::{
    choice::{Policy, Role, Trust},
    entry::Kind,
    job::Owner,
    place::User,
    rights::Rights,
};

impl Policy<'_> {
    /// The owner that the job names, if this entry is to get it.
    pub fn named_owner(&self, now: &Rights, role: Role) -> Option<Owner> {
        let (owner, users) = (self.owner?, &self.users);
        // Other workloads keep their files on a shared volume.
        if self.is_another_workloads(now, role) && owner.uid != Some(now.uid) {
            return None;
        }
        // A read-only mount needs no new owner if the pod can read it already.
        if users.place.is_read_only() && users.can_use(now, role.kind) {
            return None;
        }
        // One container of the pod does not take the files of another.
        let is_pods = |uid| uid != 0 && users.include(uid);
        if owner.uid.is_some_and(|uid| uid != now.uid && is_pods(uid)) && is_pods(now.uid) {
            return None;
        }
        Some(owner)
    }

    /// Whether the entry is on a shared volume, and is neither root's nor that of whoever had the place.
    pub fn is_another_workloads(&self, now: &Rights, role: Role) -> bool {
        self.trust == Trust::Shared && !role.is_place && now.uid != 0 && now.uid != self.former_owner
    }

    pub fn give_to_named(&self, owner: Owner, now: &Rights, role: Role) -> Rights {
        let (uid, gid) = (owner.uid.unwrap_or(now.uid), owner.gid.unwrap_or(now.gid));
        let keeps_group = self.trust == Trust::Shared && gid != now.gid && now.favours_its_group() && self.has_acls;
        let taken = Rights { uid, gid, ..if keeps_group { now.clone().with_group_kept() } else { now.clone() } };
        // The named owner is one user. The others still get in through `fs_group`, unless another group is named.
        let needs_fs_group = owner.gid.is_none_or(|gid| Some(gid) == self.users.fs_group)
            && !self.is_private(now, role)
            && !self.users.can_use(&taken, role.kind);
        if needs_fs_group { self.with_fs_group(&taken, role) } else { taken }
    }

    /// The mode that the job names for this entry. Below a place it holds only where an administrator vouches.
    pub fn exact_mode(&self, role: Role) -> Option<u32> {
        let is_in_reach = role.is_place || role.is_new || self.trust == Trust::Vouched;
        match role.kind {
            Kind::Directory if is_in_reach => self.modes.directory_mode,
            Kind::File if is_in_reach => self.modes.file_mode,
            _ => None,
        }
    }

    /// Gives `wanted` the exact mode, if any, unless that would harm whoever has set the entry up as it is `now`.
    pub fn with_exact_mode(&self, now: &Rights, wanted: Rights, role: Role) -> Rights {
        let Some(mode) = self.exact_mode(role) else { return wanted };
        let exact = wanted.clone().with_mode(mode);
        let is_harmless = || {
            let is_users_secret = (now.uid != 0 && now.is_private()) || role.inside_private.is_some_and(|uid| uid != 0);
            let narrows_for_a_stranger = now.uid != 0 && !self.users.include(now.uid) && now.mode & !mode & 0o777 != 0;
            let locks_out_a_user = self.users.all.iter().any(|user| self.loses(*user, now, &exact));
            !is_users_secret && !narrows_for_a_stranger && !locks_out_a_user
        };
        let is_due = self.owner.is_some() || self.is_fresh(now, role) || (is_harmless() && !role.is_privileged);
        if is_due { exact } else { wanted }
    }

    fn loses(&self, user: User, before: &Rights, after: &Rights) -> bool {
        // A user whose group is not known may be in the old group, in the new one, or in neither.
        let gids = user.gid.map_or([None, Some(before.gid), Some(after.gid)], |gid| [Some(gid); 3]);
        let access = |gid, rights| self.users.access(User { gid, ..user }, rights);
        gids.into_iter().any(|gid| access(gid, before) & !access(gid, after) != 0)
    }
}
