//! One file or directory as it is on the disk.

use std::{
    ffi::CStr,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::PathBuf,
};

use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, StatxAttributes, StatxFlags},
    io,
};

use crate::rights::{EXECUTE, READ, Rights, WRITE};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Directory,
    File,
    /// A pipe or a socket.
    Channel,
    Symlink,
}

impl Kind {
    pub fn bits_to_read(self) -> u32 {
        match self {
            Self::Directory => READ | EXECUTE,
            Self::File | Self::Channel => READ,
            Self::Symlink => 0,
        }
    }

    pub fn bits_to_write(self) -> u32 {
        if self == Self::Symlink { 0 } else { self.bits_to_read() | WRITE }
    }
}

#[derive(Clone, Copy)]
pub struct Entry {
    /// `None` for a device node. Whoever opened one could read the node's disks, so those are never changed.
    pub kind: Option<Kind>,
    pub device: (u32, u32),
    pub inode: u64,
    uid: u32,
    gid: u32,
    mode: u32,
    is_mount: bool,
    /// It is no directory, and has more than one name.
    pub is_hard_linked: bool,
}

impl Entry {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, c"")
    }

    pub fn at(directory: impl AsFd, name: &CStr) -> io::Result<Self> {
        Self::read(directory, name, AtFlags::empty())
    }

    /// As the server has it, whatever the kernel's cache says.
    pub(crate) fn uncached(directory: impl AsFd, name: &CStr) -> io::Result<Self> {
        Self::read(directory, name, AtFlags::STATX_FORCE_SYNC)
    }

    fn read(directory: impl AsFd, name: &CStr, sync: AtFlags) -> io::Result<Self> {
        let mut flags = sync | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        // This flag costs the kernel an extra read, so it is set only for an empty name.
        flags.set(AtFlags::EMPTY_PATH, name.is_empty());
        let identity = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::NLINK;
        let stat = fs::statx(directory, name, flags, identity | StatxFlags::MODE | StatxFlags::UID | StatxFlags::GID)?;
        let kind = match FileType::from_raw_mode(stat.stx_mode.into()) {
            FileType::Directory => Some(Kind::Directory),
            FileType::RegularFile => Some(Kind::File),
            FileType::Fifo | FileType::Socket => Some(Kind::Channel),
            FileType::Symlink => Some(Kind::Symlink),
            _ => None,
        };
        Ok(Self {
            kind,
            is_hard_linked: kind != Some(Kind::Directory) && stat.stx_nlink > 1,
            device: (stat.stx_dev_major, stat.stx_dev_minor),
            inode: stat.stx_ino,
            uid: stat.stx_uid,
            gid: stat.stx_gid,
            mode: u32::from(stat.stx_mode) & 0o7777,
            is_mount: stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
        })
    }

    pub fn is_directory(&self) -> bool {
        self.kind == Some(Kind::Directory)
    }

    /// Another file may have taken a name since it was last looked at.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.inode, self.kind) == (other.inode, other.kind)
    }

    /// A bind mount can have the volume's own device. On overlayfs, files do not have their directory's.
    pub fn is_foreign(&self, device: (u32, u32)) -> bool {
        self.is_mount || (self.is_directory() && self.device != device)
    }

    /// Without the ACL, which takes another call.
    pub fn rights(&self) -> Rights {
        Rights { uid: self.uid, gid: self.gid, mode: self.mode, acl: None }
    }
}

/// Holds on to whatever has this name now, also a symlink or what root may not read.
pub fn pin(directory: &OwnedFd, name: &CStr) -> io::Result<(OwnedFd, Entry)> {
    let pinned = fs::openat(directory, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    Entry::of(&pinned).map(|entry| (pinned, entry))
}

pub(crate) fn open_directory(parent: &OwnedFd, name: &CStr) -> io::Result<(OwnedFd, Entry)> {
    let directory = fs::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    Entry::of(&directory).map(|entry| (directory, entry))
}

/// Where an open file is now. This is for messages only: the answer may be out of date at once.
pub(crate) fn path(file: &OwnedFd) -> PathBuf {
    std::fs::read_link(proc_path(file)).unwrap_or_default()
}

/// The name by which calls that take no descriptor reach an open file.
pub(crate) fn proc_path(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
