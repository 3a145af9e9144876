//! The one further write that makes the scheduler look at a PV again.
//!
//! When a PV changes, kube-scheduler retries the pods that wait for one. It often does so before its own PV cache has
//! that change, finds no PV, and leaves the pods Pending for five minutes. So a write that changes which PVCs fit an
//! unbound PV also sets `wake` in the marker. A moment later a second write clears it, which causes another retry. As
//! the flag is stored on the PV, that write is made even after a crash, and only once.

use std::sync::Arc;

use super::{Plan, Planner, Write};
use crate::model::volume::{Marker, Phase, Volume};

impl Planner<'_> {
    pub(super) fn wake(self, volume: &Arc<Volume>) -> Option<Plan> {
        let marker = volume.marker().filter(|marker| marker.wake && *marker.uid == *volume.uid)?;
        // The scheduler skips a PV that Kubernetes has yet to make Available, so a wake before that would be wasted.
        if volume.deleting || volume.is_taken() || matches!(volume.phase, Phase::Pending | Phase::Released) {
            return None;
        }
        Some(if self.state.pauses.is_over(volume) {
            Plan::of(Write::Wake { volume: volume.clone(), marker: Marker { wake: false, ..marker } })
        } else {
            Plan { pause: Some(volume.clone()), ..Plan::default() }
        })
    }
}
