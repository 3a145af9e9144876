use e2e::{
    client::{name, text},
    objects::{CLAIM, Kind, NAMESPACE, POD, With, annotation, claim, example, object, pod},
};
use serde_json::{Value, json};

use super::{delete_bound, release, shared, volumes_of};

const CLASS: Kind = Kind::new("storage.k8s.io/v1", "StorageClass", "storageclasses");

fn class(name: &str, change: Value) -> Value {
    example("nfs-class").with(json!({"metadata": {"name": name}})).with(change)
}

#[test]
fn a_plain_claim_gets_its_classs_export_grows_and_gets_its_pv_back() {
    let (cluster, tenant) = (shared(), shared().tenant("classy"));
    cluster.create(&example("nfs-class"));
    let data = claim("classy/data", "team-share");
    assert!(tenant.refusal(&tenant.create(&data), "ExportNotGranted").contains("namespaceSelector"));

    cluster.label(NAMESPACE, "classy", &json!({"tier": "team"}));
    let volume = cluster.bound("classy/data");
    assert_eq!(volume["spec"]["nfs"], json!({"server": "nas.example.com", "path": "/exports/classy"}));
    assert_eq!(volume["spec"]["mountOptions"], json!(["nfsvers=4.1", "nosuid", "nodev"]));
    tenant.patch(CLAIM, "classy/data", &json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    tenant.wait(CLAIM, "classy/data", "grow", |claim| claim["status"]["capacity"]["storage"] == "2Gi");

    delete_bound(cluster, &tenant, "classy/data");
    assert_eq!(name(&release(cluster, &tenant, &data)), name(&volume));
}

#[test]
fn a_tenant_cannot_overrule_a_class_and_a_mistyped_class_says_so() {
    let (cluster, tenant) = (shared(), shared().tenant("overrule"));
    let mistyped = cluster.create(&class("vendor", json!({"parameters": {"readonly": "true"}})));
    assert!(text(&cluster.event(&mistyped, "InvalidStorageClass")["message"]).contains("readOnly"));
    let waiting = tenant.create(&claim("overrule/data", "vendor"));
    assert!(tenant.refusal(&waiting, "InvalidStorageClass").contains("\"readonly\" is no parameter"));

    cluster.delete(CLASS, "vendor");
    let parameters = json!({"readOnly": "true", "namespaceSelector": null});
    cluster.create(&class(
        "vendor",
        json!({"parameters": parameters, "mountOptions": ["remoteports=dns", "spread_reads"]}),
    ));
    assert_eq!(
        cluster.bound("overrule/data")["spec"]["mountOptions"],
        json!(["ro", "remoteports=dns", "spread_reads"])
    );

    for (field, value) in [("nfs-server", "other"), ("nfs-path", "/"), ("mount-options", "rw"), ("nfs-readonly", "no")]
    {
        let annotated = json!({"metadata": {"annotations": {annotation(field): value}}});
        let claim = tenant.create(&claim(&format!("overrule/{field}"), "vendor").with(annotated));
        assert!(tenant.refusal(&claim, "FixedByStorageClass").contains(field));
    }
    assert_eq!(volumes_of(cluster, "overrule").len(), 1);
}

#[test]
fn a_class_waits_for_the_first_consumer_and_serves_a_stateful_set() {
    let (cluster, tenant) = (shared(), shared().tenant("late"));
    let parameters = json!({"path": "/{namespace}/{claim}", "namespaceSelector": null});
    cluster.create(&class("late", json!({"parameters": parameters, "volumeBindingMode": "WaitForFirstConsumer"})));
    tenant.create(&claim("late/unused", "late"));

    cluster.node("late", &json!({}));
    let labels = json!({"app": "db"});
    let spec = json!({
        "replicas": 2, "podManagementPolicy": "Parallel", "serviceName": "db", "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod("db", "")["spec"].take().with(json!({"volumes": null}))},
        "volumeClaimTemplates": [claim("data", "late")],
    });
    cluster.create(&object(Kind::new("apps/v1", "StatefulSet", "statefulsets"), "late/db", spec));
    for replica in ["db-0", "db-1"] {
        let claim = format!("late/data-{replica}");
        assert_eq!(cluster.bound(&claim)["spec"]["nfs"]["path"], format!("/{claim}"));
        cluster.wait(POD, &format!("late/{replica}"), "be scheduled", |pod| pod["spec"]["nodeName"].is_string());
    }
    cluster.catch_up();
    assert_eq!(volumes_of(cluster, "late").len(), 2);
}
