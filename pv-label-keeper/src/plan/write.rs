//! Every write that the keeper can make, and its form on the wire.

use std::sync::Arc;

use common::{
    cluster::kind::{Key, Target},
    values::{labels::Map, patch},
};
use serde_json::{Value, json};

use crate::model::{
    disk::Disk,
    names::{MARKER, OPT_OUT},
    record::{RECORD, Status},
    volume::{Choices, Marker, Volume},
};

#[derive(Debug)]
pub enum Write {
    CreateRecord {
        name: Key,
        disk: Disk,
        choices: Choices,
        status: Status,
    },
    /// Replaces the choices that the record had `before`.
    Remember {
        record: Target,
        before: Choices,
        choices: Choices,
        status: Status,
    },
    UpdateStatus {
        record: Target,
        status: Status,
    },
    Label {
        volume: Arc<Volume>,
        labelling: Labelling,
    },
}

/// What a PV should carry.
#[derive(Debug)]
pub struct Labelling {
    pub labels: Map,
    pub marker: Marker,
}

impl Write {
    /// The new record, a merge patch for one version of a record, or a JSON patch for a PV.
    pub fn body(&self) -> Value {
        let guard = |record: &Target| json!({"resourceVersion": record.version.to_string()});
        match self {
            Self::CreateRecord { name, disk, choices, status } => {
                let mut spec = record_spec(&Choices::new(), choices);
                spec["node"] = disk.host().into();
                spec["path"] = disk.path().into();
                json!({
                    "apiVersion": RECORD.api_version, "kind": RECORD.name,
                    "metadata": {"name": name}, "spec": spec, "status": status,
                })
            }
            Self::Remember { record, before, choices, status } => {
                json!({"metadata": guard(record), "spec": record_spec(before, choices), "status": status})
            }
            Self::UpdateStatus { record, status } => json!({"metadata": guard(record), "status": status}),
            Self::Label { volume, labelling } => [unchanged(volume), labelling.operations(volume)].concat().into(),
        }
    }
}

/// The fields of a spec that hold `choices`. As a merge patch, they also remove what only `before` has.
fn record_spec(before: &Choices, choices: &Choices) -> Value {
    let mut labels: Value = before.keys().map(|key| (key, Value::Null)).collect();
    let mut removed = Vec::new();
    for (key, value) in choices {
        match value {
            None => removed.push(key),
            Some(_) if key == OPT_OUT => {}
            Some(value) => labels[key] = json!(value),
        }
    }
    json!({
        "labels": labels,
        "removedLabels": (!removed.is_empty()).then_some(removed),
        "keepLabels": choices.contains_key(OPT_OUT).then_some(false),
    })
}

/// Tests that this is still the same PV, with the same labels. Its phase changes moments after it is created, so a
/// test of the resourceVersion would mostly fail.
fn unchanged(volume: &Volume) -> Vec<Value> {
    let labels = Some(volume.labels.to_map()).filter(|labels| !labels.is_empty());
    let mut tests = vec![patch::test("/metadata/uid", &volume.uid), patch::test("/metadata/labels", labels)];
    if !volume.has_annotations {
        tests.push(patch::test("/metadata/annotations", Value::Null));
    }
    tests
}

impl Labelling {
    /// Touches only the labels that change, so that the others keep their field managers.
    pub fn operations(&self, volume: &Volume) -> Vec<Value> {
        let mut operations = Vec::new();
        if volume.labels.iter().next().is_none() && !self.labels.is_empty() {
            operations.push(patch::add("/metadata/labels", Map::new()));
        }
        if !volume.has_annotations {
            operations.push(patch::add("/metadata/annotations", Map::new()));
        }
        for (key, value) in &self.labels {
            if volume.labels.get(key) != Some(value) {
                operations.push(patch::add(&patch::label(key), value));
            }
        }
        for (key, _) in volume.labels.iter() {
            if !self.labels.contains_key(key) {
                operations.push(patch::remove(&patch::label(key)));
            }
        }
        let opts_out = self.marker.kept.contains_key(OPT_OUT);
        if opts_out && !volume.is_opted_out() {
            operations.push(patch::add(&patch::annotation(OPT_OUT), "false"));
        } else if !opts_out && volume.keep_annotation == Some(false) {
            operations.push(patch::remove(&patch::annotation(OPT_OUT)));
        }
        operations.push(patch::add(&patch::annotation(MARKER), json!(self.marker).to_string()));
        operations
    }
}
