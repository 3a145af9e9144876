//! A short look below a place that is not walked, so that data which the users cannot use does not pass for success.

use std::{ffi::CString, os::fd::OwnedFd};

use crate::{
    batch::Batch,
    entry::{self, Entry},
    visit::{Inside, Visitor},
};

/// For all places together. On a network file system each entry can cost a round trip, at every start of every pod.
const MOST_ENTRIES: u64 = 500;
const MOST_LEVELS: usize = 8;

pub fn take(visitor: &Visitor, place: &OwnedFd, inside: Inside) {
    let share = (MOST_ENTRIES / visitor.context.job.places.len() as u64).max(10);
    if let Ok((directory, _)) = entry::open_directory(place, c".") {
        visitor.context.progress.count_checked(visit_some(visitor, &directory, inside, share, MOST_LEVELS));
    }
}

/// Looks at up to `most` entries: the directory's own first, then an equal share below each of its subdirectories.
/// Returns how many it has looked at.
fn visit_some(visitor: &Visitor, directory: &OwnedFd, inside: Inside, most: u64, levels: usize) -> u64 {
    let (context, mut checked) = (visitor.context, 0);
    let goes_on = |checked| checked < most && !context.progress.is_stopped();
    // By name, since holding them all open would take as many descriptors.
    let mut subdirectories: Vec<(CString, u64, Inside)> = Vec::new();
    while goes_on(checked)
        && let Ok((mut batch, Some(_))) = Batch::read(directory, |name| !context.job.excludes(name))
    {
        while let Some(name) = batch.pop().filter(|_| goes_on(checked)) {
            let below = visitor.visit(directory, name, inside, &mut checked);
            subdirectories.extend(below.map(|below| (name.to_owned(), below.inode, below.inside)));
        }
    }
    while let Some((name, inode, inside)) = subdirectories.pop().filter(|_| levels > 1 && goes_on(checked)) {
        let share = (most - checked).div_ceil(subdirectories.len() as u64 + 1);
        let is_same = |(_, entry): &(_, Entry)| (entry.device, entry.inode) == (context.device, inode);
        if let Some((below, _)) = entry::open_directory(directory, &name).ok().filter(is_same) {
            checked += visit_some(visitor, &below, inside, share, levels - 1);
        }
    }
    checked
}
