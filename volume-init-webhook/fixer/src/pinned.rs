//! An entry that is held by a descriptor, so that nobody can swap another file or a symlink in for it.
//!
//! An `O_PATH` descriptor holds anything, without opening it. But most calls refuse one, and must go by its name in
//! `/proc`, which takes them twice as long. So an entry is really opened where that is safe and cheap.

use std::{ffi::CStr, os::fd::OwnedFd};

use rustix::{
    fs::{self, Mode, OFlags, XattrFlags},
    io::{self, Errno},
};

use crate::{
    acl::{self, Acl},
    entry::{self, Entry},
    rights::Rights,
};

pub struct Pinned {
    pub file: OwnedFd,
    pub entry: Entry,
    is_open: bool,
}

impl Pinned {
    pub fn new(directory: &OwnedFd, name: &CStr, may_open: bool) -> io::Result<Self> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        if may_open && let Ok(file) = fs::openat(directory, name, flags, Mode::empty()) {
            return Ok(Self { entry: Entry::of(&file)?, file, is_open: true });
        }
        entry::pin(directory, name).map(|(file, entry)| Self { file, entry, is_open: false })
    }

    /// The size of an extended attribute, if the entry has it.
    fn attribute_size(&self, name: &CStr) -> Option<usize> {
        let file = &self.file;
        if self.is_open { fs::fgetxattr_query(file, name) } else { fs::getxattr_query(entry::proc_path(file), name) }
            .ok()
    }

    pub fn has_capabilities(&self) -> bool {
        self.attribute_size(c"security.capability").is_some()
    }

    pub fn acl(&self) -> Option<Acl> {
        let mut bytes = vec![0; self.attribute_size(acl::ATTRIBUTE)?];
        let size = fs::getxattr(entry::proc_path(&self.file), acl::ATTRIBUTE, &mut *bytes).ok()?;
        Acl::parse(&bytes[..size])
    }

    pub fn set_acl(&self, rights: &Rights) -> io::Result<()> {
        let Some(acl) = &rights.acl else { return Ok(()) };
        let (path, bytes) = (entry::proc_path(&self.file), acl.to_bytes(rights.mode));
        fs::setxattr(path, acl::ATTRIBUTE, &bytes, XattrFlags::empty()).map_err(blame_proc)
    }

    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        let (file, mode) = (&self.file, Mode::from_raw_mode(mode));
        if self.is_open { fs::fchmod(file, mode) } else { fs::chmod(entry::proc_path(file), mode).map_err(blame_proc) }
    }
}

/// The descriptor is open, so if its name is missing, `/proc` is. That must not pass for a vanished file.
fn blame_proc(errno: Errno) -> Errno {
    if errno == Errno::NOENT { Errno::NOSYS } else { errno }
}
