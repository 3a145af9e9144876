//! No two replicas in one directory, with the real StatefulSet controller.

use e2e::{
    NFS,
    client::{key, text},
    cluster::Cluster,
    objects::{CLAIM, Kind, NAMESPACE, With, claim, example, nfs_claim, object, pod},
    proxy::Proxy,
    until,
};
use serde_json::{Value, json};

use super::{shared, volumes_of};

const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet", "statefulsets");

/// Creates three replicas at once, and waits until one claim is Bound and the others are refused.
fn one_of_three_binds(cluster: &Cluster, namespace: &str, template: &Value) {
    let labels = json!({"app": "db"});
    let spec = json!({
        "replicas": 3, "podManagementPolicy": "Parallel", "serviceName": "db", "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod("db", "")["spec"].take().with(json!({"volumes": null}))},
        "volumeClaimTemplates": [template],
    });
    cluster.create(&object(STATEFUL_SET, &format!("{namespace}/db"), spec));
    let is_refused =
        |claim: &&Value| text(&claim["metadata"]["annotations"]["pvkit.dev/problem"]).starts_with("ExportShared");
    let is_bound = |claim: &&Value| claim["status"]["phase"] == "Bound";
    let has_settled = |claims: &Vec<Value>| {
        (claims.iter().filter(is_bound).count(), claims.iter().filter(is_refused).count()) == (1, 2)
    };
    until("one claim to bind", || cluster.list(CLAIM, &format!("{namespace}/"), ""), has_settled);
    cluster.catch_up();
    assert_eq!(volumes_of(cluster, namespace).len(), 1);
}

#[test]
fn of_the_replicas_that_a_class_or_a_template_leads_to_one_directory_only_one_binds() {
    let cluster = shared();
    cluster.create(&example("nfs-class").with(json!({"metadata": {"name": "one-directory"}})));
    for (namespace, template) in [("by-class", claim("data", "one-directory")), ("by-template", nfs_claim("data", &[]))]
    {
        cluster.namespace(namespace, &json!({"tier": "team"}));
        one_of_three_binds(cluster, namespace, &template);
    }
    // The advice is to ask for ReadWriteMany.
    let many = json!({"spec": {"accessModes": ["ReadWriteMany"]}});
    cluster.create(&claim("by-class/for-all", "one-directory").with(many));
    assert_eq!(cluster.bound("by-class/for-all")["spec"]["nfs"]["path"], "/exports/by-class");
}

#[test]
fn a_rival_waits_while_the_first_pv_is_under_way_and_binds_once_the_first_claim_is_gone() {
    let cluster = Cluster::with(NFS, &[]);
    let (tenant, proxy) = (cluster.tenant("team"), Proxy::start(&cluster, NFS));
    cluster.label(NAMESPACE, "team", &json!({"tier": "team"}));
    cluster.create(&example("nfs-class"));
    let _service = cluster.launch(NFS, &proxy.kubeconfig, &[]).ready();
    let pause = proxy.pause_before("POST persistentvolumes");
    let [first, second] = ["team/z", "team/a"].map(|name| tenant.create(&claim(name, "team-share")));
    assert!(tenant.refusal(&second, "ExportShared").contains("\"/exports/team\" is also used by the claim z"));
    assert_eq!(pause.reached(), 1);
    drop(pause);
    cluster.bound(&key(&first));
    tenant.delete(CLAIM, &key(&first));
    cluster.bound(&key(&second));
}
