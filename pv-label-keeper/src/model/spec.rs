//! The few parts of a PV's spec that are parsed. Every PV in the cluster comes through here, local or not.

use common::cluster::claim_ref::ClaimRef;
use k8s_openapi::api::core::v1::{LocalVolumeSource, NodeSelectorRequirement, NodeSelectorTerm, VolumeNodeAffinity};
use serde::Deserialize;

use super::names::HOSTNAME;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub local: Option<LocalVolumeSource>,
    pub storage_class_name: Option<String>,
    pub claim_ref: Option<ClaimRef>,
    pub persistent_volume_reclaim_policy: Option<String>,
    node_affinity: Option<VolumeNodeAffinity>,
}

impl Spec {
    /// The hosts that reach the disk, as a comma list: the node affinity's values for `kubernetes.io/hostname`, or else
    /// for `metadata.name`. Other requirements, which the provisioner may add, are ignored. A value with a slash or a
    /// comma gives `None`, as those separate the parts of a `Disk`.
    pub fn hosts(&self) -> Option<String> {
        let terms = &self.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms;
        let mut hosts = values(terms, HOSTNAME, |term| term.match_expressions.as_deref());
        if hosts.is_empty() {
            hosts = values(terms, "metadata.name", |term| term.match_fields.as_deref());
        }
        let is_name = |host: &&str| !host.is_empty() && !host.contains(['/', ',']);
        (!hosts.is_empty() && hosts.iter().all(is_name)).then(|| hosts.join(","))
    }
}

/// Every value that one of the terms allows for `key`.
fn values<'a>(
    terms: &'a [NodeSelectorTerm],
    key: &str,
    part: fn(&NodeSelectorTerm) -> Option<&[NodeSelectorRequirement]>,
) -> Vec<&'a str> {
    let requirements = terms.iter().filter_map(part).flatten();
    let named = requirements.filter(|requirement| requirement.key == key && requirement.operator == "In");
    named.flat_map(|requirement| requirement.values.iter().flatten()).map(String::as_str).collect()
}
