//! One file or folder: what it is, what it should be, and the calls that get it there.

use std::{
    ffi::CStr,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

use clap::Args;
use rustix::{
    fs::{self, AtFlags, FileType, Gid, Mode, OFlags, StatxAttributes, StatxFlags, Uid},
    io::{self, Errno},
};

use crate::model::ownership::{parse_directory_mode, parse_file_mode};

/// What could not be done, and why.
pub type Failure = (&'static str, Errno);

#[derive(Clone, Copy)]
pub struct Entry {
    pub kind: FileType,
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    pub device: (u32, u32),
    pub inode: u64,
    is_mount: bool,
}

impl Entry {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, c"")
    }

    pub fn at(folder: impl AsFd, name: &CStr) -> io::Result<Self> {
        let mut flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        // With this flag, the kernel fetches the start of the name once more.
        flags.set(AtFlags::EMPTY_PATH, name.is_empty());
        let fields = StatxFlags::TYPE | StatxFlags::MODE | StatxFlags::UID | StatxFlags::GID | StatxFlags::INO;
        let stat = fs::statx(folder, name, flags, fields)?;
        Ok(Self {
            kind: FileType::from_raw_mode(stat.stx_mode.into()),
            uid: stat.stx_uid,
            gid: stat.stx_gid,
            mode: u32::from(stat.stx_mode) & 0o7777,
            device: (stat.stx_dev_major, stat.stx_dev_minor),
            inode: stat.stx_ino,
            is_mount: stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
        })
    }

    /// A bind mount can have the volume's own device. On overlayfs, files do not have their folder's.
    pub fn is_foreign(&self, device: (u32, u32)) -> bool {
        self.is_mount || (self.kind.is_dir() && self.device != device)
    }
}

#[derive(Args, Default, PartialEq)]
pub struct Goal {
    /// The owner to set
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..i64::from(u32::MAX)))]
    uid: Option<u32>,
    /// The group to set
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..i64::from(u32::MAX)))]
    gid: Option<u32>,
    /// Add the bits that kubelet adds for fsGroup: 0660 on files, 2770 on folders
    #[arg(long)]
    group_writable: bool,
    /// The exact mode of folders, in octal
    #[arg(long, value_name = "MODE", value_parser = parse_directory_mode)]
    directory_mode: Option<u32>,
    /// The exact mode of regular files, in octal
    #[arg(long, value_name = "MODE", value_parser = parse_file_mode)]
    file_mode: Option<u32>,
}

impl Goal {
    fn owns(&self, entry: &Entry) -> bool {
        self.uid.is_none_or(|uid| uid == entry.uid) && self.gid.is_none_or(|gid| gid == entry.gid)
    }

    fn mode(&self, entry: &Entry) -> u32 {
        let (exact, shared) = match entry.kind {
            FileType::Directory => (self.directory_mode, 0o2770),
            FileType::RegularFile => (self.file_mode, 0o660),
            FileType::Fifo | FileType::Socket => (None, 0o660),
            _ => (None, 0),
        };
        exact.unwrap_or(entry.mode | if self.group_writable { shared } else { 0 })
    }

    pub fn is_met(&self, entry: &Entry) -> bool {
        self.owns(entry) && self.mode(entry) == entry.mode
    }

    /// Whether another workload has this top folder: as its owner, or as a group that may write to it.
    pub fn is_taken(&self, top: &Entry) -> bool {
        let by_user = top.uid != 0 && self.uid != Some(top.uid);
        by_user || (top.gid != 0 && self.gid.is_some_and(|gid| gid != top.gid) && top.mode & 0o020 != 0)
    }

    /// Makes `name` in `folder` meet the goal. Returns whether that took a write.
    pub fn apply(&self, folder: BorrowedFd, name: &CStr, entry: &Entry) -> Result<bool, Failure> {
        // Whoever opened a device node could read the node's disks, so those keep their owner.
        if self.is_met(entry) || entry.kind.is_block_device() || entry.kind.is_char_device() {
            return Ok(false);
        }
        if !self.owns(entry) {
            let (uid, gid) = (self.uid.map(Uid::from_raw), self.gid.map(Gid::from_raw));
            fs::chownat(folder, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)
                .map_err(|errno| ("change the owner of", errno))?;
        }
        if self.mode(entry) != entry.mode {
            self.chmod(folder, name).map_err(|errno| ("change the mode of", errno))?;
        }
        Ok(true)
    }

    /// chmod by name follows symlinks, so the entry is pinned first. Its mode is read anew, which leaves out
    /// the set-id bits that the chown has cleared.
    fn chmod(&self, folder: BorrowedFd, name: &CStr) -> io::Result<()> {
        let pinned = fs::openat(folder, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        let entry = Entry::of(&pinned)?;
        if self.mode(&entry) == entry.mode {
            return Ok(());
        }
        // The descriptor is open, so if its name is missing, /proc is. That must not pass for a vanished file.
        fs::chmod(format!("/proc/self/fd/{}", pinned.as_raw_fd()), Mode::from_raw_mode(self.mode(&entry)))
            .map_err(|errno| if errno == Errno::NOENT { Errno::NOSYS } else { errno })
    }
}
