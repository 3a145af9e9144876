//! One run on one volume: finds or makes each place, and fixes it and what is below it.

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
    change::Change,
    choice::{Policy, Scope},
    entry::{self, Entry},
    filesystem,
    job::{Job, Owner, Recursive},
    modes::Modes,
    outcome::{Outcome, PlaceChange, Step, Why},
    place::{self, Place, Purpose, User, stays_inside},
    place_fixer::PlaceFixer,
    progress::Progress,
    rights::Rights,
    sample,
    users::{Kind, Role},
    visit::{self, Context, Visitor},
};

struct Volume<'a> {
    job: &'a Job,
    top: &'a OwnedFd,
    top_entry: Entry,
    /// The deepest first, so that a place which is right shows that all below it is done.
    places: Vec<Place>,
    users: Vec<User>,
    is_own: bool,
    has_acls: bool,
}

/// `top` is the volume's top directory. The umask should be 0, so that a new place gets the top directory's mode.
pub fn run(job: &Job, top: &OwnedFd, progress: &Progress) -> Outcome {
    match Entry::of(top) {
        Ok(top_entry) => {
            let volume = Volume::new(job, top, top_entry, progress);
            let mut context = volume.context(progress);
            for place in volume.places.iter().take_while(|_| !progress.is_stopped()) {
                volume.reach(place, &mut context);
            }
        }
        Err(errno) => progress.fail(Step::Stat, errno, || ".".into()),
    }
    Outcome { is_dry_run: job.dry_run, ..progress.outcome() }
}

/// The job's places in their order, each with the users of the places around it, who reach it too.
fn arrange(job: &Job, progress: &Progress) -> Vec<Place> {
    let mut places = job.places.clone();
    if places.is_empty() {
        places.push(Place { path: ".".into(), ..Place::default() });
    }
    // kubelet fills a tenant's variables into a place only when the container starts.
    for place in places.extract_if(.., |place| !stays_inside(&place.path)) {
        progress.leave(Why::LeadsOut, || place.path);
    }
    // Such variables can also make two places one. The one with writers then comes first, and has the users of both.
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
        }
        joined
    };
    places.iter().map(with_outer_users).collect()
}

impl<'a> Volume<'a> {
    fn new(job: &'a Job, top: &'a OwnedFd, top_entry: Entry, progress: &Progress) -> Self {
        let of_places = job.places.iter().flat_map(|place| place.writers.iter().chain(&place.readers));
        let users: BTreeSet<_> = of_places.chain(&job.bystanders).copied().collect();
        Self {
            job,
            top,
            top_entry,
            places: arrange(job, progress),
            users: users.into_iter().collect(),
            is_own: job.exclusive && filesystem::is_local(top),
            has_acls: filesystem::has_acls(top),
        }
    }

