//! Events for what the keeper leaves undone, and why. Each describes a state, so it is found again at every plan.

use common::cluster::{events::Note, kind::Target};

use super::{Planner, merge::Merge};
use crate::model::{
    disk::Disk,
    names::{MARKER, OPT_OUT, RESERVED_FOR},
    owners::Owner,
    record::Record,
    volume::Volume,
};

impl Planner<'_> {
    pub(super) fn lasting_events(self, disk: &Disk, present: Option<&Volume>) -> Vec<(Target, Note)> {
        let record = self.record(disk);
        let mut lasting_events = Vec::new();
        lasting_events.extend(record.and_then(|record| Some((record.target(), self.excluded(record)?))));
        let Some(volume) = present.filter(|volume| !volume.deleting) else { return lasting_events };
        let notes = [
            reservation(volume),
            opt_out(volume),
            marker(volume),
            self.not_kept(volume, record),
            self.missing_node(disk, volume),
        ];
        lasting_events.extend(notes.into_iter().flatten().map(|note| (volume.target(), note)));
        for other in self.state.volumes_of(disk).filter(|other| other.uid != volume.uid && !other.deleting) {
            let message = format!(
                "The PV {} is for the same disk, and only that one gets the disk's labels and reservation. Two claims \
                 could share the data: delete one of the PVs.",
                volume.name
            );
            lasting_events.push((other.target(), Note::warning("DiskHasTwoVolumes", message)));
        }
        lasting_events
    }

    fn excluded(self, record: &Record) -> Option<Note> {
        let keys: Vec<_> = record.choices().into_keys().filter(|key| !self.filter.keeps(key)).collect();
        let message = format!(
            "--include-labels and --exclude-labels keep these off the PV. Change the settings or the record: {}.",
            keys.join(", ")
        );
        (!keys.is_empty()).then(|| Note::warning("LabelsExcluded", message))
    }

    fn not_kept(self, volume: &Volume, record: Option<&Record>) -> Option<Note> {
        // Most PVs have no such labels, and need no second merge.
        if !volume.is_single_use && volume.owners.keys_of(Owner::Tenant).next().is_none() {
            return None;
        }
        let merge = Merge::new(volume, record, self.filter);
        if merge.not_kept.is_empty() {
            return None;
        }
        let cause = if merge.is_single_use {
            "The PV was made for one claim and will not return, so it gets no record"
        } else {
            "The claim's application set these labels. If your own tool did, name it in --administrator-managers"
        };
        Some(Note::normal("LabelsNotKept", format!("{cause}. Not kept: {}.", merge.not_kept.join(", "))))
    }

    fn missing_node(self, disk: &Disk, volume: &Volume) -> Option<Note> {
        if self.state.node_of(volume).is_some() || volume.is_opted_out() {
            return None;
        }
        let (name, _) = self.state.rules.iter().find(|(_, rule)| rule.reads_the_node() && rule.selects(volume))?;
        let message = format!(
            "The VolumeLabelRule {name} reads the labels of the node {}, and there is none. The PV keeps what it has \
             from the rule until the node is back. If the node is gone for good, delete the PV.",
            disk.first_host()
        );
        Some(Note::warning("NodeNotFound", message))
    }
}

fn reservation(volume: &Volume) -> Option<Note> {
    match volume.reserved_for.as_ref()? {
        Err(cause) => {
            let message =
                format!("Correct or remove {RESERVED_FOR}: {cause}. Until then an earlier reservation stands.");
            Some(Note::warning("ReservationInvalid", message))
        }
        Ok(wanted) => {
            let blocker = volume.blocker_of(wanted)?;
            let message = format!(
                "The disk is reserved for {wanted}, but the PVC {blocker} has it. The keeper takes it from nobody: the \
                 reservation takes effect once the PV is created again or its claimRef is removed."
            );
            Some(Note::warning("ReservationBlocked", message))
        }
    }
}

fn opt_out(volume: &Volume) -> Option<Note> {
    let message = || format!("{OPT_OUT} is neither \"true\" nor \"false\", so it is ignored. Correct or remove it.");
    volume.has_malformed_opt_out().then(|| Note::warning("OptOutInvalid", message()))
}

fn marker(volume: &Volume) -> Option<Note> {
    volume.has_damaged_marker().then(|| {
        let message = format!(
            "{MARKER} is the keeper's own and could not be read, so labels from rules now count as set by hand. Remove \
             those that should not be kept, and keep other tools from editing the annotation."
        );
        Note::warning("MarkerDamaged", message)
    })
}
