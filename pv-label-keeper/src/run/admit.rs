//! Labels a PV while it is being created. It answers from the caches, and writes nothing.

use common::{
    admission::{Mutation, Mutator, Request},
    cluster::kind::{Kind, VOLUME},
    lock,
    serve::metrics,
};

use super::Controller;
use crate::{
    model::{object::VolumeObject, volume::Volume},
    plan::Planner,
};

impl Mutator for Controller {
    const KIND: Kind = VOLUME;
    type Object = VolumeObject;

    async fn mutate(&self, request: Request<VolumeObject>) -> Mutation {
        let planner = Planner { state: &lock(&self.state), filter: &self.filter };
        let volume = Volume::new(request.object, &self.filter);
        let patch = volume.and_then(|volume| Some(planner.admit(&volume)?.operations(&volume))).unwrap_or_default();
        metrics::outcome(if patch.is_empty() { "AdmittedUnchanged" } else { "AdmittedWithLabels" });
        Mutation { patch, warnings: Vec::new() }
    }
}
