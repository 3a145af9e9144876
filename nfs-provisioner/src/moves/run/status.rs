//! Shows the progress of every move: in its status, in gauges, and to the owners of claims that it holds up.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use common::cluster::{api, events::Note, kind::POD, query::Query, watch::Watch};
use serde_json::{Value, json};

use super::BATCH;
use crate::{
    model::work::Work,
    moves::model::{
        export_move::{ExportMove, Phase, Status},
        pod::Pod,
    },
    run::{Controller, gauges::count},
    state::State,
};

impl Controller {
    pub async fn show_moves(self: &Arc<Self>) -> api::Result<()> {
        // Caching pods costs memory, and most clusters never have a move. So their watch starts with the first move.
        if self.with(|state| state.moves.exist()) && !self.watches_pods.swap(true, Ordering::Relaxed) {
            let controller = self.clone();
            let see = move |update| controller.with(|state| state.see_pod(update));
            Watch::new(Query::all(POD), Pod::trim).spawn(&self.cluster, see);
        }
        self.plan(|planner| self.gauges.volumes_to_move.set(count(planner.count_volumes_to_move())));
        self.report_stalls();
        // No status is written before the pods are listed. It would say `Complete` while pods mount the old export.
        let moves: Vec<_> = self.with(|state| {
            state.moves.all.iter().filter(|_| state.moves.has_listed_pods).map(|(_, one)| one.clone()).collect()
        });
        let mut result = Ok(());
        for one in moves {
            result = result.and(self.show_move(&one).await);
        }
        result
    }

    /// Warns the claims whose PVs are stuck, and counts the PVs that exist only as a copy. This goes by the failures
    /// and not by the moves, as a move may have been deleted while a PV was half moved.
    fn report_stalls(&self) {
        self.plan(|planner| {
            let State { moves, claims, .. } = planner.state;
            let stalls: Vec<_> = moves.failures.keys().flat_map(|by| planner.stalls(by)).collect();
            self.gauges.volumes_lost.set(count(stalls.iter().filter(|(name, _)| planner.is_lost(name)).count()));
            for (name, cause) in stalls {
                let Some(claim) = moves.copies.get(name).and_then(|copy| claims.get(&copy.spec.claim)) else {
                    continue;
                };
                let message =
                    format!("The move of the PV {name} needs an administrator, and will be tried again: {cause}");
                self.cluster.events.publish_lasting(claim.target(), Note::warning("MovePVFailed", message), "");
                self.queue.add_after(Work::MoveStatus, self.cluster.events.renewal);
            }
            if moves.failures.values().flat_map(|all| all.values()).any(|failure| failure.stalled_from > planner.now) {
                self.queue.add_after(Work::MoveStatus, Duration::from_secs(1));
            }
        });
    }

    async fn show_move(&self, one: &ExportMove) -> api::Result<()> {
        let (mut status, shown) = (self.plan(|planner| planner.progress(one)), &one.reported.status);
        // `Complete` tells an administrator to switch the old server off, and `drainedAt` leaves PVs behind, so neither
        // must come from a watch that is behind. Only the change is confirmed, so that a finished move costs no reads.
        let is_new = |field: &str, value: Value| !one.is_established || shown[field] != value;
        if (status.phase == Phase::Complete && is_new("phase", json!(status.phase)))
            || (!status.drained_at.is_empty() && is_new("drainedAt", json!(status.drained_at)))
        {
            self.cluster.api.lead()?;
            self.find_copies_and_volumes().await?;
            status = self.plan(|planner| planner.progress(one));
        }
        if one.is_established && is_small_advance(shown, &status) {
            return Ok(());
        }
        self.plan(|planner| planner.list_surroundings(&mut status, one));
        let refusal = self.with(|state| state.moves.routes.refused.get(&one.reported.target.key).cloned());
        let stall = status.stalled_volumes.first().map(|first| match status.stalled {
            1 => ("Stalled", format!("Cannot move the PV {first}")),
            all => ("Stalled", format!("Cannot move {all} PVs, among them {first}")),
        });
        // A script that waits for `remaining` to be 0 must not take a refused move for a finished one.
        let mut fields = if status.phase == Phase::Refused { json!({"phase": status.phase}) } else { json!(status) };
        // Some fields are left out, and a merge patch removes only what it sets to null.
        for name in shown.as_object().into_iter().flat_map(|shown| shown.keys()) {
            fields[name] = fields[name].take();
        }
        one.reported.show(&self.cluster.api, refusal.or(stall), fields).await
    }
}

/// While all goes well, the counts are written once for each batch, not for each PV.
fn is_small_advance(shown: &Value, now: &Status) -> bool {
    let is_at_work = |status: &Status| status.phase == Phase::Moving && status.stalled == 0;
    serde_json::from_value::<Status>(shown.clone())
        .is_ok_and(|shown| is_at_work(&shown) && is_at_work(now) && shown.moved.abs_diff(now.moved) < BATCH)
}
