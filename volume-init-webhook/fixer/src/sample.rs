//! A short look below a place that is not walked, so that data which the users cannot use does not pass for success.

use std::os::fd::OwnedFd;

use crate::{
    batch, entry,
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

/// Looks at up to `most` entries, and returns how many. A subdirectory gets an equal share of what is left.
fn visit_some(visitor: &Visitor, directory: &OwnedFd, inside: Inside, most: u64, levels: usize) -> u64 {
    let (context, mut checked) = (visitor.context, 0);
    let goes_on = |checked| checked < most && !context.progress.is_stopped();
    while goes_on(checked)
        && let Ok((mut names, Some(_))) = batch::read(directory, |name| !context.job.excludes(name))
    {
        while let Some((_, name)) = names.pop().filter(|_| goes_on(checked)) {
            if let Some(below) = visitor.visit(directory, &name, inside, &mut checked).filter(|_| levels > 1) {
                let share = (most - checked).div_ceil(names.len() as u64 + 1);
                checked += visit_some(visitor, &below.directory, below.inside, share, levels - 1);
            }
        }
    }
    checked
}
