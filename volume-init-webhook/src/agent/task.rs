//! Answers one request of one pod: waits for its moment and its permits, has the work done, and tells the pod.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use common::{
    cluster::{
        api::{self, Error},
        events::Note,
        kind::{self, Key, POD, Target},
    },
    serve::metrics,
    values::text,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::{
    sync::{Mutex, Notify, OwnedMutexGuard, oneshot},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    limits::Permit,
    lookup::{self, Assignment, Binding, Work},
    node::Node,
    pending::Request,
    reach::{self, Location},
    status::{AgentStatus, State, VolumeStatus},
    worker::{Answer, Finished, Monitor, NOT_PREPARED, OUT_OF_REACH, Worker},
};
use crate::model::names::AGENT_STATUS;

const POLL_PERIOD: Duration = Duration::from_millis(50);
/// Most jobs take less, so a job is kept for this long while it waits for its turn.
const SHORT_WAIT: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The delay before the first heartbeat. Most jobs are over by then, so their answer is the only write.
const FIRST_HEARTBEAT: Duration = Duration::from_secs(1);
/// In bytes, for all of a pod's waiters together. kubelet keeps 12 KiB of a pod's termination messages.
const ALL_MESSAGES: usize = 16 << 10;
const SAME_NAME: &str = "an inline volume of the pod has the name of the PV, and kubelet may mount both in one place: \
                         rename the inline volume";

/// The lock of the PVC, and the permits for a job.
type Turn = (OwnedMutexGuard<Finished>, [Permit; 5]);

pub struct Task {
    pub node: Arc<Node>,
    pub pod: Key,
    pub request: Request,
    /// A flag that can be awaited: "cancelled" means that the waiter has started.
    pub started: CancellationToken,
    pub monitor: Arc<Monitor>,
}

struct Answers {
    pod: Target,
    /// How many waiters the pod has in all.
    waiters: usize,
    each: Vec<(Request, Answer)>,
}

impl Task {
    pub async fn run(self: Arc<Self>, has_old_failure: bool) {
        // The only other error that `retry` lets through is `Stale`: the pod is gone or replaced, so nobody waits.
        let Err(Error::Refused(cause)) = self.answer(has_old_failure).await else { return };
        let Request { ref volume, restart_count, .. } = self.request;
        tracing::error!(pod = &*self.pod, "cannot serve the volume {volume}: {cause}");
        // Otherwise the waiter would time out, and say that there is no agent. This write may be what was refused.
        let why = format!("the API server refuses the node agent: {}", text::shorten(&cause, 300));
        let Answer { state, message, .. } = Answer::refusal(NOT_PREPARED, &why);
        let status = VolumeStatus { state, message, restart_count };
        let _ = self.write(|volumes| drop(volumes.insert(volume.clone(), status.clone()))).await;
    }

    async fn answer(&self, has_old_failure: bool) -> api::Result<()> {
        if has_old_failure {
            self.write(|volumes| drop(volumes.remove(&self.request.volume))).await?;
        }
        // The heartbeats are told to stop, and not just dropped. A write that was dropped in flight could still land
        // after the answer, and put `Working` in its place.
        let done = Notify::new();
        let prepare = async {
            let answers = self.prepare().await;
            done.notify_one();
            answers
        };
        let answers = tokio::select! {
            (answers, ()) = async { tokio::join!(prepare, self.send_heartbeats(&done)) } => answers?,
            never = self.watch_kubelet() => match never {},
        };
        let Some(Answers { pod, waiters, each }) = answers else { return Ok(()) };
        // One Event for the PVC, under however many names the pod has it. It is sent before the answer is written: once
        // the watch shows the answer, this task is aborted.
        if let Some((reason, (request, answer))) = each.iter().find_map(|one| Some((one.1.warning?, one))) {
            let note = Note::warning(reason, format!("Volume {}: {}", request.volume, answer.message));
            self.node.cluster.events.publish(pod, note, 0);
        } else if let Some((request, answer)) = each.first() {
            tracing::info!(pod = &*self.pod, volume = request.volume, "{}", answer.message);
            metrics::outcome("VolumePrepared");
        }
        self.write(|volumes| {
            for (Request { volume, restart_count, .. }, Answer { state, message, .. }) in &each {
                let message = text::shorten(message, ALL_MESSAGES / waiters.max(1));
                volumes.insert(volume.clone(), VolumeStatus { state: *state, message, restart_count: *restart_count });
            }
        })
        .await
    }

