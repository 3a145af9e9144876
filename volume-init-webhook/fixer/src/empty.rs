//! Whether a place holds data.

use std::{ffi::CStr, os::fd::OwnedFd};

use rustix::fs::{self, AtFlags, FileType};

use crate::{
    batch, entry,
    job::{Job, SYSTEM_NAMES},
};

/// Whether the directory at `path` holds nothing but excluded names, and what is made for the job's deeper places: the
/// way to them, and the blank directory or file itself. One that cannot be read counts as full.
pub fn is_empty(job: &Job, directory: &OwnedFd, path: &[&str]) -> bool {
    let Ok((directory, _)) = entry::open_directory(directory, c".") else { return false };
    let may_be_data = |name: &CStr| !job.excludes(name) && !SYSTEM_NAMES.contains(&name);
    loop {
        let Ok((names, position)) = batch::read(&directory, may_be_data) else { return false };
        for (_, name) in &names {
            let below = [path, &[name.to_str().unwrap_or_default()]].concat();
            let leads_to_a_place = job.places.iter().any(|place| place.names().starts_with(&below));
            if !leads_to_a_place || !is_blank(job, &directory, name, &below) {
                return false;
            }
        }
        if position.is_none() {
            return true;
        }
    }
}

/// Whether the entry `name`, which is at `path`, is an empty directory or an empty file.
pub fn is_blank(job: &Job, directory: &OwnedFd, name: &CStr, path: &[&str]) -> bool {
    match entry::open_directory(directory, name) {
        Ok((below, _)) => is_empty(job, &below, path),
        Err(_) => fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
            .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file() && stat.st_size == 0),
    }
}
