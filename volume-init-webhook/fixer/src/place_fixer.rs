//! The work on one place that has been found: first all below it, then the place itself.

use std::{ffi::CStr, os::fd::OwnedFd};

use crate::{
    change::Change,
    choice::{Policy, Role, Trust},
    context::Context,
    entry::{Entry, Kind},
    job::Recursive,
    outcome::PlaceChange,
    place::Purpose,
    rights::WRITE,
    sample,
    visit::Visitor,
    walk,
};

/// A directory is given as itself, with the name `.`.
pub fn fix(context: &Context, policy: Policy, (directory, name): (&OwnedFd, &CStr), entry: Entry, role: Role) {
    let (progress, visitor) = (context.progress, Visitor { context, policy, may_change: true });
    progress.count_checked(1);
    let Some(mut change) = visitor.decide(directory, name, entry, role, true) else { return };

    let depth = context.job.depth();
    if role.kind == Kind::Directory && depth != Recursive::Never && policy.enters(&change.now, &change.wanted, role) {
        let inside = visitor.inside(directory, &change.wanted, role);
        if can_change_below(&policy) && (depth == Recursive::Always || is_mismatch(&policy, &change)) {
            walk::run(&visitor, directory, inside);
        } else if policy.users.place.purpose != Purpose::Parent && !policy.users.are_none() {
            sample::take(&Visitor { may_change: false, ..visitor }, directory, inside);
        }
    }
    // A place that is right keeps the next run from walking, so it must stay as it is until all below it is done. Under
    // the pod's own `OnRootMismatch`, a few entries that fail do not hold it up, as they do not for kubelet.
    let is_unfinished = progress.is_hopeless() || (context.job.recursive.is_some() && progress.has_failures());
    if progress.is_stopped() || (depth == Recursive::OnRootMismatch && is_unfinished) {
        change.wanted = change.now.clone();
    }
    let after = visitor.finish(&mut change);
    let before = Some(change.now).filter(|_| !role.is_new);
    progress.record(PlaceChange { path: policy.users.place.path.clone(), before, after });
}

/// Whether any entry below the place could need a change. If none can, a walk would be in vain.
fn can_change_below(policy: &Policy) -> bool {
    let is_mounted = policy.users.place.purpose != Purpose::Parent;
    let can_get_fs_group = policy.trust == Trust::Own && policy.users.fs_group.is_some();
    policy.trust == Trust::Vouched || (is_mounted && (policy.owner.is_some() || can_get_fs_group))
}

/// The test for `OnRootMismatch`. A directory that all may write is usable, but says nothing about what is in it.
fn is_mismatch(policy: &Policy, change: &Change) -> bool {
    let lacks_fs_group = policy.users.fs_group.is_some_and(|gid| gid != change.now.gid);
    change.is_needed() || (change.now.other_bits() & WRITE != 0 && lacks_fs_group)
}
