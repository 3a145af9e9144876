//! A claim that has no PV of its own: a new one, an old one, or a refusal.

use common::cluster::events::Note;

use super::{ClaimPlanner, ManagedVolume, Plan, Write, write::NewVolume};
use crate::model::{
    claim::{Claim, Phase},
    export::{Export, Path, Source},
    names,
    problem::Reason::VolumeUnavailable,
    request,
    volume::{Owner, ReclaimPolicy, Volume},
};

impl ClaimPlanner<'_> {
    pub(super) fn find_volume(self) -> Plan {
        self.try_find_volume().unwrap_or_else(|problem| self.report([problem]))
    }

    fn try_find_volume(self) -> Result<Plan, Note> {
        let claim = self.claim;
        let enabled = request::is_enabled(claim);
        let opts_out = enabled == Ok(false) && claim.annotation(names::ENABLED).is_some();
        let by_class = self.class.is_some() && !opts_out;
        // If the key that switches us on is missing because it is mistyped, the typing mistake is the better message.
        let annotated = !by_class && enabled.or_else(|problem| self.check_mistakes().and(Err(problem)))?;
        let named = if annotated { claim.named() } else { claim.volume.as_deref() };
        if let Some(volume) = named.and_then(|name| self.planner.state.volumes.get(name)) {
            return self.take_named(volume, annotated);
        }
        if let Some(pv) = self.former_volume(|pv| !annotated && named.is_none() && pv.managed.reclaimable) {
            return self.take(pv, None);
        }
        if !annotated && !by_class {
            return Ok(self.report(self.lacks_export()));
        }
        // Under `WaitForFirstConsumer` the plan is made and dropped, so that a refusal shows before there is a pod.
        let plan = self.reclaim_or_create(&self.wanted_export()?)?;
        Ok(if self.waits_for_consumer() { self.report([]) } else { plan })
    }

    fn reclaim_or_create(self, export: &Export) -> Result<Plan, Note> {
        let claim = self.claim;
        let suits = |ManagedVolume { managed, .. }: ManagedVolume| {
            managed.source.as_ref().is_some_and(|source| self.serves(source, export))
                && (managed.class == claim.class || self.class.is_none())
        };
        // A claim whose volumeName is set can bind no other PV.
        match self.former_volume(|pv| claim.volume.is_none() && suits(pv)) {
            Some(pv) => self.take(pv, Some(export)),
            None => self.create(export),
        }
    }

    /// Whether a PV has the export that is `asked` for, once the moves in force are applied to both.
    pub(super) fn serves(self, source: &Source, asked: &Export) -> bool {
        source.export().is_ok_and(|export| self.routes().destination(&export) == self.routes().destination(asked))
    }

    /// Tells a claim that a move gives it another export than it names.
    pub(super) fn redirection(self, asked: &Export) -> Option<Note> {
        let (name, _) = self.routes().next(asked)?;
        let message = format!("{asked} is now {}, by the NfsExportMove {name}.", self.routes().destination(asked));
        Some(Note::normal("ExportMoved", message))
    }

    fn take_named(self, volume: &Volume, enabled: bool) -> Result<Plan, Note> {
        let claim = self.claim;
        let Some(pv) = ManagedVolume::new(volume) else {
            // The PV is somebody else's. Kubernetes may bind it, and a claim that asks nothing of us gets no Warning.
            return if enabled { Err(self.unavailable(&volume.name)) } else { Ok(self.report([])) };
        };
        if self.is_recipient(pv) || self.is_former_owner(pv) {
            let export = match volume.ours().map(|_| self.offer()).transpose()?.flatten() {
                // A claim of a class gets only the class's directory, unless the PV was handed over to it.
                Some(offer) => (!self.is_recipient(pv)).then(|| offer.export_for(claim)).transpose()?,
                None => (enabled && request::names_export(claim)).then(|| request::export(claim)).transpose()?,
            };
            return self.take(pv, export.as_ref());
        }
        let for_this_name = volume.owner.as_ref().is_none_or(|owner| owner.claim == claim.key && owner.uid.is_empty());
        // The PV is free or reserved for this claim's name, and the claim names it. Kubernetes binds the two itself.
        if for_this_name && claim.volume.is_some() && claim.phase == Phase::Waiting {
            return Ok(self.report([]));
        }
        let is_predecessor = volume.owner.as_ref().is_some_and(|owner| owner.claim == claim.key);
        if is_predecessor && volume.ours().is_some() && (volume.policy == ReclaimPolicy::Delete || volume.deleting) {
            // The PV of an earlier claim of this name is about to be deleted. Its name is then free.
            return Ok(Plan::default());
        }
        Err(self.unavailable(&volume.name))
    }

    /// The message is the same whatever the PV is and whoever has it, so a tenant learns nothing about others' PVs.
    fn unavailable(self, name: &str) -> Note {
        let (source, remedy) = match self.claim.volume {
            Some(_) => ("spec.volumeName", "Create the claim again without that name"),
            None => (names::PV_NAME, "Change or remove the annotation"),
        };
        VolumeUnavailable.about(
            source,
            name,
            &format!("is not available to this claim. {remedy}, or ask for a hand-over."),
        )
    }

    fn create(self, asked: &Export) -> Result<Plan, Note> {
        let claim = self.claim;
        let export = &self.routes().destination(asked);
        Path::parse(export.path.as_str()).map_err(|flaw| flaw.of("The path after the move", export.path.as_str()))?;
        let name = request::volume_name(claim)?;
        let mut rivals = self.planner.state.claims_for(&name).filter(|other| other.uid != claim.uid);
        if name != claim.default_volume() && rivals.any(|other| comes_first(other, claim, &name)) {
            return Err(self.unavailable(&name));
        }
        let mut notes = vec![match claim.phase {
            Phase::Waiting => Note::normal("PVCreated", format!("Created the PV {name} for {export}.")),
            Phase::Bound | Phase::Lost => {
                Note::normal("PVRecovered", format!("Created the lost PV {name} again, for {export}."))
            }
        }];
        let mut settings =
            self.initial_settings(self.offer()?.map_or(ReclaimPolicy::Delete, |offer| offer.policy), Vec::new());
        settings.applied.redirected = export != asked;
        if request::inherits_recycle(claim) {
            (settings.policy, settings.applied.reclaim_policy) = (ReclaimPolicy::Retain, self.asked_policy());
            notes.push(super::release::recycle_replaced(&name));
        }
        self.apply_policy(&mut settings)?;
        if settings.policy == ReclaimPolicy::Retain {
            self.may_retain()?;
        }
        self.apply_expiry(&mut settings)?;
        self.apply_hand_over(&mut settings)?;
        self.own_options()?;
        self.apply_options(&mut settings, export.read_only, &self.admit(asked)?)?;
        notes.extend(self.redirection(asked).into_iter().chain(self.check_sharing(export, &settings.options)?));

        let volume = NewVolume {
            name: name.as_str().into(),
            export: export.clone(),
            owner: Owner { claim: claim.key.clone(), uid: claim.uid.clone() },
            class: claim.class.clone(),
            modes: claim.modes,
            capacity: claim.request.clone(),
            settings,
        };
        Ok(Plan::after_live_read(Write::CreateVolume(Box::new(volume))).with_events(notes))
    }
}

/// Of two claims that want one PV name, the older gets it. But a tenant could edit `pv-name` on an old claim to take
/// the name from a Lost claim that is waiting for its PV. So the annotation never beats a claim that was bound before,
/// nor the claim whose default name it is.
fn comes_first(other: &Claim, claim: &Claim, name: &str) -> bool {
    let displaces = |one: &Claim, another: &Claim| one.phase != Phase::Waiting && another.volume.is_none();
    other.default_volume() == name
        || displaces(other, claim)
        || (other.creation_order < claim.creation_order && !displaces(claim, other))
}
