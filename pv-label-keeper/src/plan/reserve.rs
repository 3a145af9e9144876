//! Turns a disk's reservation into its PV's annotation and `claimRef`.

use std::sync::Arc;

use common::cluster::events::Note;

use super::{
    Plan,
    merge::Merge,
    write::{ClaimChange, Reserving, Write},
};
use crate::model::{
    names::OPT_OUT,
    reservation::RESERVATION,
    volume::{Choices, Marker, Phase, Volume},
};

/// Returns the annotation and the `claimRef` that the PV should have, and the new value of `Marker::claim_ref`. `kept`
/// is what the record says.
pub(super) fn reserve(merge: &Merge, kept: &Choices) -> (Reserving, String) {
    let volume = merge.volume;
    // The PV's `claimRef`, if it is the one that the keeper set.
    let own = volume.claim.as_ref().map(|claim| &*claim.key).filter(|key| *key == merge.claim_ref);
    let wanted = match kept.get(RESERVATION) {
        Some(choice) => choice.as_deref(),
        // The PV and the record agreed on a reservation, and the record has none now: a person removed it there.
        None if merge.chosen.contains_key(RESERVATION) && !kept.contains_key(OPT_OUT) => None,
        // The disk is opted out, or has no recorded reservation, so the annotation alone counts. A typing mistake in it
        // must not free the disk for any PVC, so the present `claimRef` then stays.
        None if volume.has_malformed_reservation() => own,
        None => volume.reservation(),
    };
    // Changing a bound `claimRef` would take the PV from its PVC, and one that somebody else set is their decision.
    let may_change = volume.claim.is_none() || (own.is_some() && !volume.is_taken());
    let (claim_ref, own) = match wanted {
        _ if !may_change || wanted == own => (ClaimChange::None, own),
        Some(claim) => (ClaimChange::Set(claim.into()), wanted),
        None => (ClaimChange::Clear, None),
    };
    let annotation = wanted.filter(|_| !volume.has_malformed_reservation()).map(String::from);
    (Reserving { annotation, claim_ref }, own.unwrap_or_default().into())
}

/// Makes a Retain PV ready for its PVC's name again, once that very PVC has released it. This cannot wait until a new
/// PVC exists: the scheduler would give that one a spare disk at once.
///
/// The PV still has the data, so it must never pass to another name. The marker therefore stops calling the `claimRef`
/// the keeper's own, and a later change of the reservation leaves it alone.
pub(super) fn reserve_again(volume: &Arc<Volume>) -> Option<Plan> {
    let claim = volume.claim_when(Phase::Released).filter(|claim| volume.reservation() == Some(claim))?;
    if !volume.is_retained || volume.deleting {
        return None;
    }
    let marker = volume.marker().unwrap_or_else(|| Marker { uid: volume.uid.to_string(), ..Marker::default() });
    let marker = Marker { claim_ref: String::new(), wake: true, ..marker };
    let note = Note::normal("DiskReserved", format!("Reserved for the claim {claim} again, with its data."));
    Some(Plan { notes: vec![note], ..Plan::of(Write::ReserveAgain { volume: volume.clone(), marker }) })
}

/// `admitted` is the claim that admission reserved the PV for, or empty. Admission itself sends no Events.
pub(super) fn announce(change: &ClaimChange, admitted: &str) -> Option<Note> {
    let reserved = |claim| Note::normal("DiskReserved", format!("Reserved for the claim {claim}."));
    match change {
        ClaimChange::Set(claim) => Some(reserved(&**claim)),
        ClaimChange::Clear => Some(Note::normal("DiskFreed", "No longer reserved: any claim that fits may take it.")),
        ClaimChange::None => (!admitted.is_empty()).then(|| reserved(admitted)),
    }
}
