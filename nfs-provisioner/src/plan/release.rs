//! The end of a PV: deletion, expiry, and claims that were bound elsewhere. Only the object goes, never data.

use std::time::Duration;

use common::cluster::events::Note;

use super::{ManagedVolume, Plan, Planner, Write, mistakes, write::VolumeChange};
use crate::model::{
    claim::Claim,
    names, request,
    volume::{Phase, Previous, ReclaimPolicy, Volume},
};

pub(super) fn recycle_replaced(volume: &str) -> Note {
    let message =
        format!("The PV {volume} has the reclaim policy Retain instead of Recycle, which would wipe the export.");
    Note::warning("RecycleReplaced", message)
}

impl Planner<'_> {
    pub fn plan_volume(self, name: &str) -> Plan {
        let Some(volume) = self.state.volumes.get(name) else { return Plan::default() };
        if self.state.volumes.unreadable(name).is_some()
            || self.state.moves.copies.get(name).is_some()
            || volume.owner.as_ref().is_some_and(|owner| self.state.claims.unreadable(&owner.claim).is_some())
        {
            return Plan::default();
        }
        let mut plan = ManagedVolume::new(volume).map(|pv| self.next_step(pv)).unwrap_or_default();
        if plan.write.is_none() {
            plan.volume_notes = mistakes::ignored_annotations(volume);
        }
        Plan { claim: self.state.claim_of(volume).map(Claim::target), volume: Some(volume.target()), ..plan }
    }

    fn next_step(self, pv @ ManagedVolume { volume, managed }: ManagedVolume) -> Plan {
        if managed.source.is_some() && volume.policy == ReclaimPolicy::Recycle {
            let note = recycle_replaced(&volume.name);
            let write = Write::update_volume(volume.target(), VolumeChange::StopRecycling);
            return Plan { volume_notes: vec![note.clone()], ..Plan::of(write).with_events([note]) };
        }
        let Some(owner) = volume.owner.as_ref().filter(|_| !volume.deleting) else { return Plan::default() };
        // If the PV's claim is bound to another PV, Kubernetes blanks the UID in the claimRef, and any later claim of
        // that name could take this one. The PV's own annotation then still tells which claim it was made for.
        let made_for = if owner.uid.is_empty() { managed.applied().claim.into() } else { owner.uid.clone() };
        let claim = self.state.claims.get(&owner.claim).filter(|claim| claim.uid == made_for);
        let bound_elsewhere =
            claim.is_some_and(|claim| claim.volume.as_ref().is_some_and(|other| *other != volume.name));
        match &managed.previous {
            Some(previous) if bound_elsewhere || owner.uid.is_empty() => undo_swap(volume, previous),
            _ if volume.ours().is_none() => Plan::default(),
            None if bound_elsewhere => delete(pv, "its claim was bound to another PV"),
            // Just after a re-claim, the phase still reads Released although the PV has a live claim. Going by the
            // phase alone would delete that claim's PV, so the claim must be gone as well.
            _ if claim.is_some() || volume.phase != Phase::Released => Plan::default(),
            _ if volume.policy == ReclaimPolicy::Delete => delete(pv, "its claim is gone"),
            _ => self.expire(pv),
        }
    }

    fn expire(self, pv @ ManagedVolume { volume, managed }: ManagedVolume) -> Plan {
        let Some((length, released)) = managed.retain_for.as_deref().and_then(request::duration).zip(volume.since)
        else {
            return Plan::default();
        };
        // Just after a re-claim, the PV still shows the time of its earlier release. If the new claim is deleted at
        // once, the PV would expire by that time, so the time of the re-claim counts if it is later.
        let released = released.max(managed.previous.as_ref().map_or(0, |previous| previous.swapped_at));
        // The time of release is rounded down to whole seconds. One second is added, so that no PV expires early.
        let passed = Duration::from_secs(self.now.saturating_sub(released).saturating_sub(1).max(0).unsigned_abs());
        match length.saturating_sub(passed) {
            Duration::ZERO => delete(pv, &format!("{} has passed", names::RETAIN_FOR)),
            left => Plan { again: Some(left), ..Plan::default() },
        }
    }
}

fn delete(ManagedVolume { volume, .. }: ManagedVolume, why: &str) -> Plan {
    let write = Write::Delete(volume.target());
    let note = Note::normal("PVDeleted", format!("Deleted the PV because {why}. The data on the server is untouched."));
    Plan { volume_notes: vec![note], ..Plan::after_live_read(write) }
}

/// With the UID of a claim that is gone, Kubernetes turns the PV Released again.
fn undo_swap(volume: &Volume, previous: &Previous) -> Plan {
    let write = Write::update_volume(volume.target(), VolumeChange::UndoSwap(previous.clone()));
    let message = format!("The PV is kept for {} again: its new claim was bound to another PV.", previous.owner.claim);
    Plan { volume_notes: vec![Note::normal("PVReleased", message)], ..Plan::of(write) }
}