    /// Notices the start of the waiter in kubelet's directory, if that is mounted. The pod's status shows it about a
    /// second later, and every pod would wait that much longer.
    ///
    /// kubelet makes a directory for a container's termination message just before it creates that container. After a
    /// restart the directory is there already, and says nothing.
    async fn watch_kubelet(&self) -> Infallible {
        let Request { pod_uid, first_container, restart_count, .. } = &self.request;
        let pod = self.node.mounted(&self.node.pod_directory(pod_uid));
        if *restart_count == 0 && pod.parent().is_some_and(std::path::Path::exists) {
            let container = pod.join("containers").join(first_container);
            while !self.started.is_cancelled() && !container.exists() {
                sleep(POLL_PERIOD).await;
            }
            self.started.cancel();
        }
        std::future::pending().await
    }

    /// Keeps a waiter that runs from giving up, until `done`.
    async fn send_heartbeats(&self, done: &Notify) {
        let Request { volume, restart_count, heartbeat, .. } = &self.request;
        let mut pause = FIRST_HEARTBEAT.min(*heartbeat);
        loop {
            tokio::select! {
                () = done.notified() => return,
                () = async { self.started.cancelled().await; sleep(pause).await; } => pause = *heartbeat,
            }
            let message = match self.monitor.checked() {
                0 => "waiting for the volume's server, or for other work of the node agent".into(),
                checked => format!("still working: checked {checked} entries"),
            };
            let status = VolumeStatus { state: State::Working, message, restart_count: *restart_count };
            if let Err(error) = self.write_once(&|volumes| drop(volumes.insert(volume.clone(), status.clone()))).await {
                tracing::warn!(pod = &*self.pod, "cannot tell the waiter that work goes on: {error}");
            }
        }
    }

    /// `None` if the pod no longer has this request.
    async fn prepare(&self) -> api::Result<Option<Answers>> {
        // The PVC of an ephemeral volume is found by name, and one with that name may belong to another pod. kubelet
        // checks the owner before it starts the waiter, so wait for that.
        let may_start_early = self.request.may_start_early && !self.request.is_ephemeral;
        if may_start_early && !self.started.is_cancelled() {
            match self.attempt(true).await {
                Ok(None) => {}
                // An answer is final, and the right may be back by the time the waiter runs, as in a new install.
                Err(Error::Refused(cause)) => tracing::warn!(pod = &*self.pod, "cannot start early: {cause}"),
                result => return result,
            }
        }
        // Once the waiter runs, kubelet has mounted the volume, and has found it to be the pod's and on this node.
        self.started.cancelled().await;
        self.attempt(false).await
    }

    /// An early attempt that does not get to the volume gives `None`, and not a refusal: the PVC may yet be bound, and
    /// kubelet may yet make the directory.
    async fn attempt(&self, is_early: bool) -> api::Result<Option<Answers>> {
        let (asked, node) = (Instant::now(), &self.node);
        // The PVC's outcomes are kept for as long as some task has this.
        let claim = node.claims.get(self.request.claim.as_deref().unwrap_or(&self.pod), Default::default);
        let binding = retry(|| self.read_binding()).await?;
        let is_here = |binding: &Binding| binding.volume.is_plainly_on(&node.settings.node_name);
        if is_early && !binding.as_ref().is_ok_and(is_here) {
            return Ok(None);
        }
        let is_bound = binding.is_ok();
        let volume = binding.and_then(|binding| Ok((self.locate(&binding)?, binding)));
        if is_early && volume.is_err() {
            return Ok(None);
        }

        // A refusal needs no turn, so it never waits for other work. A job that must wait long is dropped and worked out
        // again afterwards: pods that wait hold next to no memory, and get the rules of the moment.
        let mut turn = None;
        loop {
            let Some(Work { pod, waiters, requests, inline }) = retry(|| self.read_work()).await? else {
                return Ok(None);
            };
            let (requests, assignments): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
            let has_no_job = is_bound && assignments.iter().all(Result::is_err);
            let answers = match (assignments.first(), &volume) {
                (Some(Err(why)), _) if has_no_job => Err(Answer::refusal(NOT_PREPARED, why)),
                (_, Err(why)) => Err(Answer::refusal(OUT_OF_REACH, why)),
                (_, Ok((location, binding))) if location.is_mount_point && inline.contains(&binding.volume_name) => {
                    Err(Answer::refusal(OUT_OF_REACH, SAME_NAME))
                }
                (_, Ok((location, binding))) => {
                    if turn.is_none() {
                        turn = timeout(SHORT_WAIT, self.turn(&claim, location)).await.ok();
                    }
                    let Some(turn) = turn.take() else {
                        drop((requests, assignments, inline));
                        turn = Some(self.turn(&claim, location).await);
                        continue;
                    };
                    run_in_thread(self.worker(location, binding, asked), assignments, turn).await
                }
            };
            let answers = match answers {
                Ok(answers) => answers,
                Err(_) if is_early => return Ok(None),
                Err(refusal) => vec![refusal; requests.len()],
            };
            return Ok(Some(Answers { pod, waiters, each: requests.into_iter().zip(answers).collect() }));
        }
    }

