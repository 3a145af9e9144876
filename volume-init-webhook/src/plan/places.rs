//! The places of a volume that a pod uses, and who writes and reads each.
//!
//! A place is a path in the volume: its top directory, a `subPath`, or a container's `workingDir`.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use common::values::text::{clean_path, is_within, quote};
use fixer::{
    Place, Purpose, User,
    place::{add_users, stays_inside},
};

use super::{PodVolume, expression::Expressions};
use crate::model::{expansion::literal, names::DEFAULT_CONTAINER, pod::Use};

const MOST_PLACES: usize = 256;
const MOST_USERS: usize = 32;
const TOP: &str = "/";

#[derive(Debug, Default)]
pub struct Places {
    /// By path from the top directory, with a leading slash. The paths go into our container's arguments, so a
    /// `$(NAME)` in one is for kubelet to expand, and a plain `$` is doubled.
    by_path: BTreeMap<String, Place>,
    /// The places that the pod's own init containers write, each with the position of the first that does.
    written_by_init: BTreeMap<String, usize>,
    /// All who mount any part of the volume.
    pub users: BTreeSet<User>,
    /// These two are true if they are for any container: see `Process`.
    pub keeps_root_files: bool,
    pub root_goes_first: bool,
    pub expressions: Expressions,
    /// Why the path of some writable mount cannot be worked out, if there is such a mount.
    pub unknown: Option<String>,
}

impl Places {
    pub fn iter(&self) -> impl Iterator<Item = &Place> + Clone {
        self.by_path.values()
    }

    /// Makes the top directory a place even if no container mounts it. A `subPath` that kubelet creates later takes its
    /// mode from there, and with the setgid bit its group too.
    pub fn add_top(&mut self, writer: Option<User>) {
        let top = self.entry(TOP, Purpose::Parent);
        if top.writers.is_empty() {
            top.writers.extend(writer);
            top.purpose = Purpose::Parent;
        }
    }

    fn entry(&mut self, path: &str, purpose: Purpose) -> &mut Place {
        let relative = if path == TOP { "." } else { &path[1..] };
        let new = || Place { path: relative.into(), purpose, may_make: true, ..Place::default() };
        self.by_path.entry(path.to_owned()).or_insert_with(new)
    }

    /// Whether an init container before the position `before` can write a directory above `path`.
    fn is_reached_by_init(&self, path: &str, before: usize) -> bool {
        let mut above = path.match_indices('/').map(|(end, _)| &path[..end.max(1)]).filter(|above| *above != path);
        above.any(|above| self.written_by_init.get(above).is_some_and(|first| *first < before))
    }

    fn check_limits(&self) -> Result<(), String> {
        let is_over = self.by_path.len() > MOST_PLACES || self.users.len() > MOST_USERS;
        let why = || format!("the pod has more than {MOST_PLACES} subPaths or {MOST_USERS} users on the volume");
        if is_over { Err(why()) } else { Ok(()) }
    }
}

