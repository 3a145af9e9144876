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

#[derive(Deserialize)]
struct Header {
    metadata: Owned,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owned {
    #[serde(default)]
    owner_references: Vec<Owner>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    api_version: String,
    kind: String,
    #[serde(default)]
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    completion_time: Option<String>,
    replicas: Option<u32>,
}

/// What it takes to create the object again.
#[derive(Deserialize)]
struct Body {
    metadata: Metadata,
    spec: Value,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: String,
    labels: Option<Value>,
    annotations: Option<Value>,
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
    let Header { metadata, status } = object.fields().ok()?;
    let is_known =
        |owner: &Owner| CONTROLLERS.iter().any(|kind| kind.name == owner.kind && kind.api_version == owner.api_version);
    let is_old_revision = kind.name == "ReplicaSet" && status.replicas == Some(0);
    let has_finished = matches!(&*status.phase, "Succeeded" | "Failed") || status.completion_time.is_some();
    if is_old_revision
        || has_finished
        || metadata.owner_references.iter().any(|owner| owner.controller && is_known(owner))
    {
        return None;
    }
    let Body { metadata: Metadata { namespace, labels, annotations }, mut spec } = object.fields().ok()?;
    if kind == POD {
        // `kubectl debug` adds these, and no new pod may have them.
        spec.as_object_mut()?.remove("ephemeralContainers");
    }
    let mut metadata = json!({"name": object.name(), "namespace": namespace});
    json_patch::merge(&mut metadata, &json!({"labels": labels, "annotations": annotations}));
    let document = Document {
        origin: "the cluster".into(),
        object: json!({"kind": kind.name, "metadata": metadata, "spec": spec}),
    };
    Workload::new(&document, &namespace).ok()?.filter(Workload::has_a_claim)
}
