//! What the built-in container is told.

use e2e::objects::With;

use super::*;

/// A pod without `fsGroup`.
fn plain(context: Value, mut change: Value) -> Scene {
    change["pod"]["spec"]["securityContext"] = context;
    change["pod"]["spec"]["securityContext"]["fsGroup"] = change["pod"]["spec"]["securityContext"]["fsGroup"].take();
    Scene::new(&change)
}

fn writer(name: &str, context: Value) -> Value {
    let mut container = json!({"name": name, "volumeMounts": [{"name": "data"}]});
    container["securityContext"] = context;
    container
}

fn users(scene: &Scene) -> String {
    scene.arguments().trim_start_matches("fix ").split(" --claim").next().unwrap().to_owned()
}

#[test]
fn the_pods_labels_win_then_the_pvcs_then_the_rule_and_none_needs_a_user() {
    let (none, for_volume) = (json!({}), |key| format!("data.{key}"));
    for (pod, claim, rule, expected) in [
        (json!({UID: "1", GID: "2", for_volume(GID): "3"}), json!({UID: "7"}), json!({"gid": 9}), "--uid=1 --gid=3"),
        (json!({GID: "2"}), json!({UID: "7", GID: "7"}), json!({"uid": 9}), "--uid=7 --gid=2"),
        (none.clone(), json!({UID: "7"}), json!({"uid": 9, "gid": 9}), "--uid=7 --gid=9"),
        (none.clone(), none, json!({"uid": 9}), "--uid=9"),
        // An empty label names nobody.
        (json!({UID: "1", GID: "2", for_volume(UID): ""}), json!({UID: "7"}), json!({"uid": 9}), "--gid=2"),
    ] {
        let more = json!({"claim": {"metadata": {"labels": claim}}, "rule": {"ownership": rule}});
        assert_eq!(users(&plain(json!({}), labelled(&pod).with(more))), format!("{expected} --place=root,any=."));
    }
    let own_container = Scene::with_template(&json!({"claim": {"metadata": {"labels": {UID: "7"}}}})).container();
    assert_eq!(own_container["env"][1], json!({"name": "PVC_1_UID", "value": "7"}));
}

#[test]
fn the_application_comes_first_among_the_writers_wherever_the_pod_lists_it() {
    let as_user = |uid: u32| json!({"runAsUser": uid});
    let default = json!({"metadata": {"annotations": {"kubectl.kubernetes.io/default-container": "app"}}});
    let powerless = json!({"runAsUser": 0, "capabilities": {"drop": ["all"]}});
    let reader =
        json!({"name": "r", "securityContext": as_user(9), "volumeMounts": [{"name": "data", "readOnly": true}]});
    let with_init = json!({"spec": {"initContainers": [writer("i", as_user(2))]}});
    for (context, change, expected) in [
        (json!({}), json!({"helper": writer("wait", json!({})), "app": writer("main", as_user(1))}), "root,1,any=."),
        (json!({}), json!({"helper": writer("wait", as_user(2)), "app": writer("main", as_user(1))}), "1,2=."),
        (
            json!({}),
            json!({"helper": writer("h", as_user(2)), "app": writer("app", as_user(1)), "pod": default}),
            "1,2=.",
        ),
        (as_user(1), json!({"helper": writer("proxy", as_user(2))}), "1,2=."),
        (as_user(1), json!({"pod": with_init}), "1,2=."),
        (as_user(1), json!({"helper": writer("root", as_user(0))}), "root,1=."),
        (as_user(1), json!({"helper": writer("root", powerless)}), "root,1,0:0=."),
        (as_user(1), json!({"helper": reader}), "1+9=."),
        (json!({"fsGroup": 0}), json!({}), "root,any=. --fs-group=0"),
        (
            json!({"runAsNonRoot": true, "supplementalGroups": [7, 8]}),
            json!({}),
            "any=. --supplemental-groups=7 --supplemental-groups=8",
        ),
    ] {
        assert_eq!(users(&plain(context, change.clone())), format!("--place={expected}"), "{change}");
    }
    let hardened = json!({"app": {"securityContext": {"capabilities": {"drop": ["ALL"]}}}});
    assert!(plain(json!({}), hardened).container().is_null(), "it names no user");
    let beside = json!({"helper": writer("web", json!({})), "app": writer("app", as_user(1))});
    let warning = plain(json!({}), beside).admit().1;
    assert!(warning.contains("the image's user may be unable") && warning.ends_with("set fsGroup"), "{warning}");
    let unknown = json!({"helper": writer("exporter", as_user(2)), "app": writer("main", json!({}))});
    let (pod, warning, _) = plain(json!({}), unknown).admit();
    assert!(pod["spec"]["initContainers"].is_null() && warning.ends_with("set fsGroup"), "{warning}");
    assert!(plain(json!({"supplementalGroups": [44]}), json!({})).container().is_null(), "it may start as root");
    let usual_mode = json!({"rule": {"ownership": {"directoryMode": "0755"}}});
    assert!(plain(json!({}), usual_mode).container().is_object(), "the volume may have another mode");
}

