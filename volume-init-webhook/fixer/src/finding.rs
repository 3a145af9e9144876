//! Rule 5: what to say of an entry that the users cannot use. The remedy follows from whose the entry is.

use crate::{
    choice::{Policy, Role},
    outcome::{Remedy, Unusable, Why},
    place::User,
    rights::{Rights, WRITE},
};

impl Policy<'_> {
    /// What there is to report of an entry that the job leaves with these rights.
    pub fn finding(&self, rights: &Rights, role: Role) -> Option<Why> {
        let application = self.users.application().and_then(|user| user.uid);
        let unserved = self.users.unserved(rights, role.kind);
        let mut unserved = unserved.filter(|(user, _)| !self.is_denial_intended(*user, rights, role));
        // What a known user cannot use is certain, so it is named first.
        let known = unserved.clone().find(|(user, _)| user.uid.is_some());
        let Some((user, need)) = known.or_else(|| unserved.next()) else {
            let is_kept_for_root = role.is_empty && rights.uid == 0 && self.users.place.root_writes;
            let is_due = is_kept_for_root && !self.users.place.writers.is_empty() && self.owner.is_none();
            return application.filter(|_| is_due).map(Why::RootStaysOwner);
        };

        let named = self.owner.and_then(|owner| owner.uid);
        // What a user has made with the pod's `fs_group` is most likely the image's own, from its last start.
        let is_images = user.uid.is_none() && Some(rights.gid) == self.users.fs_group;
        let is_pods = named == Some(rights.uid) || (rights.uid != 0 && (self.users.include(rights.uid) || is_images));
        let remedy = if rights.gid != 0 && rights.group_bits() & need == need && !self.is_private(rights, role) {
            Remedy::JoinGroup
        } else if is_pods || user.uid == Some(0) {
            Remedy::RunAsOwner
        } else if named.is_some() {
            Remedy::GoDeeper
        } else if rights.uid == 0 {
            Remedy::NameOwner(application)
        } else {
            Remedy::RunAsOrNameOwner(application)
        };
        Some(Why::Unusable(Unusable {
            user,
            is_writer: need & WRITE != 0,
            rights: rights.clone(),
            remedy,
            is_place: role.is_place,
            is_another_workloads: self.is_another_workloads(rights, role),
        }))
    }

    /// Whether it is no fault that `user` cannot use the entry.
    fn is_denial_intended(&self, user: User, rights: &Rights, role: Role) -> bool {
        // Another container of the pod has closed the entry, or a directory above it. A mount reaches past those above.
        let closed_above = role.inside_private.filter(|_| !role.is_place);
        let mut closed_by = rights.is_private().then_some(rights.uid).into_iter().chain(closed_above);
        let is_closed = !role.is_empty && closed_by.any(|uid| self.users.include(uid) && user.uid != Some(uid));
        // The pod does not say which user this image runs as. If the job names a uid that no other container has, take
        // it for that user. If it names only a group, take the user for a member.
        let is_named = self.owner.is_some_and(|owner| match owner.uid {
            Some(uid) => uid == rights.uid && !self.users.include(uid),
            None => owner.gid == Some(rights.gid) && rights.group_bits() & WRITE != 0,
        });
        // A privileged program is there to be run, not written.
        is_closed || role.is_privileged || (user.uid.is_none() && is_named)
    }
}
