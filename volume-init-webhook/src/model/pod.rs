//! The parts of a pod that decisions read. Nothing is ever written back from these types.

use common::{cluster::lean::ClaimObject, values::labels::Map};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// People and programs write `null` for a field that they mean to leave out.
fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    name: Option<String>,
    generate_name: Option<String>,
    pub labels: Option<Map>,
    pub annotations: Option<Map>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(deserialize_with = "or_default")]
    pub volumes: Vec<Volume>,
    #[serde(deserialize_with = "or_default")]
    pub init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    pub security_context: Security,
    pub resources: Value,
    os: Value,
    node_selector: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub persistent_volume_claim: Option<ClaimSource>,
    pub ephemeral: Option<Ephemeral>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSource {
    pub claim_name: String,
    #[serde(deserialize_with = "or_default")]
    pub read_only: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ephemeral {
    pub volume_claim_template: ClaimObject,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub volume_mounts: Vec<Mount>,
    #[serde(deserialize_with = "or_default")]
    pub volume_devices: Vec<Mount>,
    #[serde(deserialize_with = "or_default")]
    pub security_context: Security,
    pub resources: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mount {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub read_only: bool,
    #[serde(deserialize_with = "or_default")]
    pub sub_path: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Security {
    pub run_as_user: Option<i64>,
    pub run_as_group: Option<i64>,
    pub run_as_non_root: Option<bool>,
    pub fs_group: Option<i64>,
}

impl Pod {
    /// A pod from a ReplicaSet or a Job has no name yet, only the start of one.
    pub fn name(&self) -> &str {
        let Metadata { name, generate_name, .. } = &self.metadata;
        name.as_deref().filter(|name| !name.is_empty()).or(generate_name.as_deref()).unwrap_or_default()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(name).map(String::as_str)
    }

    pub fn is_windows(&self) -> bool {
        self.spec.os["name"] == "windows" || self.spec.node_selector["kubernetes.io/os"] == "windows"
    }

    /// The application's containers first, then its init containers.
    pub fn own_containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.containers.iter().chain(self.spec.init_containers.iter().filter(|init| !init.awaits_restore()))
    }
}

impl Container {
    /// Velero holds the pod with this container until the volumes' files are back.
    pub fn awaits_restore(&self) -> bool {
        matches!(self.name.as_str(), "restore-wait" | "restic-wait")
    }

    pub fn mounts(&self, volume: &str) -> impl Iterator<Item = &Mount> {
        self.volume_mounts.iter().filter(move |mount| mount.name == volume)
    }

    pub fn writes(&self, volume: &str) -> bool {
        self.mounts(volume).any(|mount| !mount.read_only)
    }
}
