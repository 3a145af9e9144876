//! The way back from Released: re-claim and hand-over.
//!
//! Any namespace can bind a PV that has no `claimRef`, and would get the old tenant's data. So the `claimRef` is never
//! cleared. It is swapped for the new claim's in one write, with the PV's resourceVersion as the precondition.

use common::cluster::events::Note;

use super::{
    ClaimPlanner, ManagedVolume, Plan,
    volume_settings::VolumeSettings,
    write::{VolumeChange, Write},
};
use crate::model::{
    claim,
    export::Export,
    names::HAND_OVER,
    options,
    problem::Reason::{ReclaimRefused, UnsafeValue},
    request,
    volume::{Owner, Phase, Previous, ReclaimPolicy},
};

impl<'a> ClaimPlanner<'a> {
    /// Among the PVs that an earlier claim of this name had and that `suit`, the one released last. A PV that is
    /// promised to another claim is chosen only if there is no other.
    pub(super) fn former_volume(self, suit: impl Fn(ManagedVolume) -> bool) -> Option<ManagedVolume<'a>> {
        let pv = self.planner.state.volumes_of(&self.claim.key).filter_map(ManagedVolume::new);
        pv.filter(|pv| self.is_former_owner(*pv) && suit(*pv))
            .max_by_key(|pv| (pv.managed.hand_over.is_none(), pv.volume.since, pv.volume.created))
    }

    pub(super) fn is_recipient(self, pv: ManagedVolume) -> bool {
        is_retained(pv) && pv.managed.hand_over.as_deref() == Some(&self.claim.key)
    }

    pub(super) fn is_former_owner(self, pv @ ManagedVolume { volume, managed }: ManagedVolume) -> bool {
        let Some(owner) = volume.owner.as_ref().filter(|owner| owner.claim == self.claim.key) else { return false };
        if owner.uid.is_empty() {
            // Kubernetes honours a reservation by name, except for a claim that a backup restored as bound.
            return !volume.deleting && managed.previous.is_none() && self.claim.phase == claim::Phase::Lost;
        }
        // A namespace can be deleted and its name given to another tenant, who must not get the old data. So the
        // namespace's UID must be the one on the PV. A PV that we never saw bound has none. The namespace must then
        // be older than the PV or than its release, which a namespace that was created again cannot be.
        let ended = if volume.phase == Phase::Released { volume.since } else { Some(i64::MAX) };
        let is_old = self.namespace.created <= volume.created || ended.is_some_and(|at| self.namespace.created < at);
        is_retained(pv) && managed.tenant.as_ref().map_or(is_old, |tenant| *tenant == self.namespace.uid)
    }

    /// Gives the claim a PV that it is entitled to. `asked` is the export that the claim names, if it names one.
    pub(super) fn take(
        self,
        pv @ ManagedVolume { volume, managed }: ManagedVolume,
        asked: Option<&Export>,
    ) -> Result<Plan, Note> {
        let (claim, name) = (self.claim, &volume.name);
        let Some(owner) = &volume.owner else { return Ok(Plan::default()) };
        let refuse = |why: String| Err(ReclaimRefused.because(format!("The PV {name} {why}")));
        if let Some(recipient) =
            managed.hand_over.as_deref().filter(|recipient| **recipient != *claim.key && !owner.uid.is_empty())
        {
            return refuse(format!(
                "is promised to {} by {HAND_OVER}. Wait until that claim takes it, or ask an administrator to remove \
                 the annotation from the PV.",
                common::values::text::quote(recipient)
            ));
        }
        if self.planner.state.claim_of(volume).is_some() {
            return refuse("is still in use. This claim gets it once its present claim is deleted.".into());
        }
        // The old claim is gone, but Kubernetes has yet to mark the PV Released. That change queues this claim again.
        if volume.phase != Phase::Released && !owner.uid.is_empty() {
            return Ok(Plan::default());
        }
        if let Some(why) = self.why_not_fitting(pv, asked) {
            return refuse(why);
        }
        let settings = self.settings_for(pv)?;
        let export = volume.ours().and_then(|source| source.export().ok());
        let shared = export.map_or(Ok(None), |export| self.check_sharing(&export, &settings.options))?;

        let previous = Previous {
            owner: owner.clone(),
            mount_options: managed.options.to_vec(),
            annotations: managed.tenancy(),
            swapped_at: self.planner.now,
        };
        let new_owner = Owner { claim: claim.key.clone(), uid: claim.uid.clone() };
        let swap = VolumeChange::Swap { owner: new_owner, settings, previous };
        let note = if owner.claim == claim.key {
            Note::normal("PVReclaimed", format!("The claim {} has the PV {name} again.", claim.key))
        } else {
            Note::normal("PVHandedOver", format!("The PV {name} passed from {} to {}.", owner.claim, claim.key))
        };
        let remarks = volume.ours().and(asked).and_then(|asked| self.redirection(asked)).into_iter().chain(shared);
        let plan = Plan::after_live_read(Write::update_volume(volume.target(), swap))
            .with_events([note.clone()])
            .with_events(remarks);
        Ok(Plan { volume_notes: vec![note], ..plan })
    }

    /// Why the PV does not fit the claim. Kubernetes binds a PV that is reserved by UID to a claim that names it with
    /// no check of size, modes or class, so we must check.
    fn why_not_fitting(self, ManagedVolume { managed, .. }: ManagedVolume, asked: Option<&Export>) -> Option<String> {
        let claim = self.claim;
        let other = managed.source.as_ref().filter(|source| asked.is_some_and(|asked| !self.serves(source, asked)));
        let again = |what: String| Some(format!("does not fit this claim. Create the claim again with {what}."));
        if let Some((export, asked)) = other.and_then(|source| source.export().ok()).zip(asked) {
            Some(format!("is for {export}, not {asked}. Correct the claim's annotations."))
        } else if managed.class != claim.class {
            again(format!("storageClassName: {:?}", managed.class))
        } else if claim.request.exceeds(&managed.capacity) {
            again(format!("a storage request of at most {}", managed.capacity.0))
        } else if !managed.modes.covers(claim.modes) {
            again(format!("accessModes among {}", managed.modes.names().join(", ")))
        } else if managed.block != claim.block {
            again(format!("volumeMode: {}", if managed.block { "Block" } else { "Filesystem" }))
        } else if managed.reclaimable && managed.attributes_class.as_deref() != claim.attributes_class() {
            let name = managed.attributes_class.as_ref().map(|name| format!("volumeAttributesClassName: {name}"));
            again(name.unwrap_or("no volumeAttributesClassName".into()))
        } else if managed.reclaimable && !claim.selects(&managed.labels) {
            again("a selector that matches the PV's labels, or none".into())
        } else {
            None
        }
    }

    /// The PV's settings under its new claim. That claim may ask for Delete and then be bound to another PV. This one
    /// would be deleted, although its old owner wanted it kept. So the reclaim policy stays as it is here, and follows
    /// the claim once that is bound.
    fn settings_for(self, ManagedVolume { volume, managed }: ManagedVolume) -> Result<VolumeSettings, Note> {
        let mut settings = self.initial_settings(volume.policy, managed.options.to_vec());
        let Some(source) = volume.ours() else { return Ok(settings) };
        let export = source
            .export()
            .map_err(|flaw| UnsafeValue.because(format!("The export of the PV {} {}", volume.name, flaw.1)))?;
        self.check_shape()?;
        if request::inherits_recycle(self.claim) {
            settings.applied.reclaim_policy = self.asked_policy();
        } else {
            request::policy(self.claim)?;
        }
        let before = managed.applied();
        (settings.applied.policy_options, settings.applied.by_class) = (before.policy_options, before.by_class);
        let mut read_only = export.read_only || request::read_only(self.claim)?;
        if let Some(offer) = self.offer()? {
            self.check_overrides(offer)?;
            read_only |= offer.read_only;
            // The class may have been created again with other options, and its claims have no way to follow it.
            let earlier = std::mem::take(&mut settings.applied.policy_options);
            settings.options.retain(|option| !earlier.contains(option));
        }
        // An option that a policy added earlier may contradict today's policy, after an edit or a move. The tenant
        // cannot remove it and would be refused for ever, so it is dropped here.
        let granted = self.admit(&export)?;
        let is_overruled = |option: &&String| options::add(&mut granted.clone(), option).is_err();
        let overruled: Vec<_> = settings.applied.policy_options.iter().filter(is_overruled).collect();
        settings.options.retain(|option| !overruled.contains(&option));
        self.apply_options(&mut settings, read_only, &granted)?;
        self.apply_expiry(&mut settings)?;
        self.apply_hand_over(&mut settings)?;
        Ok(settings)
    }
}

fn is_retained(ManagedVolume { volume, .. }: ManagedVolume) -> bool {
    volume.policy == ReclaimPolicy::Retain && !volume.deleting && volume.owner.is_some()
}
