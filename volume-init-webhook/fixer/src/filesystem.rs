//! What the volume's file system is, and what it can do.

use std::os::fd::OwnedFd;

use rustix::{fs, io};

use crate::{acl, entry};

/// What `statfs` calls ext2 to ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs, ramfs and overlayfs.
const LOCAL: [u32; 9] =
    [0xEF53, 0x5846_5342, 0x9123_683E, 0x2FC1_2FC1, 0xF2F5_2010, 0xCA45_1A4E, 0x0102_1994, 0x8584_58F6, 0x794C_7630];
pub const NFS: u32 = 0x6969;

/// False for NFS, FUSE and any type that is not listed above, since other machines may use those too.
pub fn is_local(top: &OwnedFd) -> bool {
    LOCAL.iter().any(|magic| has_type(top, *magic))
}

pub fn has_type(file: &OwnedFd, magic: u32) -> bool {
    // The field's type differs from one architecture to the next, and only its low half counts.
    fs::fstatfs(file).is_ok_and(|stat| i128::from(magic) == i128::from(stat.f_type) & 0xFFFF_FFFF)
}

/// The size of a directory's ACL. The error `NODATA` says that it has none, but could have.
pub fn acl_size(directory: &OwnedFd) -> io::Result<usize> {
    fs::getxattr_query(entry::proc_path(directory), acl::ATTRIBUTE)
}
