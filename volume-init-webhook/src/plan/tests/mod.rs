//! The decisions as tables. Objects are JSON, changed by merge patches.

mod on_disk;
mod ownership;

use common::cluster::{
    kind::{CLAIM, NAMESPACE},
    object,
};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::{
    model::{claim::CLASS, names::ENFORCE, rules::Rules},
    state::{Fetched, State, WORKSPACE},
};

const UID: &str = "volume.storage.kubesphere.io/uid";
const GID: &str = "volume.storage.kubesphere.io/gid";

/// One pod with one claim, and one Initializer with one rule.
#[derive(Clone)]
struct Scene(Value);

impl Scene {
    /// `app` is the pod's container, with any `helper` before it. `matcher` and `rule` are the Initializer's first,
    /// and `own` is its container.
    fn new(change: &Value) -> Self {
        let mut scene = json!({
            "pod": {
                "metadata": {"name": "web-0"},
                "spec": {"securityContext": {"fsGroup": 5}, "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "c"}}]},
            },
            "app": {"name": "app", "volumeMounts": [{"name": "data"}]},
            "claim": {"spec": {"storageClassName": "fast"}},
            "class": {"provisioner": "p", "metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}},
            "namespace": {"metadata": {}},
            "workspace": {"metadata": {"labels": {"plan": "gold"}}},
            "matcher": {},
            "rule": {"ownership": {}},
            "own": {"name": "seed", "image": "i"},
        });
        json_patch::merge(&mut scene, change);
        scene["pod"]["spec"]["containers"] = scene.get("helper").into_iter().chain([&scene["app"]]).cloned().collect();
        Self(scene)
    }

    fn with_template(change: &Value) -> Self {
        let mut all = json!({"rule": {"initContainerName": "seed"}});
        json_patch::merge(&mut all, change);
        all["rule"]["ownership"] = Value::Null;
        Self::new(&all)
    }

    fn rules(&self) -> Rules {
        let Self(scene) = self;
        let later = scene["later"].as_object().map(|rule| json!(rule));
        let rules: Vec<_> = [scene["rule"].clone()].into_iter().chain(later).collect();
        let spec = json!({"initContainers": [scene["own"]], "pvcMatchers": [scene["matcher"], {"name": "all"}], "pvcInitializers": rules});
        object::from_value(&json!({"metadata": {"name": "i"}, "spec": spec}), |object| Ok(Rules::new(object))).unwrap()
    }

    /// The pod after admission, the warnings, and the kinds that the decision missed.
    fn admit(&self) -> (Value, String, Vec<&'static str>) {
        let (state, mut fetched, rules) = (State::default(), Fetched::default(), self.rules());
        for (part, kind, key) in [
            ("claim", CLAIM, "a/c"),
            ("class", CLASS, "fast"),
            ("namespace", NAMESPACE, "a"),
            ("workspace", WORKSPACE, "w"),
        ] {
            if let Some(object) = self.0.get(part) {
                let _ = object::from_value(object, |object| fetched.add(kind, key, object));
            }
        }
        let level = if self.0["strict"] == true { Level::Restricted } else { Level::Privileged };
        let node_agent = AgentUse::from_str(self.0["agent"].as_str().unwrap_or("off"), true).unwrap();
        let options = Options {
            fixer_image: Some("fixer".into()),
            fixer_pull_secret: self.0["pullSecret"].as_str().map(String::from).into_iter().collect(),
            default_pod_security: level,
            node_agent,
            node_agent_timeout: Duration::from_secs(9),
        };
        let (mut object, mut facts) = (self.0["pod"].clone(), Facts::new(&state, &fetched));
        let pod = object::from_value(&object, Pod::read).unwrap();
        let write = decide(&pod, "a", &rules.usable.iter().collect::<Vec<_>>(), &mut facts, &options).write(&pod);
        let patch = write.operations(&pod);
        assert!(patch.iter().all(|operation| operation["op"] == "add"));
        json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(patch.into()).unwrap()).unwrap();
        (object, write.warnings.join("\n"), facts.wanted.iter().map(|wanted| wanted.0.name).collect())
    }

    fn container(&self) -> Value {
        self.admit().0["spec"]["initContainers"][0].clone()
    }

    fn arguments(&self) -> String {
        let container = self.container();
        container["args"].as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    }
}

fn spec(spec: Value) -> Value {
    Value::from_iter([("pod", Value::from_iter([("spec", spec)]))])
}

fn security(context: &Value) -> Value {
    spec(json!({"securityContext": context}))
}

fn labelled(labels: &Value) -> Value {
    json!({"pod": {"metadata": {"labels": labels}}})
}

#[test]
fn selectors_match_as_documented_and_never_on_what_is_absent() {
    let field = |key, operator, values: &[&str]| json!({"fieldSelector": [{"key": key, "operator": operator, "values": values}]});
    let gold = || json!({"labelSelector": [{"key": "plan", "operator": "In", "values": ["gold"]}]});
    let in_workspace = |name| json!({"metadata": {"labels": {"kubesphere.io/workspace": name}}});
    let ephemeral =
        spec(json!({"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]}))["pod"].take();
    let generated = json!({"metadata": {"name": null, "generateName": "web-5d4f-"}});
    for (change, matches) in [
        (json!({"matcher": {"pvc": field("name", "In", &["c"]), "pod": field("namespace", "In", &["a"])}}), true),
        (json!({"matcher": {"pvc": field("name", "In", &["c"]), "pod": field("name", "In", &["web"])}}), false),
        (json!({"matcher": {"pod": field("name", "In", &["web-*"])}, "pod": generated}), true),
        (json!({"matcher": {"pod": field("name", "In", &[])}}), false),
        (json!({"matcher": {"pod": field("name", "NotIn", &[])}}), true),
        (json!({"matcher": {"namespace": field("namespace", "In", &[""])}}), true),
        (json!({"matcher": {"storageClass": field("provisioner", "In", &["p"])}}), true),
        (json!({"matcher": {"storageClass": field("name", "In", &["fast"])}, "pod": ephemeral, "claim": null}), true),
        (json!({"matcher": {"storageClass": {}}, "claim": {"spec": {"storageClassName": null}}}), false),
        (json!({"matcher": {"storageClass": {}}, "claim": {"spec": {"storageClassName": ""}}}), false),
        (json!({"matcher": {"storageClass": {}}, "class": null}), false),
        (json!({"matcher": {"workspace": gold()}, "namespace": in_workspace("w")}), true),
        (json!({"matcher": {"workspace": gold()}}), false),
        (json!({"matcher": {"workspace": field("name", "NotIn", &["w"])}}), true),
        (json!({"matcher": {"workspace": {}}, "namespace": in_workspace("missing")}), false),
        (json!({"matcher": {"pod": {"labelSelector": [{"key": "a", "operator": "NotIn"}]}}}), false),
        (json!({"matcher": {"pvc": {}}, "claim": null}), false),
        (json!({"matcher": {"pod": {}}, "claim": null}), true),
    ] {
        assert_eq!(Scene::new(&change).container().is_object(), matches, "{change}");
    }
}

#[test]
fn a_pod_waits_for_its_claim_only_if_a_rule_could_apply() {
    let never = json!({"fieldSelector": [{"key": "name", "operator": "In"}]});
    assert_eq!(Scene::new(&json!({"claim": null, "matcher": {"pvc": {}}})).admit().2, ["PersistentVolumeClaim"]);
    assert_eq!(Scene::new(&json!({"claim": null, "matcher": {"pvc": {}, "pod": never}})).admit().2, [""; 0]);
}

#[test]
fn a_broken_rule_is_reported_and_the_next_one_applies() {
    let later = json!({"pvcMatcherName": "all", "ownership": {}});
    for (rule, problem) in [
        (json!({"pvcMatcherName": "typo"}), "pvcMatchers has no \"typo\""),
        (json!({"ownership": null, "initContainerName": "typo"}), "initContainers has no \"typo\""),
        (json!({"initContainerName": "seed"}), "exactly one"),
        (json!({"ownership": {"directoryMode": 775}}), "ambiguous"),
        (json!({"ownership": {"resources": {"limits": {"memroy": "1Gi"}}}}), "not \"memroy\""),
        (json!({"ownership": {"resources": {"requests": {"cpu": 1}, "limits": {"cpu": "900m"}}}}), "above its limit"),
        (json!({"ownership": {"uid": -1}}), "not -1"),
        (json!({"ownership": {"fileMode": "4755"}}), "up to 0777"),
        (json!({"ownership": {"exclude": ["a/b"]}}), "is a path"),
    ] {
        let scene = Scene::new(&json!({"rule": rule, "later": later}));
        assert!(scene.rules().problems.concat().contains(problem), "{problem}");
        assert_eq!(scene.container()["name"], "ownership-vol-data");
    }
}

#[test]
fn a_skip_is_explained_in_a_warning_and_on_the_pod() {
    let enforce = |level| json!({"metadata": {"labels": {ENFORCE: level}}});
    let heavy = json!({"metadata": {"labels": {"a": "x".repeat(70_000)}}});
    let read_only = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "c", "readOnly": true}}]);
    for (change, why) in [
        (json!({"claim": {"spec": {"volumeMode": "Block"}}}), "Block"),
        (json!({"claim": null, "app": {"volumeMounts": [], "volumeDevices": [{"name": "data"}]}}), "Block"),
        (spec(json!({"volumes": read_only})), "volume is read-only"),
        (json!({"app": {"volumeMounts": [{"name": "data", "readOnly": true}]}}), "every mount"),
        (json!({"claim": {"spec": {"accessModes": ["ReadOnlyMany"]}}}), "claim is read-only"),
        (
            json!({"claim": {"metadata": {"annotations": {"storage.kubesphere.io/nfs-readonly": "Yes"}}}}),
            "claim is read-only",
        ),
        (spec(json!({"os": {"name": "windows"}})), "Windows"),
        (json!({"app": {"volumeMounts": []}}), "no container mounts"),
        (json!({"namespace": enforce("restricted")}), "restricted"),
        (json!({"strict": true}), "restricted forbids: add the component node-agent"),
        (security(&json!({"fsGroup": null})), "no owner but root"),
        (security(&json!({"fsGroup": 0, "runAsUser": 0})), "no owner but root"),
        (labelled(&json!({UID: "mongodb"})), "\"mongodb\", and must be a number"),
        (
            json!({"claim": {"metadata": {"labels": {GID: "staff"}}}}),
            "the PVC's label volume.storage.kubesphere.io/gid is",
        ),
        (
            json!({"class": {"provisioner": "pvkit.dev/nfs-provisioner", "parameters": {"readOnly": "true"}}}),
            "StorageClass is read-only",
        ),
        (json!({"claim": null, "matcher": {"storageClass": {}}}), "the claim c does not exist"),
        (
            json!({"claim": heavy, "matcher": {"storageClass": {}}}),
            "the claim c cannot be read: metadata.labels has 69",
        ),
        (json!({"claim": heavy}), "the claim cannot be read"),
        (json!({"namespace": heavy}), "the namespace cannot be read"),
        (json!({"pod": heavy}), "the limit is 64 KiB"),
        (spec(json!({"volumes": vec![&read_only[0]; 257]})), "more than 256 claims"),
    ] {
        let (pod, warning, _) = Scene::new(&change).admit();
        assert!(warning.contains(why) && pod["spec"]["initContainers"].is_null(), "{why}: {warning}");
        assert_eq!(pod["metadata"]["annotations"]["pvkit.dev/volume-init-skipped"], warning);
    }
    assert!(Scene::new(&json!({"strict": true, "namespace": enforce("baseline")})).container().is_object());
}

