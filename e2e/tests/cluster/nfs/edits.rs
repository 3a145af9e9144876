use e2e::{
    client::{name, text},
    objects::{CLAIM, VOLUME, annotation, nfs_claim},
};
use serde_json::{Value, json};

use super::{RETAIN, delete_bound, shared, volumes_of};

#[test]
fn edits_reach_the_pv_but_a_bad_or_unchanged_value_does_not() {
    let (cluster, tenant) = (shared(), shared().tenant("edit"));
    let claim = tenant.create(&nfs_claim("edit/data", &[("nfs-readonly", "true"), ("mount-options", "hard")]));
    let volume = name(&cluster.bound("edit/data")).to_owned();
    let edit = |field, value: &str| tenant.annotate(CLAIM, "edit/data", &annotation(field), value);
    let spec =
        |field: &str, value: Value| cluster.wait(VOLUME, &volume, "follow", |volume| volume["spec"][field] == value);

    edit("reclaim-policy", "retain");
    spec("persistentVolumeReclaimPolicy", json!("Retain"));
    assert!(text(&tenant.event(&claim, "PVUpdated")["message"]).contains("reclaim policy Retain"));
    edit("mount-options", "soft,timeo=30");
    spec("mountOptions", json!(["soft", "timeo=30", "ro"]));
    edit("mount-options", "rw");
    assert!(tenant.refusal(&claim, "MountOptionConflict").contains("read-only"));
    spec("mountOptions", json!(["soft", "timeo=30", "ro"]));

    let own = json!({"persistentVolumeReclaimPolicy": "Delete", "mountOptions": ["ro", "nconnect=4"]});
    let set = cluster.patch(VOLUME, &volume, &json!({"spec": own}));
    edit("reclaim-policy", " RETAIN ");
    edit("mount-options", r#"["timeo=30", "soft"]"#);
    cluster.catch_up();
    assert_eq!(cluster.get(VOLUME, &volume), set);
}

#[test]
fn a_claim_of_our_class_grows() {
    let (cluster, tenant) = (shared(), shared().tenant("grow"));
    tenant.create(&nfs_claim("grow/data", &[]));
    cluster.bound("grow/data");
    tenant.patch(CLAIM, "grow/data", &json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}}));
    tenant.wait(CLAIM, "grow/data", "grow", |claim| claim["status"]["capacity"]["storage"] == "5Gi");
    assert_eq!(cluster.bound("grow/data")["spec"]["capacity"]["storage"], "5Gi");
}

#[test]
fn a_changed_path_gets_a_warning_and_a_lost_claim_still_gets_its_old_export() {
    let (cluster, tenant) = (shared(), shared().tenant("lost"));
    let claim = tenant.create(&nfs_claim("lost/data", &[RETAIN]));
    let first = cluster.bound("lost/data");
    tenant.annotate(CLAIM, "lost/data", &annotation("nfs-path"), "/somewhere/else");
    assert!(tenant.refusal(&claim, "ExportChanged").contains("To move"));

    cluster.call("DELETE", &VOLUME.path(name(&first)), &Value::Null).unwrap();
    cluster.patch(VOLUME, name(&first), &json!({"metadata": {"finalizers": null}}));
    tenant.event(&claim, "PVRecovered");
    let second = cluster.bound("lost/data");
    assert_ne!(second["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(second["spec"]["nfs"], first["spec"]["nfs"]);
    cluster.catch_up();
    assert_eq!((volumes_of(cluster, "lost").len(), tenant.events(&claim, "ExportChanged").len()), (1, 1));
}

#[test]
fn a_claim_restored_from_a_backup_gets_exactly_one_pv() {
    let (cluster, tenant) = (shared(), shared().tenant("restore"));
    for (count, (claim, policy, keep_name)) in
        [("restore/a", "Retain", true), ("restore/b", "Delete", true), ("restore/c", "Delete", false)]
            .into_iter()
            .enumerate()
    {
        tenant.create(&nfs_claim(claim, &[("reclaim-policy", policy)]));
        let volume = cluster.bound(claim);
        let mut backup = tenant.get(CLAIM, claim);
        delete_bound(cluster, &tenant, claim);
        backup["metadata"]["resourceVersion"].take();
        if !keep_name {
            backup["spec"]["volumeName"].take();
        }
        let restored = tenant.create(&backup);
        tenant.event(&restored, if policy == "Retain" { "PVReclaimed" } else { "PVRecovered" });
        assert_eq!(cluster.bound(claim)["spec"]["nfs"], volume["spec"]["nfs"]);
        e2e::until("one PV for each claim", || volumes_of(cluster, "restore").len(), |found| *found == count + 1);
    }
}
