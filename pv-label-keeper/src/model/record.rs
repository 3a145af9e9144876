//! VolumeLabelRecord: what is remembered about one disk.

use common::{
    cluster::{
        kind::{Key, Kind, Target},
        object::{Object, Trimmed, Unreadable},
    },
    values::{
        labels::{self, Map},
        text,
    },
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    disk::Disk,
    fields::Writer,
    names::{NAME, OPT_OUT},
    reservation::{self, RESERVATION},
    volume::{Choices, Volume},
};

pub const RECORD: Kind = Kind::new("pvkit.dev/v1alpha1", "VolumeLabelRecord", "volumelabelrecords");

#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, Serialize)]
#[kube(group = "pvkit.dev", version = "v1alpha1", kind = "VolumeLabelRecord", status = "Status")]
#[kube(doc = "The labels that are kept for one local disk.")]
#[kube(printcolumn = r#"{"name":"Node","type":"string","jsonPath":".spec.node"}"#)]
#[kube(printcolumn = r#"{"name":"Path","type":"string","jsonPath":".spec.path"}"#)]
#[kube(printcolumn = r#"{"name":"Labels","type":"string","jsonPath":".spec.labels"}"#)]
#[kube(printcolumn = r#"{"name":"Reserved","type":"string","jsonPath":".spec.reservedFor"}"#)]
#[kube(printcolumn = r#"{"name":"Volume","type":"string","jsonPath":".status.volume"}"#)]
#[kube(printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#)]
#[kube(printcolumn = r#"{"name":"Since","type":"date","jsonPath":".status.since"}"#)]
#[kube(printcolumn = r#"{"name":"Problem","type":"string","jsonPath":".status.problem"}"#)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The kubernetes.io/hostname value in the PV's node affinity. For a shared disk, a comma list of them.
    #[schemars(pattern(r"^[^/\s]+$"))]
    node: String,
    /// The PV's spec.local.path.
    #[schemars(length(min = 1))]
    path: String,
    #[serde(default)]
    labels: Map,
    /// Labels from a rule or from the provisioner that a person removed. They stay off this disk.
    #[serde(default)]
    removed_labels: Vec<String>,
    /// The claim that the disk is reserved for, as NAMESPACE/CLAIM.
    reserved_for: Option<String>,
    /// false opts the disk out.
    keep_labels: Option<bool>,
}

/// Not a subresource: `seen` must change in the same write as the labels, and a backup must bring it back.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct Status {
    /// Present, Absent or Duplicate.
    pub state: String,
    /// When the state last changed.
    pub since: String,
    /// The disk's PV, while it has one.
    pub volume: Option<String>,
    pub problem: Option<String>,
    pub seen: Option<LastRecorded>,
}

/// The PV as it was when its labels were last recorded. It tells a change of the PV from an edit of the record.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct LastRecorded {
    pub uid: String,
    pub created: i64,
    pub version: u64,
    /// JSON.
    pub labels: String,
    /// The keys that release 0.1.0 recorded, which may be a provisioner's. If this is missing, all of them.
    pub unsorted: Option<Vec<String>>,
}

#[derive(Debug)]
pub struct Record {
    pub name: Key,
    pub uid: Box<str>,
    pub version: u64,
    pub created: i64,
    pub disk: Disk,
    choices: Box<[(String, Option<String>)]>,
    pub status: Status,
    /// The record seems to come from a backup: `managedFields` shows that `status.state` was written by another client,
    /// and not by the keeper.
    pub is_restored: bool,
    /// If `status.seen` came from a backup and was therefore dropped, the version that it had. Otherwise 0.
    pub restored_version: u64,
}

