//! The few parts of a PV that are parsed. Every PV in the cluster comes through here, local or not.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{LocalVolumeSource, VolumeNodeAffinity};
use serde::{Deserialize, de::IgnoredAny};

use super::names::HOSTNAME;

#[derive(Clone, Debug, Default, Deserialize)]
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
    metadata: OwnedMetadata,
}

/// Each key has `f:` in front.
#[expect(clippy::zero_sized_map_values, reason = "the JSON is a map, of which only the keys matter")]
#[derive(Clone, Debug, Default, Deserialize)]
struct OwnedMetadata {
    #[serde(default, rename = "f:labels")]
    labels: BTreeMap<String, IgnoredAny>,
    #[serde(default, rename = "f:annotations")]
    annotations: BTreeMap<String, IgnoredAny>,
}

impl ManagedFields {
    pub fn label_managers(&self, key: &str) -> Vec<&str> {
        let key = format!("f:{key}");
        self.managers(|owned| owned.labels.contains_key(&key))
    }

    pub fn annotation_managers(&self, key: &str) -> Vec<&str> {
        let key = format!("f:{key}");
        self.managers(|owned| owned.annotations.contains_key(&key))
    }

    fn managers(&self, has_it: impl Fn(&OwnedMetadata) -> bool) -> Vec<&str> {
        let entries =
            self.0.iter().filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| has_it(&fields.metadata)));
        entries.map(|entry| entry.manager.as_deref().unwrap_or_default()).collect()
    }
}
