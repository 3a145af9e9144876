//! Where a claim's export comes from: its own annotations, or its StorageClass. A class is its own grant, and the
//! claim cannot widen what it gives.

use common::cluster::events::Note;

use super::ClaimPlanner;
use crate::model::{
    claim::Phase,
    class::Offer,
    export::Export,
    names::{BOUND_EXPORT, CLASS, MOUNT_OPTIONS, PATH, PV_NAME, READ_ONLY, SERVER},
    problem::Reason::{ExportNotGranted, FixedByStorageClass, InvalidStorageClass, WrongStorageClass},
    request,
};

impl<'a> ClaimPlanner<'a> {
    /// What the class gives, or `None` if the annotations decide. A class with a mistake serves no new claim, and the
    /// annotations do not stand in for it.
    pub(super) fn offer(self) -> Result<Option<&'a Offer>, Note> {
        self.class.map(Result::as_ref).transpose().map_err(|cause| {
            let class = &self.claim.class;
            InvalidStorageClass.because(format!("Ask an administrator to correct the StorageClass {class}: {cause}"))
        })
    }

    /// The export for a claim that has no PV, after every check that does not depend on a PV.
    pub(super) fn wanted_export(self) -> Result<Export, Note> {
        let Some(offer) = self.offer()? else {
            self.check_class().and(self.check_shape())?;
            return request::export(self.claim);
        };
        self.check_namespace(offer).and(self.check_overrides(offer)).and(self.check_shape())?;
        let export = offer.export_for(self.claim)?;
        // A claim that has lost its PV must not silently get other data because its class was changed meanwhile.
        match request::bound_export(self.claim) {
            Some(had) if !self.routes().same_directory(&had, &export) => Err(FixedByStorageClass.because(format!(
                "This claim had {had}, but its StorageClass gives {export}. Ask an administrator for the old PV, or \
                 remove {BOUND_EXPORT} to take the new export."
            ))),
            _ => Ok(export),
        }
    }

    /// Another provisioner's class is refused, as both of us would create a PV.
    pub(super) fn check_class(self) -> Result<(), Note> {
        if self.class.is_some() || ["", CLASS].contains(&&*self.claim.class) {
            return Ok(());
        }
        let advice = format!("is not served. Create the claim again with storageClassName: {CLASS}.");
        Err(WrongStorageClass.about("storageClassName", &self.claim.class, &advice))
    }

    pub(super) fn check_namespace(self, offer: &Offer) -> Result<(), Note> {
        if offer.namespaces.matches(&self.namespace.labels) {
            return Ok(());
        }
        Err(ExportNotGranted.because(format!(
            "The namespaceSelector of the StorageClass {} does not select the namespace {}. \
             Ask an administrator for a grant.",
            self.claim.class,
            self.claim.namespace()
        )))
    }

    /// Refuses the annotations that would decide what the class has decided.
    pub(super) fn check_overrides(self, offer: &Offer) -> Result<(), Note> {
        let claim = self.claim;
        let wants_to_write = offer.read_only && !request::read_only(claim)?;
        let mut fixed = [SERVER, PATH, MOUNT_OPTIONS, PV_NAME].into_iter().chain(wants_to_write.then_some(READ_ONLY));
        let Some((name, value)) = fixed.find_map(|name| Some((name, claim.value(name)?))) else { return Ok(()) };
        let advice = format!(
            "cannot be set on a claim of the StorageClass {}, which decides that. Remove the annotation, or create \
             the claim again with storageClassName: {CLASS}.",
            claim.class
        );
        Err(FixedByStorageClass.about(name, value, &advice))
    }

    /// Under `WaitForFirstConsumer`, the PV is created once the scheduler has chosen a node for the first pod. The
    /// scheduler never does that for a claim that names its PV, so such a claim does not wait.
    pub(super) fn waits_for_consumer(self) -> bool {
        let (claim, Some(Ok(offer))) = (self.claim, self.class) else { return false };
        offer.waits_for_consumer && !claim.has_consumer && claim.volume.is_none() && claim.phase == Phase::Waiting
    }
}