#[test]
fn a_missing_pull_secret_holds_a_pod_under_on_error_fail_but_not_in_a_dry_run() {
    for dry_run in [false, true] {
        let rule = json!({"ownership": {"onError": "Fail", "dryRun": dry_run}});
        let (pod, warning, _) = Scene::new(&json!({"pullSecret": "login", "rule": rule})).admit();
        assert_eq!(pod["spec"]["initContainers"].is_null(), dry_run);
        assert_eq!(warning.contains("no pull secret login"), dry_run, "{warning}");
    }
}

#[test]
fn a_pod_that_opts_out_or_matches_nothing_gets_no_patch() {
    let annotated = |name: &str| json!({"pod": {"metadata": {"annotations": {name: "false"}}}});
    let never = json!({"matcher": {"pod": {"labelSelector": [{"key": "a", "operator": "Exists"}]}}});
    for scene in [annotated(OPT_OUT), annotated(MIRROR), never].iter().map(Scene::new) {
        assert_eq!(scene.admit(), (scene.0["pod"].clone(), String::new(), vec![]));
    }
}

#[test]
fn a_template_is_injected_as_written_but_covers_nothing_of_its_image() {
    let path = |volume: &str, root: &str, own: Value| {
        let mut change = spec(json!({"volumes": [{"name": volume, "persistentVolumeClaim": {"claimName": "c"}}]}));
        (change["rule"], change["own"]) = (json!({"mountPathRoot": root}), own);
        Scene::with_template(&change).container()["env"][0]["value"].take()
    };
    assert_eq!(path("data", "/mnt/..", json!({})), "/data");
    assert_eq!(path("bin", "/$(X)/", json!({})), "/$$(X)/bin");
    for (volume, root) in [("bin", ""), ("etc", "/"), ("usr", ""), ("var", ""), ("local", "/usr"), ("ssl", "/etc")] {
        assert_eq!(path(volume, root, json!({})), format!("/pvkit/{volume}"));
    }
    assert_eq!(path("app", "", json!({"command": ["/app/run"]})), "/pvkit/app");

    let own = json!({"fieldOfTheFuture": 1, "env": [{"name": "A"}]});
    assert_eq!(
        Scene::with_template(&json!({"own": own})).container(),
        json!({
            "name": "seed-vol-data", "image": "i", "fieldOfTheFuture": 1,
            "env": [{"name": "A"}, {"name": "PVC_1_MOUNT_PATH", "value": "/data"}],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        })
    );
    assert!(
        Scene::with_template(&json!({"own": {"volumeMounts": [{"name": "other"}]}}))
            .admit()
            .1
            .contains("the pod lacks")
    );
}

