use e2e::{
    WEBHOOK,
    client::text,
    cluster::Cluster,
    objects::{INITIALIZER, Kind, With, claim, class, example, init_containers, object, pod},
    until,
};
use serde_json::{Value, json};

use super::{judged, named, namespace, shared, skipped};

fn initializer(name: &str, matcher: Value, rule: Value) -> Value {
    let spec = json!({
        "enabled": true,
        "initContainers": [{"name": "seed", "image": "busybox", "resources": {"limits": {"cpu": 1}}}],
        "pvcMatchers": [matcher.with(json!({"name": "m"}))],
        "pvcInitializers": [json!({"pvcMatcherName": "m", "initContainerName": "seed"}).with(rule)],
    });
    object(INITIALIZER, name, spec).with(json!({"status": {}}))
}

#[test]
fn all_five_selectors_must_match_and_the_container_gets_its_variables() {
    const WORKSPACE: Kind = Kind::new("tenant.kubesphere.io/v1alpha1", "Workspace", "workspaces");
    let cluster = Cluster::with(WEBHOOK, &[]);
    let _webhook = cluster.run(WEBHOOK, &[]);
    // KubeSphere arrives after the webhook has started.
    cluster.create(&crate::manifests::stand_in_crd(WORKSPACE, "Cluster"));
    let workspace = object(WORKSPACE, "shop", json!({})).with(json!({"metadata": {"labels": {"plan": "gold"}}}));
    until("the CRD", || cluster.try_create(&workspace), Result::is_ok).unwrap();
    cluster.namespace("five", &json!({"kubesphere.io/workspace": "shop"}));
    cluster.create(&class("nfs", "example.com/nfs"));
    cluster.create(&claim("five/data", "nfs"));
    let gold = json!({"labelSelector": [{"key": "plan", "operator": "In", "values": ["gold"]}]});
    let all = json!({"pvc": named(&["data"]), "pod": named(&["app"]), "storageClass": named(&["nfs"]), "namespace": named(&["five"]), "workspace": gold});
    for part in ["pvc", "pod", "storageClass", "namespace", "workspace"] {
        let name = format!("a-{}", part.to_lowercase());
        cluster.create(&initializer(
            &name,
            all.clone().with(json!({part: named(&["other"])})),
            json!({"mountPathRoot": "/wrong"}),
        ));
    }
    cluster
        .kubectl(&["apply", "-f", "-"], &initializer("b", all, json!({"mountPathRoot": "/right/"})).to_string())
        .unwrap();
    cluster.create(&initializer("c", json!({}), json!({"mountPathRoot": "/late"})));
    assert_eq!(judged(&cluster, "c")["status"], "True");

    let labels = json!({"volume.storage.kubesphere.io/uid": "mongodb", "data.volume.storage.kubesphere.io/gid": "7"});
    let own = json!({"metadata": {"labels": labels}, "spec": {"initContainers": [{"name": "own", "image": "x"}]}});
    let app = pod("five/app", "data").with(own);
    let created =
        e2e::until("the rule b", || cluster.dry_run(&app).unwrap(), |pod| pod["spec"].to_string().contains("/right/"));
    assert_eq!(init_containers(&created), ["seed-vol-data", "own"]);
    let seed = &created["spec"]["initContainers"][0];
    assert_eq!(seed["volumeMounts"][0], json!({"name": "data", "mountPath": "/right/data"}));
    let variables = [("PVC_1_MOUNT_PATH", "/right/data"), ("PVC_1_UID", "mongodb"), ("PVC_1_GID", "7")];
    assert_eq!(seed["env"], json!(variables.map(|(name, value)| json!({"name": name, "value": value}))));

    let created = cluster.create(&pod("five/no-claim", "missing"));
    assert_eq!(created["spec"]["initContainers"][0]["volumeMounts"][0]["mountPath"], "/late/data");
    let created = cluster
        .dry_run(&pod("five/app", "missing").with(json!({"metadata": {"name": null, "generateName": "app"}})))
        .unwrap();
    assert!(skipped(&created).contains("the claim missing does not exist"), "{created:#}");
}