#[test]
fn where_no_change_serves_every_writer_the_pod_is_told_the_remedy() {
    let two = json!({"helper": writer("proxy", json!({"runAsUser": 2}))});
    let (pod, warning, _) = plain(json!({"runAsUser": 1}), two.clone()).admit();
    assert_eq!(warning, "volume data: user 2 may be unable to write \".\", as no change serves 1,2: set fsGroup");
    assert_eq!(pod["metadata"]["annotations"]["pvkit.dev/volume-init-skipped"], warning);
    assert!(pod["spec"]["initContainers"][0].is_object());
    assert_eq!(plain(json!({"runAsUser": 1, "fsGroup": 5}), two).admit().1, "");
}

#[test]
fn only_a_volume_that_was_made_for_this_pvc_and_one_node_is_exclusive() {
    for (modes, volume, expected) in [
        (json!(["ReadWriteOnce"]), Some("pvc-42"), true),
        (json!(["ReadWriteOncePod"]), Some("pvc-42"), true),
        (json!(["ReadWriteOnce", "ReadOnlyMany"]), Some("pvc-42"), false),
        (json!(["ReadWriteMany"]), Some("pvc-42"), false),
        (json!(["ReadWriteOnce"]), Some("pvc-43"), false),
        (json!(["ReadWriteOnce"]), Some("by-hand"), false),
        (json!(["ReadWriteOnce"]), None, false),
    ] {
        let claim = json!({"metadata": {"uid": "42"}, "spec": {"accessModes": modes, "volumeName": volume}});
        assert_eq!(Scene::new(&json!({"claim": claim})).arguments().contains("--exclusive"), expected, "{claim}");
    }
}

#[test]
fn a_working_directory_in_the_volume_is_a_place() {
    let (data, cache) =
        (json!({"name": "data", "mountPath": "/data/"}), json!({"name": "cache", "mountPath": "/data/src"}));
    let clone = json!({"spec": {"initContainers": [writer("clone", json!({}))]}});
    for (directory, mounts, pod, expected) in [
        ("/data/src/$(A)", json!([data]), json!({}), " --place=working:1=src/$$(A)"),
        ("/data/src/shop", json!([data]), clone, " --place=existing:working:1=src/shop"),
        ("/data/src/shop", json!([data, cache]), json!({}), " --place=existing:point:=src"),
        ("/data", json!([data]), json!({}), ""),
        ("/database", json!([data]), json!({}), ""),
        ("/data/../etc", json!([data]), json!({}), ""),
    ] {
        let scene = plain(
            json!({"runAsUser": 1}),
            json!({"app": {"workingDir": directory, "volumeMounts": mounts}, "pod": pod}),
        );
        assert_eq!(users(&scene).replace("root,", ""), format!("--place=1=.{expected}"), "{directory}");
    }
}

