use e2e::{
    NFS,
    client::{key, name, text},
    cluster::Cluster,
    objects::{CLAIM, VOLUME, With, annotation, claim, class, nfs_claim, nfs_volume},
    proxy::Proxy,
    until,
};
use serde_json::{Value, json};

use super::{RETAIN, shared, volumes_of};

#[test]
fn an_annotated_claim_is_bound_without_a_resync_and_its_pv_goes_with_it() {
    let (cluster, tenant) = (shared(), shared().tenant("bind"));
    assert_eq!(tenant.try_create(&nfs_volume("own", "")).unwrap_err().0, 403);
    let options = [("mount-options", r#"["nfsvers=4.1","hard","noatime"]"#), ("nfs-readonly", " Yes ")];
    for (claim, class) in [("bind/empty", json!("")), ("bind/unset", Value::Null), ("bind/own", json!("nfs-static"))] {
        let created = tenant.create(&nfs_claim(claim, &options).with(json!({"spec": {"storageClassName": class}})));
        let (volume, uid) = (cluster.bound(claim), &created["metadata"]["uid"]);
        assert_eq!(name(&volume), format!("pvc-{}", text(uid)));
        assert_eq!(volume["spec"]["claimRef"]["uid"], *uid);
        assert_eq!(
            volume["spec"]["nfs"],
            json!({"server": "nas.example.com", "path": format!("/exports/{claim}"), "readOnly": true})
        );
        assert_eq!(volume["spec"]["mountOptions"], json!(["nfsvers=4.1", "hard", "noatime", "ro"]));
        for reason in ["PVCreated", "VolumeNameUpdated"] {
            assert_eq!(tenant.event(&created, reason)["source"]["component"], "nfs-pv-static-provisioner");
        }
        tenant.delete(CLAIM, claim);
        cluster.wait(VOLUME, name(&volume), "be gone", Value::is_null);
    }
}

#[test]
fn a_mistake_gets_one_warning_and_is_mended_on_the_same_claim() {
    let (cluster, tenant) = (shared(), shared().tenant("mend"));
    let mistakes = [
        ("nfs-path", "exports/a", "CreatePVFailed", "must be an absolute path", "/exports/a"),
        ("nfs-server", "nas:/a", "ParsePVFailed", "Give only the host", "nas"),
        ("reclaim-policy", "Recycle", "UnsafeValue", "wipe", "delete"),
        ("mount-options", "bind", "UnsafeValue", "not an allowed", "hard"),
    ];
    for (index, (field, bad, reason, words, good)) in mistakes.into_iter().enumerate() {
        let claim = tenant.create(&nfs_claim(&format!("mend/c{index}"), &[(field, bad)]));
        let message = tenant.refusal(&claim, reason);
        assert!([field, bad, words].iter().all(|part| message.contains(part)), "{message}");
        tenant.label(CLAIM, &key(&claim), &json!({"unrelated": "change"}));
        cluster.catch_up();
        assert_eq!((tenant.events(&claim, reason).len(), volumes_of(cluster, "mend").len()), (1, index));

        tenant.annotate(CLAIM, &key(&claim), &annotation(field), good);
        cluster.bound(&key(&claim));
        tenant.wait(CLAIM, &key(&claim), "lose its problem", |claim| {
            claim["metadata"]["annotations"][annotation("problem")].is_null()
        });
    }
}

#[test]
fn a_time_that_no_parser_holds_in_a_claims_metadata_stops_nothing() {
    let (cluster, tenant) = (shared(), shared().tenant("future"));
    tenant.create(&nfs_claim("future/data", &[("nfs-path", "relative")]));
    let mut fields = tenant.get(CLAIM, "future/data")["metadata"]["managedFields"].take();
    for entry in fields.as_array_mut().unwrap() {
        entry["time"] = "9999-12-31T23:59:59Z".into();
    }
    // The API server drops a change of these times alone. The label is another manager's, so the tenant keeps its time.
    let edit = json!({"metadata": {"managedFields": fields, "labels": {"edited": "yes"}}});
    let stored = tenant.managing_as("other").patch(CLAIM, "future/data", &edit);
    assert!(stored.to_string().contains("9999-12-31"));
    tenant.managing_as("other").annotate(CLAIM, "future/data", &annotation("nfs-path"), "/future");
    cluster.bound("future/data");
}

#[test]
fn a_claim_that_names_its_pv_is_bound_without_a_resync() {
    let (cluster, tenant) = (shared(), shared().tenant("named"));
    tenant.create(&nfs_claim("named/a", &[("pv-name", "by-annotation")]));
    tenant.create(&nfs_claim("named/b", &[]).with(json!({"spec": {"volumeName": "by-spec"}})));
    assert_eq!(name(&cluster.bound("named/a")), "by-annotation");
    assert_eq!(name(&cluster.bound("named/b")), "by-spec");
}

#[test]
fn naming_a_strangers_pv_changes_nothing_and_reveals_nothing() {
    let (cluster, victim, tenant) = (shared(), shared().tenant("victim"), shared().tenant("stranger"));
    victim.create(&nfs_claim("victim/data", &[RETAIN, ("pv-name", "taken-a")]));
    cluster.create(&nfs_volume("taken-b", "other"));
    victim.create(&claim("victim/waits", "").with(json!({"spec": {"volumeName": "taken-c"}})));
    let before = [cluster.bound("victim/data"), cluster.wait_for_phase(VOLUME, "taken-b", "Available"), Value::Null];
    for (volume, before) in ["taken-a", "taken-b", "taken-c"].into_iter().zip(before) {
        let claim = tenant
            .create(&nfs_claim(&format!("stranger/{volume}"), &[("pv-name", volume), ("reclaim-policy", "Delete")]));
        assert_eq!(
            tenant.refusal(&claim, "VolumeUnavailable"),
            format!(
                "VolumeUnavailable: storage.kubesphere.io/pv-name: \"{volume}\" is not available to this claim. \
                 Change or remove the annotation, or ask for a hand-over."
            )
        );
        assert_eq!(cluster.get(VOLUME, volume), before);
    }
    victim.delete(CLAIM, "victim/waits");
    assert_eq!(name(&cluster.bound("stranger/taken-c")), "taken-c");
}

#[test]
fn replicas_get_a_folder_each_and_a_shared_one_gets_a_warning() {
    let (cluster, tenant) = (shared(), shared().tenant("replicas"));
    let create = |claim: &str, path| tenant.create(&nfs_claim(&format!("replicas/{claim}"), &[("nfs-path", path)]));
    let apart = ["data-db-0", "data-db-1"].map(|claim| create(claim, "/{namespace}/{ordinal}"));
    assert_eq!(cluster.bound("replicas/data-db-1")["spec"]["nfs"]["path"], "/replicas/1");
    let second = create("other", "/replicas/1/");
    assert!(text(&tenant.event(&second, "ExportShared")["message"]).contains("data-db-1"));
    cluster.bound("replicas/other");
    assert!(apart.iter().all(|claim| tenant.events(claim, "ExportShared").is_empty()));
}

#[test]
fn a_claim_of_another_class_or_bound_elsewhere_is_told_the_fix() {
    let cluster = &Cluster::with(NFS, &[]);
    cluster.grant_any_export();
    let (tenant, proxy) = (cluster.tenant("elsewhere"), Proxy::start(cluster, NFS));
    let _service = cluster.launch(NFS, &proxy.kubeconfig, &[]).ready();
    cluster.create(&class("fast", "example.com/csi"));
    let classed =
        tenant.create(&nfs_claim("elsewhere/classed", &[]).with(json!({"spec": {"storageClassName": "fast"}})));
    assert!(tenant.refusal(&classed, "WrongStorageClass").contains("storageClassName: nfs-static"));

    // Kubernetes binds the claim to another PV before the service's own PV is created.
    cluster.create(
        &nfs_volume("snatcher", "").with(json!({"spec": {"claimRef": {"namespace": "elsewhere", "name": "snatched"}}})),
    );
    cluster.let_kubernetes_catch_up();
    let pause = proxy.pause_before("POST persistentvolumes");
    let snatched =
        tenant.create(&nfs_claim("elsewhere/snatched", &[RETAIN]).with(json!({"spec": {"storageClassName": ""}})));
    cluster.bound("elsewhere/snatched");
    drop(pause);
    assert!(tenant.refusal(&snatched, "BoundElsewhere").contains("storageClassName: nfs-static"));
    cluster.catch_up();
    until("our PV to go", || volumes_of(cluster, "elsewhere"), |volumes| volumes.iter().map(name).eq(["snatcher"]));
}