#[test]
fn the_schema_refuses_what_it_can() {
    let good = initializer("refused", json!({"namespace": named(&["nowhere"])}), json!({}));
    let field =
        |key, operator| json!({"pvcMatchers": [{"pod": {"fieldSelector": [{"key": key, "operator": operator}]}}]});
    for (spec, cause) in [
        (json!({"initContainers": [{"name": "a", "imagee": "x"}]}), "imagee"),
        (json!({"initContainers": [{"name": "a", "resources": {"limits": {"cpu": "lots"}}}]}), "limits.cpu"),
        (field("provisioner", "In"), "Unsupported value: \"provisioner\""),
        (field("name", "Equals"), "Unsupported value: \"Equals\""),
        (json!({"pvcInitializers": [{"pvcMatcherName": "m"}]}), "exactly one of"),
        (json!({"pvcInitializers": [{"initContainerName": "seed", "ownership": {}}]}), "exactly one of"),
        (json!({"pvcInitializers": [{"ownership": {"recursive": "Yes"}}]}), "Unsupported value: \"Yes\""),
    ] {
        let refusal = shared().0.kubectl(&["apply", "-f", "-"], &good.clone().with(json!({"spec": spec})).to_string());
        assert!(refusal.as_ref().is_err_and(|refusal| refusal.contains(cause)), "{cause}: {refusal:?}");
    }
}

#[test]
fn a_dangling_name_shows_in_kubectl_get_and_stops_no_other_rule() {
    let cluster = namespace("dangling", &json!({}));
    cluster.create(&initializer("a-dangling", json!({}), json!({"pvcMatcherName": "typo"})));
    assert_eq!(judged(cluster, "a-dangling")["status"], "False");
    let table = cluster.kubectl(&["get", "initializers", "a-dangling"], "").unwrap();
    assert!(
        ["ENABLED", "READY", "true", "False", "pvcMatchers has no \"typo\""].iter().all(|part| table.contains(part)),
        "{table}"
    );
    assert_eq!(init_containers(&cluster.create(&pod("dangling/app", "data"))), ["ownership-vol-data"]);
}

#[test]
fn the_example_with_its_own_container_is_injected() {
    let cluster = namespace("own", &json!({}));
    cluster.create(&example("own-container"));
    judged(cluster, "welcome");
    cluster.create(&claim("own/seeded", "").with(json!({"metadata": {"labels": {"seed": "welcome"}}})));
    let created = cluster.create(&pod("own/app", "seeded"));
    assert_eq!(text(&created["spec"]["initContainers"][0]["volumeMounts"][0]["mountPath"]), "/volumes/data");
}

#[test]
fn initializers_stored_under_a_laxer_crd_survive_and_an_unreadable_one_stops_no_other() {
    let cluster = Cluster::start();
    cluster.create(&crate::manifests::stand_in_crd(INITIALIZER, "Cluster"));
    let unknown = json!({"pod": {"fieldSelector": [{"key": "name", "operator": "Equals"}]}});
    until("the CRD", || cluster.try_create(&initializer("a", unknown.clone(), json!({}))), Result::is_ok).unwrap();
    let stored = cluster.create(&initializer("b", json!({}), json!({"mountPathRoot": "/b"})));

    cluster.install("manifests/overlays/volume-init-webhook");
    cluster.create(&claim("default/data", ""));
    let _webhook = cluster.run(WEBHOOK, &[]);
    assert!(text(&judged(&cluster, "a")["message"]).contains("Equals"));
    assert_eq!(judged(&cluster, "b")["status"], "True");
    assert_eq!(cluster.get(INITIALIZER, "b")["spec"], stored["spec"]);
    let created = cluster.wait_for_injection(&pod("default/app", "data"));
    assert_eq!(created["spec"]["initContainers"][0]["volumeMounts"][0]["mountPath"], "/b/data");
}
