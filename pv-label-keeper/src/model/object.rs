//! The few parts of a PV that are parsed. Every PV in the cluster comes through here, local or not.

use common::cluster::lean::Lean;
use k8s_openapi::api::core::v1::{LocalVolumeSource, VolumeNodeAffinity};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::model::names::HOSTNAME;

pub type VolumeObject = Lean<Spec, IgnoredAny, ManagedFields>;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub local: Option<LocalVolumeSource>,
    pub storage_class_name: Option<String>,
    node_affinity: Option<VolumeNodeAffinity>,
}

impl Spec {
    /// The provisioner may add terms that name no host, so those do not count.
    pub fn host(&self) -> Option<&str> {
        let terms = &self.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms;
        let requirements = terms.iter().flat_map(|term| term.match_expressions.iter().flatten());
        let named = requirements.filter(|requirement| requirement.key == HOSTNAME && requirement.operator == "In");
        let mut hosts = named.flat_map(|requirement| requirement.values.iter().flatten());
        let first = hosts.next().filter(|host| !host.is_empty() && !host.contains('/'))?;
        hosts.all(|host| host == first).then_some(first)
    }
}

/// Who wrote which label and annotation.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ManagedFields(Vec<Entry>);

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    manager: Option<String>,
    fields_v1: Option<Fields>,
}

#[derive(Clone, Debug, Deserialize)]
struct Fields {
    #[serde(default, rename = "f:metadata")]
    metadata: Value,
}

impl ManagedFields {
    /// `part` is `f:labels` or `f:annotations`.
    pub fn managers<'a>(&'a self, part: &'a str, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let key = format!("f:{key}");
        self.0.iter().filter_map(move |entry| {
            entry.fields_v1.as_ref()?.metadata[part].get(&key).map(|_| entry.manager.as_deref().unwrap_or_default())
        })
    }
}
