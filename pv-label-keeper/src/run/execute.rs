//! Carries out one plan for a disk.

use std::time::Duration;

use common::{
    cluster::{
        api::{self, Error},
        cache::Update,
        events::Note,
        kind::{CLAIM, Key, Target, VOLUME},
    },
    serve::metrics,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::Controller;
use crate::{
    model::{
        disk::Disk,
        record::{RECORD, Record},
        volume::Volume,
    },
    plan::{Plan, Planner, Write},
    state::Work,
};

impl Controller {
    pub(super) async fn reconcile_disk(&self, disk: &Disk) -> api::Result<()> {
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let (Plan { write, notes, lasting_events, requeue, .. }, expected) = self.with(|state| {
            let plan = Planner { state, filter: &self.filter }.plan(disk, &now);
            if plan.deleted_are_recorded {
                state.deleted.remove(disk);
            }
            if let Some(volume) = &plan.pause {
                state.pauses.begin(volume);
                state.work.push(Work::Pause);
            }
            let expected: Vec<_> =
                plan.confirm.iter().map(|name| (name.clone(), state.volumes.get(name).cloned())).collect();
            (plan, expected)
        });
        if requeue {
            self.queue.add_after(Work::Disk(disk.clone()), Duration::from_mins(1));
        }
        if write.is_none() && lasting_events.is_empty() {
            return Ok(());
        }
        self.cluster.api.lead()?;
        for (subject, note) in lasting_events {
            self.queue.add_after(Work::Disk(disk.clone()), self.cluster.events.renewal);
            let topic = note.message.clone();
            self.cluster.events.publish_lasting(subject, note, &topic);
        }
        let Some(write) = write else { return Ok(()) };
        for (name, cached) in expected {
            self.confirm(&name, cached.as_deref()).await?;
        }
        let (subject, reason) = write.if_refused();
        self.send(&write, notes).await.inspect_err(|error| self.report_refusal(subject, reason, error))
    }

    async fn send(&self, write: &Write, notes: Vec<Note>) -> api::Result<()> {
        let (api, body) = (&self.cluster.api, write.body());
        let record = match write {
            Write::Label { volume, .. } => return self.patch_volume(volume, &body, notes, "LabelsApplied").await,
            Write::ReserveAgain { volume, .. } => {
                self.confirm_release(volume).await?;
                return self.patch_volume(volume, &body, notes, "DiskReserved").await;
            }
            Write::Wake { volume, .. } => return self.patch_volume(volume, &body, notes, "SchedulerWoken").await,
            Write::CreateRecord { .. } => api.create(RECORD, &body).await?,
            Write::UpdateRecord { record, .. }
            | Write::UpdateStatus { record, .. }
            | Write::SetHosts { record, .. } => api.patch(RECORD, &record.key, &body).await?,
        };
        metrics::outcome("RecordWritten");
        let record = record.read(Record::trim)?;
        self.with(|state| state.see_record(Update::Replied(record)));
        Ok(())
    }

    /// Only a refusal gets a Warning. Other failures usually pass, and `pvkit_api_calls_total` counts them.
    pub(super) fn report_refusal(&self, subject: Target, reason: &'static str, error: &Error) {
        if let Error::Refused(cause) = error {
            let note = Note::warning(reason, format!("Will try again: {cause}"));
            self.cluster.events.publish_lasting(subject, note, "");
        }
    }

    /// Fails unless the PV is as the cache has it.
    ///
    /// The reply stays out of the cache. If it showed the PV's successor, the cache would skip the old PV's last watch
    /// events as outdated, and a label that was set just before the deletion would never be recorded.
    async fn confirm(&self, name: &Key, cached: Option<&Volume>) -> api::Result<()> {
        let live = match self.cluster.api.get(VOLUME, name).await? {
            Some(reply) => reply.read(|object| Volume::trim(object, &self.filter))?.value,
            None => Ok(None),
        };
        match (live, cached) {
            (Ok(None), None) => Ok(()),
            (Ok(Some(live)), Some(cached)) if live.is_unchanged_from(cached) => Ok(()),
            _ => Err(Error::Stale(format!("the watch has yet to bring the latest of {name}"))),
        }
    }

    /// Fails if the PVC in the `claimRef` exists. A PV that was just given to a new PVC still reads Released for a
    /// moment, and without the UID that PVC would lose it.
    async fn confirm_release(&self, volume: &Volume) -> api::Result<()> {
        let Some(claim) = &volume.claim else { return Ok(()) };
        let live = self.cluster.api.get_readable(CLAIM, &claim.key, |object| Ok(object.uid().to_owned())).await?;
        if live.as_deref() == Some(&claim.uid) {
            Err(Error::Stale(format!("{} has the PV", claim.key)))
        } else {
            Ok(())
        }
    }

    /// Publishing an Event counts its reason in the metrics. `outcome` is what to count for a write without an Event.
    async fn patch_volume(
        &self,
        volume: &Volume,
        patch: &Value,
        notes: Vec<Note>,
        outcome: &'static str,
    ) -> api::Result<()> {
        let patched = self.cluster.api.patch(VOLUME, &volume.name, patch).await?;
        let patched = patched.read(|object| Volume::trim(object, &self.filter))?;
        self.with(|state| state.see_volume(Update::Replied(patched)));
        if notes.is_empty() {
            metrics::outcome(outcome);
        }
        for note in notes {
            self.cluster.events.publish(volume.target(), note, volume.version);
        }
        Ok(())
    }
}
