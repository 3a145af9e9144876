//! Looks at a stored pod for volumes that were not prepared: the webhook missed it, or a container failed.

use common::{
    cluster::{
        events::Note,
        kind::{POD, Target},
        object::Object,
    },
    values::text,
};

use super::{Options, Outcome, Verdict, decide};
use crate::{
    model::{
        names::{BUILT_IN, DOUBT, INFIX, SKIPPED, UNDONE},
        pod::{Container, Pod},
        progress::{ContainerStatus, Progress},
        rules::Rule,
    },
    state::{Facts, Fetched, State},
};

pub const MISSED: &str = "VolumeInitMissed";
pub const FAILED: &str = "VolumeInitFailed";
/// What kubelet says of a container that it cannot start.
const STUCK: [&str; 6] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];

/// All that is cached of a pod, and only of one that needs a Warning.
#[derive(Debug, PartialEq)]
pub struct Findings {
    pub pod: Target,
    pub has_succeeded: bool,
    /// The Warnings, each with a digest of the pod's UID and the container's name. That is the same on every replica
    /// and after a restart, and names the Event.
    pub notes: Vec<(String, Note)>,
}

pub fn examine(object: &Object, state: &State, options: &Options) -> Option<Findings> {
    let pod = Pod::read(object).ok().filter(|pod| pod.spec.claims().next().is_some() && !object.is_deleting())?;
    let (progress, rules): (Progress, _) = (object.status().ok()?, state.rules());
    let named = |topic: &str, note| (text::digest(&[object.uid(), topic]), note);

    let ours = progress.init_container_statuses.iter().filter(|status| is_ours(&status.name, &rules));
    // An Initializer's own container can be a sidecar. kubelet kills that when the pod ends, and restarts it after a
    // crash, so an exit code alone is no failure. It counts only while it is waiting.
    let ours = ours.filter(|status| {
        let is_sidecar = |init: &Container| init.name == status.name && init.is_sidecar();
        status.state.waiting.is_some() || !pod.spec.init_containers.iter().any(is_sidecar)
    });
    let note = |status: &ContainerStatus| Some(named(&status.name, failure(status, progress.has_a_failure())?));
    let mut notes: Vec<_> = ours.filter_map(note).take(8).collect();
    // A pod was not missed if it has our annotation or an injected container. The container is recognized by its name
    // and its volume, not by today's rules: the rule that added it may have been deleted.
    let is_injected =
        |init: &Container| init.name.contains(INFIX) && pod.spec.claims().any(|claim| init.serves(&claim.name));
    let was_seen = pod.annotations.get(SKIPPED).is_some() || pod.spec.init_containers.iter().any(is_injected);
    if !progress.is_finished() && !was_seen {
        notes.extend(missed(object, &pod, &rules, state, options).map(|note| named("", note)));
    }
    let has_succeeded = progress.phase == "Succeeded";
    (!notes.is_empty()).then(|| Findings { pod: object.target(POD), has_succeeded, notes })
}

fn is_ours(container: &str, rules: &[&Rule]) -> bool {
    let mut stems = rules.iter().map(|rule| rule.action.stem()).chain([BUILT_IN]);
    let start = |stem: &str| stem.chars().chain(INFIX.chars()).take(super::LONGEST_STEM).collect::<String>();
    stems.any(|stem| container.starts_with(&start(stem)))
}

fn failure(status: &ContainerStatus, pod_has_failed: bool) -> Option<Note> {
    let ContainerStatus { name, state, .. } = status;
    let stuck = state.waiting.as_ref().filter(|waiting| STUCK.contains(&waiting.reason.as_str()));
    // Under `onError: Continue` the built-in container exits with 0, and only its message shows a failure. "cannot tell
    // whether" may be harmless, so it is reported only once one of the pod's containers has failed.
    let is_undone = |message: &str| message.starts_with(UNDONE) && (pod_has_failed || !message.starts_with(DOUBT));
    let failed =
        status.last_end().filter(|end| end.exit_code != 0 || (name.starts_with(BUILT_IN) && is_undone(&end.message)));
    let detail = stuck.or(failed)?;
    let said = if detail.message.trim().is_empty() { &detail.reason } else { &detail.message };
    let said = text::shorten(said.trim(), 800).replace(char::is_control, " ");
    let how =
        if stuck.is_some() { "cannot start".into() } else { format!("ended with the exit code {}", detail.exit_code) };
    let message = format!(
        "The init container {name} did not prepare its volume. Mend the cause and re-create the pod. It {how}: {said}"
    );
    Some(Note::warning(FAILED, message))
}

fn missed(object: &Object, pod: &Pod, rules: &[&Rule], state: &State, options: &Options) -> Option<Note> {
    let (namespace_name, created, fetched) = (object.namespace(), object.created(), Fetched::default());
    let mut facts = Facts::new(state, &fetched);
    let namespace = facts.namespace(namespace_name).ok()?;
    if state.coverage.iter().any(|(_, one)| !one.is_known()) || !facts.is_called_for(namespace_name, &pod.labels) {
        return None;
    }
    let decision = decide(pod, namespace_name, rules, &mut facts, options);
    // A rule that matches now may not have matched when the pod was created, and the webhook then missed nothing. So
    // the rule must be older than the pod, and the labels that it selects by no newer. Times have whole seconds, so a
    // rule from the same second does not count.
    let was_due = |verdict: &&Verdict| {
        let Outcome::Inject(Rule { matcher, since, .. }, _) = verdict.outcome else { return false };
        let source = pod.spec.claim(verdict.volume).and_then(|volume| volume.persistent_volume_claim.as_ref());
        let claim = source.and_then(|source| facts.claim(namespace_name, &source.claim_name).ok());
        let has_changed = (matcher.pod.is_some() && object.labelled_since() > created)
            || (matcher.namespace.as_ref().or(matcher.workspace.as_ref()).is_some()
                && namespace.labelled_since > created)
            || (matcher.pvc.is_some() && claim.is_some_and(|claim| claim.labelled_since > created));
        // A PVC that is not in the cache could be Block or read-only, and then no container was due.
        *since < created && !has_changed && (source.is_none() || claim.is_some())
    };
    let volumes: Vec<_> = decision.verdicts.iter().filter(was_due).map(|verdict| verdict.volume).collect();
    let message = format!(
        "The pod has no init container for {}: the webhook was down, slow or not trusted when it was created. Re-create the pod.",
        text::shorten(&volumes.join(", "), 300)
    );
    (!volumes.is_empty()).then(|| Note::warning(MISSED, message))
}
