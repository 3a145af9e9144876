//! Writes to PVs: the record's labels, then the provisioner's, then the rules'.

use std::sync::Arc;

use common::{cluster::events::Note, values::labels::Map};
use serde_json::{Value, json};

use super::{Plan, Planner, Write, sorting::SortedLabels};
use crate::model::{
    record::{
        Record, {self},
    },
    volume::{Choices, MARKER, Marker, OPT_OUT, Volume},
};

/// What a PV should carry.
struct Target {
    labels: Map,
    marker: Marker,
}

impl Planner<'_> {
    /// The patch for a PV that is being created. What its creator set is a person's choice, and stays.
    pub fn admit(self, volume: &Volume) -> Vec<Value> {
        let Some(disk) = volume.disk.as_ref().filter(|_| !volume.is_opted_out()) else { return Vec::new() };
        let record = self.record(disk);
        let mut sorted = SortedLabels::new(volume, record, self.filter);
        let mut choices = self.choices(record);
        choices.retain(|key, _| sorted.chosen.get(key) == sorted.base.get(key));
        sorted.chosen.retain(|key, value| sorted.base.get(key) == Some(value));
        let mut target = self.target(&sorted, record, choices);
        target.marker.uid.clear();
        if target.labels == volume.labels.to_map() && !target.marker.kept.contains_key(OPT_OUT) {
            return Vec::new();
        }
        operations(volume, &target)
    }

    pub(super) fn apply(self, volume: &Arc<Volume>, sorted: &SortedLabels, record: Option<&Record>) -> Option<Plan> {
        let target = self.target(sorted, record, self.choices(record));
        let kept = &target.marker.kept;
        let before = sorted.marker.clone().unwrap_or_default();
        let was_admitted = sorted.marker.as_ref().is_some_and(|marker| marker.uid.is_empty());
        // The marker follows a person's change too: the record's `seen` can pass to another PV, or be replaced.
        let is_settled = *kept == sorted.chosen && target.marker.says_the_same(&before);
        if is_settled && !was_admitted && target.labels == volume.labels.to_map() {
            return None;
        }
        // The phase changes moments after a PV is created, so a guard on the resourceVersion would mostly fail.
        let labels = Some(volume.labels.to_map()).filter(|labels| !labels.is_empty());
        let mut patch = vec![
            json!({"op": "test", "path": "/metadata/uid", "value": volume.uid}),
            json!({"op": "test", "path": "/metadata/labels", "value": labels}),
        ];
        if !volume.has_annotations {
            patch.push(json!({"op": "test", "path": "/metadata/annotations", "value": null}));
        }
        patch.extend(operations(volume, &target));

        let is_new = |(key, value): &(&String, &Option<String>)| {
            *key != OPT_OUT && (was_admitted || sorted.chosen.get(*key) != Some(value))
        };
        let word = |(key, value): (&String, &Option<String>)| {
            value.as_ref().map_or(format!("{key}-"), |value| format!("{key}={value}"))
        };
        let restored: Vec<_> = kept.iter().filter(is_new).map(word).collect();
        let note = record.filter(|_| !restored.is_empty()).map(|record| {
            Note::normal(
                "LabelsRestored",
                format!("Restored {} from the VolumeLabelRecord {}.", restored.join(", "), record.name),
            )
        });
        Some(Plan { write: Some(Write::PatchVolume(volume.clone(), patch.into())), note, ..Plan::default() })
    }

    /// What of a record may go on a PV.
    fn choices(self, record: Option<&Record>) -> Choices {
        let mut choices = record.map(Record::choices).unwrap_or_default();
        if choices.contains_key(OPT_OUT) {
            return Choices::from([record::opt_out()]);
        }
        choices.retain(|key, value| self.filter.keeps(key) && record::check(key, value.as_ref()).is_ok());
        choices
    }

    fn target(self, sorted: &SortedLabels, record: Option<&Record>, kept: Choices) -> Target {
        let volume = sorted.volume;
        let seen = record.and_then(|record| record.status.seen.as_ref()).filter(|seen| *seen.uid == *volume.uid);
        let mut labels = volume.labels.to_map();
        let (mut rules, mut sources) = (sorted.ruled.clone(), sorted.sources.clone());
        if !kept.contains_key(OPT_OUT) {
            labels.retain(|key, _| !sorted.chosen.contains_key(key) && !sorted.ruled.contains_key(key));
            let uncovered = sorted.provided.iter().filter(|(key, _)| sorted.chosen.contains_key(*key));
            labels.extend(uncovered.map(|(key, value)| (key.clone(), value.clone())));
            labels.retain(|key, _| !kept.contains_key(key));
            labels.extend(kept.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
            (rules, sources) = (Map::new(), Map::new());
            for (name, rule) in self.state.rules.iter() {
                let mut held = sorted.ruled.clone();
                held.retain(|key, _| sorted.sources.get(key).is_some_and(|source| **source == **name));
                for (key, value) in rule.labels(volume, self.state.node_of(volume), &held) {
                    if !labels.contains_key(&key) && !kept.contains_key(&key) {
                        sources.insert(key.clone(), name.to_string());
                        rules.insert(key.clone(), value.clone());
                        labels.insert(key, value);
                    }
                }
            }
        }
        let marker = Marker {
            uid: volume.uid.to_string(),
            record: record.map(|record| record.uid.to_string()).unwrap_or_default(),
            after: seen.map_or(0, |seen| seen.version).max(sorted.marker.as_ref().map_or(0, |marker| marker.after)),
            kept,
            rules,
            sources,
            provided: sorted.provided.clone(),
        };
        Target { labels, marker }
    }
}

/// Touches only the labels that change, so that the others keep their field managers.
fn operations(volume: &Volume, Target { labels, marker }: &Target) -> Vec<Value> {
    let pointer = |part: &str, key: &str| format!("/metadata/{part}/{}", key.replace('~', "~0").replace('/', "~1"));
    let add = |path: String, value: Value| json!({"op": "add", "path": path, "value": value});
    let remove = |path: String| json!({"op": "remove", "path": path});
    let mut patch = Vec::new();
    if volume.labels.iter().next().is_none() && !labels.is_empty() {
        patch.push(add("/metadata/labels".into(), json!({})));
    }
    if !volume.has_annotations {
        patch.push(add("/metadata/annotations".into(), json!({})));
    }
    let changed = labels.iter().filter(|(key, value)| volume.labels.get(key) != Some(value));
    patch.extend(changed.map(|(key, value)| add(pointer("labels", key), json!(value))));
    patch.extend(
        volume
            .labels
            .iter()
            .filter(|(key, _)| !labels.contains_key(*key))
            .map(|(key, _)| remove(pointer("labels", key))),
    );
    match marker.kept.contains_key(OPT_OUT) {
        true if !volume.is_opted_out() => patch.push(add(pointer("annotations", OPT_OUT), "false".into())),
        false if volume.keep_annotation == Some(false) => patch.push(remove(pointer("annotations", OPT_OUT))),
        _ => {}
    }
    patch.push(add(pointer("annotations", MARKER), json!(marker).to_string().into()));
    patch
}