#[test]
fn a_template_that_runs_as_root_clears_run_as_non_root_and_stays_out_of_restricted() {
    for (own, pod, is_root) in [
        (json!({"runAsUser": 0}), json!({"runAsUser": 1}), true),
        (json!({}), json!({}), true),
        (json!({}), json!({"runAsUser": 1}), false),
        (json!({"runAsNonRoot": true}), json!({}), false),
    ] {
        let mut change = security(&pod);
        change["pod"]["spec"]["securityContext"]["runAsNonRoot"] = true.into();
        change["own"] = json!({"securityContext": own});
        assert_eq!(
            Scene::with_template(&change).container()["securityContext"]["runAsNonRoot"] == false,
            is_root,
            "{change}"
        );
        change["strict"] = true.into();
        assert!(Scene::with_template(&change).admit().1.contains(if is_root {
            "runs as root"
        } else {
            "must drop ALL"
        }));
        json_patch::merge(
            &mut change["own"]["securityContext"],
            &json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}),
        );
        assert_eq!(Scene::with_template(&change).container().is_null(), is_root, "{change}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn names_stay_valid_and_distinct_and_a_second_injection_changes_nothing(
        volumes in prop::collection::btree_set("(a|b|v{60}[ab])", 1..4),
        stem in "(seed|Not_Valid|s{62})",
        app in select(vec!["app", "seed-vol-a"]),
        inits in prop::sample::subsequence(vec!["restic-wait", "own", "seed-vol-b"], 0..=3),
        read_only in any::<bool>(),
    ) {
        let source = |name: &String| json!({"name": name, "persistentVolumeClaim": {"claimName": "c", "readOnly": read_only && name == "a"}});
        let mut change = spec(json!({
            "volumes": volumes.iter().map(source).collect::<Value>(),
            "initContainers": inits.iter().map(|name| json!({"name": name})).collect::<Value>(),
        }));
        (change["own"], change["rule"], change["app"]) = (json!({"name": stem}), json!({"initContainerName": stem}), json!({"name": app}));
        let mut scene = Scene::with_template(&change);
        let once = scene.admit().0;
        let names: Vec<_> = once["spec"]["initContainers"].as_array().unwrap().iter().map(|c| c["name"].as_str().unwrap()).collect();
        let distinct: std::collections::BTreeSet<_> = names.iter().chain([&app]).collect();
        prop_assert!(distinct.len() == names.len() + 1 && names.iter().all(|name| text::is_dns_label(name)), "{:?}", names);
        prop_assert_eq!(names.iter().filter(|name| inits.contains(name)).copied().collect::<Vec<_>>(), inits.clone());
        prop_assert_eq!(names.first() == Some(&"restic-wait"), inits.contains(&"restic-wait"));
        scene.0["pod"] = once.clone();
        prop_assert_eq!(scene.admit().0, once);
    }
}
