//! The caches that only moves need, and which changes concern a move.
//!
//! A finished move is kept for years, and its status takes a pass over all PVs and pods. So each change is first
//! tested on its own, and one that concerns no move costs nothing more.

use std::{collections::BTreeMap, mem::replace, sync::Arc};

use common::cluster::{
    cache::{Cache, Change, Update},
    kind::Key,
};

use super::model::{
    copy::VolumeCopy,
    export_move::{ExportMove, Route},
    pod::Pod,
    routes::Routes,
};
use crate::model::{claim::Claim, export::Source, request, volume::Volume, work::Work};

#[derive(Default)]
pub struct Moves {
    pub all: Cache<ExportMove>,
    /// Computed from `all` whenever that changes.
    pub routes: Routes,
    pub copies: Cache<VolumeCopy>,
    /// Empty until there is a move.
    pub pods: Cache<Pod>,
    pub has_listed_pods: bool,
    /// By the names of the move and the PV. Only the replica that tried knows them.
    pub failures: BTreeMap<Key, BTreeMap<Key, Failure>>,
    /// Counts the times that a PV has left the cache and may have been deleted by a move. While this is ahead of
    /// `departures_explained`, the cache may lack that PV's copy, so the copies are listed before a claim gets a PV.
    pub departures: u64,
    /// What `departures` was when the copies were last listed from the API server.
    pub departures_explained: u64,
}

/// Why the last try to move a PV failed.
pub struct Failure {
    pub cause: String,
    pub tries: u32,
    /// From when it counts as a stall, in seconds since 1970.
    pub stalled_from: i64,
}

impl Moves {
    /// Whether there is a move, or a PV that one has left half moved.
    pub fn exist(&self) -> bool {
        self.all.iter().next().is_some() || self.copies.iter().next().is_some()
    }

    /// The moves, enabled or not, whose spec can be read.
    pub fn valid(&self) -> impl Iterator<Item = (&Key, &Route)> {
        self.all.iter().filter_map(|(name, one)| Some((name, one.route.as_ref().ok()?)))
    }

    /// The moves, enabled or not, whose old export `source` needs.
    pub fn leaving<'a>(&'a self, source: &'a Source) -> impl Iterator<Item = &'a Key> {
        self.valid().filter(|(_, route)| route.is_needed_by(source)).map(|(name, _)| name)
    }

    /// The work of the moves whose old export this PV needs.
    pub fn work_for<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = Work> {
        let moves = volume.source().into_iter().flat_map(|source| self.leaving(source));
        moves.flat_map(|name| [Work::Move(name.clone()), Work::MoveStatus])
    }

    /// Returns whether the moves in force have changed.
    pub fn see_move(&mut self, update: Update<ExportMove>, work: &mut Vec<Work>) -> bool {
        let changes = self.all.apply(update);
        if changes.is_empty() {
            return false;
        }
        for Change { key, old, new, .. } in changes {
            if old.map(|old| old.reported.generation) != new.map(|new| new.reported.generation) {
                self.failures.remove(&key);
            }
            work.push(Work::Move(key));
        }
        work.extend([Work::MoveStatus, Work::Configuration]);
        let before = replace(&mut self.routes, Routes::new(self.all.iter().map(|(_, one)| one.as_ref())));
        before.in_force != self.routes.in_force
    }

    /// A claim shows in a status only while it names an old export.
    pub fn work_for_claim(&self, change: &Change<Claim>) -> Option<Work> {
        let [old, new] = [&change.old, &change.new].map(|claim| {
            let export = request::asked_export(claim.as_ref().filter(|_| self.exist())?)?;
            self.valid().any(|(_, route)| route.from.contains(&export)).then_some(export)
        });
        (old != new).then_some(Work::MoveStatus)
    }

    /// `is_in_use`: a claim that is or was bound names this PV.
    pub fn see_volume(&mut self, change: &Change<Volume>, is_in_use: bool, work: &mut Vec<Work>) {
        if let Some(copy) = self.copies.get(&change.key) {
            work.extend([Work::Move(copy.spec.r#move.as_str().into()), Work::MoveStatus]);
        }
        let due: Vec<_> = change.both().flat_map(|volume| self.work_for(volume)).collect();
        self.departures += u64::from(!due.is_empty() && change.new.is_none());
        work.extend(due);
        let is_elsewhere = |source: &Source| self.valid().any(|(_, route)| !source.names(&route.to.server));
        // The usual PV of a new claim, on the new server, shows in no status.
        let may_show =
            |volume: &Arc<Volume>| is_in_use || volume.arrival.is_some() || volume.source().is_some_and(is_elsewhere);
        let [old, new] = [&change.old, &change.new].map(|volume| {
            let volume = volume.as_deref()?;
            Some((&volume.uid, &volume.owner, volume.other.as_ref().map(|other| &other.tracked_by)))
        });
        if (old != new && self.exist() && change.both().any(may_show)) || change.readability_changed {
            work.push(Work::MoveStatus);
        }
    }

    /// Whether a change of this pod, which has these PVs, can change the status of a move. A wrong yes only costs one
    /// pass.
    pub fn may_list<'a>(&self, pod: &Pod, mut volumes: impl Iterator<Item = &'a Volume>) -> bool {
        let is_old = |source: &Source| self.leaving(source).next().is_some();
        let was_old = |volume: &Volume| pod.scheduled.is_some_and(|scheduled| scheduled <= volume.replaced_at());
        self.copies.iter().next().is_some()
            || pod.inline.iter().any(is_old)
            || volumes.any(|volume| volume.source().is_some_and(is_old) || was_old(volume))
    }
}
