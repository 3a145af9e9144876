//! Every write that the keeper can make, and its form on the wire.

use std::sync::Arc;

use common::{
    cluster::{
        claim_ref,
        kind::{Key, Target},
    },
    values::{labels::Map, patch},
};
use serde_json::{Value, json};

use crate::model::{
    disk::Disk,
    names::{BOUND_BY_CONTROLLER, MARKER, OPT_OUT, RESERVED_FOR},
    record::{RECORD, Status},
    reservation::RESERVATION,
    volume::{Choices, Keep, Marker, Volume},
};

const CLAIM_REF: &str = "/spec/claimRef";

#[derive(Debug)]
pub enum Write {
    CreateRecord {
        name: Key,
        /// The PV whose choices these are.
        volume: Target,
        disk: Disk,
        choices: Choices,
        status: Status,
    },
    /// Replaces the choices that the record had `before`.
    UpdateRecord {
        record: Target,
        volume: Target,
        before: Choices,
        choices: Choices,
        status: Status,
    },
    UpdateStatus {
        record: Target,
        status: Status,
    },
    /// Sets the record's `spec.node` to the hosts of `disk`, after a shared disk's PV came back with other hosts.
    SetHosts {
        record: Target,
        disk: Disk,
    },
    Label {
        volume: Arc<Volume>,
        labelling: Labelling,
    },
    /// Takes the UID out of a Released PV's `claimRef`, so that Kubernetes binds the next PVC of that name.
    ReserveAgain {
        volume: Arc<Volume>,
        marker: Marker,
    },
    /// Clears `wake` in the marker, and changes nothing else. See `wake.rs`.
    Wake {
        volume: Arc<Volume>,
        marker: Marker,
    },
}

/// What a PV should carry.
#[derive(Debug)]
pub struct Labelling {
    pub labels: Map,
    pub reserving: Reserving,
    pub marker: Marker,
}

#[derive(Debug)]
pub struct Reserving {
    /// The valid value that `pvkit.dev/reserved-for` should have. A malformed one is left for its writer to correct.
    pub annotation: Option<String>,
    pub claim_ref: ClaimChange,
}

#[derive(Debug, PartialEq)]
pub enum ClaimChange {
    None,
    /// To this `namespace/name`.
    Set(String),
    Clear,
}

impl Write {
    /// The object that gets a Warning if the API server refuses this write, and the Warning's reason.
    pub fn if_refused(&self) -> (Target, &'static str) {
        match self {
            Self::CreateRecord { volume, .. } | Self::UpdateRecord { volume, .. } => {
                (volume.clone(), "LabelsNotRecorded")
            }
            Self::SetHosts { record, .. } => (record.clone(), "LabelsNotRecorded"),
            Self::UpdateStatus { record, .. } => (record.clone(), "StatusNotWritten"),
            Self::Label { volume, .. } | Self::ReserveAgain { volume, .. } | Self::Wake { volume, .. } => {
                (volume.target(), "LabelsNotApplied")
            }
        }
    }

    /// The new record, a merge patch for one version of a record, or a JSON patch for a PV.
    pub fn body(&self) -> Value {
        let guard = |record: &Target| json!({"resourceVersion": record.version.to_string()});
        match self {
            Self::CreateRecord { name, disk, choices, status, .. } => {
                let mut spec = record_spec(&Choices::new(), choices);
                spec["node"] = disk.host().into();
                spec["path"] = disk.path().into();
                let mut record = json!({"apiVersion": RECORD.api_version, "kind": RECORD.name});
                // Merging leaves out the fields that are null, which a create would store.
                json_patch::merge(&mut record, &json!({"metadata": {"name": name}, "spec": spec, "status": status}));
                record
            }
            Self::UpdateRecord { record, before, choices, status, .. } => {
                json!({"metadata": guard(record), "spec": record_spec(before, choices), "status": status})
            }
            Self::UpdateStatus { record, status } => json!({"metadata": guard(record), "status": status}),
            Self::SetHosts { record, disk } => json!({"metadata": guard(record), "spec": {"node": disk.host()}}),
            Self::Label { volume, labelling } => {
                [unchanged(volume), labelling.reserving.guard(volume), labelling.operations(volume)].concat().into()
            }
            Self::ReserveAgain { volume, marker } => {
                // With this annotation, Kubernetes would clear the whole `claimRef` if the next PVC bound elsewhere.
                // A JSON patch can only remove what is there, so it is set first.
                let by_controller = patch::annotation(BOUND_BY_CONTROLLER);
                let changes = vec![
                    same_version(volume),
                    patch::remove("/spec/claimRef/uid"),
                    patch::add(&by_controller, ""),
                    patch::remove(&by_controller),
                    set_marker(marker),
                ];
                [unchanged(volume), changes].concat().into()
            }
            Self::Wake { volume, marker } => [unchanged(volume), vec![set_marker(marker)]].concat().into(),
        }
    }
}

