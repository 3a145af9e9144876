//! Some names from one directory, kept in one buffer.

use std::{cmp::Reverse, ffi::CStr, mem::MaybeUninit, os::fd::OwnedFd};

use rustix::{fs::RawDir, io};

/// Bytes of directory entries in one batch: about a hundred names.
const SIZE: usize = 4096;

#[derive(Default)]
pub struct Batch {
    /// Each name ends in a NUL.
    names: Vec<u8>,
    /// The inode number of each name that is left, and where the name starts.
    left: Vec<(u64, usize)>,
}

impl Batch {
    /// Reads on in `directory`, and keeps the names that are `is_wanted`.
    /// Also returns the position after this batch, or `None` at the directory's end.
    pub fn read(directory: &OwnedFd, is_wanted: impl Fn(&CStr) -> bool) -> io::Result<(Self, Option<u64>)> {
        let mut buffer = [MaybeUninit::uninit(); SIZE];
        let mut entries = RawDir::new(directory, &mut buffer);
        let (mut batch, mut position) = (Self::default(), None);
        while let Some(entry) = entries.next().transpose()? {
            let name = entry.file_name();
            if name != c"." && name != c".." && is_wanted(name) {
                batch.left.push((entry.ino(), batch.names.len()));
                batch.names.extend_from_slice(name.to_bytes_with_nul());
            }
            position = Some(entry.next_entry_cookie());
            if entries.is_buffer_empty() {
                break;
            }
        }
        // Names come in the order of their hashes. Inodes with near numbers lie together, on disk and in memory.
        batch.left.sort_unstable_by_key(|(inode, _)| Reverse(*inode));
        Ok((batch, position))
    }

    pub fn len(&self) -> usize {
        self.left.len()
    }

    pub fn pop(&mut self) -> Option<&CStr> {
        let (_, start) = self.left.pop()?;
        CStr::from_bytes_until_nul(&self.names[start..]).ok()
    }
}
