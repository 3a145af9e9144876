use e2e::{
    objects::{CLAIM, Kind, POD, With, claim, init_containers, object, pod},
    service::FIXER_IMAGE,
    until,
};
use serde_json::{Value, json};

use super::{namespace, shared, skipped};

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

fn with_container(mut pod: Value, fields: Value) -> Value {
    pod["spec"]["containers"][0] = pod["spec"]["containers"][0].take().with(fields);
    pod
}

#[test]
fn the_fixer_passes_baseline_and_comes_before_the_pods_own_init_containers() {
    let cluster = namespace("baseline", &json!({ENFORCE: "baseline"}));
    let own =
        json!([{"name": "restore-wait", "image": "x"}, {"name": "sidecar", "image": "x", "restartPolicy": "Always"}]);
    let spec = json!({"initContainers": own, "securityContext": {"runAsNonRoot": true}});
    let created = cluster.create(&pod("baseline/app", "data").with(json!({"spec": spec})));
    assert_eq!(init_containers(&created), ["restore-wait", "ownership-vol-data", "sidecar"]);
    let [_, fixer, sidecar] = &created["spec"]["initContainers"].as_array().unwrap()[..] else { panic!() };
    assert_eq!((&fixer["image"], &fixer["securityContext"]["runAsNonRoot"]), (&json!(FIXER_IMAGE), &json!(false)));
    assert_eq!(sidecar["restartPolicy"], "Always");

    let copy = cluster.create(&object(POD, "baseline/copy", created["spec"].clone()));
    assert_eq!(copy["spec"], created["spec"]);
    cluster.create(&claim("baseline/other", ""));
    assert!(init_containers(&cluster.dry_run(&pod("baseline/other", "other")).unwrap()).is_empty());
    for reason in ["Injected", "NoMatch"] {
        shared().1.wait_for_outcome(reason);
    }
}

#[test]
fn in_a_restricted_namespace_the_pod_is_admitted_and_told_why_it_has_no_fixer() {
    let cluster = namespace("restricted", &json!({ENFORCE: "restricted"}));
    let own = json!({"securityContext": {
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    }});
    let pod = with_container(pod("restricted/app", "data"), own);
    let created = cluster.create(&pod);
    assert!(init_containers(&created).is_empty() && skipped(&created).contains("restricted"), "{created:#}");
    let warned = cluster.kubectl(
        &["create", "--dry-run=server", "--warnings-as-errors", "-f", "-"],
        &pod.with(json!({"metadata": {"name": "other"}})).to_string(),
    );
    assert!(warned.unwrap_err().contains("Warning: volume data: skipped local-path-ownership/local-path"));
}

#[test]
fn the_fixer_keeps_the_qos_class_and_passes_a_full_quota_and_a_limit_range() {
    const QUOTA: Kind = Kind::new("v1", "ResourceQuota", "resourcequotas");
    let amounts = json!({"cpu": "250m", "memory": "64Mi"});
    let cluster = namespace("qos", &json!({}));
    for (resources, class) in [
        (json!({}), "BestEffort"),
        (json!({"requests": amounts}), "Burstable"),
        (json!({"limits": amounts}), "Guaranteed"),
    ] {
        let created =
            cluster.dry_run(&with_container(pod("qos/app", "data"), json!({"resources": resources}))).unwrap();
        assert_eq!((init_containers(&created).len(), &created["status"]["qosClass"]), (1, &json!(class)));
        assert_eq!(created["spec"]["initContainers"][0]["resources"]["requests"]["cpu"] == "10m", class == "Burstable");
    }
    let pod_level = cluster.dry_run(&pod("qos/app", "data").with(json!({"spec": {"resources": {"limits": amounts}}})));
    assert_eq!(init_containers(&pod_level.unwrap()).len(), 1);

    let range = json!({"type": "Container", "min": amounts, "max": {"cpu": "4", "memory": "4Gi"}});
    cluster.create(&object(Kind::new("v1", "LimitRange", "limitranges"), "qos/range", json!({"limits": [range]})));
    cluster.create(&object(QUOTA, "qos/full", json!({"hard": {"limits.cpu": "250m", "limits.memory": "64Mi"}})));
    cluster.wait(QUOTA, "qos/full", "be counted", |quota| quota["status"]["used"].is_object());
    let fitting = with_container(pod("qos/app", "data"), json!({"resources": {"limits": amounts}}));
    assert_eq!(init_containers(&cluster.wait_for_injection(&fitting)).len(), 1);
    // The LimitRange would refuse a smaller request.
    let burstable = with_container(fitting, json!({"resources": {"limits": {"memory": "128Mi"}, "requests": amounts}}));
    cluster.delete(QUOTA, "qos/full");
    let requests =
        || Some(cluster.dry_run(&burstable).ok()?["spec"]["initContainers"][0]["resources"]["requests"].take());
    until("a copy of the pod's requests", requests, |requests| requests.as_ref() == Some(&amounts));
}

#[test]
fn volumes_that_cannot_be_fixed_are_skipped_with_the_reason() {
    let cluster = namespace("skips", &json!({}));
    cluster.create(&claim("skips/block", "local-path").with(json!({"spec": {"volumeMode": "Block"}})));
    cluster.create(&claim("skips/shared", "local-path").with(json!({"spec": {"accessModes": ["ReadOnlyMany"]}})));
    let read_only = json!({"metadata": {"annotations": {"storage.kubesphere.io/nfs-readonly": "true"}}});
    cluster.create(&claim("skips/export", "local-path").with(read_only));
    for (claim, reason) in [("block", "Block"), ("shared", "read-only"), ("export", "read-only")] {
        let created = cluster.dry_run(&pod("skips/app", claim)).unwrap();
        assert!(init_containers(&created).is_empty() && skipped(&created).contains(reason), "{created:#}");
    }
    shared().1.wait_for_outcome("Skipped");
    let template = json!({"volumeClaimTemplate": {"spec": cluster.get(CLAIM, "skips/data")["spec"]}});
    let long = "v".repeat(63);
    let ephemeral = pod("skips/app", "").with(json!({"spec": {"volumes": [{"name": long, "ephemeral": template}]}}));
    let created =
        cluster.dry_run(&with_container(ephemeral, json!({"volumeMounts": [{"name": long, "mountPath": "/data"}]})));
    assert!(init_containers(&created.unwrap())[0].starts_with("ownership-vol-vvv"));

    cluster.create(&claim("kube-system/data", "local-path"));
    assert!(init_containers(&cluster.dry_run(&pod("kube-system/app", "data")).unwrap()).is_empty());
}

#[test]
fn on_openshift_a_pod_gets_no_container_that_its_scc_would_reject() {
    let cluster = &shared().0;
    let range = json!({"openshift.io/sa.scc.uid-range": "1000660000/10000"});
    cluster
        .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shift", "annotations": range}}));
    cluster.create(&claim("shift/data", "local-path"));
    let under = |scc| pod("shift/app", "data").with(json!({"metadata": {"annotations": {"openshift.io/scc": scc}}}));
    cluster.wait_for_injection(&under("anyuid"));
    let created = cluster.dry_run(&under("restricted-v2")).unwrap();
    assert!(init_containers(&created).is_empty() && skipped(&created).contains("SCC restricted-v2"), "{created:#}");
}

#[test]
fn one_command_shows_that_the_webhook_is_called() {
    let probe = ["create", "--dry-run=server", "--warnings-as-errors", "-f", "manifests/examples/probe-pod.yaml"];
    assert!(shared().0.kubectl(&probe, "").unwrap_err().contains("is being called"));
}
