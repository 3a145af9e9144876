//! The built-in container: what to tell the fixer, and how to run it without breaking the pod.

use common::values::text::quote;
use fixer::{Job, Modes, Owner, Place, Policy, Purpose, Recursive, Rights, Role, Scope, User, place};

use super::{PodVolume, confinement::Confinement, places::Places, users::id, write::Fixer};
use crate::{
    model::{
        claim::Class,
        initializer::{OnError, Ownership},
    },
    state::Facts,
};

const NO_OWNER: &str = "the pod names no owner but root in its uid and gid labels, fsGroup or runAsUser";

/// What a job would do to a fresh volume, whose directories are empty and `0:0 0755`. It is for `explain` and warnings.
#[derive(Default)]
struct Outlook {
    /// One for each place.
    lines: Vec<String>,
    warnings: Vec<String>,
    changes_anything: bool,
}

impl PodVolume<'_, '_> {
    pub(super) fn fixer(
        self,
        ownership: &Ownership,
        modes: Modes,
        confinement: Confinement,
        facts: &mut Facts,
    ) -> Result<Fixer, String> {
        // Kubernetes does not mount a volume that nothing uses, and mounting it could fail.
        let resources = self.resources(ownership).ok_or("no container mounts the volume")?;
        let owner = Owner { uid: self.labelled("uid")?, gid: self.labelled("gid")? };
        let (has_label, has_modes) = (owner != Owner::default(), modes != Modes::default());
        if has_label && !has_modes && owner.uid.unwrap_or(0) == 0 && owner.gid.unwrap_or(0) == 0 {
            return Err(NO_OWNER.into());
        }
        let mut places = self.places(has_label)?;
        let job = Job {
            owner,
            modes,
            exclusive: self.is_exclusive(facts),
            ..self.job(ownership, &mut places, has_label, has_modes)
        };

        let Outlook { lines, mut warnings, changes_anything } = outlook(&job, &places);
        if !changes_anything && !has_label && !has_modes {
            let has_a_user = places.users.iter().any(|user| user.uid.is_some_and(|uid| uid != 0));
            return Err(places.unknown.or(warnings.pop().filter(|_| has_a_user)).unwrap_or_else(|| NO_OWNER.into()));
        }
        warnings.extend(places.unknown.as_ref().map(|why| format!("one place is not prepared: {why}")));
        if job.places.is_empty() {
            return Err(places.unknown.unwrap_or_else(|| NO_OWNER.into()));
        }
        Ok(Fixer {
            image: self.options.fixer_image.clone().ok_or("the webhook has no --fixer-image")?,
            // A dry run must never keep a pod from starting.
            on_error: if job.dry_run { OnError::Continue } else { ownership.on_error },
            variables: places.expressions.variables(),
            volume: self.volume.name.clone(),
            takes_only_defaults: confinement.takes_only_defaults(),
            job,
            resources,
            outlook: lines,
            warnings,
            waiter: None,
        })
    }

    fn job(self, ownership: &Ownership, places: &mut Places, has_label: bool, has_modes: bool) -> Job {
        let (pod, fs_group) = (&self.pod.spec.security_context, self.fs_group());
        // Some subPaths cannot be prepared: their path is not known, or the fixer may not create them. kubelet will
        // create those with the top directory's mode and, by its setgid bit, its group. So with `fsGroup`, preparing
        // the top directory makes them writable.
        let is_left_to_kubelet =
            places.unknown.is_some() || places.iter().any(|place| !place.may_make && place.purpose == Purpose::Mount);
        if has_label {
            // With `recursive: Never`, the label's owner gets the top directory too, even if the pod mounts only
            // subPaths.
            if ownership.recursive == Some(Recursive::Never) {
                places.add_top(None);
            }
        } else if is_left_to_kubelet && fs_group.is_some() {
            places.add_top(Some(User::ANY));
        } else if has_modes {
            places.add_top(None);
        }
        let has_users = |place: &&Place| !place.writers.is_empty() || !place.readers.is_empty();
        let wanted: Vec<_> =
            places.iter().filter(|place| has_label || has_modes || has_users(place)).cloned().collect();
        let is_served =
            |user: &&User| wanted.iter().any(|place| place.writers.contains(user) || place.readers.contains(user));
        Job {
            bystanders: places.users.iter().filter(|user| !is_served(user)).copied().collect(),
            places: wanted,
            fs_group,
            supplemental_groups: pod.supplemental_groups.iter().filter_map(|gid| id(Some(*gid))).collect(),
            skip_if_right: pod.fs_group_change_policy.as_deref() == Some("OnRootMismatch"),
            keeps_root_files: places.keeps_root_files,
            root_goes_first: places.root_goes_first,
            name: Some(self.volume.name.clone()),
            recursive: ownership.recursive,
            dry_run: ownership.dry_run,
            exclude: ownership
                .exclude
                .as_ref()
                .map(|names| names.iter().flat_map(|name| fixer::parse_name(name)).collect()),
            ..Job::default()
        }
    }