impl<'a: 'c, 'c> PodVolume<'a, 'c> {
    /// `has_label` says that the pod names an owner in its uid or gid label. Every container that writes then counts as
    /// a writer, even if its own user is not known.
    pub(super) fn places(self, has_label: bool) -> Result<Places, String> {
        let mut places = Places { expressions: Expressions::new(self.on_node), ..Places::default() };
        // A container may leave its user to its image, and so give us nobody to prepare the volume for. If another
        // container does name a user, the unknown one counts as a writer all the same. Otherwise a sidecar would become
        // the owner of the application's volume, and nobody would be warned that the application cannot write.
        let serves_another = self.writable_mounts().any(|used| self.process(used).served.is_some());
        let mut working_directories = Vec::new();
        for used in self.ranked_mounts() {
            let (process, writes) = (self.process(used), !used.mount.read_only);
            let counts_anyway = writes && (has_label || (process.is_unknown && serves_another));
            let user = process.served.or(counts_anyway.then_some(User::ANY));
            places
                .users
                .extend(user.or(process.is_unknown.then_some(User::ANY)).into_iter().chain(process.powerless_root));
            places.keeps_root_files |= process.keeps_root_files;
            places.root_goes_first |= process.goes_first;
            if !writes && user.is_none() {
                continue;
            }
            match sub_path(used, &mut places.expressions) {
                Ok(path) if writes => {
                    if used.is_init {
                        let first = places.written_by_init.entry(path.clone()).or_insert(used.position);
                        *first = used.position.min(*first);
                    }
                    working_directories.extend(working_directory(used, &path).zip(user).map(|found| (found, used)));
                    add_users(&mut places.entry(&path, Purpose::Mount).writers, &user);
                }
                Ok(path) => add_users(&mut places.entry(&path, Purpose::Mount).readers, &user),
                Err(why) => places.unknown = places.unknown.or(Some(why).filter(|_| writes)),
            }
            places.check_limits()?;
        }
        // kubelet creates a missing subPath as root, after the fixer has run, so the fixer creates it first. But not
        // below a directory that the pod's own init container writes: that may be about to put a file at this path, or
        // need the directory to be empty.
        let reachable: Vec<_> =
            places.by_path.keys().filter(|path| places.is_reached_by_init(path, usize::MAX)).cloned().collect();
        for path in reachable {
            places.entry(&path, Purpose::Mount).may_make = false;
        }
        // The container runtime does the same with a missing workingDir.
        for ((path, user), used) in working_directories {
            let may_make = !places.is_reached_by_init(&path, used.position);
            let place = places.entry(&path, Purpose::WorkingDirectory);
            place.may_make &= may_make;
            add_users(&mut place.writers, [&user]);
            places.check_limits()?;
        }
        Ok(places)
    }

    /// The volume's mounts, with those of the container that is most likely the application first. Its user is the
    /// first choice for the owner. The order in the pod only breaks ties, as an injected sidecar may come first there.
    pub(super) fn ranked_mounts(self) -> Vec<&'c Use<'a>> {
        let default = self.pod.annotations.get(DEFAULT_CONTAINER).unwrap_or("main");
        let pods_user = self.pod.spec.security_context.run_as_user;
        let mut mounts: Vec<_> = self.index.uses(&self.volume.name).iter().collect();
        mounts.sort_by_key(|Use { container, is_init, .. }| {
            // An injected sidecar usually has a `runAsUser` of its own, while the application has the pod's.
            let uid = container.security_context.run_as_user.or(pods_user).filter(|uid| *uid != 0);
            Reverse((container.name == default, !is_init, uid.is_some(), uid == pods_user))
        });
        mounts
    }
}

/// The clean path of what a mount shows.
fn sub_path(used: &Use, expressions: &mut Expressions) -> Result<String, String> {
    let path = match &*used.mount.sub_path_expr {
        "" => literal(&used.mount.sub_path),
        expression => expressions.translate(expression, used.container)?,
    };
    if stays_inside(&path) { Ok(clean_path(&path)) } else { Err(format!("{} leads out of the volume", quote(&path))) }
}

/// The clean path in the volume of the container's `workingDir`, if that lies below this mount, which shows `place`.
fn working_directory(used: &Use, place: &str) -> Option<String> {
    // This runs for each mount and compares it with all others. A pod with 100,000 mounts would stall the webhook, so
    // past a limit the working directory is left out.
    if used.container.volume_mounts.len() > MOST_PLACES {
        return None;
    }
    let directory = clean_path(used.container.working_dir.as_deref().filter(|path| path.len() <= 4096)?);
    let mount_path = clean_path(&used.mount.path);
    let inside = directory.strip_prefix(&mount_path).filter(|_| is_within(&directory, &mount_path))?;
    // Another mount may cover that part of this one.
    let mut others = used.container.volume_mounts.iter().map(|mount| clean_path(&mount.path));
    let is_covered = others.any(|other| other.len() > mount_path.len() && is_within(&directory, &other));
    let path = clean_path(&format!("{place}/{}", literal(inside)));
    (!is_covered && path != place && stays_inside(inside.trim_start_matches('/'))).then_some(path)
}
