//! The plan against a model of one disk's PV and record, with people, the provisioner and crashes acting on it.

use clap::Parser;
use common::{
    cluster::{
        cache::Update,
        kind::VOLUME,
        object::{self, Object, Trimmed},
    },
    values::labels::Map,
};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::model::{
    names::{HOSTNAME, MARKER},
    node,
    rule::Rule,
};

fn listed<V>(value: &Value, trim: impl FnOnce(&Object) -> Trimmed<V>) -> Update<V> {
    Update::Listed(object::from_value(value, |object| Ok(object.seen(VOLUME, trim))).unwrap())
}

/// `a=1,b` as a merge patch: it sets `a` and removes `b`.
fn pairs(list: &str) -> Value {
    let items = list.split(',').filter(|item| !item.is_empty());
    items.map(|item| item.split_once('=').map_or((item, Value::Null), |(key, value)| (key, json!(value)))).collect()
}

#[derive(Default)]
struct Model {
    volume: Value,
    /// The last state of earlier PVs, as a running keeper would have seen it.
    departed: Vec<Value>,
    record: Option<Value>,
    rules: Value,
    node: Option<Value>,
    clock: u64,
}

impl Model {
    fn state(&self, filter: &Filter) -> State {
        let mut state = State::default();
        for volume in self.departed.iter().chain([&self.volume]).filter(|volume| !volume.is_null()) {
            state.see_volume(listed(volume, |object| Volume::trim(object, filter)));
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
        self.volume = self.stamp(volume);
    }

    fn plan(&self) -> Plan {
        let filter = crate::Settings::parse_from(["keeper"]).filter;
        Planner { state: &self.state(&filter), filter: &filter }.plan(&Disk::new("n", "/d"), "now")
    }

    fn has_news(&self) -> bool {
        matches!(self.plan().write, Some(write) if !matches!(write, Write::Label { .. }))
    }

    /// Makes the keeper's next write. Returns whether there was one.
    fn step(&mut self) -> bool {
        let plan = self.plan();
        if plan.departed_are_recorded {
            self.departed.clear();
        }
        let Some(write) = plan.write else { return false };
        let mut patch = write.body();
        if let Write::Label { .. } = write {
            patch.as_array_mut().unwrap().retain(|operation| operation["op"] != "test");
            let mut volume = self.volume.clone();
            json_patch::patch(&mut volume, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
            self.update(volume);
        } else {
            let mut record = self.record.take().unwrap_or_default();
            json_patch::merge(&mut record, &patch);
            self.record = Some(self.stamp(record));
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
        let marker: Value =
            metadata["annotations"].get(MARKER).map(|_| (format!("f:{MARKER}"), json!({}))).into_iter().collect();
        let fields = json!({"f:metadata": {"f:labels": owned, "f:annotations": marker}});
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
        self.departed.push(self.volume.take());
        self.volume = self.stamp(volume);
    }

    /// Steps are parted by `;`. The keeper comes to rest after each, unless it starts with `!`.
    fn play(&mut self, script: &str) {
        for step in script.split(';').map(str::trim) {
            let (verb, list) =
                step.trim_start_matches('!').split_once(' ').unwrap_or((step.trim_start_matches('!'), ""));
            match verb {
                "new" | "admit" => {
                    self.create("local-volume-provisioner", json!({"labels": pairs(list)}), verb == "admit");
                }
                "write" => self.create("kubectl-create", json!({"labels": pairs(list)}), true),
                "copy" => {
                    let mut metadata = self.volume["metadata"].clone();
                    json_patch::merge(&mut metadata, &json!({"labels": pairs(list)}));
                    self.create("velero", metadata, false);
                }
                "label" => {
                    let mut volume = self.volume.clone();
                    json_patch::merge(&mut volume, &json!({"metadata": {"labels": pairs(list)}}));
                    self.update(volume);
                }
                "record" => {
                    let mut record = self.record.take().unwrap_or_else(|| json!({"metadata": {"name": "mine"}}));
                    json_patch::merge(
                        &mut record,
                        &json!({"spec": {"node": "n", "path": "/d", "labels": pairs(list)}}),
                    );
                    self.record = Some(self.stamp(record));
                }
                "unrecord" => self.record = None,
                "unsee" => self.record.as_mut().unwrap()["status"] = Value::Null,
                "rules" => self.rules = serde_json::from_str(list).unwrap(),
                "node" => self.node = (!list.is_empty()).then(|| pairs(list)),
                "write-once" => drop(self.step()),
                "crash" => self.departed.clear(),
                _ => panic!("unknown step {step}"),
            }
            if !step.starts_with('!') {
                assert!((0..20).any(|_| !self.step()), "no rest after {step} in {script}");
            }
        }
    }

    fn labels(&self) -> Map {
        serde_json::from_value(self.volume["metadata"]["labels"].clone()).unwrap_or_default()
    }
}

fn check(table: &[(&str, &str)]) {
    for (script, expected) in table {
        let mut model = Model::default();
        model.play(script);
        assert_eq!(json!(model.labels()), pairs(expected), "{script}");
    }
}

#[test]
fn what_a_person_chose_comes_back_and_nothing_else() {
    check(&[
        ("new; label a=1; new", "a=1"),
        ("!new; !label a=1; !new; new", "a=1"),
        ("new; label a=1,b=1; new; label a=2,b; new", "a=2"),
        ("new; label a=1; !new; !write-once; !crash; label a; new", ""),
        ("new; !label a=1; !write-once; !crash; label a; new", ""),
        ("new; label a=1,b=1; !new; label a=2; new", "a=2,b=1"),
        ("new; label a=1,app.kubernetes.io/name=x,velero.io/backup-name=x; new", "a=1"),
        ("write a=1; new", "a=1"),
        ("new; label a=1,b=1; write a=2; new", "a=2,b=1"),
        ("new; label a=1,b=1; new; copy b; new", "a=1,b=1"),
        ("record a=1; new; record a=2,b=1; record b", "a=2"),
        ("new; label a=1; new; unrecord; new", "a=1"),
        ("new; label a=1; !unsee; record a=2", "a=2"),
        ("record a=1,pvkit.dev/keep-labels=true; new", "a=1"),
        ("new; label a=1; new; !unrecord; record b=1; new", "a=1,b=1"),
        ("new; label a=1; label pvkit.dev/keep-labels=false; new; label b=1; new", ""),
    ]);
}

#[test]
fn the_provisioners_value_wins_unless_a_person_overrode_it() {
    check(&[
        ("new p=1; new p=2", "p=2"),
        ("new p=1; new", ""),
        ("new p=1; label p=mine; new p=2; new p=3", "p=mine"),
        ("new p=1; label p=mine; admit p=2; admit p=3", "p=mine"),
        ("new p=1; label p=mine; new p=mine; new p=3", "p=mine"),
        ("new p=1; label p; new p=2; admit p=3", ""),
        ("new p=1; label p=mine; admit p=2; record p; new p=3", "p=3"),
    ]);
}

#[test]
fn a_stale_answer_of_admission_is_no_choice_but_a_change_after_it_is() {
    check(&[
        ("record a=1; !admit", "a=1"),
        ("record a=1,b=1; !admit; record a=2,b; new", "a=2"),
        ("record a=1; !admit; unrecord; new", ""),
        ("record a=1,b=1; !admit; label a=2,b; new", "a=2"),
        ("record a=1; !admit; !copy a; new", "a=1"),
    ]);
}

#[test]
fn rules_yield_to_people_and_take_back_only_their_own() {
    let rule = r#"rules {"r": {"labels": {"a": "rule"}}}"#;
    let by_node = r#"node pool=db,zone=x; rules {"r": {"nodeSelector": {"matchLabels": {"pool": "db"}}, "copyNodeLabels": {"zone": "z"}}}"#;
    check(&[
        (&format!("{rule}; !admit"), "a=rule"),
        (&format!("{rule}; new; label b=1; rules {{}}"), "b=1"),
        (&format!("{rule}; new; copy; rules {{}}"), ""),
        (&format!("new; label a=rule; {rule}; rules {{}}"), "a=rule"),
        (&format!("{rule}; new; label a=mine; new"), "a=mine"),
        (&format!("{rule}; new; label a=mine; label a"), "a=rule"),
        (&format!("{rule}; new; label a; new"), ""),
        (&format!("{rule}; new a=provided; rules {{}}"), "a=provided"),
        (&format!(r#"{rule}; new; rules {{"r": {{"pathGlob": "[", "labels": {{"a": "x"}}}}}}"#), "a=rule"),
        (r#"new; rules {"z": {"labels": {"a": "z", "b": "z"}}, "m": {"labels": {"a": "m"}}}"#, "a=m,b=z"),
        (
            r#"new; rules {"c": {"storageClassNames": ["x"], "labels": {"a": "1"}}, "p": {"pathGlob": "/e*", "labels": {"b": "1"}}}"#,
            "",
        ),
        (&format!(r#"{rule}; new; rules {{"broken": {{"pathGlob": "[", "labels": {{"a": "x"}}}}}}"#), ""),
        (&format!("{by_node}; new; node pool=db,zone=y"), "z=y"),
        (&format!("{by_node}; new; node pool=web,zone=x"), ""),
        (&format!("{by_node}; new; node"), "z=x"),
    ]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    /// However the keeper's writes fall between the others', the disk ends with what people last chose.
    #[test]
    fn the_last_choice_stands_under_any_interleaving(steps in prop::collection::vec(select(vec![
        "!label a=1", "!label a=2", "!label b=1", "!label a", "!label b", "!new p=1", "!admit p=1", "!write-once", "!write-once",
    ]), 0..14)) {
        let (mut model, mut expected) = (Model::default(), pairs("p=1"));
        model.play("new p=1");
        let mut touched = Vec::new();
        for step in steps {
            let list = step.strip_prefix("!label ");
            // The keeper sees states, not commands: a change that is undone before it looks is no change.
            if let Some(key) = list.map(|list| &list[..1]) {
                while touched.contains(&key) && model.has_news() {
                    model.step();
                }
                touched.push(key);
            }
            let before = model.labels();
            model.play(step);
            // A label that the PV did not show cannot have been removed, and one that it showed was not set.
            if let Some(list) = list.filter(|_| model.labels() != before) {
                json_patch::merge(&mut expected, &pairs(list));
            }
        }
        model.play("new p=1");
        prop_assert_eq!(json!(model.labels()), expected);
    }
}
