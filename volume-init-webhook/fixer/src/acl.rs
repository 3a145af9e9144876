//! A POSIX access ACL, as Linux keeps it in an extended attribute.
//!
//! On a file that has one, the mode's group bits are only a mask. What the file's group may do is in the ACL.

use std::{collections::BTreeMap, ffi::CStr};

pub const ATTRIBUTE: &CStr = c"system.posix_acl_access";

const VERSION: [u8; 4] = 2_u32.to_le_bytes();
const OWNER: u16 = 1;
const NAMED_USER: u16 = 2;
const OWNING_GROUP: u16 = 4;
const NAMED_GROUP: u16 = 8;
const MASK: u16 = 0x10;
const OTHERS: u16 = 0x20;
const NO_ID: u32 = u32::MAX;

/// The entries that the mode does not show. Each has three bits, and the named ones go by id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Acl {
    pub owning_group: u32,
    pub users: BTreeMap<u32, u32>,
    pub groups: BTreeMap<u32, u32>,
}

impl Acl {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut acl = Self::default();
        for [tag_low, tag_high, bits, _, id @ ..] in bytes.strip_prefix(&VERSION)?.as_chunks::<8>().0 {
            let (bits, id) = (u32::from(*bits), u32::from_le_bytes(*id));
            match u16::from_le_bytes([*tag_low, *tag_high]) {
                OWNING_GROUP => acl.owning_group = bits,
                NAMED_USER => drop(acl.users.insert(id, bits)),
                NAMED_GROUP => drop(acl.groups.insert(id, bits)),
                _ => {}
            }
        }
        Some(acl)
    }

    /// The attribute of a file with this mode. The kernel wants the entries in this order.
    pub fn to_bytes(&self, mode: u32) -> Vec<u8> {
        let mut entries = vec![(OWNER, mode >> 6, NO_ID)];
        entries.extend(self.users.iter().map(|(uid, bits)| (NAMED_USER, *bits, *uid)));
        entries.push((OWNING_GROUP, self.owning_group, NO_ID));
        entries.extend(self.groups.iter().map(|(gid, bits)| (NAMED_GROUP, *bits, *gid)));
        entries.extend([(MASK, mode >> 3, NO_ID), (OTHERS, mode, NO_ID)]);
        let mut bytes = VERSION.to_vec();
        for (tag, bits, id) in entries {
            bytes.extend(tag.to_le_bytes());
            bytes.extend(((bits & 7) as u16).to_le_bytes());
            bytes.extend(id.to_le_bytes());
        }
        bytes
    }

    /// Takes all but these bits from the named entries.
    pub fn limit_named(&mut self, bits: u32) {
        for named in self.users.values_mut().chain(self.groups.values_mut()) {
            *named &= bits;
        }
    }
}