    /// Whether the volume was made for this workload alone, so that all of its files may be changed: the PVC is
    /// `ReadWriteOnce`, which Kubernetes also asks before it applies `fsGroup` to a CSI volume, and a provisioner made
    /// the PV. The fixer adds a test that only the node can make: that it is no network file system.
    fn is_exclusive(self, facts: &mut Facts) -> bool {
        let class = self.claim(facts).ok().filter(|claim| claim.is_once).and_then(|claim| claim.class.as_deref());
        class.filter(|name| !name.is_empty()).is_some_and(|name| facts.class(name).is_ok_and(Class::provisions))
    }

    pub(super) fn labelled(self, which: &str) -> Result<Option<u32>, String> {
        let Some((key, value)) = self.label(which) else { return Ok(None) };
        let number = id(value.parse().ok());
        number.map(Some).ok_or_else(|| format!("the label {key} is {}, and must be a number", quote(value)))
    }
}

fn outlook(job: &Job, places: &Places) -> Outlook {
    let mut outlook = Outlook::default();
    let all: Vec<_> = places.users.iter().copied().collect();
    for place in &job.places {
        let users = job.users(place, &all);
        let (path, writers) = (quote(&place.path), place::list(&place.writers));
        if place.is_read_only() {
            outlook.lines.push(format!("{path} is read by {}", place::list(&place.readers)));
            continue;
        }
        let owner = Some(job.owner).filter(|owner| *owner != Owner::default());
        let policy = Policy { users, owner, modes: job.modes, scope: Scope::Own, former_owner: 0, has_acls: true };
        let (fresh, role) = (
            Rights { uid: 0, gid: 0, mode: 0o755, acl: None },
            Role { is_place: true, is_empty: true, ..Role::default() },
        );
        let served = policy.choose(&fresh, role);
        outlook.changes_anything |= served != fresh;
        let when = if place.may_make { "if fresh" } else { "if it exists and is fresh" };
        let by_label = if owner.is_some() { ", by the pod's labels" } else { "" };
        outlook.lines.push(format!("{path} is written by {writers}: {when}, it becomes {served}{by_label}"));
        if owner.is_some() || place.purpose != Purpose::Mount {
            continue;
        }
        if !place.may_make && job.fs_group.is_none() && !place.writers.is_empty() {
            outlook
                .warnings
                .push(format!("unless an init container makes {path}, kubelet makes it for root: set fsGroup"));
        }
        if let Some((user, _)) = users.unserved(&served, role).next() {
            let and_mode = if job.modes == Modes::default() { "" } else { ", and a mode that lets the group write" };
            let who = user.uid.map_or("the image's user".into(), |_| format!("user {user}"));
            outlook.warnings.push(format!(
                "{who} may be unable to write {path}, as no change serves {writers}: set fsGroup{and_mode}"
            ));
        }
    }
    outlook.lines.push(describe_walk(job).into());
    outlook
}

fn describe_walk(job: &Job) -> &'static str {
    match job.recursive {
        Some(Recursive::Never) => "nothing below that is changed",
        Some(Recursive::OnRootMismatch) => "all below a place that needs a change is prepared too",
        Some(Recursive::Always) => "all below that is prepared too",
        None if job.exclusive => "all below that is prepared too, unless the volume is a network file system",
        None if job.owner != Owner::default() => {
            "the volume may be shared: below that, only what is root's or the former owner's is taken"
        }
        None => "the volume may be shared: below that, what the pod cannot use is only reported",
    }
}
