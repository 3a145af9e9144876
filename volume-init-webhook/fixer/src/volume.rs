//! One run on one volume: finds or makes each place, and has it fixed.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    ffi::{CStr, CString},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
};

use rustix::{
    fs::{self, Mode},
    io::Errno,
};

use crate::{
    choice::{Policy, Role, Trust},
    context::{Context, Log},
    empty,
    entry::{self, Entry, Kind},
    filesystem,
    job::{Job, Owner, Recursive},
    modes::Modes,
    outcome::{Failure, Outcome, PlaceChange, Step, Why},
    place::{self, Place, Purpose, User, stays_inside},
    place_fixer,
    progress::Progress,
    rights::Rights,
    users::Users,
    visit::Visitor,
};

struct Volume<'a> {
    context: Context<'a>,
    top: &'a OwnedFd,
    top_entry: Entry,
    places: &'a [Place],
    users: &'a [User],
}

fn new_directory() -> Role {
    Role { is_place: true, is_new: true, is_empty: true, ..Role::default() }
}

/// `top` is the volume's top directory. The umask should be 0, so that a new place gets the top directory's mode.
pub fn run(job: &Job, top: &OwnedFd, progress: &Progress, log: Log) -> Outcome {
    if let Err(errno) = fix_all(job, top, progress, log) {
        progress.leave(Why::Failed(Failure { step: Step::Read, errno, wanted: None }), || ".".into());
    }
    Outcome { is_dry_run: job.dry_run, ..progress.outcome() }
}

fn fix_all(job: &Job, top: &OwnedFd, progress: &Progress, log: Log) -> Result<(), Errno> {
    let top_entry = Entry::of(top)?;
    let context = Context {
        job,
        progress,
        log,
        device: top_entry.device,
        top_path: entry::path(top),
        is_local: filesystem::is_local(top),
        has_acls: matches!(filesystem::acl_size(top), Ok(_) | Err(Errno::NODATA)),
        other_volumes: inodes_of_other_volumes(job, top, top_entry.device),
        done: BTreeSet::new(),
    };
    let (places, users) = (&arrange(job), &all_users(job));
    let mut volume = Volume { context, top, top_entry, places, users };
    places.iter().take_while(|_| !progress.is_stopped()).for_each(|place| volume.reach(place));
    Ok(())
}

/// What each of the job's places becomes if it is `fresh`, and the first of its users who cannot use it even then.
pub fn preview(job: &Job, fresh: &Rights) -> Vec<(Rights, Option<User>)> {
    let users = all_users(job);
    let of_place = |place| {
        let policy = policy(job, place, &users, job.exclusive);
        let after = policy.choose(fresh, new_directory());
        let unserved = policy.users.unserved(&after, Kind::Directory).next().map(|(user, _)| user);
        (after, unserved)
    };
    job.places.iter().map(of_place).collect()
}

fn all_users(job: &Job) -> Vec<User> {
    let users = job.places.iter().flat_map(|place| place.writers.iter().chain(&place.readers));
    users.copied().collect::<BTreeSet<_>>().into_iter().collect()
}

fn inodes_of_other_volumes(job: &Job, top: &OwnedFd, device: (u32, u32)) -> BTreeSet<u64> {
    let entry = |path: &Path| Entry::at(top, &CString::new(path.as_os_str().as_bytes()).ok()?).ok();
    let entries = job.on_node.iter().flat_map(|on_node| &on_node.other_volumes).filter_map(|path| entry(path));
    entries.filter(|entry| entry.device == device).map(|entry| entry.inode).collect()
}

/// The job's places, each with the users of the places around it, who reach it too. The deepest come first, so that a
/// place which is right shows that all below it is done.
fn arrange(job: &Job) -> Vec<Place> {
    let mut places = job.places.clone();
    if places.is_empty() {
        places.push(Place { path: ".".into(), ..Place::default() });
    }
    // A tenant's variables can make two places one. The one with writers then comes first, and has the users of both.
    places.sort_by_key(|place| (Reverse(place.names().len()), place.purpose != Purpose::Mount, place.is_read_only()));
    let with_outer_users = |place: &Place| {
        let (names, mut joined) = (place.names(), place.clone());
        for outer in places.iter().filter(|outer| names.starts_with(&outer.names())) {
            // Without a group that they share, the place is for its own writers.
            let may_share = job.fs_group.is_some() || place.writers.is_empty() || outer.names() == names;
            if may_share && outer.purpose == Purpose::Mount {
                place::add_users(&mut joined.writers, &outer.writers);
            }
            place::add_users(&mut joined.readers, &outer.readers);
            joined.root_writes |= outer.root_writes;
        }
        joined
    };
    places.iter().map(with_outer_users).collect()
}

/// The policy for a place of root's on a file system with ACLs. `all` are the users of the whole volume.
fn policy<'a>(job: &'a Job, place: &'a Place, all: &'a [User], is_own: bool) -> Policy<'a> {
    let is_by_hand = job.places.is_empty();
    let trust = match job.recursive {
        Some(Recursive::Always | Recursive::OnRootMismatch) => Trust::Vouched,
        _ if is_own => Trust::Own,
        _ => Trust::Shared,
    };
    // An owner who is one of the users has no business in a place that only the others mount.
    let is_owner = |user: &User| user.uid.is_some() && user.uid == job.owner.uid;
    let is_others_place = place.purpose != Purpose::Parent
        && all.iter().any(is_owner)
        && !place.writers.iter().chain(&place.readers).any(is_owner);
    Policy {
        users: Users { place, all, fs_group: job.fs_group, supplemental_groups: &job.supplemental_groups },
        trust: if is_by_hand { Trust::Vouched } else { trust },
        owner: (is_by_hand || (job.owner != Owner::default() && !is_others_place)).then_some(job.owner),
        modes: if place.is_read_only() { Modes::default() } else { job.modes },
        former_owner: 0,
        has_acls: true,
    }
}

