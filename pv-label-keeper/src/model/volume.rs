//! A local PV, trimmed to what decisions read.

use std::collections::BTreeMap;

use common::{
    cluster::{
        kind::{Key, Target, VOLUME},
        object::{Object, Trimmed},
    },
    values::{
        labels::{Labels, Map},
        text,
    },
};
use serde::{Deserialize, Serialize};

use super::{
    disk::Disk,
    filter::Filter,
    names::{MARKER, OPT_OUT},
    object::{ManagedFields, Spec},
};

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
    pub fn trim(object: &Object, filter: &Filter) -> Trimmed<Self> {
        let spec: Spec = object.spec()?;
        let Some(local) = &spec.local else { return Ok(None) };
        let (labels, fields): (_, ManagedFields) = (object.labels()?, object.managed_fields()?);
        let annotations = object.annotations(|name| [MARKER, OPT_OUT].contains(&name))?;
        let is_provisioned = |key: &&str| {
            let managers = fields.label_managers(key);
            !managers.is_empty() && managers.iter().all(|manager| filter.is_provisioner(manager))
        };
        Ok(Some(Self {
            name: object.key(),
            uid: object.uid().into(),
            version: object.version(),
            created: object.created(),
            deleting: object.is_deleting(),
            disk: spec.host().map(|host| Disk::new(host, &local.path)),
            class: spec.storage_class_name.unwrap_or_default().into(),
            provisioned: labels.iter().map(|(key, _)| key).filter(is_provisioned).map(String::from).collect(),
            labels,
            has_annotations: !annotations.is_empty(),
            keep_annotation: annotations.get(OPT_OUT).and_then(text::boolean),
            marker: annotations.get(MARKER).map(Box::from),
            marker_is_owned: !fields.annotation_managers(MARKER).is_empty(),
        }))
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
