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
        // In a pod with several users, naming one of them does not give it the files of the others. If the named owner is
        // none of the pod's users, there is no such division to keep.
        let is_pods_user = |uid| uid != 0 && users.include(uid);
        let names_another_of_the_pod = owner.uid.is_some_and(|uid| uid != now.uid && is_pods_user(uid));
        if is_pods_user(now.uid) && names_another_of_the_pod {
            return None;
        }
        Some(owner)
    }

    /// Whether the entry is on a shared volume, and is neither root's nor that of whoever had the place.
    pub fn is_another_workloads(&self, now: &Rights, role: Role) -> bool {
        self.trust == Trust::Shared && !role.is_place && now.uid != 0 && now.uid != self.former_owner
    }

    /// Sets the owner and the group that are named, and lets the pod's other users in.
    pub fn give_to_named(&self, owner: Owner, now: &Rights, role: Role) -> Rights {
        let (uid, gid) = (owner.uid.unwrap_or(now.uid), owner.gid.unwrap_or(now.gid));
        // Only on a shared volume may the old group be another workload's. An ACL entry then keeps its rights.
        let old_group_would_lose = gid != now.gid && now.favours_its_group();
        let old_group_gets_acl = old_group_would_lose && self.trust == Trust::Shared && self.has_acls;
        let taken = Rights { uid, gid, ..if old_group_gets_acl { now.clone().with_group_kept() } else { now.clone() } };
        let keeps_its_privilege = role.is_privileged && taken == *now;
        // The named owner is one user. The others still get in through `fs_group`, unless another group is named.
        let needs_fs_group = owner.gid.is_none_or(|gid| Some(gid) == self.users.fs_group)
            && !self.is_private(now, role)
            && !keeps_its_privilege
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

    /// Gives `wanted` the exact mode, if any. Where an owner is named, or the directory is fresh, it always holds. On
    /// other data it holds only if it does no harm.
    pub fn with_exact_mode(&self, now: &Rights, wanted: Rights, role: Role) -> Rights {
        let Some(mode) = self.exact_mode(role) else { return wanted };
        let exact = wanted.clone().with_mode(mode);
        let always_holds = self.owner.is_some() || self.is_fresh(now, role);
        if always_holds || !self.would_harm(now, mode, &exact, role) { exact } else { wanted }
    }

    /// Whether `mode`, with which the entry becomes `exact`, would undo what somebody has set up.
    fn would_harm(&self, now: &Rights, mode: u32, exact: &Rights, role: Role) -> bool {
        let is_users_secret = (now.uid != 0 && now.is_private()) || role.inside_private.is_some_and(|uid| uid != 0);
        let is_a_strangers = now.uid != 0 && !self.users.include(now.uid);
        let takes_bits_away = now.mode & !mode & 0o777 != 0;
        let locks_out_a_user = self.users.all.iter().any(|user| self.loses(*user, now, exact));
        role.is_privileged || is_users_secret || (is_a_strangers && takes_bits_away) || locks_out_a_user
    }

    fn loses(&self, user: User, before: &Rights, after: &Rights) -> bool {
        // A user whose group is not known may be in the old group, in the new one, or in neither.
        let gids = user.gid.map_or([None, Some(before.gid), Some(after.gid)], |gid| [Some(gid); 3]);
        let access = |gid, rights| self.users.access(User { gid, ..user }, rights);
        gids.into_iter().any(|gid| access(gid, before) & !access(gid, after) != 0)
    }
}
