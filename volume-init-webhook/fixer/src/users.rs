//! The users of one place, and what each needs of an entry.

use crate::{
    entry::Kind,
    place::{Place, User},
    rights::{ALL, Rights},
};

#[derive(Clone, Copy)]
pub struct Users<'a> {
    pub place: &'a Place,
    /// All who mount any part of the volume.
    pub all: &'a [User],
    pub fs_group: Option<u32>,
    pub supplemental_groups: &'a [u32],
}

impl Users<'_> {
    /// Each writer and reader, with the bits that it needs.
    pub fn needs(&self, kind: Kind) -> impl Iterator<Item = (User, u32)> + Clone {
        let writers = self.place.writers.iter().map(move |user| (*user, kind.bits_to_write()));
        writers.chain(self.place.readers.iter().map(move |user| (*user, kind.bits_to_read())))
    }

    /// The bits that the most demanding user needs.
    pub fn need(&self, kind: Kind) -> u32 {
        if self.place.writers.is_empty() { kind.bits_to_read() } else { kind.bits_to_write() }
    }

    pub fn are_none(&self) -> bool {
        self.place.writers.is_empty() && self.place.readers.is_empty()
    }

    /// The application's user, if the pod says who that is and it is not root.
    pub fn application(&self) -> Option<User> {
        let first = self.place.writers.first().or(self.place.readers.first());
        first.copied().filter(|user| user.uid.is_some_and(|uid| uid != 0))
    }

    /// Whether an image decides who one of them is.
    pub fn have_an_unknown(&self) -> bool {
        self.all.iter().any(|user| user.uid.is_none())
    }

    pub fn include(&self, uid: u32) -> bool {
        self.all.iter().any(|user| user.uid == Some(uid))
    }

    /// The bits that `user` has on an entry.
    pub fn access(&self, user: User, rights: &Rights) -> u32 {
        let groups = self.supplemental_groups.iter().copied().chain(self.fs_group).chain(user.gid);
        rights.access(user.uid, groups)
    }

    /// An owner who has made an entry read-only meant that, and lacks nothing.
    pub fn is_served(&self, (user, need): (User, u32), rights: &Rights) -> bool {
        user.uid == Some(rights.uid) || self.access(user, rights) & need == need
    }

    /// The writers and readers who cannot use an entry, with the bits that they need.
    pub fn unserved(&self, rights: &Rights, kind: Kind) -> impl Iterator<Item = (User, u32)> + Clone {
        self.needs(kind).filter(move |need| !self.is_served(*need, rights))
    }

    pub fn can_use(&self, rights: &Rights, kind: Kind) -> bool {
        self.unserved(rights, kind).next().is_none()
    }

    /// The group through which to let in the writers who cannot use a directory: `fs_group`, or else one that they share.
    pub fn group_for(&self, directory: &Rights) -> Option<u32> {
        let lacking = self.place.writers.iter().filter(|user| !self.is_served((**user, ALL), directory));
        let mut gids = lacking.map(|user| user.gid);
        let shared = gids.next().and_then(|first| {
            let primary = first.filter(|_| gids.all(|gid| gid == first));
            self.supplemental_groups.first().copied().or(primary)
        });
        self.fs_group.or(shared)
    }
}