    async fn turn(&self, claim: &Arc<Mutex<Finished>>, location: &Location) -> Turn {
        (claim.clone().lock_owned().await, self.node.limits.job(self.namespace(), location).await)
    }

    async fn read_binding(&self) -> api::Result<Result<Binding, String>> {
        let _permits = self.node.limits.calls(self.namespace()).await;
        lookup::binding(&self.node.cluster.api, self.request.claim.as_deref()).await
    }

    async fn read_work(&self) -> api::Result<Option<Work>> {
        let Node { cluster, settings, limits, .. } = &*self.node;
        let _permits = limits.calls(self.namespace()).await;
        lookup::work(&cluster.api, &self.pod, &self.request, &settings.webhook_configuration).await
    }

    fn locate(&self, Binding { volume_name, volume, .. }: &Binding) -> Result<Location, String> {
        let pod_directory = self.node.pod_directory(&self.request.pod_uid);
        reach::locate(reach::mounts(), &self.node.settings.host_root, &pod_directory, (volume_name, volume))
    }

    fn worker(&self, location: &Location, Binding { claim_uid, volume, .. }: &Binding, asked: Instant) -> Worker {
        Worker {
            host_root: self.node.settings.host_root.clone(),
            location: location.clone(),
            group: volume.group,
            other_volumes: self.node.volumes_inside(volume),
            claim: self.request.claim.clone(),
            claim_uid: claim_uid.clone(),
            asked,
            monitor: self.monitor.clone(),
        }
    }

    async fn write(&self, change: impl Fn(&mut BTreeMap<String, VolumeStatus>) + Sync) -> api::Result<()> {
        retry(|| self.write_once(&change)).await
    }

    /// Reads, changes and writes the annotation. The patch has the pod's UID, so it cannot land on a new pod of the
    /// same name. It has no `resourceVersion`: that would conflict with kubelet's writes of the status, and nobody else
    /// has a reason to write this annotation.
    async fn write_once(&self, change: &(impl Fn(&mut BTreeMap<String, VolumeStatus>) + Sync)) -> api::Result<()> {
        let (api, uid) = (&self.node.cluster.api, &self.request.pod_uid);
        let _permit = self.node.limits.write().await;
        let status = api.get_readable(POD, &self.pod, AgentStatus::read).await?;
        let mut status =
            status.filter(|status| status.pod_uid == *uid).ok_or(Error::Stale("the pod is gone".into()))?;
        change(&mut status.volumes);
        status.heartbeat_time = Timestamp::now().to_string();
        let patch = json!({"metadata": {"uid": uid, "annotations": {AGENT_STATUS: json!(status).to_string()}}});
        api.patch_status(POD, &self.pod, &patch).await.map(drop)
    }

    fn namespace(&self) -> &str {
        kind::split(&self.pod).0.unwrap_or_default()
    }
}

/// The thread keeps the PVC's lock and the permits until it ends, also if the task is aborted. An error is the answer
/// for all assignments.
async fn run_in_thread(
    worker: Worker,
    jobs: Vec<Result<Assignment, String>>,
    turn: Turn,
) -> Result<Vec<Answer>, Answer> {
    let (sender, receiver) = oneshot::channel();
    // If the thread cannot be started, the sender is dropped with it.
    let _ = thread::Builder::new().spawn(move || {
        let (mut finished, _permits) = turn;
        let _ = sender.send(worker.run(jobs, &mut finished));
    });
    let answers = receiver.await.unwrap_or_else(|_| Err("the node agent cannot start a thread".into()));
    answers.map_err(|why| Answer::refusal(OUT_OF_REACH, &why))
}

/// Calls again for as long as the API server does not answer. The task ends with its pod.
async fn retry<T, F: Future<Output = api::Result<T>>>(call: impl Fn() -> F) -> api::Result<T> {
    let mut pause = FIRST_PAUSE;
    loop {
        let (cause, at_least) = match call().await {
            Err(Error::Failed(cause)) => (cause, Duration::ZERO),
            Err(Error::Busy(cause, at_least)) => (cause, at_least),
            result => return result,
        };
        tracing::warn!("{cause}");
        sleep(pause.max(at_least)).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
