//! Carries out moves, one PV at a time, and shows their progress.

use std::sync::{Arc, atomic::Ordering};

use common::cluster::{
    api::{self, Error},
    events::Note,
    kind::{Key, Target, VOLUME},
    object::{Object, Trimmed},
    query::Query,
    watch::Watch,
};
use serde_json::{Value, json};

use super::{Controller, gauges::count};
use crate::{
    model::{
        copy::{self, COPY},
        export_move::Phase,
        names,
        pod::{POD, Pod},
    },
    plan::moving::Step,
    state::{State, Work},
};

/// The status is brought up to date after so many PVs.
const BATCH: usize = 25;

/// So many failures in a row pass without a word in the status. Their pauses add up to over a second.
const PATIENCE: u32 = 6;

/// A PV that cannot go on, and why.
struct Stall {
    volume: Key,
    cause: String,
}

impl Controller {
    pub(super) async fn advance_moves(self: &Arc<Self>) -> api::Result<()> {
        // Pods cost memory, and most clusters never have a move.
        if self.with(|state| state.has_moves()) && !self.watches_pods.swap(true, Ordering::Relaxed) {
            Watch::new(Query::all(POD), Pod::trim).spawn(&self.cluster, self.feed(State::see_pod));
        }
        let due: Vec<_> = self.plan(|planner| planner.volumes_to_move().cloned().collect());
        self.gauges.volumes_to_move.set(count(due.len()));
        let mut stall = None;
        for volume in due.into_iter().take(BATCH) {
            // If a PV that is half moved cannot be created again, no other must be deleted.
            if self.is_half_way() && self.with(|state| state.copies.get(&volume).is_none()) {
                break;
            }
            match self.move_volume(&volume).await {
                Ok(()) => self.move_failures.store(0, Ordering::Relaxed),
                Err(Error::Refused(cause)) => stall = stall.or(Some(Stall { volume, cause })),
                // An admission webhook that is down looks like a passing failure, however long it lasts.
                Err(Error::Failed(cause)) if self.move_failures.fetch_add(1, Ordering::Relaxed) >= PATIENCE => {
                    stall = Some(Stall { volume, cause });
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(Stall { volume, cause }) = &stall {
            self.tell_stall(volume, cause);
        }
        self.show_progress(stall.as_ref()).await?;
        stall.map_or(Ok(()), |stall| Err(Error::Refused(stall.cause)))
    }

    fn is_half_way(&self) -> bool {
        self.with(|state| state.copies.iter().next().is_some())
    }

    /// Takes the steps back to back, to keep short the time in which the claim has no PV.
    async fn move_volume(&self, name: &Key) -> api::Result<()> {
        self.cluster.api.lead()?;
        loop {
            self.look(self.plan(|planner| planner.premises_of_step(name))).await?;
            let Some(step) = self.plan(|planner| planner.plan_step(name)) else { return Ok(()) };
            self.take_step(step).await?;
            self.queue.add(Work::Moves);
        }
    }

    async fn take_step(&self, step: Step) -> api::Result<()> {
        let api = &self.cluster.api;
        let patch_metadata = async |volume: &Target, mut metadata: Value| {
            metadata["resourceVersion"] = volume.version.to_string().into();
            api.patch(VOLUME, &volume.key, &json!({"metadata": metadata})).await.map(drop)
        };
        match step {
            Step::Save(save) => {
                let new = save.new_volume(&self.read_whole(&save.volume, |object| object.fields().map(Some)).await?);
                if let Some(earlier) = &save.replaces {
                    return api.patch(COPY, &earlier.key, &save.body(&new)).await.map(drop);
                }
                // A refusal costs nothing now. After the deletion, it leaves the claim without a PV.
                api.check_create(VOLUME, &new).await?;
                api.create(COPY, &save.body(&new)).await.map(drop)
            }
            Step::DeleteVolume(volume) => api.delete(&volume).await,
            Step::RemoveFinalizers(volume) => patch_metadata(&volume, json!({"finalizers": null})).await,
            Step::Withdraw(volume) => {
                patch_metadata(&volume, json!({"annotations": {names::WOKEN: volume.version.to_string()}})).await
            }
            Step::CreateVolume(copy) => {
                let volume = self.read_whole(&copy, copy::Spec::read).await?.volume;
                let volume: Value = serde_json::from_str(&volume).unwrap_or_default();
                if volume["metadata"]["name"] != *copy.key {
                    return Err(Error::Refused("its NfsVolumeCopy does not hold a PV of that name".into()));
                }
                api.create(VOLUME, &volume).await.map(drop)
            }
            Step::DeleteCopy(copy, notes) => {
                api.delete(&copy).await?;
                for (subject, note) in notes {
                    self.cluster.events.publish(subject, note, copy.version);
                }
                Ok(())
            }
            Step::Stuck(cause) => Err(Error::Refused(cause)),
        }
    }

    /// Reads what the cache does not keep of an object, from the very version that was planned for.
    async fn read_whole<V>(&self, target: &Target, read: fn(&Object) -> Trimmed<V>) -> api::Result<V> {
        let live = self.cluster.api.get(target.kind, &target.key).await?.map(|reply| reply.read(read)).transpose()?;
        let value = live.filter(|seen| seen.target == *target).map(|seen| seen.value).transpose();
        let value = value.map_err(|cause| Error::Refused(cause.0))?.flatten();
        value.ok_or_else(|| Error::Stale(format!("{} has changed", target.key)))
    }

    /// Tells the owner of a claim whose PV is half moved. The administrator reads it in the move's condition.
    fn tell_stall(&self, volume: &str, cause: &str) {
        let claim = self.with(|state| Some(state.claims.get(&state.copies.get(volume)?.spec.claim)?.target()));
        if let Some(claim) = claim {
            let message =
                format!("The move of the PV {volume} needs an administrator, and will be tried again: {cause}");
            self.cluster.events.publish_lasting(claim, Note::warning("MovePVFailed", message), "");
        }
    }

    async fn show_progress(&self, stall: Option<&Stall>) -> api::Result<()> {
        let stalled = stall.map(|Stall { volume, cause }| ("Stalled", format!("Cannot move the PV {volume}: {cause}")));
        // Without the pods, a move would look complete too soon.
        let moves: Vec<_> = self
            .with(|state| state.moves.iter().filter(|_| state.has_listed_pods).map(|(_, one)| one.clone()).collect());
        for one in moves {
            let status = self.plan(|planner| planner.progress(&one));
            let shown = one.reported.status()["moved"].as_u64().and_then(|count| usize::try_from(count).ok());
            // The moment in which Kubernetes finishes a deletion is not worth a write.
            if self.is_half_way() && stall.is_none() && status.moved.abs_diff(shown.unwrap_or_default()) < BATCH {
                continue;
            }
            let refusal = self.with(|state| state.routes.refused.get(&one.reported.target.key).cloned());
            let problem = refusal.as_ref().or(stalled.as_ref().filter(|_| status.phase == Phase::Moving));
            let problem = problem.map(|(reason, message)| (*reason, message.as_str()));
            one.reported.show_with_reason(&self.cluster.api, problem, json!(status)).await?;
        }
        Ok(())
    }
}
