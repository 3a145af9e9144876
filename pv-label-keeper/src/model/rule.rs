//! VolumeLabelRule: labels for every disk that a selector picks.

use common::{
    cluster::{
        condition::{self, Condition, Reported},
        kind::Kind,
        object::Object,
    },
    values::{
        labels::{self, Labels, Map, Selector},
        text::quote,
    },
};
use glob::{MatchOptions, Pattern};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{names::OPT_OUT, volume::Volume};

pub const RULE: Kind = Kind::new("pvkit.dev/v1alpha1", "VolumeLabelRule", "volumelabelrules");

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "pvkit.dev", version = "v1alpha1", kind = "VolumeLabelRule", status = "Status")]
#[kube(doc = "Labels the local PVs that match all its selectors. Where rules disagree, the first by name wins.")]
#[kube(printcolumn = r#"{"name":"Matched","type":"integer","jsonPath":".status.matchedVolumes"}"#)]
#[kube(printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[0].status"}"#)]
#[kube(printcolumn = r#"{"name":"Problem","type":"string","jsonPath":".status.conditions[0].message"}"#)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    node_selector: Selector,
    storage_class_names: Vec<String>,
    /// For spec.local.path. * and ? stay within one directory, and ** crosses directories.
    path_glob: Option<String>,
    labels: Map,
    /// From a label of the node to the PV label that gets its value.
    copy_node_labels: Map,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub matched_volumes: usize,
    pub conditions: Vec<Condition>,
}

pub struct Rule {
    spec: Spec,
    glob: Option<Pattern>,
    pub problem: Option<String>,
    pub reported: Reported,
}

impl Spec {
    fn check(&self) -> Result<Option<Pattern>, String> {
        self.node_selector.check().map_err(|cause| format!("nodeSelector: {cause}"))?;
        let mut given = self.labels.iter();
        given.try_for_each(|(key, value)| labels::check(key, value)).map_err(|cause| format!("labels: {cause}"))?;
        let mut copied = self.copy_node_labels.iter().flat_map(|(from, to)| [from, to]);
        copied.try_for_each(|key| labels::check(key, "")).map_err(|cause| format!("copyNodeLabels: {cause}"))?;
        if let Some(key) = self.keys().find(|key| self.keys().filter(|other| other == key).count() > 1) {
            return Err(format!("the label {key} is set twice"));
        }
        if self.keys().any(|key| key == OPT_OUT) {
            return Err(format!("{OPT_OUT} cannot be set by a rule"));
        }
        let compile = |glob: &String| match Pattern::new(glob.trim_end_matches('/')) {
            Ok(pattern) if glob.starts_with('/') || glob.starts_with("**") => Ok(pattern),
            Ok(_) => Err(format!("pathGlob {} must start with / or **", quote(glob))),
            Err(error) => Err(format!("pathGlob {}: {}", quote(glob), error.msg)),
        };
        self.path_glob.as_ref().filter(|glob| !glob.is_empty()).map(compile).transpose()
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        self.labels.keys().chain(self.copy_node_labels.values())
    }
}

impl Rule {
    pub fn new(object: &Object) -> Self {
        let (spec, reported) = condition::read::<Spec>(object, RULE);
        let checked = spec.as_ref().map_err(String::clone).and_then(Spec::check);
        let problem = checked.as_ref().err().cloned();
        Self { spec: spec.unwrap_or_default(), problem, glob: checked.ok().flatten(), reported }
    }

    /// Whether the two give the same labels. A write of the status changes neither.
    pub fn is_same(&self, other: &Self) -> bool {
        self.spec == other.spec && self.problem == other.problem
    }

    /// Whether the PV's StorageClass and path fit. [`Rule::matches`] also tests the node. An invalid rule selects every
    /// PV, as any of them may hold labels that the rule gave while it was valid.
    pub fn selects(&self, volume: &Volume) -> bool {
        if self.problem.is_some() {
            return true;
        }
        let Spec { storage_class_names: classes, .. } = &self.spec;
        let by_directory = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let on_path = |path| self.glob.as_ref().is_none_or(|glob| glob.matches_with(path, by_directory));
        (classes.is_empty() || classes.iter().any(|class| **class == *volume.class))
            && volume.disk.as_ref().is_some_and(|disk| on_path(disk.path()))
    }

    pub fn reads_the_node(&self) -> bool {
        let Spec { node_selector, copy_node_labels, .. } = &self.spec;
        self.problem.is_none() && (*node_selector != Selector::default() || !copy_node_labels.is_empty())
    }

    pub fn matches(&self, volume: &Volume, node: Option<&Labels>) -> bool {
        let selector = &self.spec.node_selector;
        let on_node = node.map_or(*selector == Selector::default(), |labels| selector.matches(labels));
        self.problem.is_none() && !volume.is_opted_out() && on_node && self.selects(volume)
    }

    /// The labels that this rule gives. `held` are those that the PV has from it now. A typing mistake in the rule,
    /// or a Node that is being created again, must not strip them and send PVCs elsewhere, so then they stay.
    pub fn labels(&self, volume: &Volume, node: Option<&Labels>, held: &Map) -> Map {
        let keep = |key: &String| Some((key.clone(), held.get(key)?.clone()));
        if self.matches(volume, node) {
            let copies = self.spec.copy_node_labels.iter().filter_map(|(from, to)| match node {
                Some(node) => Some((to.clone(), node.get(from)?.to_owned())),
                None => keep(to),
            });
            self.spec.labels.clone().into_iter().chain(copies).collect()
        } else if self.problem.is_some() || (node.is_none() && self.selects(volume)) {
            self.spec.keys().filter_map(keep).collect()
        } else {
            Map::new()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_checked_in_crd_matches_the_types() {
        e2e::crd::check::<VolumeLabelRule>("pv-label-keeper/crd-rule.yaml").unwrap();
    }

    #[test]
    fn a_broken_rule_says_why() {
        for (spec, cause) in [
            (json!({"pathGlob": "/mnt/[a"}), "pathGlob"),
            (json!({"pathGlob": "nvme*"}), "must start with"),
            (json!({"labels": {"a": "b c"}}), "not a valid value"),
            (json!({"copyNodeLabels": {"a": ""}}), "not a valid label key"),
            (json!({"labels": {"a": "b"}, "copyNodeLabels": {"zone": "a"}}), "set twice"),
            (json!({"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}), "needs values"),
        ] {
            assert!(serde_json::from_value::<Spec>(spec).unwrap().check().unwrap_err().contains(cause), "{cause}");
        }
    }
}
