use e2e::{
    NFS,
    client::{name, text},
    cluster::Cluster,
    local::{local_volume, retained},
    objects::{CLAIM, NAMESPACE, VOLUME, With, annotation, claim, nfs_claim, nfs_volume},
    proxy::Proxy,
    until,
};
use serde_json::{Value, json};

use super::{RETAIN, delete_bound, release, shared, volumes_of};

fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

#[test]
fn the_same_claim_gets_its_pv_back_if_it_fits_and_another_export_gets_a_new_one() {
    let (cluster, tenant) = (shared(), shared().tenant("again"));
    let first = release(cluster, &tenant, &nfs_claim("again/data", &[RETAIN]));
    let large = nfs_claim("again/data", &[]).with(json!({"spec": {"resources": {"requests": {"storage": "1025Mi"}}}}));
    assert!(tenant.refusal(&tenant.create(&large), "ReclaimRefused").contains("at most 1Gi"));
    tenant.delete(CLAIM, "again/data");

    let respelled =
        nfs_claim("again/data", &[("nfs-server", "NAS.example.com."), ("nfs-path", "/exports//again/data/")]);
    assert_eq!(uid(&release(cluster, &tenant, &respelled)), uid(&first));
    assert_eq!(volumes_of(cluster, "again").len(), 1);

    tenant.create(&nfs_claim("again/data", &[("nfs-path", "/other")]));
    assert_ne!(uid(&cluster.bound("again/data")), uid(&first));
    assert_eq!(cluster.get(VOLUME, name(&first))["status"]["phase"], "Released");
}

#[test]
fn a_namespace_that_was_made_again_is_another_tenant() {
    let cluster = shared();
    let first = release(cluster, &cluster.tenant("reborn"), &nfs_claim("reborn/data", &[RETAIN]));
    cluster.delete(NAMESPACE, "reborn");
    cluster.tenant("reborn").create(&nfs_claim("reborn/data", &[]));
    assert_ne!(uid(&cluster.bound("reborn/data")), uid(&first));
    assert_eq!(cluster.get(VOLUME, name(&first)), first);
}

#[test]
fn a_hand_over_is_for_one_claim_and_for_once() {
    let (cluster, giver, heir) = (shared(), shared().tenant("giver"), shared().tenant("heir"));
    giver.create(&nfs_claim("giver/data", &[RETAIN]));
    let volume = name(&cluster.bound("giver/data")).to_owned();
    giver.annotate(CLAIM, "giver/data", &annotation("hand-over-to"), "heir/data");
    let grant = |volume: &Value| volume["metadata"]["annotations"][annotation("hand-over-to")].clone();
    cluster.wait(VOLUME, &volume, "carry the grant", |volume| grant(volume) == "heir/data");
    delete_bound(cluster, &giver, "giver/data");

    let naming = |key: &str| claim(key, "nfs-static").with(json!({"spec": {"volumeName": volume}}));
    let message = heir.refusal(&heir.create(&naming("heir/other")), "VolumeUnavailable");
    assert!(!message.contains("giver") && !message.contains("heir/data"), "{message}");
    assert!(giver.refusal(&giver.create(&nfs_claim("giver/data", &[])), "ReclaimRefused").contains("promised"));
    giver.delete(CLAIM, "giver/data");

    let taken = release(cluster, &heir, &naming("heir/data"));
    assert_eq!((name(&taken), grant(&taken)), (&*volume, Value::Null));

    cluster.annotate(VOLUME, &volume, &annotation("hand-over-to"), "giver/back");
    let back = giver.create(&nfs_claim("giver/back", &[("pv-name", &volume), ("nfs-path", "/exports/giver/data")]));
    assert_eq!(name(&cluster.bound("giver/back")), volume);
    giver.event(&back, "PVHandedOver");
}

#[test]
fn a_hand_written_pv_that_is_reclaimable_serves_plain_claims() {
    let (cluster, tenant) = (shared(), shared().tenant("plain"));
    for (volume, reserved) in [("plain-a", json!({"namespace": "plain", "name": "plain-a"})), ("plain-b", Value::Null)]
    {
        let marks = json!({annotation("reclaimable"): "true", annotation("retain-for"): "0s"});
        cluster.create(
            &nfs_volume(volume, volume)
                .with(json!({"metadata": {"annotations": marks}, "spec": {"claimRef": reserved}})),
        );
        cluster.let_kubernetes_catch_up();
        for _ in 0..2 {
            assert_eq!(name(&release(cluster, &tenant, &claim(&format!("plain/{volume}"), volume))), volume);
        }
    }
    cluster.annotate(VOLUME, "plain-b", &annotation("hand-over-to"), "plain-heir/data");
    cluster
        .tenant("plain-heir")
        .create(&claim("plain-heir/data", "plain-b").with(json!({"spec": {"volumeName": "plain-b"}})));
    assert_eq!(name(&cluster.bound("plain-heir/data")), "plain-b");
}

