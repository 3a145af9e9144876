//! What the fixer is to do for one volume. That is the same in the root container and in the node agent.

use common::values::text::quote;
use fixer::{Job, Modes, Owner, Place, Purpose, Recursive, Rights, User, place};
use serde_json::Value;

use super::{PodVolume, places::Places};
use crate::{
    model::{initializer::Ownership, security::id},
    state::Facts,
};

const NO_OWNER: &str = "there is no owner but root in the pod's fsGroup and runAsUser, the owner labels or the rule";
/// A directory as a provisioner makes it.
const FRESH: Rights = Rights { uid: 0, gid: 0, mode: 0o755, acl: None };

#[derive(Clone, Debug, Default)]
pub struct Task {
    /// The paths of its places are as kubelet takes them in an argument: `$(NAME)` stands for one of `variables`.
    pub job: Job,
    pub variables: Vec<Value>,
    /// What it will do to a fresh volume, with a line for each place.
    pub outlook: Vec<String>,
    /// What it cannot do.
    pub warnings: Vec<String>,
    /// Why the node agent will do less than the root container would, if that is known already.
    pub withheld: Option<String>,
}

impl PodVolume<'_, '_> {
    /// The error says why there is nothing to do.
    pub(super) fn task(self, ownership: &Ownership, modes: Modes, facts: &mut Facts) -> Result<Task, String> {
        // Kubernetes does not mount a volume that nothing uses, and mounting it could fail.
        self.writable_mounts().next().ok_or("no container mounts the volume")?;
        let uid = self.named_id("uid", ownership.uid, facts)?.map(|(_, uid)| uid);
        let gid = self.named_id("gid", ownership.gid, facts)?.map(|(_, gid)| gid);
        let (has_owner, has_modes) = (uid.or(gid).is_some(), modes != Modes::default());
        if has_owner && !has_modes && uid.unwrap_or(0) == 0 && gid.unwrap_or(0) == 0 {
            return Err(NO_OWNER.into());
        }
        let pod = &self.pod.spec.security_context;
        let parse_names = |names: &[String]| names.iter().flat_map(|name| fixer::parse_name(name)).collect();
        let mut job = Job {
            owner: Owner { uid, gid },
            modes,
            fs_group: self.fs_group(),
            supplemental_groups: pod.supplemental_groups.iter().filter_map(|gid| id(Some(*gid))).collect(),
            exclusive: self.claim(facts).is_ok_and(|claim| claim.has_own_volume),
            skip_if_right: pod.fs_group_change_policy.as_deref() == Some("OnRootMismatch"),
            recursive: ownership.recursive,
            dry_run: ownership.dry_run,
            exclude: ownership.exclude.as_deref().map(parse_names),
            ..Job::default()
        };
        let mut places = self.places(has_owner)?;
        job.places = places_to_prepare(&job, &mut places);

        let mut task = Task { job, variables: places.expressions.variables(), ..Task::default() };
        let changes_anything = task.preview();
        if task.outlook.is_empty() || !(changes_anything || has_owner || has_modes) {
            let has_a_user =
                places.iter().flat_map(|place| &place.writers).any(|user| user.uid.is_some_and(|uid| uid != 0));
            return Err(places.unknown.or(task.warnings.pop().filter(|_| has_a_user)).unwrap_or(NO_OWNER.into()));
        }
        task.outlook.push(describe_walk(&task.job).into());
        task.warnings.extend(places.unknown.map(|why| format!("one place is not prepared: {why}")));
        Ok(task)
    }

    /// The `uid` or `gid` that somebody has named, with the words for where. A label wins over the rule's `by_rule`.
    pub(super) fn named_id(
        self,
        which: &str,
        by_rule: Option<i64>,
        facts: &mut Facts,
    ) -> Result<Option<(String, u32)>, String> {
        match self.owner_label(which, facts) {
            None => Ok(id(by_rule).map(|id| (format!("the rule's {which}"), id))),
            Some((_, value)) if value.is_empty() => Ok(None),
            Some((label, value)) => match id(value.parse().ok()) {
                Some(id) => Ok(Some((label, id))),
                None => Err(format!("{label} is {}, and must be a number", quote(&value))),
            },
        }
    }
}

