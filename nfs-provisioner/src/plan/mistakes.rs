//! Mistakes that would otherwise pass in silence, because they are in something that we do not read.

use common::{
    cluster::{claim_ref, events::Note},
    values::text::quote,
};

use super::ClaimPlanner;
use crate::model::{
    claim::Phase,
    names::{BETA_MOUNT_OPTIONS, CLASS, ENABLED, HAND_OVER, MOUNT_OPTIONS, PATH, RECLAIMABLE, RETAIN_FOR, SERVER},
    problem::Reason::{NoExportNamed, UnknownAnnotation, UnsupportedClaim},
    request, spelling,
    volume::{self, ReclaimPolicy, Volume},
};

impl ClaimPlanner<'_> {
    /// What the claim asks for and would not get.
    pub(super) fn mistakes(self) -> Vec<Note> {
        let Some(unusual) = &self.claim.unusual else { return Vec::new() };
        let misspelt = unusual.misspelt.as_deref().and_then(|key| {
            let meant = spelling::meant(key)?;
            Some(
                UnknownAnnotation
                    .because(format!("The annotation {} has no effect. Write {meant}, or remove it.", quote(key))),
            )
        });
        let source = unusual.has_data_source.then(|| {
            UnsupportedClaim.because(
                "dataSource and dataSourceRef are not supported: no data is ever copied into an export. \
                 Create the claim again without them.",
            )
        });
        let options = unusual.has_beta_options.then(|| {
            let remedy = if self.class.is_some() { "Remove it".into() } else { format!("Use {MOUNT_OPTIONS}") };
            UnsupportedClaim.because(format!("{BETA_MOUNT_OPTIONS} has no effect on a claim. {remedy}."))
        });
        [misspelt, source, options].into_iter().flatten().collect()
    }

    /// Refuses what no NFS PV can give.
    pub(super) fn check_shape(self) -> Result<(), Note> {
        if self.claim.block {
            let advice = "is impossible on NFS. Create the claim again without it.";
            return Err(UnsupportedClaim.about("volumeMode", "Block", advice));
        }
        if self.claim.attributes_class().is_some() {
            return Err(
                UnsupportedClaim.because("volumeAttributesClassName needs CSI. Create the claim again without it.")
            );
        }
        self.check_mistakes()
    }

    /// Refuses a new claim that has such a mistake. A claim that was bound before and has lost its PV is not refused:
    /// it gets the PV back, and is warned afterwards.
    pub(super) fn check_mistakes(self) -> Result<(), Note> {
        self.mistakes().into_iter().next().filter(|_| self.claim.phase == Phase::Waiting).map_or(Ok(()), Err)
    }

    /// Warns a claim of the class `nfs-static` that names no export. No other provisioner serves that class, so it
    /// would stay Pending without a word.
    pub(super) fn lacks_export(self) -> Option<Note> {
        let claim = self.claim;
        // Kubernetes binds a PV that is reserved for the claim's name.
        let by_name = |volume: &Volume| volume.owner.as_ref().is_some_and(|owner| owner.uid.is_empty());
        let is_reserved = self.planner.state.volumes_of(&claim.key).any(by_name);
        if &*claim.class != CLASS || claim.annotation(ENABLED).is_some() || is_reserved {
            return None;
        }
        let missing: Vec<_> = [ENABLED, SERVER, PATH].into_iter().filter(|name| claim.value(name).is_none()).collect();
        Some(self.check_mistakes().err().unwrap_or_else(|| {
            NoExportNamed.because(format!(
                "The class {CLASS} has no export of its own, and this claim lacks the annotations {}. Add them, or \
                 create the claim again with a class that names an export.",
                missing.join(", ")
            ))
        }))
    }
}

/// The annotations that an administrator has set on the PV to no effect.
pub(super) fn ignored_annotations(volume: &Volume) -> Vec<Note> {
    let mut ignored =
        vec![(RECLAIMABLE, volume.has_malformed_mark.then_some("is not a boolean. Write \"true\" or \"false\""))];
    if let Some(managed) = &volume.managed {
        let expiry = managed.retain_for.as_deref().and_then(|value| match request::duration(value) {
            None => Some("is not a duration. Write one such as 7d, 12h or 30s"),
            Some(_) if managed.reclaimable => Some("never deletes a reclaimable PV. Remove it"),
            Some(_) if volume.phase == volume::Phase::Released && volume.since.is_none() => {
                Some("cannot count, as the PV does not show when it was released. Delete the PV by hand")
            }
            Some(_) => None,
        });
        let recipient = managed.hand_over.as_deref().filter(|recipient| !claim_ref::is_key(recipient));
        let is_not_kept = managed.reclaimable && volume.policy != ReclaimPolicy::Retain;
        ignored.extend([
            (RETAIN_FOR, expiry),
            (HAND_OVER, recipient.map(|_| "does not name a claim. Write NAMESPACE/CLAIM")),
            (RECLAIMABLE, is_not_kept.then_some("needs a PV that outlives its claim. Set the reclaim policy Retain")),
        ]);
    }
    let note = |(name, why): (_, Option<&str>)| Some(Note::warning("AnnotationIgnored", format!("{name} {}.", why?)));
    ignored.into_iter().filter_map(note).collect()
}