#[test]
fn an_expression_is_followed_with_no_variable_that_the_tenant_names() {
    let pod_name = json!({"fieldRef": {"fieldPath": "metadata.name"}});
    let mut env = vec![
        json!({"name": "LD_PRELOAD", "valueFrom": pod_name}),
        json!({"name": "LOGS", "value": "logs-$$(X)/$(LD_PRELOAD)"}),
        json!({"name": "UP", "value": ".."}),
        json!({"name": "MAYBE", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b", "optional": true}}}),
        json!({"name": "BOMB", "value": ""}),
    ];
    env.extend(vec![json!({"name": "BOMB", "value": "$(BOMB)$(BOMB)"}); 60]);
    let scene = |expression: &str| {
        let app = json!({"env": env, "volumeMounts": [{"name": "data", "subPathExpr": expression}]});
        plain(json!({"runAsUser": 1}), json!({"app": app}))
    };
    assert_eq!(users(&scene("a/$(LOGS)")), "--place=1=a/logs-$$(X)/$(PLACE_0)");
    assert_eq!(scene("$(LOGS)").container()["env"], json!([{"name": "PLACE_0", "valueFrom": pod_name}]));
    for (expression, why) in
        [("$(UP)/a", "leads out"), ("$(OTHER)", "has no \"OTHER\""), ("$(MAYBE)", "optional"), ("$(BOMB)", "too long")]
    {
        let (pod, warning, _) = scene(expression).admit();
        assert!(warning.contains(why) && pod["spec"]["initContainers"].is_null(), "{warning}");
    }
}

#[test]
fn on_openshift_the_pods_scc_decides_whether_root_is_injected() {
    let scene = |scc: &str, uid: u32| {
        let namespace = json!({"metadata": {"annotations": {"openshift.io/sa.scc.uid-range": "1000660000/10000"}}});
        let pod = json!({"metadata": {"annotations": {"openshift.io/scc": scc}}});
        Scene::new(&json!({"namespace": namespace, "pod": pod, "app": {"securityContext": {"runAsUser": uid}}}))
    };
    for scc in ["restricted-v2", "nonroot-v2", "hostnetwork-v2", "our-own"] {
        let (pod, warning, _) = scene(scc, 1_000_660_000).admit();
        assert!(
            warning.contains(&format!("SCC {scc} forbids")) && pod["spec"]["initContainers"].is_null(),
            "{warning}"
        );
    }
    for (scc, uid, may_add) in [("anyuid", 999, false), ("our-own", 0, false), ("privileged", 999, true)] {
        let security = scene(scc, uid).container()["securityContext"].take();
        assert_eq!((&security["runAsUser"], security["capabilities"]["add"].is_array()), (&json!(0), may_add), "{scc}");
    }
    let exported = json!({"pod": {"metadata": {"annotations": {"openshift.io/scc": "restricted-v2"}}}});
    assert!(Scene::new(&exported).container().is_object(), "the namespace is not OpenShift's");
}

#[test]
fn the_fixer_accepts_its_arguments_and_a_tenants_text_stays_text() {
    use clap::Parser;
    let ownership = json!({"recursive": "OnRootMismatch", "directoryMode": "2775", "fileMode": 0o644, "exclude": ["-x"], "onError": "Fail"});
    let mounts =
        json!([{"name": "data", "subPath": "$(HOME)/a/"}, {"name": "data", "subPath": "ro", "readOnly": true}]);
    let scene = Scene::new(&json!({"rule": {"ownership": ownership}, "app": {"volumeMounts": mounts}}));
    assert_eq!(
        scene.arguments(),
        "fix --place=parent:=. --place=root,any=$$(HOME)/a --place=+any=ro --fs-group=5 \
         --recursive=on-root-mismatch --directory-mode=2775 --file-mode=0644 \
         --exclude=-x --claim=a/c --on-error=fail --termination-log=/dev/termination-log /pvkit/data"
    );
    crate::Settings::try_parse_from(format!("webhook {}", scene.arguments()).split(' ')).unwrap();

    let mut filled = spec(json!({"initContainers": [{"name": "copy", "volumeMounts": [{"name": "data"}]}]}));
    filled["app"] = json!({"volumeMounts": [{"name": "data", "subPath": "config.yaml"}]});
    assert!(Scene::new(&filled).arguments().contains(" --place=existing:root,any=config.yaml "));
}

#[test]
fn the_fixer_asks_for_little_and_keeps_the_qos_class() {
    let amounts = |cpu: &str, memory: &str| json!({"cpu": cpu, "memory": memory});
    let fixed = |cpu, memory| json!({"requests": amounts(cpu, memory), "limits": amounts(cpu, memory)});
    let burstable = json!({"requests": amounts("2", "1Gi"), "limits": {"cpu": "4", "example.com/gpu": "1"}});
    let little = |cpu_limit| json!({"requests": amounts("10m", "16Mi"), "limits": {"cpu": cpu_limit}});
    let (none, one_cpu) = (json!({}), json!({"limits": {"cpu": "1"}}));
    let as_written = json!({"requests": {"cpu": "3"}});
    for (shows, app, rule, expected) in [
        ("Burstable", &burstable, &none, little("4")),
        ("Burstable, with the rule's limit", &burstable, &one_cpu, little("1")),
        ("no more than the pod", &json!({"requests": {"cpu": "1m"}}), &none, json!({"requests": {"cpu": "1m"}})),
        ("Guaranteed", &fixed("4", "8Gi"), &none, fixed("500m", "64Mi")),
        ("Guaranteed, by limits alone", &json!({"limits": amounts("4", "8Gi")}), &one_cpu, fixed("1", "64Mi")),
        ("Guaranteed, and smaller than the rule", &fixed("250m", "32Mi"), &one_cpu, fixed("250m", "32Mi")),
        ("BestEffort", &none, &one_cpu, json!({})),
        ("the rule's request", &none, &as_written, as_written.clone()),
    ] {
        let scene = Scene::new(&json!({"app": {"resources": app}, "rule": {"ownership": {"resources": rule}}}));
        assert_eq!(scene.container()["resources"], expected, "{shows}");
    }
    let pod_level = spec(json!({"resources": one_cpu})).with(json!({"rule": {"ownership": {"resources": as_written}}}));
    assert_eq!(Scene::new(&pod_level).container()["resources"], none);
}

#[test]
fn the_fixer_takes_only_the_capabilities_it_needs() {
    let added = |change| Scene::new(&change).container()["securityContext"]["capabilities"]["add"].take();
    assert_eq!(added(json!({"rule": {"ownership": {"dryRun": true}}})), json!(["DAC_OVERRIDE"]));
    assert_eq!(added(json!({})), json!(["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"]));
}

#[test]
fn the_waiter_comes_where_the_setting_says_and_runs_as_the_application() {
    use clap::Parser;
    for (agent, strict, context, program, uid) in [
        ("fallback", false, json!({"runAsUser": 1}), "fix", json!(0)),
        ("fallback", true, json!({"runAsUser": 1}), "wait", json!(1)),
        ("always", false, json!({"runAsUser": 1}), "wait", json!(1)),
        ("always", false, json!({"runAsUser": 0, "fsGroup": 5}), "wait", json!(65532)),
        ("fallback", true, json!({"runAsNonRoot": true, "fsGroup": 5}), "wait", Value::Null),
    ] {
        let scene = plain(context, json!({"agent": agent, "strict": strict}));
        let container = scene.container();
        assert_eq!((&container["args"][0], &container["securityContext"]["runAsUser"]), (&json!(program), &uid));
        crate::Settings::try_parse_from(format!("webhook {}", scene.arguments()).split(' ')).unwrap();
    }
}
