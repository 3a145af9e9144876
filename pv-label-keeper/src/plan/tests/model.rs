//! A model of one disk's PV and record, with people, the provisioner and crashes acting on it.

use clap::Parser;
use common::{
    cluster::{
        cache::Update,
        kind::VOLUME,
        object::{self, Object, Trimmed},
    },
    values::labels::Map,
};
use serde_json::{Value, json};

use crate::{
    model::{
        disk::Disk,
        filter::Filter,
        names::{HOSTNAME, MARKER, NAME, PROVISIONED_BY, RESERVED_FOR},
        node,
        record::Record,
        rule::Rule,
        volume::Volume,
    },
    plan::{Plan, Planner, Write},
    state::State,
};

pub fn listed<V>(value: &Value, trim: impl FnOnce(&Object) -> Trimmed<V>) -> Update<V> {
    Update::Listed(object::from_value(value, |object| Ok(object.seen(VOLUME, trim))).unwrap())
}

/// `a=1,b` as a merge patch: it sets `a` and removes `b`.
pub fn pairs(list: &str) -> Value {
    let items = list.split(',').filter(|item| !item.is_empty());
    items.map(|item| item.split_once('=').map_or((item, Value::Null), |(key, value)| (key, json!(value)))).collect()
}

#[derive(Default)]
pub struct Model {
    volume: Value,
    /// The last state of earlier PVs, as a running keeper would have seen it.
    deleted: Vec<Value>,
    /// A second PV of the disk, created in the same second.
    twin: Value,
    other: Value,
    record: Option<Value>,
    rules: Value,
    node: Option<Value>,
    backup: Value,
    clock: u64,
    pub wakes: usize,
}

impl Model {
    fn state(&self, filter: &Filter) -> State {
        let mut state = State::default();
        for volume in
            self.deleted.iter().chain([&self.twin, &self.other, &self.volume]).filter(|volume| !volume.is_null())
        {
            state.see_volume(listed(volume, |object| Volume::trim(object, filter)));
        }
        if self.volume.is_null() {
            state.see_volume(Update::Missing("pv".into()));
        }
        // Every pause is over at once.
        if let Some(volume) = state.volumes.get("pv").cloned() {
            state.pauses.begin(&volume);
            state.end_pause("pv", volume.version);
        }
        if let Some(record) = &self.record {
            state.see_record(listed(record, Record::trim));
        }
        for (name, spec) in self.rules.as_object().into_iter().flatten() {
            state.see_rule(listed(&json!({"metadata": {"name": name}, "spec": spec}), |object| {
                Ok(Some(Rule::new(object)))
            }));
        }
        if let Some(labels) = &self.node {
            state.see_node(listed(&json!({"metadata": {"name": "n", "labels": labels}}), node::trim));
        }
        state
    }

    fn stamp(&mut self, mut object: Value) -> Value {
        self.clock += 1;
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.insert("resourceVersion".into(), self.clock.to_string().into());
        metadata.entry("uid").or_insert(format!("uid-{}", self.clock).into());
        metadata.retain(|_, value| *value != json!({}));
        object
    }

    /// A changed label passes to whoever changed it.
    fn update(&mut self, mut volume: Value) {
        let (before, after) = (self.volume["metadata"]["labels"].clone(), volume["metadata"]["labels"].clone());
        let owned =
            volume["metadata"]["managedFields"][0]["fieldsV1"]["f:metadata"]["f:labels"].as_object_mut().unwrap();
        owned.retain(|key, _| before[&key[2..]] == after[&key[2..]]);
        let marker = |volume: &Value| volume["metadata"]["annotations"][MARKER].clone();
        if marker(&volume) != marker(&self.volume) {
            let fields = &mut volume["metadata"]["managedFields"][0]["fieldsV1"];
            json_patch::merge(fields, &json!({"f:metadata": {"f:annotations": {format!("f:{MARKER}"): null}}}));
        }
        self.volume = self.stamp(volume);
    }

    fn edit_volume(&mut self, patch: &Value) {
        let mut volume = self.volume.clone();
        json_patch::merge(&mut volume, patch);
        self.update(volume);
    }