    fn context(&self, progress: &'a Progress) -> Context<'a> {
        let on_node = self.job.on_node.as_ref();
        let other_volumes = on_node.iter().flat_map(|on_node| &on_node.other_volumes);
        Context {
            job: self.job,
            progress,
            device: self.top_entry.device,
            top_path: entry::path(self.top),
            guards_private_data: !self.is_own && on_node.is_some_and(|on_node| !on_node.takes_private_data),
            other_volumes: other_volumes.filter_map(|path| self.inode(path)).collect(),
            done: BTreeSet::new(),
            made: BTreeSet::new(),
        }
    }

    fn inode(&self, path: &Path) -> Option<u64> {
        let entry = Entry::at(self.top, &CString::new(path.as_os_str().as_bytes()).ok()?).ok()?;
        (entry.device == self.top_entry.device).then_some(entry.inode)
    }

    fn policy<'p>(&'p self, place: &'p Place, former_owner: u32) -> Policy<'p> {
        let job = self.job;
        let is_by_hand = job.places.is_empty();
        let scope = match job.recursive {
            Some(_) => Scope::Recursive,
            None if is_by_hand => Scope::Recursive,
            None if self.is_own => Scope::Own,
            None => Scope::Shared,
        };
        let users = job.users(place, &self.users);
        // An owner who is one of the users has no business in a place that only the others mount.
        let is_owner = |user: &User| user.uid.is_some() && user.uid == job.owner.uid;
        let is_others_place = place.purpose != Purpose::Parent
            && self.users.iter().any(is_owner)
            && !place.writers.iter().chain(&place.readers).any(is_owner);
        let owner = (is_by_hand || (job.owner != Owner::default() && !is_others_place)).then_some(job.owner);
        let modes = if place.is_read_only() { Modes::default() } else { job.modes };
        Policy { users, owner, modes, scope, former_owner, has_acls: self.has_acls }
    }

    /// Goes down to a place. It stops at anything that is no part of this volume.
    fn reach(&self, place: &Place, context: &mut Context) {
        let names = place.names();
        // The container runtime follows a symlink on the way to a working directory, so that is nothing to report.
        let leave = |why| {
            if place.purpose == Purpose::Mount {
                context.progress.leave(why, || place.path.clone());
            }
        };
        let (mut parent, mut entry, mut is_new) = (None, self.top_entry, false);
        for (depth, name) in (1..).zip(&names) {
            let directory = parent.as_ref().unwrap_or(self.top);
            let Some(name) = CString::new(*name).ok().filter(|name| !context.job.excludes(name)) else { return };
            // kubelet mounts a subPath whatever is above it. But a stranger's private directory is there to protect it.
            let (above, policy) = (entry.rights(), self.policy(place, 0));
            if context.guards_private_data
                && above.is_private()
                && above.uid != 0
                && policy.is_closed_to_users(&above, Role::default())
            {
                return leave(Why::PrivateData);
            }
            let Some((pinned, found, was_made)) = self.find(directory, &name, place, context) else { return };
            (entry, is_new) = (found, was_made);
            context.made.extend(is_new.then_some(entry.inode));
            match entry.kind {
                _ if entry.is_foreign(context.device) => return leave(Why::OtherMount),
                _ if context.other_volumes.contains(&entry.inode) => return leave(Why::OtherVolume),
                Some(Kind::Directory) if depth < names.len() => {
                    self.fix_on_the_way(&names[..depth], &pinned, entry, is_new, context);
                }
                Some(Kind::Directory) => {}
                Some(Kind::File) if depth == names.len() && place.purpose == Purpose::Mount => {
                    return self.fix_place(place, directory, &name, entry, false, context);
                }
                _ => return leave(Why::Symlink),
            }
            parent = Some(pinned);
        }
        self.fix_place(place, parent.as_ref().unwrap_or(self.top), c".", entry, is_new, context);
    }

    /// Also returns whether the entry was made just now.
    fn find(&self, parent: &OwnedFd, name: &CStr, place: &Place, context: &Context) -> Option<(OwnedFd, Entry, bool)> {
        let mut found = entry::pin(parent, name);
        let mut is_new = false;
        if place.may_make && matches!(found, Err(Errno::NOENT)) {
            let mode = self.top_entry.rights().mode & 0o777;
            if self.job.dry_run {
                let fresh = Rights { uid: 0, gid: 0, mode, acl: None };
                let role = Role { is_place: true, is_new: true, is_empty: true, ..Role::default() };
                let after = self.policy(place, 0).choose(&fresh, role);
                context.progress.count(1, 1);
                context.progress.record(PlaceChange {
                    path: place.path.clone(),
                    before: None,
                    after,
                    changed_below: 0,
                });
                return None;
            }
            match fs::mkdirat(parent, name, Mode::from_raw_mode(mode)) {
                Ok(()) => is_new = true,
                Err(Errno::EXIST) => {}
                Err(errno) => context.fail(parent, name, Step::Mkdir, errno),
            }
            found = entry::pin(parent, name);
        }
        let (pinned, entry) = found.inspect_err(|errno| context.fail(parent, name, Step::Open, *errno)).ok()?;
        Some((pinned, entry, is_new))
    }

    /// A directory that was made on the way to one place is for the users of the nearest place around it, if any.
    /// Nobody else needs it: kubelet mounts a subPath straight into the container.
    fn fix_on_the_way(&self, names: &[&str], directory: &OwnedFd, entry: Entry, is_new: bool, context: &Context) {
        let Some(around) = self.places.iter().find(|place| is_new && names.starts_with(&place.names())) else { return };
        let visitor = Visitor { context, policy: self.policy(around, 0), may_change: true };
        let role = Role { is_new, is_empty: true, ..Role::default() };
        if let Some(change) = visitor.decide(directory, c".", entry, role).filter(Change::is_needed) {
            match context.make(&change).failure {
                Some((step, errno)) => context.fail(directory, c".", step, errno),
                None => context.progress.count(1, 1),
            }
        }
    }

    fn fix_place(
        &self,
        place: &Place,
        directory: &OwnedFd,
        name: &CStr,
        entry: Entry,
        is_new: bool,
        context: &mut Context,
    ) {
        let Some(kind) = entry.kind.filter(|_| !context.done.contains(&entry.inode)) else { return };
        let is_empty = kind == Kind::Directory && context.is_empty(directory);
        if place.purpose == Purpose::WorkingDirectory && !is_empty {
            return;
        }
        let policy = self.policy(place, entry.rights().uid);
        let role = Role {
            kind,
            is_privileged: visit::is_privileged(&policy, directory, name, &entry),
            is_place: is_empty || !place.is_read_only(),
            is_new: is_new || context.made.contains(&entry.inode),
            is_empty,
            inside_private: None,
        };
        let fixer = PlaceFixer {
            context,
            policy,
            place,
            role,
            recursive: self.job.recursive.or(self.job.places.is_empty().then_some(Recursive::Never)),
            sample_size: (sample::MOST_ENTRIES / self.places.len() as u64).max(10),
        };
        fixer.fix(directory, name, entry);
        context.done.insert(entry.inode);
    }
}
