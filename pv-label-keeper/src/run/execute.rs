//! Carries out one plan for a disk.

use std::time::Duration;

use common::{
    cluster::{
        api::{self, Error},
        cache::Update,
        events::Note,
        kind::{Key, VOLUME},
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
    pub(super) async fn advance(&self, disk: &Disk) -> api::Result<()> {
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let (Plan { write, note, waits, .. }, expected) = self.with(|state| {
            let plan = Planner { state, filter: &self.filter }.plan(disk, &now);
            if plan.departed_are_recorded {
                state.departed.remove(disk);
            }
            let expected: Vec<_> =
                plan.confirm.iter().map(|name| (name.clone(), state.volumes.get(name).cloned())).collect();
            (plan, expected)
        });
        if waits {
            self.queue.add_after(Work::Disk(disk.clone()), Duration::from_mins(1));
        }
        let Some(write) = write else { return Ok(()) };
        let api = &self.cluster.api;
        api.lead()?;
        for (name, cached) in expected {
            self.confirm(&name, cached.as_deref()).await?;
        }
        let record = match &write {
            Write::Label { volume, .. } => return self.label(volume, &write.body(), note).await,
            Write::CreateRecord { .. } => api.create(RECORD, &write.body()).await?,
            Write::Remember { record, .. } | Write::UpdateStatus { record, .. } => {
                api.patch(RECORD, &record.key, &write.body()).await?
            }
        };
        metrics::outcome("RecordWritten");
        let record = record.read(Record::trim)?;
        self.with(|state| state.see_record(Update::Replied(record)));
        Ok(())
    }

    /// Fails unless the PV is as the cache has it. The reply stays out of the cache: it could overtake the last
    /// events of a deleted PV, and the labels in those would never be recorded.
    async fn confirm(&self, name: &Key, cached: Option<&Volume>) -> api::Result<()> {
        let live = match self.cluster.api.get(VOLUME, name).await? {
            Some(reply) => reply.read(|object| Volume::trim(object, &self.filter))?.value,
            None => Ok(None),
        };
        match (live, cached) {
            (Ok(None), None) => Ok(()),
            (Ok(Some(live)), Some(cached)) if live.is_like(cached) => Ok(()),
            _ => Err(Error::Stale(format!("the watch has yet to bring the latest of {name}"))),
        }
    }

    async fn label(&self, volume: &Volume, patch: &Value, note: Option<Note>) -> api::Result<()> {
        let events = &self.cluster.events;
        let patched = self.cluster.api.patch(VOLUME, &volume.name, patch).await.inspect_err(|error| {
            if let Error::Refused(cause) = error {
                let note = Note::warning("LabelsNotApplied", format!("Will try again: {cause}"));
                events.publish_lasting(volume.target(), note, "");
            }
        })?;
        let patched = patched.read(|object| Volume::trim(object, &self.filter))?;
        self.with(|state| state.see_volume(Update::Replied(patched)));
        match note {
            Some(note) => events.publish(volume.target(), note, volume.version),
            None => metrics::outcome("LabelsApplied"),
        }
        Ok(())
    }
}