fn places_to_prepare(job: &Job, places: &mut Places) -> Vec<Place> {
    let (has_owner, has_modes) = (job.owner != Owner::default(), job.modes != Modes::default());
    // Some subPaths cannot be prepared: their path is not known, or the fixer may not create them. kubelet will create
    // those with the top directory's mode and, by its setgid bit, its group. So with `fsGroup`, preparing the top
    // directory makes them writable.
    let is_left_to_kubelet =
        places.unknown.is_some() || places.iter().any(|place| !place.may_make && place.purpose == Purpose::Mount);
    if !has_owner && is_left_to_kubelet && job.fs_group.is_some() {
        places.add_top(Some(User::ANY));
    } else if !has_owner && has_modes {
        places.add_top(None);
    }
    let finish = |place: &Place| {
        let needs_nothing = !has_owner && !has_modes && place.writers.is_empty() && place.readers.is_empty();
        if needs_nothing || place.purpose == Purpose::MountPoint {
            return Place { purpose: Purpose::MountPoint, may_make: false, ..place.clone() };
        }
        place.clone()
    };
    places.iter().map(finish).collect()
}

impl Task {
    /// Fills `outlook` and `warnings` with what the job would do to a fresh volume. Returns whether it would change it.
    fn preview(&mut self) -> bool {
        let Self { job, outlook, warnings, .. } = self;
        let (has_owner, mut changes_anything) = (job.owner != Owner::default(), false);
        let previews = job.places.iter().zip(fixer::preview(job, &FRESH));
        for (place, (after, unserved)) in previews.filter(|(place, _)| place.purpose != Purpose::MountPoint) {
            let path = quote(&place.path);
            if place.is_read_only() {
                outlook.push(format!("{path} is read by {}", place::list(&place.readers)));
                continue;
            }
            changes_anything |= after != FRESH;
            let writers = if place.writers.is_empty() { "root".into() } else { place::list(&place.writers) };
            let when = if place.may_make { "if empty" } else { "if it exists and is empty" };
            let as_named = if has_owner { ", as the owner is named" } else { "" };
            outlook.push(format!("{path} is written by {writers}: {when}, it becomes {after}{as_named}"));
            if has_owner || place.purpose != Purpose::Mount {
                continue;
            }
            if !place.may_make && job.fs_group.is_none() && !place.writers.is_empty() {
                warnings.push(format!("unless an init container makes {path}, kubelet makes it for root: set fsGroup"));
            }
            if let Some(user) = unserved {
                let and_mode =
                    if job.modes == Modes::default() { "" } else { ", and a mode that lets the group write" };
                let who = user.uid.map_or("the image's user".into(), |_| format!("user {user}"));
                warnings.push(format!(
                    "{who} may be unable to write {path}, as no change serves {writers}: set fsGroup{and_mode}"
                ));
            }
        }
        changes_anything
    }
}

fn describe_walk(job: &Job) -> &'static str {
    let has_owner = job.owner != Owner::default();
    match job.recursive {
        Some(Recursive::Never) => "nothing below that is changed",
        Some(Recursive::OnRootMismatch) => "all below a place that needs a change is prepared too",
        Some(Recursive::Always) => "all below that is prepared too",
        None if has_owner && job.exclusive => "the owner also gets all below that",
        None if has_owner => "the volume may be shared: below that, only what is root's or the former owner's is taken",
        None if job.exclusive && job.fs_group.is_some() => {
            "below that, what the pod cannot use gets fsGroup, unless it is private or on a network file system"
        }
        None => "below that, what the pod cannot use is only reported",
    }
}
