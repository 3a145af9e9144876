//! Works out what to do for a PVC of one pod, from objects that are read just then.
//!
//! Watching PVCs, namespaces or Initializers would cost the API server that many times the number of nodes.

use std::collections::{BTreeMap, HashMap};

use common::{
    admission::CONFIGURATION,
    cluster::{
        api::{self, Api},
        kind::{self, CLAIM, POD, Target, VOLUME},
        object::{LARGEST_CLAIM_SPEC, Object, Seen},
        query::Query,
    },
};
use fixer::Job;
use k8s_openapi::api::core::v1::PersistentVolumeClaimSpec;

use super::{
    limits::WORKERS,
    pending::{self, Request},
};
use crate::{
    load::fetch,
    model::{
        binding::BoundVolume,
        claim::CLASS,
        coverage::Coverage,
        expansion::{Piece, pieces},
        initializer::INITIALIZER,
        pod::{Container, Pod},
        pod_field,
        rules::{self, Rules},
    },
    plan::{self, NO_RULE, Task},
    state::{Facts, Fetched, State},
};

/// Linux's `PATH_MAX`.
const LONGEST_PATH: usize = 4096;

/// What to do for one name under which the pod mounts the PVC.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// What the root container would have been told, less what `withheld` names.
    pub job: Job,
    pub withheld: Option<String>,
}

pub struct Work {
    pub pod: Target,
    /// How many waiters the pod has in all.
    pub waiters: usize,
    /// Each with its assignment, or why it has none.
    pub requests: Vec<(Request, Result<Assignment, String>)>,
    /// The names of the pod's inline volumes that kubelet may mount where it would mount a PV of that name.
    pub inline: Vec<String>,
}

pub struct Binding {
    pub claim_uid: String,
    pub volume_name: String,
    pub volume: BoundVolume,
}

/// The PVC `key` and the PV that is bound to it.
pub async fn binding(api: &Api, key: Option<&str>) -> api::Result<Result<Binding, String>> {
    let Some(key) = key else { return Ok(Err("it is no PVC".into())) };
    let read = |claim: &Object| {
        let spec: PersistentVolumeClaimSpec = claim.spec_within(LARGEST_CLAIM_SPEC)?;
        Ok((claim.uid().to_owned(), spec.volume_name.unwrap_or_default()))
    };
    let Some((claim_uid, volume_name)) = api.get_readable(CLAIM, key, read).await? else {
        return Ok(Err("its PVC is gone or unreadable".into()));
    };
    let volume = api.get_readable(VOLUME, &volume_name, BoundVolume::read).await?;
    // A tenant can put any PV's name into `spec.volumeName`, and would have the agent work on somebody else's volume.
    // So the PV's `claimRef` must have the PVC's UID.
    let volume = volume.filter(|volume| volume.claim_ref.as_ref().is_some_and(|claim| *claim.uid == claim_uid));
    Ok(volume.map(|volume| Binding { claim_uid, volume_name, volume }).ok_or("no PV is bound to its PVC".into()))
}

/// The webhook's own decision, made again. `None` if the pod `key` no longer has this request.
pub async fn work(api: &Api, key: &str, request: &Request, configuration: &str) -> api::Result<Option<Work>> {
    let Some(reply) = api.get(POD, key).await? else { return Ok(None) };
    let read = |object: &Object| {
        let pod = Pod::read(object)?;
        Ok(Some((pending::unanswered(object, &pod)?, pod_field::values(object, &pod.spec)?, pod)))
    };
    let Seen { target, value: Ok(Some((pending, fields, pod))) } = reply.read(read)? else { return Ok(None) };
    let requests: Vec<_> = pending.into_iter().map(|pending| pending.request).collect();
    if requests.first() != Some(request) {
        return Ok(None);
    }
    let mut initializers = BTreeMap::new();
    let take = |object: &Object| drop(initializers.insert(object.name().to_owned(), Rules::new(object)));
    Query::all(INITIALIZER).for_each(api, take).await?;
    let mut fetched = Fetched::default();
    if request.is_ephemeral {
        // An ephemeral volume that names no class is judged by the default one.
        Query::all(CLASS).for_each(api, |class| drop(fetched.add(CLASS, class.name(), class))).await?;
    }
    let coverage = api.get_readable(CONFIGURATION, configuration, Coverage::trim).await?.flatten();

    let (state, rules) = (State::default(), rules::enabled(initializers.values()));
    let namespace = kind::split(key).0.unwrap_or_default();
    let decide = |fetched: &Fetched| {
        let mut facts = Facts::new(&state, fetched);
        // An administrator can exclude namespaces or pods by the webhook's selectors. A tenant could get around that by
        // writing a waiter into the pod, so the agent applies the same selectors, and serves nothing without them.
        let is_covered = facts.namespace(namespace).is_ok_and(|namespace| {
            coverage.as_ref().is_some_and(|coverage| coverage.includes(&namespace.labels, &pod.labels))
        });
        let assign = |request: &Request| {
            let task = match coverage {
                None => Err(format!("the MutatingWebhookConfiguration {configuration} is missing or unreadable")),
                Some(_) if !is_covered => Err(NO_RULE.into()),
                Some(_) => plan::task_for_the_agent(&pod, namespace, &request.volume, &rules, &mut facts),
            };
            (request.clone(), task.map(|task| assignment(task, &fields)))
        };
        (requests.iter().map(assign).collect(), facts.wanted)
    };
    let decided = fetch::decide(Some(api), &mut fetched, None, decide).await;
    let inline = pod.spec.volumes.iter().filter(|volume| volume.is_inline_storage());
    let inline = inline.map(|volume| volume.name.clone()).collect();
    let waiters = pod.spec.init_containers.iter().filter_map(Container::waiter).count();
    decided.error.map_or(Ok(Some(Work { pod: target, waiters, requests: decided.value, inline })), Err)
}

/// Fills the pod's `fields` into the task's places, as kubelet would for a container.
fn assignment(task: Task, fields: &HashMap<String, String>) -> Assignment {
    let Task { mut job, variables, mut withheld, .. } = task;
    let value = |name: &str| {
        let variable = variables.iter().find(|variable| variable["name"] == name);
        let path = variable.and_then(|variable| variable["valueFrom"]["fieldRef"]["fieldPath"].as_str());
        // To kubelet too, a label or an annotation that is missing is empty.
        path.and_then(|path| fields.get(path)).map_or("", String::as_str)
    };
    job.workers = Some(WORKERS);
    job.places.retain_mut(|place| {
        let parts = pieces(&place.path).into_iter().map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Variable(name) => value(name),
        });
        // An annotation can have 256 KiB, and each of hundreds of paths can name it many times. That would exhaust the
        // agent's memory, so a path is measured before it is built.
        let parts: Vec<_> = parts.collect();
        if parts.iter().map(|part| part.len()).sum::<usize>() > LONGEST_PATH {
            withheld = Some("one place is not prepared: its subPathExpr gives a path that is too long".into());
            return false;
        }
        place.path = parts.concat();
        true
    });
    Assignment { job, withheld }
}
