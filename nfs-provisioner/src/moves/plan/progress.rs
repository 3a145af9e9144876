//! What the status of a move shows.

use std::{collections::BTreeSet, iter::successors};

use common::{cluster::kind::Key, values::text};
use k8s_openapi::jiff::Timestamp;

use super::steps::stored_volume;
use crate::{
    model::{
        export::{Export, Source},
        volume::Volume,
    },
    moves::model::export_move::{Directory, ExportMove, Phase, Planned, Route, Status},
    plan::Planner,
};

pub(super) const LONGEST_LIST: usize = 100;

/// The claims that the move concerns, and when each PV that names one moved. A claim that was created again can be named
/// by its Released PV too, so there may be several times.
type MovedAt<'a> = BTreeSet<(&'a str, i64)>;

/// The time of what has yet to happen.
const NOT_YET: i64 = i64::MAX;

impl<'a> Planner<'a> {
    /// The status without its condition.
    pub fn progress(self, one: &ExportMove) -> Status {
        let name = &one.reported.target.key;
        let Some(route) = one.route.as_ref().ok().filter(|_| !self.state.moves.routes.refused.contains_key(name))
        else {
            return Status { phase: Phase::Refused, ..Status::default() };
        };
        let mut status = Status::default();
        let moved_at = self.list_volumes(&mut status, name, route);
        self.list_users(&mut status, route, &moved_at);
        self.list_unreadable(&mut status);
        for (volume, cause) in self.stalls(name) {
            add(&mut status.stalled, &mut status.stalled_volumes, format!("{volume}: {}", text::shorten(cause, 700)));
        }
        let drained_at =
            route.drained_at.or_else(|| (one.enabled && status.remaining == 0).then(|| self.drained_at(route)));
        status.drained_at =
            drained_at.and_then(|at| Timestamp::from_second(at).ok()).map(|at| at.to_string()).unwrap_or_default();
        status.phase = match status {
            _ if !one.enabled => Phase::Preview,
            Status { remaining: 1.., .. } => Phase::Moving,
            Status { pod_count: 1.., .. } => Phase::RestartPods,
            Status { skipped: 0, other_user_count: 0, .. } => Phase::Complete,
            _ => Phase::OldExportInUse,
        };
        status
    }

    /// Now, or a second later if a PV that is skipped for the moment would seem to have been made since.
    fn drained_at(self, route: &Route) -> i64 {
        let is_old = |volume: &Volume| volume.source().is_some_and(|source| route.is_needed_by(source));
        let old = self.state.volumes.iter().filter(|(_, volume)| is_old(volume));
        old.map(|(_, volume)| volume.created + 1).fold(self.now, i64::max)
    }

    /// The PVs that this move has failed to move, each with the cause. Those that exist only as a copy come first.
    pub fn stalls(self, by: &str) -> Vec<(&'a Key, &'a str)> {
        let failures = self.state.moves.failures.get(by).into_iter().flatten();
        let stalls = failures.filter(|(name, failure)| failure.stalled_from <= self.now && self.is_unfinished(name));
        let mut stalls: Vec<_> = stalls.map(|(name, failure)| (name, failure.cause.as_str())).collect();
        stalls.sort_by_key(|(name, _)| !self.is_lost(name));
        stalls
    }

    /// A PV that has failed may since have been deleted, deselected, or moved by another replica.
    fn is_unfinished(self, name: &str) -> bool {
        self.state.moves.copies.get(name).is_some()
            || self.state.volumes.get(name).is_some_and(|volume| self.next_move(volume).is_some())
    }

