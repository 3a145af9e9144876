//! The annotations and reasons that users rely on, spelled out, through the life of one PV.

use e2e::{
    NFS,
    client::{name, text},
    cluster::Cluster,
    objects::{CLAIM, NAMESPACE, VOLUME, With, claim, export_move, nfs_claim, nfs_volume},
    proxy::{Fault, Proxy},
};
use serde_json::{Value, json};

use super::{delete_bound, shared};

fn noted<'a>(object: &'a Value, annotation: &str) -> &'a str {
    text(&object["metadata"]["annotations"][annotation])
}

fn annotated(object: Value, annotations: &Value) -> Value {
    object.with(json!({"metadata": {"annotations": annotations}}))
}

#[test]
fn each_annotation_has_its_effect_and_each_failed_write_its_warning() {
    let cluster = Cluster::with(NFS, &[]);
    cluster.grant_any_export();
    let tenant = cluster.tenant("a");
    let proxy = Proxy::start(&cluster, NFS);
    let _service = cluster.launch(NFS, &proxy.kubeconfig, &[]).ready();
    let annotations = json!({
        "storage.kubesphere.io/nfs-static-provision": "true",
        "storage.kubesphere.io/nfs-server": "nas.example.com",
        "storage.kubesphere.io/nfs-path": "/old/data",
        "storage.kubesphere.io/nfs-readonly": "true",
        "storage.kubesphere.io/mount-options": "hard",
        "storage.kubesphere.io/reclaim-policy": "Retain",
        "storage.kubesphere.io/pv-name": "chosen",
    });
    let asking = annotated(claim("a/data", "nfs-static"), &annotations);

    let data = tenant.create(&asking);
    let volume = cluster.bound("a/data");
    let spec = &volume["spec"];
    assert_eq!(spec["nfs"], json!({"server": "nas.example.com", "path": "/old/data", "readOnly": true}));
    assert_eq!(spec["mountOptions"], json!(["hard", "ro"]));
    assert_eq!((name(&volume), text(&spec["persistentVolumeReclaimPolicy"])), ("chosen", "Retain"));
    assert_eq!(noted(&volume, "pvkit.dev/namespace-uid"), cluster.get(NAMESPACE, "a")["metadata"]["uid"]);
    assert!(noted(&volume, "pvkit.dev/applied").contains("hard"), "{volume:#}");

    tenant.annotate(CLAIM, "a/data", "storage.kubesphere.io/nfs-path", "/other");
    tenant.wait(CLAIM, "a/data", "show its problem and its real export", |claim| {
        noted(claim, "pvkit.dev/problem").contains("ExportChanged")
            && noted(claim, "pvkit.dev/bound-export").contains("/old/data")
    });
    tenant.annotate(CLAIM, "a/data", "storage.kubesphere.io/nfs-path", "/old/data");
    cluster.catch_up();

    proxy.spoil_next("PATCH persistentvolumes", Fault::Status(500));
    tenant.annotate(CLAIM, "a/data", "pvkit.dev/hand-over-to", "a/heir");
    tenant.event(&data, "UpdatePVFailed");
    cluster.wait(VOLUME, "chosen", "be promised", |volume| noted(volume, "pvkit.dev/hand-over-to") == "a/heir");
    delete_bound(&cluster, &tenant, "a/data");
    cluster.catch_up();

    // The PV names its previous owner only until the hand-over is final.
    let pause = proxy.pause_after("PATCH persistentvolumes");
    tenant.create(&asking.with(json!({"metadata": {"name": "heir"}})));
    pause.reached();
    assert!(noted(&cluster.get(VOLUME, "chosen"), "pvkit.dev/previous-owner").contains("a/data"));
    drop(pause);
    cluster.bound("a/heir");

    cluster.create(&export_move("move", ("nas.example.com", "/old"), ("nas.example.com", "/new")));
    let moved = cluster.wait(VOLUME, "chosen", "be moved", |volume| !noted(volume, "pvkit.dev/moved").is_empty());
    let uid = text(&moved["metadata"]["uid"]);
    tenant.wait(CLAIM, "a/heir", "be woken", |claim| noted(claim, "pvkit.dev/woken-for").starts_with(uid));

    tenant.create(&annotated(nfs_claim("a/brief", &[]), &json!({"pvkit.dev/retain-for": "0s"})));
    let volume = cluster.bound("a/brief");
    assert_eq!(volume["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    let backup = tenant.get(CLAIM, "a/brief");
    proxy.spoil_next("DELETE persistentvolumes", Fault::Status(500));
    tenant.delete(CLAIM, "a/brief");
    cluster.event(&volume, "DeletePVFailed");
    cluster.wait(VOLUME, name(&volume), "be gone", Value::is_null);

    // The service itself names the PV of a claim that a backup tool restored without it.
    cluster.bound("a/heir");
    cluster.catch_up();
    proxy.spoil_next("PATCH persistentvolumeclaims", Fault::Status(500));
    let lacking = json!({"metadata": {"resourceVersion": null}, "spec": {"volumeName": null}});
    tenant.event(&tenant.create(&backup.with(lacking)), "UpdateVolumeNameFailed");
    cluster.bound("a/brief");
}

#[test]
fn only_a_retained_pv_is_handed_over_and_a_reclaimable_one_comes_back() {
    let (cluster, tenant) = (shared(), shared().tenant("names"));
    let gift = tenant.create(&nfs_claim("names/gift", &[("hand-over-to", "names/heir")]));
    assert!(tenant.refusal(&gift, "HandOverRefused").contains("Retain"));

    let spec = json!({"persistentVolumeReclaimPolicy": "Retain", "claimRef": {"namespace": "names", "name": "plain"}});
    let volume = nfs_volume("names-plain", "").with(json!({"spec": spec}));
    cluster.create(&annotated(volume, &json!({"pvkit.dev/reclaimable": "true"})));
    cluster.let_kubernetes_catch_up();
    tenant.create(&claim("names/plain", ""));
    delete_bound(cluster, &tenant, "names/plain");
    tenant.event(&tenant.create(&claim("names/plain", "")), "PVReclaimed");
    assert_eq!(name(&cluster.bound("names/plain")), "names-plain");
}
