//! Runs the fixer on a volume. All that touches a volume is here, on a thread of its own, since any of it can hang.

use std::{
    collections::HashMap,
    io::Write,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Instant,
};

use common::{lock, values::text};
use fixer::{Job, Outcome, Progress, Rights, Status};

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

/// The outcomes of the jobs on one PVC, each with the time at which its job began. It lives while pods wait for the PVC.
///
/// A hundred replicas ask for the same job. One run serves all who had asked before it began. It cannot serve those
/// who asked later: files may have been added behind the walk.
#[derive(Default)]
pub struct Finished(HashMap<String, (Instant, Outcome)>);

/// Enough for any real set of workloads on one PVC.
const MOST_FINISHED: usize = 16;
/// In bytes of an outcome's `Debug` text. That is enough for dozens of places.
const LARGEST_FINISHED: usize = 8 << 10;

impl Finished {
    /// An outcome has the path and the ACL of each place, and a tenant can make those add up to megabytes. Kept for
    /// many jobs and PVCs, they would get the agent killed for its memory. So a large outcome is not kept, and the next
    /// pod runs the job again.
    fn insert(&mut self, key: String, began: Instant, outcome: &Outcome) {
        // Writing to a slice fails once that is full.
        if write!([0_u8; LARGEST_FINISHED].as_mut_slice(), "{outcome:?}").is_err() {
            return;
        }
        if self.0.len() >= MOST_FINISHED {
            self.0.clear();
        }
        self.0.insert(key, (began, outcome.clone()));
    }
}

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
        host_root: &Path,
        assignments: Vec<Result<Assignment, String>>,
        finished: &mut Finished,
    ) -> Result<Vec<Answer>, String> {
        let top = reach::open(host_root, &self.location)?;
        let answer = |assignment| match assignment {
            Err::<Assignment, String>(why) => Answer::refusal(NOT_PREPARED, &why),
            Ok(Assignment { job, withheld: None }) => self.answer(&job, &top, finished),
            Ok(Assignment { job, withheld: Some(why) }) if job.is_empty() => Answer::refusal(NOT_PREPARED, &why),
            Ok(Assignment { job, withheld: Some(why) }) => Answer {
                state: State::Failed,
                message: format!(
                    "cannot prepare all of the volume: {why}. {}",
                    self.answer(&job, &top, finished).message
                ),
                warning: Some(NOT_PREPARED),
            },
        };
        Ok(assignments.into_iter().map(answer).collect())
    }

    fn answer(&self, job: &Job, top: &OwnedFd, finished: &mut Finished) -> Answer {
        let Some(outcome) = self.run_once(job, top, finished) else {
            return Answer::refusal(NOT_PREPARED, "its pod has gone");
        };
        let (state, warning) = match outcome.status() {
            Status::Done | Status::Doubtful => (State::Succeeded, None),
            Status::Withheld | Status::Failed => (State::Failed, Some(NOT_PREPARED)),
        };
        Answer { state, message: message::describe(job, self.claim.as_deref(), &outcome), warning }
    }

    /// `None` if the work was stopped before it began.
    fn run_once(&self, job: &Job, top: &OwnedFd, finished: &mut Finished) -> Option<Outcome> {
        let key = text::digest(&[&self.claim_uid, &format!("{job:?}")]);
        if let Some((_, outcome)) = finished.0.get(&key).filter(|(began, _)| *began >= self.asked) {
            return Some(outcome.clone());
        }
        let progress = self.monitor.next()?;
        let mut job = job.clone();
        job.supplemental_groups.extend(self.group);
        job.on_node.get_or_insert_default().other_volumes.clone_from(&self.other_volumes);
        let log = |path: &str, before: &Rights, after: &Rights| {
            tracing::info!(claim = self.claim, "{}", message::describe_change(&job, path, before, after));
        };
        let (began, outcome) = (Instant::now(), fixer::run(&job, top, &progress, &log));
        // A failure is not reused. It may come from this pod's own mount, and the next pod's may work.
        if outcome.status() != Status::Failed && !progress.is_stopped() {
            finished.insert(key, began, &outcome);
        }
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use fixer::outcome::PlaceChange;

    use super::*;

    #[test]
    fn only_a_small_outcome_is_kept_for_the_next_pod() {
        for (count, length, is_kept) in [(20, 30, true), (256, 4000, false)] {
            let after = Rights { uid: 1001, gid: 1001, mode: 0o2775, acl: None };
            let place = PlaceChange { path: "a".repeat(length), before: Some(after.clone()), after, changed_below: 0 };
            let (mut finished, outcome) =
                (Finished::default(), Outcome { places: vec![place; count], ..Outcome::default() });
            finished.insert("job".into(), Instant::now(), &outcome);
            assert_eq!(finished.0.contains_key("job"), is_kept, "{count} places");
        }
    }
}
