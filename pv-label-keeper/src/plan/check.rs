//! What `check` says about the disks. It does not rely on a record's status, which is stale while the keeper is down.

use common::{
    check::Problem,
    values::labels::{Labels, Map},
};

use super::Planner;
use crate::model::{
    claim::PendingClaim,
    names::OPT_OUT,
    record::{self, Record},
    volume::Volume,
};

const EDIT_RECORD: &str = "Correct it with `kubectl edit volumelabelrecord NAME`.";

impl<'a> Planner<'a> {
    pub fn invalid_records(self) -> Vec<Problem> {
        let problem = |record: &Record| {
            let (name, first) = (&record.name, &self.record(&record.disk)?.name);
            if first != name {
                let message = format!("{name} is ignored, because {first} is for the same disk");
                return Some(Problem::new(message, "Move its labels to the other record, and delete it."));
            }
            let cause = record::first_invalid(&record.choices())?;
            Some(Problem::new(format!("{name}: {cause}"), EDIT_RECORD))
        };
        let unreadable = self.state.records.never_read().map(|(name, cause)| format!("{name} cannot be read: {cause}"));
        let unreadable = unreadable.map(|message| Problem::new(message, EDIT_RECORD));
        unreadable.chain(self.state.records.iter().filter_map(|(_, record)| problem(record))).collect()
    }

    pub fn blocked_reservations(self) -> Vec<Problem> {
        let blocked = self.state.volumes.iter().filter_map(|(name, volume)| {
            let wanted = self.reservation_of(volume)?;
            Some(format!("the PV {name} is reserved for {wanted}, but the PVC {} has it", volume.blocker_of(&wanted)?))
        });
        let remedy = "Save that PVC's data and delete it, so that the disk's next PV is reserved again. Or let it keep \
                      the disk: remove the annotation pvkit.dev/reserved-for from the PV.";
        blocked.map(|message| Problem::new(message, remedy)).collect()
    }

    pub fn claims_bound_elsewhere(self) -> Vec<Problem> {
        let volumes = self.state.volumes.iter();
        let present = volumes.filter_map(|(_, volume)| Some((volume.disk.as_ref()?, self.reservation_of(volume)?)));
        let absent = self.absent_disks().into_iter().filter_map(|next| Some((&next.record.disk, next.reserved_for?)));
        let elsewhere = present.chain(absent).filter_map(|(disk, claim)| {
            let (other, path, host) = (self.state.bound_elsewhere(&claim, disk)?, disk.path(), disk.host());
            Some(format!("the PVC {claim} is bound to the PV {other}, but {path} on {host} is reserved for it"))
        });
        let remedy = "Save that PVC's data. Once the reserved PV is Available, create the PVC again, with a size and \
                      access modes that fit. Or let it stay where it is: remove the reservation.";
        elsewhere.map(|message| Problem::new(message, remedy)).collect()
    }

    pub fn waiting_for_absent_disks(self, claims: &[PendingClaim]) -> Vec<Problem> {
        let absent = self.absent_disks();
        let free: Vec<_> =
            self.state.volumes.iter().map(|(_, volume)| volume).filter(|volume| !volume.is_taken()).collect();
        let waiting = claims.iter().filter_map(|claim| {
            let next = absent.iter().find(|next| match &next.reserved_for {
                Some(wanted) => **wanted == *claim.key,
                None => claim.selects(&next.labels),
            })?;
            let Record { name, disk, .. } = next.record;
            let (path, host) = (disk.path(), disk.host());
            (!free.iter().any(|volume| claim.can_bind(volume))).then(|| {
                format!("the PVC {} waits for {path} on {host}, which has the record {name} and no PV", claim.key)
            })
        });
        let remedy = "Mount the disk again, and see that the local volume provisioner runs on its node. If the disk \
                      has moved, change spec.node or spec.path in its VolumeLabelRecord.";
        waiting.map(|message| Problem::new(message, remedy)).collect()
    }

    /// What the keeper would write now. A keeper that works leaves nothing, whatever else may be wrong with it.
    pub fn unwritten_changes(self) -> Vec<Problem> {
        let volumes = self.state.volumes.iter().filter_map(|(name, volume)| Some((name, volume.disk.as_ref()?)));
        let behind = volumes.filter(|(_, disk)| self.plan(disk, "").write.is_some());
        let remedy = "Check again in a moment. If it lasts, read `kubectl describe pv NAME` and the keeper's log.";
        behind
            .map(|(name, _)| Problem::new(format!("the keeper has yet to update the PV {name} or its record"), remedy))
            .collect()
    }

    /// A PV that was created while the keeper is down has no annotation yet, so its record counts too.
    fn reservation_of(self, volume: &Volume) -> Option<String> {
        let record = volume.disk.as_ref().and_then(|disk| self.record(disk)).filter(|_| !volume.is_opted_out());
        let choices = record.map(Record::choices).unwrap_or_default();
        volume.reservation().or(record::reserved_for(&choices)).map(String::from)
    }

    fn absent_disks(self) -> Vec<NextVolume<'a>> {
        let records = self.state.records.iter().map(|(_, record)| &**record);
        let absent = records.filter(|record| self.state.volumes_of(&record.disk).next().is_none());
        absent.filter_map(|record| self.next_volume(record)).collect()
    }

    /// `None` for a record that gives a PV nothing: a duplicate, or one that opts its disk out.
    fn next_volume(self, record: &Record) -> Option<NextVolume<'_>> {
        let mut choices = record.choices();
        if self.record(&record.disk)?.name != record.name || choices.contains_key(OPT_OUT) {
            return None;
        }
        let reserved_for = record::reserved_for(&choices).map(String::from);
        choices.retain(|key, value| record::check(key, value.as_ref()).is_ok());
        let labels: Map = choices.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        Some(NextVolume { record, reserved_for, labels: labels.into() })
    }
}

/// What a record would give to its disk's next PV.
struct NextVolume<'a> {
    record: &'a Record,
    reserved_for: Option<String>,
    labels: Labels,
}
