//! The places of a volume that a pod uses, and who writes and reads each.
//!
//! A place is a path in the volume: its top directory, a `subPath`, or a container's `workingDir`.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::Path,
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
/// Of a volume's mounts, so many are compared with their containers' other mounts.
const MOST_OUTER_MOUNTS: usize = 16;
const TOP: &str = "/";

#[derive(Debug, Default)]
pub struct Places {
    /// By path from the top directory, with a leading slash. The paths go into our container's arguments, so a
    /// `$(NAME)` in one is for kubelet to expand, and a plain `$` is doubled.
    by_path: BTreeMap<String, Place>,
    /// The places that the pod's own init containers write, each with the position of the first that does.
    written_by_init: BTreeMap<String, usize>,
    /// All who mount any part of the volume.
    users: BTreeSet<User>,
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
    /// `has_owner` says that somebody has named an owner. Every container that writes then counts as
    /// a writer, even if its own user is not known.
    pub(super) fn places(self, has_owner: bool) -> Result<Places, String> {
        let mut places = Places { expressions: Expressions::new(self.on_node), ..Places::default() };
        // A container may leave its user to its image, and so give us nobody to prepare the volume for. If another
        // container does name a user, the unknown one counts all the same. Otherwise a sidecar would become the owner of
        // the application's volume, and nobody would be warned that the application cannot write.
        let serves_another = self.writable_mounts().any(|used| self.process(used).served.is_some());
        let (mut working_directories, mut outer_mounts) = (Vec::new(), Vec::new());
        for used in self.ranked_mounts() {
            let (process, writes) = (self.process(used), !used.mount.read_only);
            let unknown = process.unknown.filter(|_| serves_another);
            let user = process.served.or(unknown).or((writes && has_owner).then_some(User::ANY));
            places.users.extend(user);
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
                    outer_mounts.extend((outer_mounts.len() < MOST_OUTER_MOUNTS).then(|| (used, path.clone())));
                    let place = places.entry(&path, Purpose::Mount);
                    place.root_writes |= process.may_be_root;
                    add_users(&mut place.writers, &user);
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
        // And with the directory or file on which it puts another mount of the container.
        let room = MOST_PLACES - places.by_path.len();
        for path in outer_mounts.iter().flat_map(|(used, path)| mount_points(used, path)).take(room) {
            places.entry(&path, Purpose::MountPoint);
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
    let directory = used.container.working_dir.as_deref().filter(|_| has_few_mounts(used))?;
    let path = path_in_volume(used, place, directory)?;
    // Another mount may cover that part of this one.
    (!mount_points(used, place).any(|point| is_within(&path, &point))).then_some(path)
}

/// The clean paths in the volume on which the container has other mounts. This one shows `place`.
fn mount_points<'u>(used: &'u Use, place: &'u str) -> impl Iterator<Item = String> + 'u {
    let mounts = used.container.volume_mounts.iter().take_while(|_| has_few_mounts(used));
    mounts.filter_map(|mount| path_in_volume(used, place, &mount.path))
}

/// Each mount is compared with all others of its container, so a container with 100,000 would stall the webhook.
fn has_few_mounts(used: &Use) -> bool {
    used.container.volume_mounts.len() <= MOST_PLACES
}

/// The clean path in the volume of `path` in the container, if that lies below this mount, which shows `place`.
fn path_in_volume(used: &Use, place: &str, path: &str) -> Option<String> {
    let inside =
        Path::new(Some(path).filter(|path| path.len() <= 4096)?).strip_prefix(&*used.mount.path).ok()?.to_str()?;
    (!inside.is_empty() && stays_inside(inside)).then(|| clean_path(&format!("{place}/{}", literal(inside))))
}