    /// The record's `seen` passes to `manager` if its version changes.
    fn edit_record(&mut self, manager: &str, patch: &Value) {
        let mut record = self.record.take().unwrap_or_else(|| json!({"metadata": {"name": "mine"}}));
        let before = record["status"]["seen"]["version"].clone();
        json_patch::merge(&mut record, patch);
        if record["status"]["seen"]["version"] != before {
            let fields = json!({"f:status": {"f:seen": {"f:version": {}}}});
            record["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": fields}]);
        }
        self.record = Some(self.stamp(record));
    }

    fn plan(&self) -> Plan {
        let filter = crate::Settings::parse_from(["keeper"]).filter;
        Planner { state: &self.state(&filter), filter: &filter }.plan(&Disk::new("n", "/d"), "now")
    }

    pub fn has_unrecorded_changes(&self) -> bool {
        matches!(self.plan().write, Some(write) if !matches!(write, Write::Label { .. } | Write::Wake { .. }))
    }

    /// Makes the keeper's next write. Returns whether there was one.
    pub fn step(&mut self) -> bool {
        let plan = self.plan();
        if plan.deleted_are_recorded {
            self.deleted.clear();
        }
        let Some(write) = plan.write else { return false };
        let mut patch = write.body();
        self.wakes += usize::from(matches!(write, Write::Wake { .. }));
        if let Write::CreateRecord { .. } = write {
            assert!(!patch["spec"].as_object().unwrap().values().any(Value::is_null), "{patch}");
        }
        if patch.is_array() {
            patch.as_array_mut().unwrap().retain(|operation| operation["op"] != "test");
            let mut volume = self.volume.clone();
            json_patch::patch(&mut volume, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
            self.update(volume);
        } else {
            self.edit_record(NAME, &patch);
        }
        true
    }

    fn create(&mut self, manager: &str, mut metadata: Value, admitted: bool) {
        let owned: Value = metadata["labels"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| (format!("f:{key}"), json!({})))
            .collect();
        let names = metadata["annotations"].as_object().into_iter().flatten();
        let annotations: Value = names.map(|(name, _)| (format!("f:{name}"), json!({}))).collect();
        let fields =
            json!({"f:metadata": {"f:labels": owned, "f:annotations": annotations}, "f:spec": {"f:local": {}}});
        json_patch::merge(
            &mut metadata,
            &json!({"name": "pv", "uid": null, "managedFields": [{"manager": manager, "fieldsV1": fields}]}),
        );
        let terms = json!([{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["n"]}]}, {"matchExpressions": []}]);
        let spec = json!({"storageClassName": "local", "local": {"path": "/d"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
        let mut volume = json!({"metadata": metadata, "spec": spec});
        if admitted {
            let filter = crate::Settings::parse_from(["keeper"]).filter;
            let new = object::from_value(&volume, |object| Volume::trim(object, &filter)).unwrap().unwrap();
            let patch = Planner { state: &self.state(&filter), filter: &filter }.admit(&new);
            let patch = patch.map(|labelling| labelling.operations(&new)).unwrap_or_default();
            json_patch::patch(&mut volume, &serde_json::from_value::<json_patch::Patch>(patch.into()).unwrap())
                .unwrap();
        }
        self.deleted.push(self.volume.take());
        self.volume = self.stamp(volume);
    }

    /// Steps are parted by `;`. The keeper comes to rest after each, unless it starts with `!`.
    pub fn play(&mut self, script: &str) {
        for step in script.split(';').map(str::trim) {
            let (verb, list) =
                step.trim_start_matches('!').split_once(' ').unwrap_or((step.trim_start_matches('!'), ""));
            let value = Some(list).filter(|list| !list.is_empty());
            match verb {
                "new" | "admit" => {
                    self.create("local-volume-provisioner", json!({"labels": pairs(list)}), verb == "admit");
                }
                "make" => self.create(
                    "diskmaker",
                    json!({"labels": pairs(list), "annotations": {PROVISIONED_BY: "it"}}),
                    false,
                ),
                "write" => self.create("kubectl-create", json!({"labels": pairs(list)}), true),
                "copy" => {
                    let mut metadata = self.volume["metadata"].clone();
                    json_patch::merge(&mut metadata, &json!({"labels": pairs(list)}));
                    let claim = self.volume["spec"]["claimRef"].clone();
                    self.create("velero", metadata, false);
                    json_patch::merge(&mut self.volume, &json!({"spec": {"claimRef": claim}}));
                }
                "twin" => {
                    let mut twin = self.volume.clone();
                    twin["metadata"] = json!({"name": "another", "labels": pairs(list)});
                    self.twin = self.stamp(twin);
                }
                // A PV of another type is bound to this PVC, or to none.
                "elsewhere" => {
                    let claim = list
                        .split_once('/')
                        .map(|(namespace, name)| json!({"namespace": namespace, "name": name, "uid": "new"}));
                    self.other = self.stamp(json!({"metadata": {"name": "spare"}, "spec": {"claimRef": claim}, "status": {"phase": "Bound"}}));
                }
                "delete" => self.deleted.push(self.volume.take()),
                "label" => self.edit_volume(&json!({"metadata": {"labels": pairs(list)}})),
                "reserve" => self.edit_volume(&json!({"metadata": {"annotations": {RESERVED_FOR: value}}})),
                "phase" => self.edit_volume(&json!({"status": {"phase": list}})),
                // The PVC is deleted, under this reclaim policy.
                "release" => self.edit_volume(
                    &json!({"spec": {"persistentVolumeReclaimPolicy": list}, "status": {"phase": "Released"}}),
                ),
                // Kubernetes binds the PV, or a person writes a claimRef.
                "bind" | "promise" => {
                    let uid = (verb == "bind").then_some("claim");
                    let claim = list
                        .split_once('/')
                        .map(|(namespace, name)| json!({"namespace": namespace, "name": name, "uid": uid}));
                    self.edit_volume(&json!({"spec": {"claimRef": claim}}));
                }
                "record" => {
                    self.edit_record("person", &json!({"spec": {"node": "n", "path": "/d", "labels": pairs(list)}}));
                }
                "record-for" => {
                    self.edit_record("person", &json!({"spec": {"node": "n", "path": "/d", "reservedFor": value}}));
                }
                "unsort" => self.edit_record(NAME, &json!({"status": {"seen": {"unsorted": null}}})),
                "save" => self.backup = self.record.clone().unwrap(),
                "restore" => {
                    self.edit_record("person", &json!({"spec": self.backup["spec"], "status": self.backup["status"]}));
                }
                "unrecord" => self.record = None,
                "unsee" => self.record.as_mut().unwrap()["status"] = Value::Null,
                "rules" => self.rules = serde_json::from_str(list).unwrap(),
                "node" => self.node = (!list.is_empty()).then(|| pairs(list)),
                "write-once" => drop(self.step()),
                "crash" => self.deleted.clear(),
                _ => panic!("unknown step {step}"),
            }
            if !step.starts_with('!') {
                assert!((0..20).any(|_| !self.step()), "no rest after {step} in {script}");
            }
        }
    }

    /// The annotation and the `claimRef`.
    pub fn reservation(&self) -> [String; 2] {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let claim = &self.volume["spec"]["claimRef"];
        let key = format!("{}/{}", text(&claim["namespace"]), text(&claim["name"]));
        [text(&self.volume["metadata"]["annotations"][RESERVED_FOR]), key.trim_matches('/').into()]
    }

    /// Whether the `claimRef` names one PVC by its UID, so that no later one can bind.
    pub fn is_taken(&self) -> bool {
        self.volume["spec"]["claimRef"]["uid"].is_string()
    }

    /// The record's `PROBLEM` column.
    pub fn problem(&self) -> &str {
        self.record.as_ref().and_then(|record| record["status"]["problem"].as_str()).unwrap_or_default()
    }

    pub fn labels(&self) -> Map {
        serde_json::from_value(self.volume["metadata"]["labels"].clone()).unwrap_or_default()
    }
}
