//! Who may do what with one file or directory, as the kernel decides it.

use std::fmt;

use crate::acl::Acl;

pub const READ: u32 = 0o4;
pub const WRITE: u32 = 0o2;
pub const EXECUTE: u32 = 0o1;
pub const ALL: u32 = READ | WRITE | EXECUTE;
pub const SET_UID: u32 = 0o4000;
pub const SET_GID: u32 = 0o2000;

#[derive(Clone, Debug, PartialEq)]
pub struct Rights {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    pub acl: Option<Acl>,
}

/// `1001:1001 2775`, with a `+` after it if there is an ACL, as `ls` shows one.
impl fmt::Display for Rights {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{} {:04o}{}", self.uid, self.gid, self.mode, if self.acl.is_some() { "+" } else { "" })
    }
}

impl Rights {
    /// The three bits that hold for a process. With no `uid`, it is none that the file names.
    pub fn access(&self, uid: Option<u32>, groups: impl Iterator<Item = u32>) -> u32 {
        if uid == Some(self.uid) {
            return (self.mode >> 6) & ALL;
        }
        // Linux does not look at an ACL whose mask is empty.
        let acl = self.acl.as_ref().filter(|_| self.mask() != 0);
        let of_group = |gid| {
            let as_owning_group = (gid == self.gid).then(|| self.group_bits());
            as_owning_group.into_iter().chain(acl.and_then(|acl| acl.groups.get(&gid).copied()))
        };
        let named = acl.zip(uid).and_then(|(acl, uid)| acl.users.get(&uid).copied());
        let bits = named.or_else(|| groups.flat_map(of_group).reduce(|one, other| one | other));
        bits.map_or(self.other_bits(), |bits| bits & self.mask())
    }

    /// The most that the group, or any entry of an ACL, can have.
    pub fn mask(&self) -> u32 {
        (self.mode >> 3) & ALL
    }

    pub fn group_bits(&self) -> u32 {
        self.acl.as_ref().map_or(ALL, |acl| acl.owning_group) & self.mask()
    }

    pub fn other_bits(&self) -> u32 {
        self.mode & ALL
    }

    /// The group may not write and others may do nothing, as with a key or PostgreSQL's data. Their programs refuse to
    /// start on anything more open.
    pub fn is_private(&self) -> bool {
        self.mode & 0o027 == 0
    }

    /// Whether the group's members would lose something if the entry got another group.
    pub fn favours_its_group(&self) -> bool {
        self.group_bits() & !self.other_bits() != 0
    }

    /// Whether somebody has set the entry up for its group. Root's group is often there by chance.
    pub fn is_shared_with_a_group(&self) -> bool {
        (self.gid != 0 || self.mode & SET_GID != 0) && self.favours_its_group()
    }

    /// With this owner, who gets `bits` on top of the owner's present ones.
    pub fn with_owner(mut self, uid: u32, bits: u32) -> Self {
        self.uid = uid;
        self.mode |= bits << 6;
        self
    }

    /// With this group, which gets `bits` on top of the group's present ones.
    pub fn with_group(mut self, gid: u32, bits: u32) -> Self {
        let mask = self.mask();
        if let Some(acl) = &mut self.acl {
            acl.owning_group |= bits;
            // The mask grows by `bits`. A named entry may hold some of those, which only the old mask kept from it.
            acl.limit_named(mask | !bits);
        }
        self.gid = gid;
        self.mode |= bits << 3;
        self
    }

    /// With an ACL entry for the present group, so that it keeps its rights when the entry gets another.
    pub fn with_group_kept(mut self) -> Self {
        let bits = self.group_bits();
        let acl = self.acl.get_or_insert_with(|| Acl { owning_group: bits, ..Acl::default() });
        *acl.groups.entry(self.gid).or_default() |= bits;
        self
    }

    /// With exactly this mode. Under an ACL, the mode's group bits are the mask. The owning group then gets them too,
    /// and a named entry keeps only what both the old and the new mask allow.
    pub fn with_mode(self, mode: u32) -> Self {
        let (gid, mask) = (self.gid, (mode >> 3) & ALL);
        let mut exact = Self { mode, ..self.with_group(gid, mask) };
        exact.acl.iter_mut().for_each(|acl| acl.limit_named(mask));
        exact
    }
}
