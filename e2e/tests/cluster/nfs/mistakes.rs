use e2e::{
    client::{name, text},
    objects::{CLAIM, VOLUME, With, annotation, claim, nfs_claim, nfs_volume},
};
use serde_json::json;

use super::{WEBHOOKS, shared, volumes_of, webhook_that_is_down};

#[test]
fn what_a_claim_asks_for_in_vain_is_refused_or_warned_of() {
    let (cluster, tenant) = (shared(), shared().tenant("vain"));
    let source = json!({"kind": "PersistentVolumeClaim", "name": "other"});
    let beta = json!({"metadata": {"annotations": {"volume.beta.kubernetes.io/mount-options": "ro"}}});
    for (claim, reason, words) in [
        (nfs_claim("vain/near", &[("nfs-read-only", "true")]), "UnknownAnnotation", "nfs-readonly"),
        (claim("vain/bare", "nfs-static"), "NoExportNamed", "nfs-server"),
        (nfs_claim("vain/clone", &[]).with(json!({"spec": {"dataSource": source}})), "UnsupportedClaim", "dataSource"),
        (
            nfs_claim("vain/ref", &[]).with(json!({"spec": {"dataSourceRef": source}})),
            "UnsupportedClaim",
            "dataSourceRef",
        ),
        (nfs_claim("vain/beta", &[]).with(beta), "UnsupportedClaim", "storage.kubesphere.io/mount-options"),
    ] {
        assert!(tenant.refusal(&tenant.create(&claim), reason).contains(words), "{claim}");
    }
    assert_eq!(volumes_of(cluster, "vain").len(), 0);

    let fstab = nfs_claim(
        "vain/fstab",
        &[("mount-options", "defaults,auto,nouser,nofail,hard"), ("nfs-path", "/My Share/共有")],
    );
    tenant.create(&fstab.with(json!({"spec": {"selector": {"matchLabels": {"a": "b"}}}})));
    let volume = cluster.bound("vain/fstab");
    assert_eq!(volume["spec"]["mountOptions"], json!(["hard"]));
    let late = tenant.annotate(CLAIM, "vain/fstab", &annotation("nfs-read-only"), "true");
    assert!(tenant.refusal(&late, "UnknownAnnotation").contains("stays bound"));
    assert_eq!(cluster.bound("vain/fstab"), volume);

    cluster.annotate(VOLUME, name(&volume), &annotation("retain-for"), "a week");
    assert!(text(&cluster.event(&volume, "AnnotationIgnored")["message"]).contains("not a duration"));
    let mark = json!({"metadata": {"annotations": {annotation("reclaimable"): "ture"}}});
    let by_hand = cluster.create(&nfs_volume("vain", "vain").with(mark));
    assert!(text(&cluster.event(&by_hand, "AnnotationIgnored")["message"]).contains("not a boolean"));
}

#[test]
fn a_resize_that_cannot_be_finished_is_told() {
    let (cluster, tenant) = (shared(), shared().tenant("stuck"));
    let claim = tenant.create(&nfs_claim("stuck/data", &[]));
    cluster.bound("stuck/data");
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims/status"]}]);
    cluster.create(&webhook_that_is_down("stuck", &rules, "request.namespace == 'stuck'"));
    let probe = format!("{}/status?dryRun=All", CLAIM.path("stuck/data"));
    e2e::until("the webhook to count", || cluster.call("PATCH", &probe, &json!({})).err(), Option::is_some);

    tenant.patch(CLAIM, "stuck/data", &json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    assert!(text(&tenant.event(&claim, "UpdateClaimFailed")["message"]).contains("no-such-service"));
    cluster.delete(WEBHOOKS, "stuck");
    tenant.wait(CLAIM, "stuck/data", "grow", |claim| claim["status"]["capacity"]["storage"] == "2Gi");
}

/// Kubernetes' own first write to a claim would fail, with the Warning `ProvisioningFailed`, if ours came before it.
#[test]
fn a_refusal_is_written_after_kubernetes_has_named_the_provisioner() {
    // Other tests put PVCs into the shared cluster that the observer cannot read.
    let cluster = e2e::cluster::Cluster::with(e2e::NFS, &[]);
    let _service = cluster.run(e2e::NFS, &[]);
    let (tenant, (sender, versions)) = (cluster.tenant("in-turn"), std::sync::mpsc::channel());
    let _watch = cluster.observe(e2e::objects::CLAIM, move |claim, _| {
        let annotations = &claim["metadata"]["annotations"];
        if claim["metadata"]["namespace"] == "in-turn" && annotations["pvkit.dev/problem"].is_string() {
            drop(sender.send(annotations.clone()));
        }
    });
    for number in 0..10 {
        let claim = tenant.create(&nfs_claim(&format!("in-turn/c{number}"), &[("nfs-path", "/{claim-name}")]));
        assert!(tenant.refusal(&claim, "ParsePVFailed").contains("Write {namespace} or {claim}"));
        let refused = e2e::until("the watch", || versions.try_recv().ok(), Option::is_some).unwrap();
        assert!(refused["volume.kubernetes.io/storage-provisioner"].is_string(), "{refused}");
        assert_eq!(tenant.events(&claim, "ProvisioningFailed").len(), 0);
    }
}
