//! Runs the fixer on a volume. All that touches a volume is here, on a thread of its own, since any of it can hang.

use std::{
    collections::HashMap,
    os::fd::OwnedFd,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Instant,
};

use common::{lock, values::text};
use fixer::{Job, Progress, Rights, Status};

use super::{
    lookup::Assignment,
    reach::{self, Location},
    status::State,
};
use crate::fix::message;

/// What a waiter is told in the end.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub state: State,
    pub message: String,
    /// The reason of the Warning that goes with it, if any.
    pub warning: Option<&'static str>,
}

pub const NOT_PREPARED: &str = "VolumeNotPrepared";
pub const OUT_OF_REACH: &str = "VolumeOutOfReach";

impl Answer {
    pub fn refusal(reason: &'static str, why: &str) -> Self {
        Self { state: State::Failed, message: format!("cannot prepare the volume: {why}"), warning: Some(reason) }
    }
}

/// The answers to the jobs on one PVC, each with the time at which its job began. It lives while pods wait for the PVC.
///
/// A hundred replicas ask for the same job. One run serves all who had asked before it began. It cannot serve those
/// who asked later: files may have been added behind the walk.
pub type Finished = HashMap<String, (Instant, Answer)>;

/// Enough for any real set of workloads on one PVC. A message has at most 4 KiB.
const MOST_FINISHED: usize = 16;

/// Lets the pod's task see how far the thread is, and stop it.
#[derive(Default)]
pub struct Monitor(Mutex<(Arc<Progress>, bool)>);

impl Monitor {
    pub fn checked(&self) -> u64 {
        lock(&self.0).0.checked()
    }

    pub fn stop(&self) {
        let (progress, is_stopped) = &mut *lock(&self.0);
        progress.stop();
        *is_stopped = true;
    }

    /// The progress of the next job, unless the work was stopped.
    fn next(&self) -> Option<Arc<Progress>> {
        let (progress, is_stopped) = &mut *lock(&self.0);
        *progress = Arc::default();
        (!*is_stopped).then(|| progress.clone())
    }
}

pub struct Worker {
    pub host_root: PathBuf,
    pub location: Location,
    /// The group that kubelet gives the pod because of the PV.
    pub group: Option<u32>,
    /// The PVs inside this one.
    pub other_volumes: Vec<PathBuf>,
    /// The key of the PVC.
    pub claim: Option<String>,
    pub claim_uid: String,
    /// When this attempt began. A job that began no earlier can answer it: see [`Finished`].
    pub asked: Instant,
    pub monitor: Arc<Monitor>,
}

impl Worker {
    /// Returns an answer for each assignment, or why the top directory cannot be opened.
    pub fn run(
        &self,
        assignments: Vec<Result<Assignment, String>>,
        finished: &mut Finished,
    ) -> Result<Vec<Answer>, String> {
        let top = reach::open(&self.host_root, &self.location)?;
        let answer = |assignment| match assignment {
            Err::<Assignment, String>(why) => Answer::refusal(NOT_PREPARED, &why),
            Ok(Assignment { job, withheld: None }) => self.answer(&job, &top, finished),
            Ok(Assignment { job, withheld: Some(why) }) if job.is_empty() => Answer::refusal(NOT_PREPARED, &why),
            Ok(Assignment { job, withheld: Some(why) }) => {
                let rest = self.answer(&job, &top, finished).message;
                let message = format!("cannot prepare all of the volume: {why}. {rest}");
                Answer { state: State::Failed, message, warning: Some(NOT_PREPARED) }
            }
        };
        Ok(assignments.into_iter().map(answer).collect())
    }

    fn answer(&self, job: &Job, top: &OwnedFd, finished: &mut Finished) -> Answer {
        let key = text::digest(&[&self.claim_uid, &format!("{job:?}")]);
        if let Some((_, answer)) = finished.get(&key).filter(|(began, _)| *began >= self.asked) {
            return answer.clone();
        }
        let Some(progress) = self.monitor.next() else { return Answer::refusal(NOT_PREPARED, "its pod has gone") };
        let mut job = job.clone();
        job.supplemental_groups.extend(self.group);
        job.on_node.get_or_insert_default().other_volumes.clone_from(&self.other_volumes);
        let log = |path: &str, before: &Rights, after: &Rights| {
            tracing::info!(claim = self.claim, "{}", message::describe_change(&job, path, before, after));
        };
        let (began, outcome) = (Instant::now(), fixer::run(&job, top, &progress, &log));
        let (state, warning) = match outcome.status() {
            Status::Done | Status::Doubtful => (State::Succeeded, None),
            Status::Withheld | Status::Failed => (State::Failed, Some(NOT_PREPARED)),
        };
        let answer = Answer { state, message: message::describe(&job, self.claim.as_deref(), &outcome), warning };
        // A failure is not reused. It may come from this pod's own mount, and the next pod's may work.
        if outcome.status() != Status::Failed && !progress.is_stopped() {
            if finished.len() >= MOST_FINISHED {
                finished.clear();
            }
            finished.insert(key, (began, answer.clone()));
        }
        answer
    }
}