    /// Lists the PVs that have moved, are still to move, or are skipped.
    fn list_volumes(self, status: &mut Status, name: &str, route: &Route) -> MovedAt<'a> {
        let (copies, mut moved_at) = (&self.state.moves.copies, self.list_copies(status, name, route));
        for (_, volume) in self.state.volumes.iter().filter(|(name, _)| copies.get(name).is_none()) {
            let claim = volume.owner.as_ref().map_or("", |owner| &owner.claim);
            moved_at.extend(self.left_old_export(volume, route).map(|at| (claim, at)));
            if let Some((_, next)) = self.next_move(volume).filter(|_| self.prospect(volume, route).is_none())
                && let Some(to) = self.later_destination(next, route)
            {
                add(&mut status.remaining, &mut status.volumes, planned(&volume.name, claim, to.location()));
                continue;
            }
            match (self.prospect(volume, route).or_else(|| self.astray(volume, name, route)), &volume.arrival) {
                (Some(Ok(to)), _) => {
                    add(&mut status.remaining, &mut status.volumes, planned(&volume.name, claim, to.location()));
                    moved_at.insert((claim, NOT_YET));
                }
                (Some(Err(why)), _) => {
                    add(&mut status.skipped, &mut status.skipped_volumes, format!("{}: {why}", volume.name));
                    continue;
                }
                (None, Some(arrival)) if *arrival.last.by == *name => status.moved += 1,
                (None, _) => continue,
            }
            if let Some(tool) = volume.other.as_ref().and_then(|other| other.tracked_by.as_ref()) {
                add(&mut status.tracked, &mut status.tracked_volumes, format!("{}: {tool}", volume.name));
            }
        }
        moved_at
    }

    /// Lists the PVs that are half moved, by any move, if they leave the old export or are on their way to it.
    fn list_copies(self, status: &mut Status, name: &str, route: &Route) -> MovedAt<'a> {
        let mut moved_at = MovedAt::new();
        for (key, copy) in self.state.moves.copies.iter() {
            let (claim, new) = (copy.spec.claim.as_str(), stored_volume(copy));
            // The new PV has no creation time yet, so the hop that is under way has the time 0.
            let left_at = new.as_ref().and_then(|new| hop_from_old_export(new, route));
            if copy.spec.r#move == name || left_at == Some(0) {
                let to = format!("{}:{}", copy.spec.server, copy.spec.path);
                add(&mut status.remaining, &mut status.volumes, planned(key, claim, to));
                moved_at.insert((claim, NOT_YET));
                continue;
            }
            moved_at.extend(left_at.map(|at| (claim, at)));
            if let Some(to) = new.and_then(|new| self.later_destination(new.source()?.export().ok()?, route)) {
                add(&mut status.remaining, &mut status.volumes, planned(key, claim, to.location()));
            }
        }
        moved_at
    }

    /// For a PV that another move takes to `next`: where `route` leads it, if its way passes the old export.
    fn later_destination(self, next: Export, route: &Route) -> Option<Export> {
        let is_old =
            |stop: &Export| route.from.overlaps(&Directory { server: stop.server.clone(), prefix: stop.path.clone() });
        let stop = successors(Some(next), |stop| Some(self.state.moves.routes.next(stop)?.1)).find(is_old)?;
        Some(route.from.translate(&stop, &route.to).unwrap_or(stop))
    }

    /// When the PV left the old export, if it may have. One at the new export that does not say so may have been replaced
    /// by hand, or moved by release 0.2.0, so it is taken to have left when it was created.
    fn left_old_export(self, volume: &Volume, route: &Route) -> Option<i64> {
        let is_further_on =
            |export| self.state.moves.routes.names(&export).skip(1).any(|old| route.from.contains(&old));
        let has_arrived = |source: &&Source| route.ends_at(source) || source.export().is_ok_and(is_further_on);
        hop_from_old_export(volume, route).or_else(|| volume.source().filter(has_arrived).map(|_| volume.replaced_at()))
    }

    /// Reports a PV that a move of this name took elsewhere, before it was created again with another `to`.
    fn astray(self, volume: &Volume, name: &str, route: &Route) -> Option<Result<Export, &'static str>> {
        let from = volume.arrival.as_ref().filter(|arrival| *arrival.last.by == *name)?.last.from.as_ref()?;
        let meant = route.from.translate(&from.export().ok()?, &route.to)?;
        let is_there = self.state.moves.routes.same_directory(&meant, &volume.source()?.export().ok()?);
        (!is_there).then_some(Err("an earlier spec.to took it elsewhere. Add a move from there"))
    }

    /// Nothing is known of an object that could never be read, so it may need the old export.
    fn list_unreadable(self, status: &mut Status) {
        for (name, cause) in self.state.volumes.never_read() {
            let entry = format!("{name}: it cannot be read, and may name the old export: {cause}");
            add(&mut status.skipped, &mut status.skipped_volumes, entry);
        }
        for (key, cause) in self.state.moves.pods.never_read() {
            let entry = format!("Pod {key}: it cannot be read, and may use the old export: {cause}");
            add(&mut status.other_user_count, &mut status.other_users, entry);
        }
    }

    /// Lists the classes and pods that need the old export.
    fn list_users(self, status: &mut Status, route: &Route, moved_at: &MovedAt) {
        let is_old = |source: &Source| route.is_needed_by(source);
        for (name, _) in self.state.classes.iter().filter(|(_, class)| class.others_source.iter().any(is_old)) {
            let entry = format!("StorageClass {name}: its provisioner makes new volumes on the old server");
            add(&mut status.other_user_count, &mut status.other_users, entry);
        }
        for (key, pod) in self.state.moves.pods.iter() {
            // A pod that had its node when its PV moved may have mounted the old export.
            let scheduled = pod.scheduled.unwrap_or(NOT_YET);
            let has_moved_since = |claim: &str| moved_at.range((claim, scheduled)..=(claim, NOT_YET)).next().is_some();
            if pod.claims.iter().any(|claim| has_moved_since(claim)) {
                add(&mut status.pod_count, &mut status.pods, key.to_string());
            }
            if pod.scheduled.is_some() && pod.claims.iter().any(|claim| self.state.lacks_volume(claim)) {
                let entry = format!("Pod {key}: the PV of its PVC is gone, so it may use the old export");
                add(&mut status.other_user_count, &mut status.other_users, entry);
            }
            if pod.inline.iter().any(is_old) {
                let entry = format!("Pod {key}: an inline volume names the old export");
                add(&mut status.other_user_count, &mut status.other_users, entry);
            }
        }
    }
}

/// When a move last took the PV from the old export. That need not be its last move.
fn hop_from_old_export(volume: &Volume, route: &Route) -> Option<i64> {
    let hops = volume.arrival.as_ref()?.hops();
    hops.filter(|hop| hop.from.as_ref().is_some_and(|from| route.is_needed_by(from))).map(|hop| hop.at).last()
}

fn planned(name: &str, claim: &str, to: String) -> Planned {
    Planned { name: name.into(), claim: claim.into(), to }
}

pub(super) fn add<T>(count: &mut usize, list: &mut Vec<T>, entry: T) {
    *count += 1;
    if list.len() < LONGEST_LIST {
        list.push(entry);
    }
}