impl Record {
    pub fn trim(object: &Object) -> Trimmed<Self> {
        let spec = object.spec::<Option<Spec>>()?.ok_or_else(|| Unreadable("spec is missing".into()))?;
        let mut choices: Choices = spec.removed_labels.into_iter().map(|key| (key, None)).collect();
        choices.extend(spec.labels.into_iter().map(|(key, value)| (key, Some(value))));
        // The opt-out counts under `labels` too, where a person may copy it from a PV. `keepLabels` wins.
        let as_label = choices.remove(OPT_OUT).flatten().and_then(|value| text::boolean(&value));
        choices.extend((spec.keep_labels.or(as_label) == Some(false)).then(opt_out));
        choices.remove(RESERVATION);
        let reserved_for = spec.reserved_for.filter(|claim| !claim.is_empty());
        choices.extend(reserved_for.map(|claim| (RESERVATION.into(), Some(claim))));

        // The status is the keeper's own, and one that was damaged is written anew.
        let mut status: Status = object.status().unwrap_or_default();
        let fields: Vec<Writer> = object.managed_fields().unwrap_or_default();
        let is_from_backup = |set_it: fn(&Writer) -> bool| {
            let mut writers = fields.iter().filter(|writer| set_it(writer)).peekable();
            writers.peek().is_some() && writers.all(|writer| writer.manager != NAME)
        };
        // A restored record brings the `seen` of the time of the backup. With that as the base of the merge, each label
        // that the PV has lost since would count as just removed, and be taken out of the record again. So it is dropped.
        let restored = status.seen.take_if(|_| is_from_backup(Writer::set_seen_version));
        Ok(Some(Self {
            name: object.key(),
            uid: object.uid().into(),
            version: object.version(),
            created: object.created(),
            disk: Disk::new(&spec.node, &spec.path),
            choices: choices.into_iter().collect(),
            status,
            is_restored: is_from_backup(Writer::set_state),
            restored_version: restored.map_or(0, |seen| seen.version),
        }))
    }

    pub fn target(&self) -> Target {
        Target { kind: RECORD, key: self.name.clone(), uid: self.uid.clone(), version: self.version }
    }

    /// `status.seen`, if it is about this PV and not about another PV of the disk.
    pub fn seen_of(&self, volume: &Volume) -> Option<&LastRecorded> {
        self.status.seen.as_ref().filter(|seen| *seen.uid == *volume.uid)
    }

    /// The recorded keys that may be a person's or a provisioner's (`status.seen.unsorted`).
    ///
    /// Release 0.1.0 knew a provisioner only by its field manager's name, and recorded any other provisioner's labels
    /// as a person's. Such an old value would override the provisioner's for ever. So until a person changes one of
    /// these keys, the value that a new PV is created with replaces the record's.
    pub fn unattributed_keys(&self) -> Vec<String> {
        let Some(seen) = &self.status.seen else { return Vec::new() };
        let all = || serde_json::from_str::<Choices>(&seen.labels).unwrap_or_default().into_keys().collect();
        seen.unsorted.clone().unwrap_or_else(all)
    }

    pub fn choices(&self) -> Choices {
        self.choices.iter().cloned().collect()
    }
}

/// The `namespace/name` of the PVC that these choices reserve the disk for. A malformed reservation is never applied,
/// nor is that of a disk which is opted out.
pub fn reserved_for(choices: &Choices) -> Option<&str> {
    let claim = choices.get(RESERVATION)?.as_deref()?;
    (reservation::check(claim).is_ok() && !choices.contains_key(OPT_OUT)).then_some(claim)
}

/// The entry of [`Choices`] that stands for an opt-out.
pub fn opt_out() -> (String, Option<String>) {
    (OPT_OUT.into(), Some("false".into()))
}

/// Says why no PV can carry this entry of [`Choices`].
pub fn check(key: &str, value: Option<&String>) -> Result<(), String> {
    let value = value.map_or("", String::as_str);
    if key == RESERVATION { reservation::check(value) } else { labels::check(key, value) }
}

/// What is wrong with the first choice that no PV can carry.
pub fn first_invalid(choices: &Choices) -> Option<String> {
    choices.iter().find_map(|(key, value)| check(key, value.as_ref()).err())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checked_in_crd_matches_the_types() {
        let without_subresource =
            |crd: &mut serde_json::Value| crd["spec"]["versions"][0]["subresources"] = serde_json::json!({});
        e2e::crd::check_with::<super::VolumeLabelRecord>("pv-label-keeper/crd-record.yaml", without_subresource)
            .unwrap();
    }
}
