//! Carries out moves. Each deletes one PV at a time, so that at most one claim is without its PV.

mod status;

use std::time::Duration;

use common::cluster::{
    api::{self, Error},
    kind::{Key, Target, VOLUME},
};
use futures::future::join;
use serde_json::Value;
use tokio::time::timeout;

use super::{model::copy::COPY, plan::steps::Step, state::Failure};
use crate::{
    model::work::Work,
    plan::write::{VolumeChange, Write},
    run::Controller,
    state::State,
};

/// After so many PVs, the move goes to the back of the queue and its status is brought up to date.
const BATCH: usize = 25;

/// A refusal counts as a stall at once. Any other failure may pass, or may be an admission webhook that stays down, so
/// it counts after this many seconds.
const PATIENCE: i64 = 3;

/// For the watch to show the outcome of a delete. A claim may be without its PV meanwhile.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

impl Controller {
    pub async fn reconcile_move(&self, by: &Key) -> api::Result<()> {
        let mut last = None;
        let result = self.move_batch(by, &mut last).await;
        self.tidy_up(last).await.and(result)
    }

    /// Tidies up after each PV while it moves the next. `last` is the PV for which that is left to do.
    async fn move_batch(&self, by: &Key, last: &mut Option<Key>) -> api::Result<()> {
        self.cluster.api.lead()?;
        let due = self.plan(|planner| planner.volumes_to_move(by, BATCH + 1));
        if due.is_empty() {
            self.with(|state| state.moves.failures.remove(by));
        }
        let (mut result, mut has_advanced) = (Ok(()), false);
        for name in due.iter().take(BATCH) {
            // Kubernetes or another replica is finishing a PV. Its next change queues this move again.
            if self.plan(|planner| planner.must_wait(by, name)) {
                return Ok(());
            }
            // A PV that is begun now could be cut off half way, and its claim would be Lost until a replica leads again.
            if self.cluster.is_stopping() && !self.plan(|planner| planner.is_half_moved(name)) {
                return Ok(());
            }
            let (moved, tidied) = join(self.move_volume(name), self.tidy_up(last.take())).await;
            *last = moved.is_ok().then(|| name.clone());
            let Err(error) = tidied.and(moved) else {
                self.with(|state| state.moves.failures.get_mut(by).map(|failures| failures.remove(name)));
                has_advanced = true;
                continue;
            };
            if !matches!(error, Error::Stale(_) | Error::Standby) {
                self.record_failure(by, name, &error);
            }
            // Only a failure of this one PV, which has left it in place, lets the move go on to the next.
            if !matches!(error, Error::Refused(_) | Error::Failed(_))
                || self.plan(|planner| planner.is_half_moved(name))
            {
                return Err(error);
            }
            result = Err(error);
        }
        // More PVs are due than this batch took. Returning an error would make the queue back off and delay them, so
        // the move is queued again at once, unless this batch moved nothing and the next PV has failed before too.
        let has_failed =
            |name| self.with(|state| state.moves.failures.get(by).is_some_and(|all| all.contains_key(name)));
        if due.get(BATCH).is_some_and(|next| has_advanced || !has_failed(next)) {
            self.queue.add(Work::Move(by.clone()));
            return Ok(());
        }
        result
    }

    fn record_failure(&self, by: &Key, name: &Key, error: &Error) {
        let now = self.plan(|planner| planner.now);
        let stalled_from = if matches!(error, Error::Refused(_)) { now } else { now + PATIENCE };
        self.with(|state| {
            let failures = state.moves.failures.entry(by.clone()).or_default();
            let (tries, before) = failures.get(name).map_or((0, i64::MAX), |last| (last.tries, last.stalled_from));
            let failure =
                Failure { cause: error.to_string(), tries: tries + 1, stalled_from: stalled_from.min(before) };
            failures.insert(name.clone(), failure);
            state.work.push(Work::MoveStatus);
        });
    }

