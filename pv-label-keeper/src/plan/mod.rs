//! Decides the one next write for a disk. It sees no client and no clock.
//!
//! People can change labels on the PV and in its record, and the provisioner can replace the PV with a bare one. To tell
//! these apart, the plan is a three-way merge of a base, the PV and the record:
//!
//! 1. `merge.rs` finds the base, which is what people had chosen when the two last agreed. Each write stores it in the
//!    object that it changes: in `status.seen` of a record, and in the marker annotation of a PV. The later one counts.
//! 2. Where the PV differs from the base, a person has changed it. `records.rs` writes just those keys to the record.
//! 3. Once it does not differ, `apply.rs` writes the record and the rules to the PV.
//!
//! | Base | PV | Record | Meaning | Write |
//! |---|---|---|---|---|
//! | `a=1` | none | `a=1` | The label was removed from the PV | Remove it from the record |
//! | `a=1` | `a=1` | `a=2` | The record was edited | Set it on the PV |
//! | none, as the PV is new | none | `a=1` | The PV was created again | Set it on the PV |

mod apply;
mod check;
mod events;
mod merge;
mod records;
mod reserve;
#[cfg(test)]
mod tests;
mod wake;
mod write;

use std::sync::Arc;

use common::cluster::{
    events::Note,
    kind::{Key, Target},
};

pub use self::write::Write;
use self::{merge::Merge, records::RecordPlanner};
use crate::{
    model::{disk::Disk, filter::Filter, record::Record, volume::Volume},
    state::State,
};

#[derive(Debug, Default)]
pub struct Plan {
    pub write: Option<Write>,
    /// A write to a record is guarded by the record's version alone, and our cache of PVs may be stale. These PVs are
    /// read from the API server first, and the write is made only if they are as the cache has them.
    pub confirm: Vec<Key>,
    /// Events for the PV, published once the write has succeeded.
    pub notes: Vec<Note>,
    /// Events about states that last. They are published whatever becomes of the write, and renewed by a timer.
    pub lasting_events: Vec<(Target, Note)>,
    /// Start the pause that comes before waking the scheduler for this PV. See `wake.rs`.
    pub pause: Option<Arc<Volume>>,
    /// The record has the last labels of this disk's deleted PVs, so `State::deleted` can forget them.
    pub deleted_are_recorded: bool,
    /// Plan again later, even if nothing changes.
    pub requeue: bool,
}

impl Plan {
    fn of(write: Write) -> Self {
        Self { write: Some(write), ..Self::default() }
    }
}

/// Everything that a decision may read.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub state: &'a State,
    pub filter: &'a Filter,
}

impl<'a> Planner<'a> {
    /// The record that counts for a disk. If there are several, it is one restored from a backup, else one that has
    /// `status.seen`, else the oldest.
    ///
    /// One that is marked Duplicate always sorts last. Our own writes erase the sign that a record was restored, so
    /// without this the loser could win at the next reconcile.
    fn record(self, disk: &Disk) -> Option<&'a Record> {
        self.state.records_of(disk).min_by_key(|record| {
            (record.status.state == "Duplicate", !record.is_restored, record.status.seen.is_none(), record.created)
        })
    }

    /// A shared disk's PV can come back with a host more or less. As a new disk it would lose its reservation, and any
    /// PVC could take it, so it takes over the record that it had.
    fn former_record(self, disk: &Disk) -> Option<&'a Record> {
        self.record(self.state.former_disk(disk)?)
    }

    /// `now` is an RFC 3339 time.
    pub fn plan(self, disk: &Disk, now: &str) -> Plan {
        if self.state.is_unreadable(disk) {
            // The caches may be wrong about this disk, so nothing is written. If the unreadable object is deleted, no
            // event can be traced to the disk, so it is planned again by a timer.
            return Plan { requeue: true, ..Plan::default() };
        }
        let record = self.record(disk);
        let (present, earlier) = self.volumes(disk);
        if let Some(former) = present.filter(|_| record.is_none()).and_then(|_| self.former_record(disk)) {
            return update_hosts(former, disk);
        }
        let records = RecordPlanner { state: self.state, disk, record, present: present.map(Arc::as_ref), now };

        // A write to the winner could change the order of the records, so the losers are marked first.
        if let Some(plan) = self.state.records_of(disk).find_map(|other| records.mark_duplicate(other)) {
            return plan;
        }

        // A PV can be labelled and deleted before it is reconciled. Its last state must be recorded before its
        // successor is labelled, or that change would be lost.
        let seen = record.and_then(|record| record.status.seen.as_ref()).map(|seen| (seen.created, seen.version));
        for volume in earlier {
            let merge = Merge::new(volume, record, self.filter);
            if Some((volume.created, volume.version)) > seen && merge.is_changed() {
                return records.record_changes(&merge);
            }
        }
        let plan = present
            .and_then(|volume| self.plan_present(volume, &records))
            .or_else(|| reserve::reserve_again(present?))
            .or_else(|| records.update_status())
            .or_else(|| self.wake(present?));
        let lasting_events = self.lasting_events(disk, records.present);
        Plan { deleted_are_recorded: true, lasting_events, ..plan.unwrap_or_default() }
    }

    /// The PV that the disk has now, and the ones before it, oldest first.
    fn volumes(self, disk: &Disk) -> (Option<&'a Arc<Volume>>, Vec<&'a Arc<Volume>>) {
        let mut earlier: Vec<_> = self.state.volumes_of(disk).collect();
        earlier.sort_by_key(|volume| (!volume.deleting, volume.created));
        let present = earlier.pop();
        // A disk can have two PVs by mistake, and a record's `seen` is about one. `creationTimestamp` has whole
        // seconds, so two from the same second have no order, and would overwrite each other's `seen` for ever. The
        // second PV is therefore ignored unless it is strictly older.
        earlier.retain(|volume| present.is_some_and(|present| volume.created < present.created));
        earlier.extend(self.state.deleted.get(disk).into_iter().flatten());
        earlier.sort_by_key(|volume| (volume.created, volume.version));
        (present, earlier)
    }

    fn plan_present(self, volume: &Arc<Volume>, records: &RecordPlanner) -> Option<Plan> {
        let merge = Merge::new(volume, records.record, self.filter);
        if merge.is_changed() {
            return Some(Plan { confirm: vec![volume.name.clone()], ..records.record_changes(&merge) });
        }
        // A single-use PV has no record to hold its opt-out. Applying the empty choices would remove that from the PV.
        if volume.deleting || (merge.is_single_use && volume.is_opted_out()) {
            return None;
        }
        self.apply(volume, &merge, records.record)
    }
}

/// Gives the record of a shared disk its new hosts. A change that was made on the old PV just before its deletion may
/// not be recorded yet, and would be lost. So this waits for the state Absent, which is written only after that change,
/// and after a live read has found the old PV gone.
fn update_hosts(record: &Record, disk: &Disk) -> Plan {
    let write = Write::SetHosts { record: record.target(), disk: disk.clone() };
    Plan { write: (record.status.state == "Absent").then_some(write), ..Plan::default() }
}
