//! The one further write that makes the scheduler look at a PV again.
//!
//! A change of a PV makes the scheduler retry the pods that wait for one. It often does so before its own cache has
//! that very change, and then leaves them for five minutes. So a write that changes which claims fit a free PV sets
//! `wake` in the marker, and a moment later another write takes it out. So it is made once, even after a crash.

use std::sync::Arc;

use super::{Plan, Planner, Write};
use crate::model::volume::{Marker, Volume};

impl Planner<'_> {
    pub(super) fn wake(self, volume: &Arc<Volume>) -> Option<Plan> {
        let marker = volume.marker().filter(|marker| marker.wake && *marker.uid == *volume.uid)?;
        if volume.deleting || volume.is_taken() {
            return None;
        }
        Some(if self.state.pauses.is_over(volume) {
            Plan::of(Write::Wake { volume: volume.clone(), marker: Marker { wake: false, ..marker } })
        } else {
            Plan { pause: Some(volume.clone()), ..Plan::default() }
        })
    }
}