/// The fields of a spec that hold `choices`. As a merge patch, they also remove what only `before` has.
fn record_spec(before: &Choices, choices: &Choices) -> Value {
    let mut labels: Value = before.keys().filter(|key| *key != RESERVATION).map(|key| (key, Value::Null)).collect();
    let mut removed = Vec::new();
    for (key, value) in choices {
        match value {
            None => removed.push(key),
            Some(_) if key == OPT_OUT || key == RESERVATION => {}
            Some(value) => labels[key] = json!(value),
        }
    }
    json!({
        "labels": labels,
        "removedLabels": (!removed.is_empty()).then_some(removed),
        "reservedFor": choices.get(RESERVATION),
        "keepLabels": choices.contains_key(OPT_OUT).then_some(false),
    })
}

/// JSON patch tests that this is still the same PV, with the same labels, marker and reservation. Without them, a plan
/// from a stale cache could undo a person's change. A PV's phase changes moments after it is created, so a test of the
/// resourceVersion would mostly fail.
fn unchanged(volume: &Volume) -> Vec<Value> {
    let labels = Some(volume.labels.to_map()).filter(|labels| !labels.is_empty());
    let mut tests = vec![patch::test("/metadata/uid", &volume.uid), patch::test("/metadata/labels", labels)];
    if !volume.has_annotations {
        tests.push(patch::test("/metadata/annotations", Value::Null));
        return tests;
    }
    tests.push(patch::test(&patch::annotation(MARKER), &volume.marker_text));
    if !volume.has_malformed_reservation() {
        tests.push(patch::test(&patch::annotation(RESERVED_FOR), volume.reservation()));
    }
    tests
}

fn same_version(volume: &Volume) -> Value {
    patch::test("/metadata/resourceVersion", volume.version.to_string())
}

fn set_marker(marker: &Marker) -> Value {
    patch::add(&patch::annotation(MARKER), json!(marker).to_string())
}

impl Reserving {
    /// Kubernetes can bind the PV between the plan and the write, and changing `claimRef` then would take the PV from
    /// its PVC. These tests make the patch fail instead. The cache lacks the whole `claimRef` to compare with, so where
    /// there is one, the resourceVersion is tested.
    fn guard(&self, volume: &Volume) -> Vec<Value> {
        match (&self.claim_ref, &volume.claim) {
            (ClaimChange::None, _) => Vec::new(),
            (_, None) => vec![patch::test(CLAIM_REF, Value::Null)],
            (_, Some(_)) => vec![same_version(volume)],
        }
    }

    fn operations(&self, volume: &Volume) -> Vec<Value> {
        let mut operations = Vec::new();
        if self.annotation.as_deref() != volume.reservation() {
            let path = patch::annotation(RESERVED_FOR);
            operations
                .push(self.annotation.as_ref().map_or_else(|| patch::remove(&path), |claim| patch::add(&path, claim)));
        }
        match &self.claim_ref {
            ClaimChange::None => {}
            ClaimChange::Set(claim) => operations.push(patch::add(CLAIM_REF, claim_ref::by_name(claim))),
            ClaimChange::Clear => operations.push(patch::remove(CLAIM_REF)),
        }
        operations
    }
}

impl Labelling {
    /// Whether the PV's labels or its reservation would change.
    pub fn changes(&self, volume: &Volume) -> bool {
        self.labels != volume.labels.to_map() || !self.reserving.operations(volume).is_empty()
    }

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
        } else if !opts_out && volume.keep_annotation == Some(Keep::No) {
            operations.push(patch::remove(&patch::annotation(OPT_OUT)));
        }
        operations.extend(self.reserving.operations(volume));
        operations.push(set_marker(&self.marker));
        operations
    }
}
