//! Reads a directory a few names at a time.

use std::{
    cmp::Reverse,
    ffi::{CStr, CString},
    mem::MaybeUninit,
    os::fd::OwnedFd,
};

use rustix::{fs::RawDir, io};

/// Bytes of directory entries in one batch: about a hundred names.
const SIZE: usize = 4096;

/// Names, each with its inode number. Take them from the end.
pub type Batch = Vec<(u64, CString)>;

/// Reads on in `directory`, and keeps the names that are `is_wanted`.
/// Also returns the position after this batch, or `None` at the directory's end.
pub fn read(directory: &OwnedFd, is_wanted: impl Fn(&CStr) -> bool) -> io::Result<(Batch, Option<u64>)> {
    let mut buffer = [MaybeUninit::uninit(); SIZE];
    let mut entries = RawDir::new(directory, &mut buffer);
    let (mut batch, mut position) = (Batch::new(), None);
    while let Some(entry) = entries.next().transpose()? {
        let name = entry.file_name();
        if name != c"." && name != c".." && is_wanted(name) {
            batch.push((entry.ino(), name.to_owned()));
        }
        position = Some(entry.next_entry_cookie());
        if entries.is_buffer_empty() {
            break;
        }
    }
    // Names come in the order of their hashes. Inodes with near numbers lie together, on disk and in memory.
    batch.sort_unstable_by_key(|(inode, _)| Reverse(*inode));
    Ok((batch, position))
}