#[test]
fn a_pvc_that_took_a_spare_disk_is_told_where_its_data_is_and_how_to_get_it() {
    let cluster = Cluster::with(NFS, &[]);
    let (service, tenant, plain) = (cluster.run(NFS, &[]), cluster.tenant("db"), claim("db/data", "local"));
    let disk = |path| {
        let mark = json!({"metadata": {"annotations": {annotation("reclaimable"): "true"}}});
        let volume = cluster.create(&retained(local_volume("node01", path)).with(mark));
        cluster.wait_for_phase(VOLUME, name(&volume), "Available")
    };
    let old = disk("old");
    release(&cluster, &tenant, &plain);

    // With the service down, Kubernetes wins the race for certain.
    drop(service);
    let spare = disk("spare");
    let late = tenant.create(&plain);
    assert_eq!(name(&cluster.bound("db/data")), name(&spare));
    let _service = cluster.run(NFS, &[]);
    let warning = tenant.event(&late, "BoundElsewhere");
    assert!(text(&warning["message"]).contains(&format!("again with volumeName: {}.", name(&old))), "{warning}");

    tenant.delete(CLAIM, "db/data");
    cluster.wait_for_phase(VOLUME, name(&spare), "Released");
    tenant.create(&plain.with(json!({"spec": {"volumeName": name(&old)}})));
    assert_eq!(name(&cluster.bound("db/data")), name(&old));
}

#[test]
fn a_claim_is_woken_again_if_kubernetes_gave_up_its_bind() {
    let cluster = Cluster::with(NFS, &[]);
    cluster.grant_any_export();
    let (manager, proxy) = (Proxy::for_controller_manager(&cluster), Proxy::start(&cluster, NFS));
    let _service = cluster.launch(NFS, &proxy.kubeconfig, &[]).ready();
    let tenant = cluster.tenant("slow");
    let volume = release(&cluster, &tenant, &nfs_claim("slow/data", &[RETAIN]));

    // Kubernetes looks at the claim before the swap, so that only a wake can make it look again.
    let swap = proxy.pause_before("PATCH persistentvolumes");
    let claim = tenant.create(&nfs_claim("slow/data", &[]).with(json!({"spec": {"volumeName": name(&volume)}})));
    cluster.event(&claim, "FailedBinding");

    // It marks the PV Bound, and does not hear the reply. So the bind after the first wake marks it again, from the
    // old version, and ends in a conflict.
    let pause = manager.pause_after("PUT persistentvolumes/status");
    drop(swap);
    until("the write that conflicts", || pause.reached(), |writes| *writes >= 2);
    assert_eq!(cluster.get(CLAIM, "slow/data")["status"]["phase"], "Pending");
    drop(pause);

    assert_eq!(uid(&cluster.bound("slow/data")), uid(&volume));
}

#[test]
fn only_a_pv_with_an_expiry_expires() {
    let (cluster, tenant) = (shared(), shared().tenant("expiry"));
    let forever = release(cluster, &tenant, &nfs_claim("expiry/forever", &[RETAIN]));
    let long = release(cluster, &tenant, &nfs_claim("expiry/long", &[RETAIN, ("retain-for", "7d")]));
    tenant.create(&nfs_claim("expiry/short", &[("retain-for", "2s")]));
    let short = cluster.bound("expiry/short");
    tenant.delete(CLAIM, "expiry/short");
    assert!(text(&cluster.event(&short, "PVDeleted")["message"]).contains("retain-for has passed"));
    cluster.wait(VOLUME, name(&short), "be gone", Value::is_null);
    for kept in [forever, long] {
        assert_eq!(cluster.get(VOLUME, name(&kept)), kept);
    }
}

#[test]
fn a_pv_whose_new_claim_is_bound_elsewhere_goes_back_to_released() {
    let cluster = Cluster::with(NFS, &[]);
    cluster.grant_any_export();
    let (tenant, proxy) = (cluster.tenant("jilted"), Proxy::start(&cluster, NFS));
    let _service = cluster.launch(NFS, &proxy.kubeconfig, &[]).ready();
    let of_no_class = |more| nfs_claim("jilted/data", more).with(json!({"spec": {"storageClassName": ""}}));
    let before = release(&cluster, &tenant, &of_no_class(&[RETAIN]));
    cluster.annotate(VOLUME, name(&before), "pv.kubernetes.io/bound-by-controller", "yes");
    cluster.create(&nfs_volume("rival", "").with(json!({"spec": {"accessModes": ["ReadWriteMany"]}})));
    cluster.catch_up();

    // The claim goes to the rival between the service's last look and its swap.
    let pause = proxy.pause_before("PATCH persistentvolumes");
    let claim = tenant.create(&of_no_class(&[("reclaim-policy", "Delete"), ("mount-options", "soft")]));
    pause.reached();
    cluster.patch(VOLUME, "rival", &json!({"spec": {"accessModes": ["ReadWriteOnce"]}}));
    cluster.let_kubernetes_catch_up();
    tenant.patch(CLAIM, "jilted/data", &json!({"spec": {"volumeName": "rival"}}));
    cluster.finish_bind("jilted/data", "rival");
    cluster.bound("jilted/data");
    drop(pause);

    cluster.event(&before, "PVReleased");
    tenant.refusal(&claim, "BoundElsewhere");
    let after = cluster.wait_for_phase(VOLUME, name(&before), "Released");
    assert_eq!(
        (&after["spec"], &after["metadata"]["annotations"]),
        (&before["spec"], &before["metadata"]["annotations"])
    );
}
