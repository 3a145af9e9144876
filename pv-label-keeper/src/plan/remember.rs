//! Writes to records: a person's change of a PV, and the state of the disk.

use common::cluster::{cache::Cache, kind::Key};
use serde_json::{Value, json};

use super::{Plan, Write, sorting::SortedLabels};
use crate::model::{
    disk::Disk,
    record::{
        RECORD, Record, Seen, Status, {self},
    },
    volume::{Choices, OPT_OUT, Volume},
};

pub(super) struct RecordPlanner<'a> {
    pub records: &'a Cache<Record>,
    pub disk: &'a Disk,
    pub record: Option<&'a Record>,
    pub present: Option<&'a Volume>,
    pub now: &'a str,
}

impl RecordPlanner<'_> {
    pub fn remember(&self, SortedLabels { volume, base, chosen, marker, .. }: &SortedLabels) -> Plan {
        let before = self.record.map(Record::choices).unwrap_or_default();
        // While the disk was opted out, the PV may have changed in any way.
        let mut choices =
            if base.contains_key(OPT_OUT) && !chosen.contains_key(OPT_OUT) { Choices::new() } else { before.clone() };
        choices.retain(|key, _| chosen.contains_key(key) || !base.contains_key(key));
        choices.extend(chosen.clone().into_iter().filter(|(key, value)| base.get(key) != Some(value)));

        let mut status = self.status(&choices);
        // It must be later than the marker, even if a restore of etcd has set the versions back.
        let version = volume.version.max(marker.as_ref().map_or(0, |marker| marker.after.saturating_add(1)));
        let labels = json!(chosen).to_string();
        status.seen = Some(Seen { uid: volume.uid.to_string(), created: volume.created, version, labels });
        let mut spec = record::spec(&before, &choices);
        let write = if let Some(record) = self.record {
            patch(record, json!({"spec": spec, "status": status}))
        } else {
            (spec["node"], spec["path"]) = (self.disk.host().into(), self.disk.path().into());
            Write::CreateRecord(json!({
                "apiVersion": RECORD.api_version, "kind": RECORD.name,
                "metadata": {"name": self.free_name()}, "spec": spec, "status": status,
            }))
        };
        Plan { write: Some(write), ..Plan::default() }
    }

    /// A record can be edited to mean another disk, and then keeps this one's name.
    fn free_name(&self) -> String {
        let mut name = self.disk.record_name();
        while self.records.get(&name).is_some() {
            name.push('x');
        }
        name
    }

    pub fn update_status(&self) -> Option<Plan> {
        let record = self.record?;
        let status = self.status(&record.choices());
        // Otherwise a replica whose watch lags would write its old view over another's, again and again.
        let mut confirm: Vec<_> =
            record.status.volume.iter().chain(&status.volume).map(|name| Key::from(&**name)).collect();
        confirm.dedup();
        (status != record.status).then(|| Plan {
            write: Some(patch(record, json!({"status": status}))),
            confirm,
            ..Plan::default()
        })
    }

    pub fn mark_duplicate(&self, other: &Record) -> Option<Plan> {
        let first = self.record.filter(|first| first.name != other.name)?;
        let problem = format!("ignored, because {} is for the same disk: move the labels there", first.name);
        let status = Status { problem: Some(problem), ..self.enter(&other.status, "Duplicate") };
        (status != other.status)
            .then(|| Plan { write: Some(patch(other, json!({"status": status}))), ..Plan::default() })
    }

    fn status(&self, choices: &Choices) -> Status {
        let before = self.record.map(|record| record.status.clone()).unwrap_or_default();
        let invalid = choices.iter().find_map(|(key, value)| record::check(key, value.as_ref()).err());
        Status {
            volume: self.present.map(|volume| volume.name.to_string()),
            problem: invalid.map(|cause| format!("{cause}, so it is left out")),
            ..self.enter(&before, if self.present.is_some() { "Present" } else { "Absent" })
        }
    }

    fn enter(&self, before: &Status, state: &str) -> Status {
        let since = if before.state == state { &before.since } else { self.now };
        Status { state: state.into(), since: since.into(), volume: None, problem: None, seen: before.seen.clone() }
    }
}

fn patch(record: &Record, mut patch: Value) -> Write {
    patch["metadata"] = json!({"resourceVersion": record.version.to_string()});
    Write::PatchRecord(record.name.clone(), patch)
}
