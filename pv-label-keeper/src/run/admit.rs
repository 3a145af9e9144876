//! Labels a PV while it is being created. It answers from the caches, and writes nothing.

use common::{
    admission::{Mutation, Mutator, Request},
    cluster::{
        kind::{Kind, VOLUME},
        object::{Object, Trimmed, Unreadable},
    },
    lock,
    serve::metrics,
};

use super::Controller;
use crate::{model::volume::Volume, plan::Planner};

impl Mutator for Controller {
    const KIND: Kind = VOLUME;
    type Object = Trimmed<Volume>;

    fn read(&self, object: &Object) -> Result<Self::Object, Unreadable> {
        Ok(Volume::trim(object, &self.filter))
    }

    async fn mutate(&self, request: Request<Self::Object>) -> Mutation {
        let planner = Planner { state: &lock(&self.state), filter: &self.filter };
        let (volume, warnings) = match request.object {
            Ok(volume) => (volume, Vec::new()),
            Err(cause) => (None, vec![format!("no labels are kept for this PV: {cause}")]),
        };
        let patch = volume.and_then(|volume| Some(planner.admit(&volume)?.operations(&volume))).unwrap_or_default();
        metrics::outcome(if patch.is_empty() { "AdmittedUnchanged" } else { "AdmittedWithLabels" });
        Mutation { patch, warnings }
    }
}
