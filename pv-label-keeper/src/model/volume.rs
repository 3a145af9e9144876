//! A local PV, trimmed to what decisions read.

use std::collections::BTreeMap;

use common::{
    cluster::{
        cache::{self},
        kind::{Key, Target, VOLUME},
    },
    values::{
        labels::{Labels, Map},
        text,
    },
};
use serde::{Deserialize, Serialize};

use super::names::{MARKER, OPT_OUT};
use crate::model::{disk::Disk, filter::Filter, object::VolumeObject};

/// What people chose for each key: a value, or `None` to do without a label that a rule or the provisioner gives.
/// An opt-out is one more choice, under its own key.
pub type Choices = BTreeMap<String, Option<String>>;

/// Written on the PV together with its labels, so that it always tells what the keeper last set.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Marker {
    /// The PV's UID, which tells it from a copy. Empty if admission wrote the marker, before there was one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The UID of the record that `kept` came from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub record: String,
    /// The PV's version in that record's `seen`. A record that has seen a later one knows better than the marker.
    pub after: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kept: Choices,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rules: Map,
    /// For each key of `rules`, the rule that gave it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: Map,
    /// The provisioner's own labels, also those that are overridden or removed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub provided: Map,
}

impl Marker {
    pub fn says_the_same(&self, other: &Self) -> bool {
        (&self.kept, &self.rules, &self.sources, &self.provided)
            == (&other.kept, &other.rules, &other.sources, &other.provided)
            && (self.kept.is_empty() || self.record == other.record)
    }
}

#[derive(Debug)]
pub struct Volume {
    pub name: Key,
    pub uid: Box<str>,
    pub version: u64,
    pub created: i64,
    pub deleting: bool,
    /// `None` if the affinity names no single host.
    pub disk: Option<Disk>,
    pub class: Box<str>,
    pub labels: Labels,
    /// The keys that only the provisioner manages.
    pub provisioned: Box<[String]>,
    pub has_annotations: bool,
    /// The opt-out annotation, if there is one that reads as a boolean.
    pub keep_annotation: Option<bool>,
    /// JSON, which is smaller than what it holds.
    marker: Option<Box<str>>,
    /// Some client wrote the marker. What admission adds belongs to nobody.
    pub marker_is_owned: bool,
}

impl Volume {
    /// `None` for a PV that is not local.
    pub fn new(VolumeObject { mut metadata, managed_fields, spec, .. }: VolumeObject, filter: &Filter) -> Option<Self> {
        let (spec, fields) = (spec?, managed_fields.unwrap_or_default());
        let path = &spec.local.as_ref()?.path;
        let mut annotations = metadata.annotations.take().unwrap_or_default();
        let is_provisioned = |key: &&String| {
            let mut managers = fields.managers("f:labels", key).peekable();
            managers.peek().is_some() && managers.all(|manager| filter.is_provisioner(manager))
        };
        Some(Self {
            name: cache::key(&metadata),
            version: cache::version(&metadata),
            created: cache::created(&metadata),
            deleting: metadata.deletion_timestamp.is_some(),
            disk: spec.host().map(|host| Disk::new(host, path)),
            provisioned: metadata.labels.iter().flat_map(Map::keys).filter(is_provisioned).cloned().collect(),
            marker_is_owned: fields.managers("f:annotations", MARKER).next().is_some(),
            has_annotations: !annotations.is_empty(),
            keep_annotation: annotations.get(OPT_OUT).and_then(|value| text::boolean(value)),
            marker: annotations.remove(MARKER).map(Box::from),
            class: spec.storage_class_name.unwrap_or_default().into(),
            uid: metadata.uid.unwrap_or_default().into(),
            labels: metadata.labels.into(),
        })
    }

    pub fn target(&self) -> Target {
        Target { kind: VOLUME, key: self.name.clone(), uid: self.uid.clone(), version: self.version }
    }

    pub fn marker(&self) -> Option<Marker> {
        serde_json::from_str(self.marker.as_deref()?).ok()
    }

    pub fn is_opted_out(&self) -> bool {
        self.keep_annotation == Some(false) || self.labels.get(OPT_OUT).and_then(text::boolean) == Some(false)
    }

    /// Whether a decision about `other` would be the same. A change of phase makes no difference.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.uid, &self.labels, &self.marker, self.keep_annotation)
            == (&other.uid, &other.labels, &other.marker, other.keep_annotation)
    }
}
