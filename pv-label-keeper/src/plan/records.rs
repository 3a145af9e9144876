//! Writes to records: a person's change of a PV, and the state of the disk.

use common::cluster::kind::Key;
use serde_json::json;

use super::{Plan, Write, merge::Merge};
use crate::{
    model::{
        disk::Disk,
        names::OPT_OUT,
        owners::Owner,
        record::{self, LastRecorded, Record, Status},
        volume::{Choices, Volume},
    },
    state::State,
};

pub(super) struct RecordPlanner<'a> {
    pub state: &'a State,
    pub disk: &'a Disk,
    pub record: Option<&'a Record>,
    pub present: Option<&'a Volume>,
    pub now: &'a str,
}

impl RecordPlanner<'_> {
    /// Writes to the record what differs between the PV and the base, along with a `seen` that is the next base.
    pub fn record_changes(&self, Merge { volume, base, chosen, marker, .. }: &Merge) -> Plan {
        let before = self.record.map(Record::choices).unwrap_or_default();
        // Only what changed on the PV goes to the record, where a person may have changed other keys meanwhile.
        // After an opt-out there is nothing to compare with, so the PV's labels replace the record's.
        let opts_in = base.contains_key(OPT_OUT) && !chosen.contains_key(OPT_OUT);
        let mut choices = if opts_in { Choices::new() } else { before.clone() };
        choices.retain(|key, _| chosen.contains_key(key) || !base.contains_key(key));
        choices.extend(chosen.clone().into_iter().filter(|(key, value)| base.get(key) != Some(value)));

        let mut status = self.status(&choices);
        // This `seen` must become the base, so its version must be higher than the marker's. After a restore of etcd,
        // the PV's own version may not be.
        let mut version = volume.version.max(marker.as_ref().map_or(0, |marker| marker.after.saturating_add(1)));
        // A restored `seen` is ignored until the keeper is the field manager of `seen.version`, and a field passes to
        // another manager only when its value changes. With the same version, this write would be repeated for ever.
        if self.record.is_some_and(|record| record.restored_version == version) {
            version = version.saturating_add(1);
        }
        // Once a person has changed a key from release 0.1.0, it is known to be theirs.
        let mut unsorted = self.record.map(Record::unattributed_keys).unwrap_or_default();
        let is_from_creator = |key: &str| volume.owners.keys_of(Owner::Provisioner).any(|provided| provided == key);
        unsorted
            .retain(|key| choices.contains_key(key) && (choices.get(key) == before.get(key) || is_from_creator(key)));
        let unsorted = Some(unsorted);
        let labels = json!(chosen).to_string();
        status.seen =
            Some(LastRecorded { uid: volume.uid.to_string(), created: volume.created, version, labels, unsorted });
        let (volume, disk) = (volume.target(), self.disk.clone());
        Plan::of(match self.record {
            Some(record) => Write::UpdateRecord { record: record.target(), volume, before, choices, status },
            None => Write::CreateRecord { name: self.free_name().into(), volume, disk, choices, status },
        })
    }

    /// A name for a new record. The usual one can be taken: a record whose `spec.node` or `spec.path` was edited keeps
    /// its name, and the create would fail for ever.
    fn free_name(&self) -> String {
        let mut name = self.disk.record_name();
        while self.state.records.get(&name).is_some() {
            name.push('x');
        }
        name
    }

    pub fn update_status(&self) -> Option<Plan> {
        let record = self.record?;
        let status = self.status(&record.choices());
        // A replica whose PV watch lags would call the disk Absent, another would correct that, and so on without
        // end. So the PV that the status names, before and after, is read live first.
        let mut confirm: Vec<_> =
            record.status.volume.iter().chain(&status.volume).map(|name| Key::from(&**name)).collect();
        confirm.dedup();
        (status != record.status)
            .then(|| Plan { confirm, ..Plan::of(Write::UpdateStatus { record: record.target(), status }) })
    }

    pub fn mark_duplicate(&self, other: &Record) -> Option<Plan> {
        let first = self.record.filter(|first| first.name != other.name)?;
        let problem = format!("ignored, because {} is for the same disk: move the labels there", first.name);
        let status = Status { problem: Some(problem), ..self.with_state(&other.status, "Duplicate") };
        (status != other.status).then(|| Plan::of(Write::UpdateStatus { record: other.target(), status }))
    }

    fn status(&self, choices: &Choices) -> Status {
        let before = self.record.map(|record| record.status.clone()).unwrap_or_default();
        // If the record has no reservation that counts, the PV's annotation stands.
        let wanted = record::reserved_for(choices).or(self.present.and_then(Volume::reservation));
        let blocker = wanted.and_then(|wanted| self.present?.blocker_of(wanted));
        let taken = blocker.map(|blocker| format!("reserved, but the PVC {blocker} has the disk"));
        let other = wanted.and_then(|wanted| self.state.bound_elsewhere(wanted, self.disk));
        let elsewhere = other.map(|other| format!("reserved, but its PVC is bound to the PV {other}"));
        let invalid = record::first_invalid(choices).map(|cause| format!("{cause}, so it is left out"));
        let problems: Vec<_> = taken.into_iter().chain(elsewhere).chain(invalid).collect();
        Status {
            volume: self.present.map(|volume| volume.name.to_string()),
            problem: (!problems.is_empty()).then(|| problems.join("; ")),
            ..self.with_state(&before, if self.present.is_some() { "Present" } else { "Absent" })
        }
    }

    /// A status in `state`, with no PV and no problem. `since` moves only if the state is new.
    fn with_state(&self, before: &Status, state: &str) -> Status {
        let since = if before.state == state { &before.since } else { self.now };
        Status { state: state.into(), since: since.into(), volume: None, problem: None, seen: before.seen.clone() }
    }
}
