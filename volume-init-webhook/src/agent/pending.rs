//! Which of a pod's waiters the agent has yet to answer.
//!
//! Init containers run one after another, so a pod has one request at a time: that of its first waiter without an
//! answer. The answers so far are in the pod's annotation, and the agent remembers none.

use std::{collections::HashSet, time::Duration};

use common::cluster::object::{Object, Trimmed, Unreadable};

use super::status::{AgentStatus, State};
use crate::model::{
    pod::Pod,
    progress::{ContainerStatus, Progress},
};

/// The agent writes a heartbeat three times in a waiter's `--timeout`. A tenant can write a waiter with any time-out,
/// and would have the agent flood the API server. So the period stays within these bounds.
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(500);
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(5);

/// One run of one waiter. If any field changes, the agent ends its task and starts a new one.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub pod_uid: String,
    pub volume: String,
    pub restart_count: u32,
    /// The key of the volume's PVC, if it has one.
    pub claim: Option<String>,
    pub is_ephemeral: bool,
    /// The name of the first of the consecutive waiters that this one is among. When that starts, kubelet has mounted
    /// all volumes and the init containers before it have ended, so work for all of these waiters can begin.
    pub first_container: String,
    /// Whether work may begin before the waiter runs, which saves the pod time. Not if another init container comes
    /// first: that may still be filling the volume, as Velero's does. Not for a restart either: during the back-off an
    /// administrator may mend the cause, and an early attempt would already have failed again.
    pub may_start_early: bool,
    pub heartbeat: Duration,
}

#[derive(Debug, PartialEq)]
pub struct Pending {
    pub request: Request,
    /// The pod's status shows that the waiter runs, or is the next to.
    pub has_started: bool,
    /// The annotation still has the failure that ended the waiter's last run. The agent must remove it, or the next run
    /// would read it and fail at once.
    pub has_old_failure: bool,
}

impl Pending {
    /// All that the agent keeps of a pod.
    pub fn trim(object: &Object) -> Trimmed<Self> {
        Ok(unanswered(object, &Pod::read(object)?)?.into_iter().next())
    }
}

/// The first waiter that has no answer, and the waiters for the same PVC under other volume names that follow it with
/// only waiters in between. They are all answered at once.
pub fn unanswered(object: &Object, pod: &Pod) -> Result<Vec<Pending>, Unreadable> {
    let progress: Progress = object.status()?;
    if object.is_deleting() || progress.is_finished() {
        return Ok(Vec::new());
    }
    let answers = AgentStatus::read(object)?.volumes;
    let (mut found, mut volumes) = (Vec::<Pending>::new(), HashSet::new());
    let (mut first_container, mut follows_another, mut row_has_started) = (None, false, false);
    for container in pod.spec.init_containers.iter() {
        let Some(waiter) = container.waiter().filter(|waiter| volumes.insert(waiter.volume)) else {
            if !found.is_empty() {
                break;
            }
            (first_container, follows_another, row_has_started) = (None, true, false);
            continue;
        };
        let first_container = *first_container.get_or_insert(&container.name);
        let status = progress.init_container_statuses.iter().find(|status| status.name == container.name);
        let is_running = status.is_some_and(|status| status.state.running.is_some());
        let has_ended_well =
            status.and_then(|status| status.state.terminated.as_ref()).is_some_and(|end| end.exit_code == 0);
        row_has_started |= is_running || has_ended_well;

        let restart_count = status.map_or(0, current_or_next_run);
        let answer = answers.get(waiter.volume).filter(|answer| answer.state != State::Working);
        let has_old_failure =
            answer.is_some_and(|answer| answer.state == State::Failed && answer.restart_count < restart_count);
        if has_ended_well || (answer.is_some() && !has_old_failure) {
            continue;
        }
        let volume = pod.spec.claim(waiter.volume);
        let claim = volume.map(|volume| format!("{}/{}", object.namespace(), volume.claim_name(object.name())));
        if found.first().is_some_and(|first| first.request.claim != claim) {
            continue;
        }
        let request = Request {
            pod_uid: object.uid().into(),
            volume: waiter.volume.into(),
            restart_count,
            claim,
            is_ephemeral: volume.is_some_and(|volume| volume.persistent_volume_claim.is_none()),
            first_container: first_container.clone(),
            may_start_early: !follows_another && restart_count == 0,
            heartbeat: (waiter.timeout / 3).clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT),
        };
        let has_started = if restart_count == 0 { row_has_started } else { is_running };
        found.push(Pending { request, has_started, has_old_failure });
    }
    Ok(found)
}

/// The `restartCount` of the run that is going on, or else of the next. kubelet raises the count only when it starts
/// the container again, so during the back-off the status is one behind.
fn current_or_next_run(status: &ContainerStatus) -> u32 {
    let has_ended = status.state.terminated.is_some() || status.last_state.terminated.is_some();
    status.restart_count.saturating_add(u32::from(has_ended && status.state.running.is_none()))
}
