//! The Initializer custom resource, as administrators write it.

use std::collections::BTreeMap;

use clap::ValueEnum;
use common::cluster::{condition::Status, kind::Kind};
use fixer::Recursive;
use k8s_openapi::{
    api::core::v1::Container,
    apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::selector::{ClassField, Selector};

pub const INITIALIZER: Kind = Kind::new("storage.kubesphere.io/v1alpha1", "Initializer", "initializers");

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "storage.kubesphere.io", version = "v1alpha1", kind = "Initializer", status = "Status")]
#[kube(doc = "Chooses an init container for each matching claim of a new pod.")]
#[kube(printcolumn = r#"{"name":"Enabled","type":"boolean","jsonPath":".spec.enabled"}"#)]
#[kube(
    printcolumn = r#"{"name":"Dry run","type":"boolean","jsonPath":".spec.pvcInitializers[?(@.ownership.dryRun==true)].ownership.dryRun"}"#
)]
#[kube(printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[0].status"}"#)]
#[kube(printcolumn = r#"{"name":"Problem","type":"string","jsonPath":".status.conditions[0].message"}"#)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// Without this, the Initializer does nothing.
    pub enabled: bool,
    // Raw JSON, so that fields newer than our types reach the pod.
    #[schemars(with = "Vec<Container>")]
    pub init_containers: Vec<Map<String, Value>>,
    pub pvc_matchers: Vec<Matcher>,
    /// For each volume, the first rule whose matcher matches is used.
    pub pvc_initializers: Vec<PvcInitializer>,
}

/// Matches if all its selectors do.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Matcher {
    pub name: String,
    pub pvc: Option<Selector>,
    pub pod: Option<Selector>,
    pub storage_class: Option<Selector<ClassField>>,
    pub namespace: Option<Selector>,
    pub workspace: Option<Selector>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.ownership) != has(self.initContainerName)",
    "message": "give exactly one of ownership and initContainerName",
}]))]
pub struct PvcInitializer {
    pub pvc_matcher_name: String,
    pub init_container_name: Option<String>,
    /// The directory in which that container gets the volume. The default is /.
    pub mount_path_root: String,
    /// Use the built-in container, which sets owner and mode.
    pub ownership: Option<Ownership>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ownership {
    /// The owner of all that a pod mounts, unless a label of the pod or its PVC names another.
    #[schemars(range(min = 0, max = 2_147_483_647))]
    pub uid: Option<i64>,
    /// The group of all that a pod mounts, unless a label of the pod or its PVC names another.
    #[schemars(range(min = 0, max = 2_147_483_647))]
    pub gid: Option<i64>,
    /// How far to go below what the pod mounts: Never, OnRootMismatch or Always. The last two also say that each
    /// matched volume is one workload's, so that root's files which the pod cannot use go to its user.
    pub recursive: Option<Recursive>,
    /// Change nothing, and say in the termination message what would change. The pod always starts.
    pub dry_run: bool,
    /// An octal mode in quotes, such as "2775".
    pub directory_mode: Option<IntOrString>,
    /// An octal mode in quotes, such as "0664".
    pub file_mode: Option<IntOrString>,
    /// Names to leave alone at any depth. Replaces the default: lost+found, .snapshot, .zfs, #recycle, #snapshot,
    /// @eaDir and @Recycle.
    pub exclude: Option<Vec<String>>,
    /// Limits, and requests if the small default ones will not do. The default limits are those of the container that
    /// mounts the volume.
    pub resources: Option<Resources>,
    /// Whether the pod starts after a failure: Continue (the default) or Fail.
    pub on_error: OnError,
    /// Lets the node agent give a pod what is private to another user of a shared volume, root included.
    pub take_private_data: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize, ValueEnum)]
pub enum OnError {
    #[default]
    Continue,
    Fail,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    #[schemars(with = "BTreeMap<String, Quantity>")]
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub requests: Map<String, Value>,
    #[schemars(with = "BTreeMap<String, Quantity>")]
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub limits: Map<String, Value>,
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checked_in_crd_matches_the_types() {
        e2e::crd::check::<super::Initializer>("volume-init-webhook/crd.yaml").unwrap();
    }
}