impl<'a> Volume<'a> {
    fn policy(&self, place: &'a Place) -> Policy<'a> {
        let context = &self.context;
        Policy { has_acls: context.has_acls, ..policy(context.job, place, self.users, context.is_own()) }
    }

    /// Goes down to a place, name by name, and fixes it. It stops at anything that is no part of this volume.
    fn reach(&mut self, place: &'a Place) {
        let (names, progress) = (place.names(), self.context.progress);
        // The container runtime follows a symlink on the way to a working directory, so only a mount gets a report.
        let leave = |why| {
            if place.purpose == Purpose::Mount {
                progress.leave(why, || place.path.clone());
            }
        };
        // kubelet fills a tenant's variables into a place only when the container starts.
        if !stays_inside(&place.path) {
            return leave(Why::NotOnVolume);
        }
        let (mut parent, mut entry) = (None, self.top_entry);
        let mut role = Role { is_place: true, ..Role::default() };
        for (depth, name) in (1..).zip(&names) {
            let directory = parent.as_ref().unwrap_or(self.top);
            let Some(name) = CString::new(*name).ok().filter(|name| !self.context.job.excludes(name)) else { return };
            // kubelet mounts a subPath whatever is above it, but a user's private directory is there to protect it.
            // Root's is not: a provisioner makes those, and kubelet copies their mode.
            let above = entry.rights();
            if above.is_private() && above.uid != 0 {
                role.inside_private = Some(above.uid);
                if self.context.guards_private_data() && !self.policy(place).users.include(above.uid) {
                    return leave(Why::PrivateData);
                }
            }
            let Some((pinned, found, is_new)) = self.find(directory, &name, place) else { return };
            (entry, role.is_new) = (found, is_new);
            match entry.kind {
                _ if entry.is_foreign(self.context.device) => return leave(Why::NotOnVolume),
                _ if self.context.other_volumes.contains(&entry.inode) => return leave(Why::OtherVolume),
                Some(Kind::Directory) if is_new && depth < names.len() => self.fix_new(&names[..depth], &pinned, entry),
                Some(Kind::Directory) => {}
                Some(Kind::File) if depth == names.len() => {
                    return self.fix(place, (directory, &name), entry, Role { kind: Kind::File, ..role });
                }
                _ => return leave(Why::NotOnVolume),
            }
            parent = Some(pinned);
        }
        self.fix(place, (parent.as_ref().unwrap_or(self.top), c"."), entry, role);
    }

    /// Pins the entry, and says whether it is new: one that is missing is made, as a directory, if the place allows that.
    fn find(&self, parent: &OwnedFd, name: &CStr, place: &'a Place) -> Option<(OwnedFd, Entry, bool)> {
        let context = &self.context;
        let (mut found, mut is_new) = (entry::pin(parent, name), false);
        if place.may_make && matches!(found, Err(Errno::NOENT)) {
            let fresh = Rights { uid: 0, gid: 0, mode: self.top_entry.rights().mode & 0o777, acl: None };
            if context.job.dry_run {
                let after = self.policy(place).choose(&fresh, new_directory());
                context.progress.count_checked(1);
                context.note_change(self.top, &CString::new(&*place.path).ok()?, &fresh, &after);
                context.progress.record(PlaceChange { path: place.path.clone(), before: None, after });
                return None;
            }
            match fs::mkdirat(parent, name, Mode::from_raw_mode(fresh.mode)) {
                Ok(()) => is_new = true,
                Err(Errno::EXIST) => {}
                Err(errno) => context.fail(parent, name, Step::Mkdir, errno),
            }
            found = entry::pin(parent, name);
        }
        let (pinned, entry) = found.inspect_err(|errno| context.fail(parent, name, Step::Read, *errno)).ok()?;
        Some((pinned, entry, is_new))
    }

    /// A directory that was made on the way to one place is for the users of the nearest place around it, if any.
    /// Nobody else needs it: kubelet mounts a subPath straight into the container.
    fn fix_new(&self, names: &[&str], directory: &OwnedFd, entry: Entry) {
        let is_around = |place: &&Place| place.purpose != Purpose::MountPoint && names.starts_with(&place.names());
        let Some(around) = self.places.iter().find(is_around) else { return };
        let visitor = Visitor { context: &self.context, policy: self.policy(around), may_change: true };
        if let Some(mut change) = visitor.decide(directory, c".", entry, new_directory(), true) {
            visitor.finish(&mut change);
        }
    }

    fn fix(&mut self, place: &'a Place, (directory, name): (&OwnedFd, &CStr), entry: Entry, role: Role) {
        let is_blank = empty::is_blank(self.context.job, directory, name, &place.names());
        let is_empty = is_blank && role.kind == Kind::Directory;
        // With data in them, these two are entries like any other below the place around them.
        let is_ordinary = match place.purpose {
            Purpose::WorkingDirectory => !is_empty,
            Purpose::MountPoint => !is_blank,
            Purpose::Mount | Purpose::Parent => false,
        };
        if is_ordinary || self.context.done.contains(&entry.inode) {
            return;
        }
        if place.purpose != Purpose::MountPoint {
            let policy = Policy { former_owner: entry.rights().uid, ..self.policy(place) };
            place_fixer::fix(&self.context, policy, (directory, name), entry, Role { is_empty, ..role });
        }
        self.context.done.insert(entry.inode);
    }
}
