//! A short look below a place that is not walked, so that data which the users cannot use does not pass for success.

use std::{ffi::CString, os::fd::OwnedFd};

use crate::{
    batch::Batch,
    entry::{self, Entry},
    visit::{Counts, Visitor},
};

/// On a network file system each entry can cost a round trip, at every start of every pod.
pub const MOST_ENTRIES: u64 = 500;
const MOST_LEVELS: usize = 8;

/// Looks at up to `most` entries: a directory's own first, then an equal share below each of its subdirectories.
pub fn take(visitor: &Visitor, place: &OwnedFd, inside_private: Option<u32>, most: u64) {
    let mut counts = Counts::default();
    if let Ok((directory, _)) = entry::open_directory(place, c".") {
        visit_some(visitor, &directory, inside_private, most, MOST_LEVELS, &mut counts);
    }
    visitor.context.flush(&mut counts);
}

/// Ends when `counts` reaches `limit`.
fn visit_some(
    visitor: &Visitor,
    directory: &OwnedFd,
    inside_private: Option<u32>,
    limit: u64,
    levels: usize,
    counts: &mut Counts,
) {
    let goes_on = |counts: &Counts| counts.checked < limit && !visitor.context.progress.is_stopped();
    // By name, since holding them all open would take as many descriptors.
    let mut subdirectories: Vec<(CString, u64, Option<u32>)> = Vec::new();
    while goes_on(counts)
        && let Ok((mut batch, Some(_))) = Batch::read(directory, |name, _| !visitor.context.job.excludes(name))
    {
        while let Some(name) = batch.pop().filter(|_| goes_on(counts)) {
            let below = visitor.visit(directory, name, inside_private, counts);
            subdirectories.extend(below.map(|below| (name.to_owned(), below.inode, below.inside_private)));
        }
    }
    while let Some((name, inode, inside_private)) = subdirectories.pop().filter(|_| levels > 1 && goes_on(counts)) {
        let share = (limit - counts.checked).div_ceil(subdirectories.len() as u64 + 1);
        let is_same = |(_, entry): &(_, Entry)| (entry.device, entry.inode) == (visitor.context.device, inode);
        if let Some((below, _)) = entry::open_directory(directory, &name).ok().filter(is_same) {
            visit_some(visitor, &below, inside_private, counts.checked + share, levels - 1, counts);
        }
    }
}
