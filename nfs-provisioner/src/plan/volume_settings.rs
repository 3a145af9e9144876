//! What a claim's annotations settle on its PV: reclaim policy, mount options, hand-over and expiry.

use common::{cluster::events::Note, values::text::digest};

use super::ClaimPlanner;
use crate::model::{
    names::{HAND_OVER, MOUNT_OPTIONS, RECLAIM_POLICY},
    options,
    problem::Reason::{HandOverRefused, MountOptionConflict},
    request,
    volume::{Applied, Managed, ReclaimPolicy},
};

#[derive(Clone, Debug, PartialEq)]
pub struct VolumeSettings {
    pub policy: ReclaimPolicy,
    pub options: Vec<String>,
    pub hand_over: Option<String>,
    pub retain_for: Option<String>,
    pub tenant: Option<String>,
    pub applied: Applied,
}

impl VolumeSettings {
    /// As the PV has them now.
    pub fn of(managed: &Managed, policy: ReclaimPolicy) -> Self {
        Self {
            policy,
            options: managed.options.to_vec(),
            hand_over: managed.hand_over.as_deref().map(String::from),
            retain_for: managed.retain_for.as_deref().map(String::from),
            tenant: managed.tenant.as_deref().map(String::from),
            applied: managed.applied(),
        }
    }
}

impl ClaimPlanner<'_> {
    /// The settings of a PV that passes to this claim, before its annotations are applied.
    pub(super) fn initial_settings(self, policy: ReclaimPolicy, options: Vec<String>) -> VolumeSettings {
        let applied = Applied { claim: self.claim.uid.to_string(), ..Applied::default() };
        let tenant = Some(self.namespace.uid.to_string());
        VolumeSettings { policy, options, hand_over: None, retain_for: None, tenant, applied }
    }

    /// The claim's reclaim policy in canonical form, to compare with what was last applied: `retain` after `Retain`
    /// is no edit. An invalid value is recorded as its digest.
    pub(super) fn asked_policy(self) -> Option<String> {
        match request::policy(self.claim) {
            Ok(policy) => policy.map(|policy| format!("{policy:?}")),
            Err(_) => self.claim.annotation(RECLAIM_POLICY).map(|bad| format!("!{}", digest(&[bad]))),
        }
    }

    /// Under a class that names the export, the claim's own options never count.
    pub(super) fn own_options(self) -> Result<Option<Vec<String>>, Note> {
        if self.class.is_some() { Ok(None) } else { request::mount_options(self.claim) }
    }

    /// The claim's mount options in the form that records an invalid value: `!` and a digest.
    pub(super) fn refused_options(self) -> Option<String> {
        self.claim.annotation(MOUNT_OPTIONS).map(|bad| format!("!{}", digest(&[bad])))
    }

    pub(super) fn asked_options(self) -> Option<String> {
        match self.own_options() {
            Ok(options) => options.as_deref().map(options::canonical),
            Err(_) => self.refused_options(),
        }
    }

    pub(super) fn apply_policy(self, settings: &mut VolumeSettings) -> Result<(), Note> {
        let asked = self.asked_policy();
        if asked != settings.applied.reclaim_policy {
            let policy = request::policy(self.claim)?.unwrap_or(settings.policy);
            if policy == ReclaimPolicy::Retain && settings.policy != ReclaimPolicy::Retain {
                self.may_retain()?;
            }
            (settings.policy, settings.applied.reclaim_policy) = (policy, asked);
        }
        Ok(())
    }

    /// Sets the claim's options, if it has any, and adds those that the claim cannot do without.
    pub(super) fn apply_options(
        self,
        settings: &mut VolumeSettings,
        read_only: bool,
        granted: &[String],
    ) -> Result<(), Note> {
        let was_read_only = !options::is_writable(&settings.options);
        settings.applied.by_class |= self.class.is_some();
        let own = if settings.applied.by_class { None } else { self.own_options()? };
        let mut options = own.unwrap_or_else(|| settings.options.clone());
        let mut demanded = granted.to_vec();
        for option in &settings.applied.policy_options {
            // Options that a policy once added stay, unless today's policy contradicts them.
            let _ = options::add(&mut demanded, option);
        }
        // kubelet ignores a PV's nfs.readOnly, so only this option makes it hold.
        let read_only = (read_only || was_read_only).then_some(("ro", "the volume is read-only"));
        // A class's `rw` allows writing, and does not force it on a claim that only wants to read.
        demanded.retain(|option| !(settings.applied.by_class && read_only.is_some() && option == "rw"));
        for (option, why) in read_only.into_iter().chain(demanded.iter().map(|o| (o.as_str(), "a policy demands it"))) {
            options::add(&mut options, option).map_err(|other| {
                let advice = format!("contradicts {option}, which is needed because {why}. Set options without it.");
                MountOptionConflict.about(MOUNT_OPTIONS, &other, &advice)
            })?;
        }
        settings.options = options;
        settings.applied.mount_options = self.asked_options();
        settings.applied.policy_options = demanded;
        Ok(())
    }

    pub(super) fn apply_hand_over(self, settings: &mut VolumeSettings) -> Result<(), Note> {
        let asked = request::hand_over(self.claim)?;
        if let Some(asked) = asked.as_ref().filter(|_| settings.policy != ReclaimPolicy::Retain) {
            let advice = format!("needs a PV that outlives its claim. Set {RECLAIM_POLICY} to Retain.");
            return Err(HandOverRefused.about(HAND_OVER, asked, &advice));
        }
        follow(asked, &mut settings.applied.hand_over_to, &mut settings.hand_over);
        Ok(())
    }

    pub(super) fn apply_expiry(self, settings: &mut VolumeSettings) -> Result<(), Note> {
        let asked = request::retain_for(self.claim)?;
        // `retain-for` implies Retain. If the PV is not Retain, `apply_policy` has refused that and has said why.
        if asked.is_some() && settings.policy != ReclaimPolicy::Retain {
            return Ok(());
        }
        let length = |text: &Option<String>| text.as_deref().and_then(request::duration);
        if length(&asked) != length(&settings.applied.retain_for) {
            follow(asked, &mut settings.applied.retain_for, &mut settings.retain_for);
        }
        Ok(())
    }
}

/// Copies an annotation from the claim to the PV if the tenant has changed it. If the tenant has removed it, the PV's
/// copy goes too, unless an administrator has set another value there.
fn follow(asked: Option<String>, applied: &mut Option<String>, copy: &mut Option<String>) {
    if asked != *applied {
        if asked.is_some() || copy == applied {
            copy.clone_from(&asked);
        }
        *applied = asked;
    }
}
