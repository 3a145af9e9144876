//! The end of a PV: deletion, expiry, and claims that were bound elsewhere. Only the object goes, never data.

use std::time::Duration;

use common::cluster::events::Note;
use serde_json::{Value, json};

use super::{ManagedVolume, Plan, Planner, Write, patch};
use crate::model::{
    names, request,
    volume::{Phase, Previous, ReclaimPolicy},
};

pub(super) fn recycle_replaced(volume: &str) -> Note {
    let message =
        format!("The PV {volume} has the reclaim policy Retain instead of Recycle, which would wipe the export.");
    Note::warning("RecycleReplaced", message)
}

impl Planner<'_> {
    pub fn plan_volume(self, name: &str) -> Plan {
        let pv = self.state.volumes.get(name).and_then(|volume| ManagedVolume::new(volume));
        let Some(pv @ ManagedVolume { volume, managed }) = pv else { return Plan::default() };
        if managed.source.is_some() && volume.policy == ReclaimPolicy::Recycle {
            let retain = patch(volume, json!({}), json!({"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain}));
            return Plan {
                volume_notes: vec![recycle_replaced(name)],
                ..Plan::of(retain).telling([recycle_replaced(name)])
            };
        }
        let Some(owner) = volume.owner.as_ref().filter(|_| !volume.deleting) else { return Plan::default() };
        // When a claim is bound elsewhere, Kubernetes blanks the UID and leaves the PV to the next of that name.
        let made_for = if owner.uid.is_empty() { managed.applied().claim.into() } else { owner.uid.clone() };
        let claim = self.state.claims.get(&owner.claim).filter(|claim| claim.uid == made_for);
        let bound_elsewhere =
            claim.is_some_and(|claim| claim.volume.as_ref().is_some_and(|other| *other != volume.name));
        match &managed.previous {
            Some(previous) if bound_elsewhere || owner.uid.is_empty() => undo_swap(pv, previous),
            _ if managed.ours().is_none() => Plan::default(),
            None if bound_elsewhere => delete(pv, "its claim was bound to another PV"),
            // Just after a swap the phase still reads Released, so the phase alone proves nothing.
            _ if claim.is_some() || volume.phase != Phase::Released => Plan::default(),
            _ if volume.policy == ReclaimPolicy::Delete => delete(pv, "its claim is gone"),
            _ => self.expire(pv),
        }
    }

    fn expire(self, pv @ ManagedVolume { managed, .. }: ManagedVolume) -> Plan {
        let Some((length, released)) = managed.retain_for.as_deref().and_then(request::duration).zip(managed.since)
        else {
            return Plan::default();
        };
        let released = released.max(managed.previous.as_ref().map_or(0, |previous| previous.swapped_at));
        // The time of release is rounded down, by less than a second.
        let passed = Duration::from_secs(self.now.saturating_sub(released).saturating_sub(1).max(0).unsigned_abs());
        match length.saturating_sub(passed) {
            Duration::ZERO => delete(pv, &format!("{} has passed", names::RETAIN_FOR)),
            left => Plan { again: Some(left), ..Plan::default() },
        }
    }
}

fn delete(ManagedVolume { volume, .. }: ManagedVolume, why: &str) -> Plan {
    let write = Write::DeleteVolume { name: volume.name.clone(), uid: volume.uid.clone(), version: volume.version };
    let note = Note::normal("PVDeleted", format!("Deleted the PV because {why}. The data on the server is untouched."));
    Plan { volume_notes: vec![note], ..Plan::after_a_look(write) }
}

/// With the UID of a claim that is gone, Kubernetes turns the PV Released again.
fn undo_swap(ManagedVolume { volume, managed }: ManagedVolume, previous: &Previous) -> Plan {
    let mut annotations: Value =
        managed.tenancy().into_iter().map(|(name, _)| (name, previous.annotations.get(name).cloned())).collect();
    annotations[names::PREVIOUS] = Value::Null;
    let spec = json!({"claimRef": previous.owner.reference(), "mountOptions": previous.mount_options});
    let message = format!("The PV is kept for {} again: its new claim was bound to another PV.", previous.owner.claim);
    Plan { volume_notes: vec![Note::normal("PVReleased", message)], ..Plan::of(patch(volume, annotations, spec)) }
}