    /// Takes the steps back to back until the PV is created again, to keep short the time in which the claim has none.
    /// Each write brings its own object up to date in the cache.
    async fn move_volume(&self, name: &Key) -> api::Result<()> {
        // A copy in the cache may be one that another replica has finished with. Creating its PV could then bring back
        // one that was deleted since, so both are read from the API server first. Without a copy, no read is needed:
        // the first step fails if the PV has changed or a copy exists.
        if self.with(|state| state.moves.copies.get(name).is_some()) {
            self.read_live(vec![(VOLUME, name.clone()), (COPY, name.clone())]).await?;
        }
        let next_step = || self.plan(|planner| planner.plan_step(name));
        while let Some(step) = next_step() {
            if let Some(dependency) = self.plan(|planner| planner.dependency_of_step(name, &step)) {
                self.read_live(vec![dependency]).await?;
                if next_step().as_ref() != Some(&step) {
                    return Err(Error::Stale(format!("the next step for {name} has changed")));
                }
            }
            let is_back = matches!(step, Step::Write(Write::RecreateVolume(_), _));
            self.take_step(step).await?;
            if is_back {
                break;
            }
        }
        Ok(())
    }

    /// Takes the two steps that follow once the PV exists again, for which no claim waits. After a failure the copy is
    /// still there, so the next batch takes them in `move_volume` and reports what fails. Only a busy API server must
    /// stop this batch.
    async fn tidy_up(&self, name: Option<Key>) -> api::Result<()> {
        // No more than two, as a copy that a finalizer holds would be deleted again and again.
        for _ in 0..2 {
            let step = name.as_ref().and_then(|name| self.plan(|planner| planner.plan_step(name)));
            let Some(step @ Step::Write(Write::RestoreManagers(..) | Write::Delete(_), _)) = step else { break };
            match self.take_step(step).await {
                Ok(()) => {}
                Err(busy @ Error::Busy(..)) => return Err(busy),
                Err(_) => break,
            }
        }
        Ok(())
    }

    async fn take_step(&self, step: Step) -> api::Result<()> {
        let (write, events) = match step {
            Step::Save(save) => {
                let new = save.new_volume(&self.read_whole(&save.volume).await?);
                let write = save.into_write(&new);
                if matches!(write, Write::CreateCopy(..)) {
                    // A refusal costs nothing now. After the deletion, it would leave the claim without a PV.
                    self.cluster.api.check_create(VOLUME, &new).await?;
                }
                (write, Vec::new())
            }
            Step::Write(write, events) => (write, events),
            Step::Wait(volume) => {
                self.see_outcome(&volume).await?;
                if self.plan(|planner| planner.plan_step(&volume.key)) == Some(Step::Wait(volume)) {
                    return Err(Error::Failed("it waits for Kubernetes' garbage collector".into()));
                }
                return Ok(());
            }
            Step::Stuck(cause) => return Err(Error::Refused(cause)),
        };
        self.write(&write).await?;
        for (subject, note) in events {
            self.cluster.events.publish(subject.clone(), note, subject.version);
        }
        // After these writes the object may be gone, or still held by a finalizer. The reply does not tell which.
        match write {
            Write::Delete(target) | Write::DeleteOnlyVolume(target) => self.see_outcome(&target).await,
            Write::UpdateVolume(target, change) if *change == VolumeChange::RemoveFinalizers => {
                self.see_outcome(&target).await
            }
            _ => Ok(()),
        }
    }

    /// Waits until the cache shows what has become of a PV or a copy that is being deleted, and the garbage collector is
    /// done with it. That usually takes milliseconds and no call. If the watch or the collector is late, this reads it.
    async fn see_outcome(&self, deleted: &Target) -> api::Result<()> {
        let is_pending = |state: &State| match deleted.kind {
            VOLUME => {
                state.volumes.get(&deleted.key).is_some_and(|pv| pv.version <= deleted.version || pv.is_orphaning())
            }
            _ => state.moves.copies.version(&deleted.key).is_some_and(|version| version <= deleted.version),
        };
        let watch = async {
            while self.plan(|planner| is_pending(planner.state)) {
                self.changed.notified().await;
            }
        };
        if timeout(LONGEST_WAIT, watch).await.is_err() {
            self.read_live([(deleted.kind, deleted.key.clone())]).await?;
        }
        Ok(())
    }

    /// Reads every field of the very version that was planned for.
    async fn read_whole(&self, target: &Target) -> api::Result<Value> {
        let reply = self.cluster.api.get(target.kind, &target.key).await?;
        let live = reply.map(|reply| reply.read(|object| object.fields().map(Some))).transpose()?;
        let value = live.filter(|seen| seen.target == *target).map(|seen| seen.value).transpose();
        let value = value.map_err(|cause| Error::Refused(cause.0))?.flatten();
        value.ok_or_else(|| Error::Stale(format!("{} has changed", target.key)))
    }
}
