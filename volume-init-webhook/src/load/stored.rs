//! The workloads that a cluster has, as far as they have a PVC.

use common::cluster::{
    api::{self, Api},
    kind::{DAEMON_SET, Kind, POD},
    object::Object,
    query::Query,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{document::Document, workload::Workload};

pub const CONTROLLERS: [Kind; 7] = [
    Kind::new("apps/v1", "Deployment", "deployments"),
    Kind::new("apps/v1", "StatefulSet", "statefulsets"),
    DAEMON_SET,
    Kind::new("apps/v1", "ReplicaSet", "replicasets"),
    Kind::new("batch/v1", "CronJob", "cronjobs"),
    Kind::new("batch/v1", "Job", "jobs"),
    Kind::new("v1", "ReplicationController", "replicationcontrollers"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    completion_time: Option<String>,
    replicas: Option<u32>,
}

/// In one namespace or in all, in the order of their namespaces.
pub async fn list(api: &Api, kinds: &[Kind], namespace: Option<&str>) -> api::Result<Vec<Workload>> {
    let mut workloads = Vec::new();
    for &kind in kinds {
        let query = namespace.map_or(Query::all(kind), |namespace| Query::in_namespace(kind, namespace));
        query.for_each(api, |object| workloads.extend(workload(kind, object))).await?;
    }
    workloads.sort_by(|one, other| one.namespace.cmp(&other.namespace));
    Ok(workloads)
}

/// `None` for an object that has no PVC, has finished, or is controlled by one of `CONTROLLERS`, which is explained in
/// its place. Each pod of any other controller, such as a database's operator, is a workload of its own.
pub fn workload(kind: Kind, object: &Object) -> Option<Workload> {
    let (owners, status): (_, Status) = (object.owners().ok()?, object.status().ok()?);
    let is_controlled = owners
        .iter()
        .filter(|owner| owner.controller == Some(true))
        .any(|owner| CONTROLLERS.iter().any(|kind| kind.name == owner.kind && kind.api_version == owner.api_version));
    let is_old_revision = kind.name == "ReplicaSet" && status.replicas == Some(0);
    let has_finished = matches!(&*status.phase, "Succeeded" | "Failed") || status.completion_time.is_some();
    if is_controlled || is_old_revision || has_finished {
        return None;
    }
    let mut spec: Value = object.spec_within(usize::MAX).ok()?;
    if kind == POD {
        // `kubectl debug` adds these, and no new pod may have them.
        spec.as_object_mut()?.remove("ephemeralContainers");
    }
    let labels = object.labels().ok()?.to_map();
    let annotations: Value = object.annotations(|_| true).ok()?.iter().collect();
    let metadata = json!({"name": object.name(), "labels": labels, "annotations": annotations});
    let copy = json!({"kind": kind.name, "metadata": metadata, "spec": spec});
    let document = Document { origin: "the cluster".into(), object: copy };
    Workload::new(&document, object.namespace()).ok()?.filter(Workload::has_a_claim)
}
