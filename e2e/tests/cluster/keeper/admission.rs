use e2e::{
    KEEPER,
    client::{name, text},
    cluster::{Cluster, certificate},
    local::{MANAGER, RESERVED_FOR, claim_ref, labels, local_class, local_volume},
    objects::{CLAIM, POD, RECORD, RULE, VOLUME, With, claim, nfs_volume, object, pod},
    proxy::{Fault, Proxy},
    until,
};
use serde_json::{Value, json};

#[test]
fn a_pv_is_created_with_its_labels_and_a_stale_answer_is_corrected() {
    let cluster = Cluster::with(KEEPER, &[]);
    let disk = local_volume("node01", "a").with(json!({"metadata": {"labels": {"tier": "provided"}}}));
    let spec =
        json!({"node": "node01", "path": "/mnt/disks/a", "labels": {"pin": "old", "gone": "soon", "tier": "mine"}});
    cluster.create(&object(RECORD, "disk", spec));
    cluster.create(&object(RULE, "all", json!({"labels": {"ruled": "yes"}})));
    let proxy = Proxy::start(&cluster, KEEPER);
    let keeper = cluster.launch(KEEPER, &proxy.kubeconfig, &[]).ready();
    let old = json!({"pin": "old", "gone": "soon", "tier": "mine", "ruled": "yes"});
    until("admission", || labels(&cluster.managing_as(MANAGER).dry_run(&disk).unwrap()), |found| *found == old);

    let created = cluster.provision(&disk);
    assert_eq!(labels(&created), old);
    assert!(text(&created["metadata"]["annotations"]["pvkit.dev/applied-labels"]).contains("pin"));
    cluster.event(&created, "LabelsRestored");

    cluster.delete(VOLUME, name(&disk));
    cluster.wait(RECORD, "disk", "be Absent", |record| record["status"]["state"] == "Absent");
    proxy.hold(Some("volumelabelrecords"));
    cluster.patch(RECORD, "disk", &json!({"spec": {"labels": {"pin": "new", "gone": null, "tier": null}}}));
    assert_eq!(labels(&cluster.provision(&disk)), old);
    proxy.hold(None);
    cluster.wait_for_labels(&disk, &json!({"pin": "new", "tier": "provided", "ruled": "yes"}));
    cluster.wait_for_record(&disk, &json!({"pin": "new"}), "Present");

    let reserved = local_volume("node01", "reserved");
    let spec = json!({"node": "node01", "path": "/mnt/disks/reserved", "reservedFor": "db/data"});
    cluster.create(&object(RECORD, "reserved", spec));
    cluster.wait(RECORD, "reserved", "be seen", |record| record["status"]["state"] == "Absent");
    let born = cluster.provision(&reserved);
    assert_eq!(claim_ref(&born), "db/data");
    cluster.event(&born, "DiskReserved");
    cluster.annotate(VOLUME, name(&reserved), RESERVED_FOR, Value::Null);
    cluster.wait_for_reservation(&reserved, "");
    let by_hand = json!({"metadata": {"annotations": {"pvkit.dev/reserved-for": "db/logs"}}});
    assert_eq!(claim_ref(&cluster.create(&local_volume("node01", "by-hand").with(by_hand))), "db/logs");

    let reviews = keeper.metric("pvkit_admission_duration_seconds_count");
    cluster.create(&nfs_volume("not-local", ""));
    assert_eq!(keeper.metric("pvkit_admission_duration_seconds_count"), reviews);
    drop(keeper);
    assert_eq!(labels(&cluster.recreate(&disk)), json!({"tier": "provided"}), "it fails open");

    // Certificate files need no rights to the Secret or the webhook configuration.
    cluster
        .kubectl(
            &[
                "delete",
                "clusterrolebinding,rolebinding",
                "pv-label-keeper-certificate",
                "-n",
                "pv-label-keeper-system",
            ],
            "",
        )
        .unwrap();
    let [authority, leaf, key] = certificate("pv-label-keeper.pv-label-keeper-system.svc");
    cluster.trust(KEEPER, &authority);
    let files = [cluster.sandbox.write("tls.crt", leaf), cluster.sandbox.write("tls.key", key)];
    let _keeper = cluster.run(KEEPER, &["--tls-cert-file", &files[0], "--tls-private-key-file", &files[1]]);
    until(
        "admission",
        || labels(&cluster.dry_run(&local_volume("node01", "b")).unwrap()),
        |found| found["ruled"] == "yes",
    );
}

#[test]
fn each_admission_and_write_is_counted_and_a_refused_label_gets_a_warning() {
    let (cluster, disk) = (Cluster::with(KEEPER, &[]), local_volume("node01", "a"));
    let proxy = Proxy::start(&cluster, KEEPER);
    let keeper = cluster.launch(KEEPER, &proxy.kubeconfig, &[]).ready();
    let admit = || cluster.dry_run(&local_volume("node01", "b")).unwrap();
    let reviews = || {
        admit();
        keeper.metric("pvkit_admission_duration_seconds_count")
    };
    until("admission", reviews, |count| *count > 0);
    keeper.wait_for_outcome("AdmittedUnchanged");

    let volume = cluster.provision(&disk);
    cluster.catch_up();
    proxy.spoil_next("PATCH persistentvolumes", Fault::Status(403));
    cluster.create(&object(RULE, "all", json!({"labels": {"ruled": "yes"}})));
    assert_eq!(cluster.event(&volume, "LabelsNotApplied")["type"], "Warning");
    cluster.wait_for_labels(&disk, &json!({"ruled": "yes"}));
    keeper.wait_for_outcome("LabelsApplied");

    assert_eq!(labels(&admit()), json!({"ruled": "yes"}));
    keeper.wait_for_outcome("AdmittedWithLabels");
    cluster.label(VOLUME, name(&disk), &json!({"pin": "yes"}));
    keeper.wait_for_outcome("RecordWritten");
}

#[test]
fn a_waiting_pvc_gets_a_reserved_disk_only_while_the_keeper_is_down_and_that_is_reported() {
    let (cluster, disk) = (Cluster::with(KEEPER, &[]), local_volume("node01", "a"));
    cluster.create(&local_class());
    cluster.node("node01", &json!({}));
    cluster.create(&object(
        RECORD,
        "disk",
        json!({"node": "node01", "path": "/mnt/disks/a", "reservedFor": "db/data"}),
    ));
    let keeper = cluster.run(KEEPER, &[]);
    until("admission", || claim_ref(&cluster.dry_run(&disk).unwrap()), |claim| claim == "db/data");
    assert_eq!(cluster.count_thefts(&disk, 10), 0);

    keeper.stop();
    cluster.provision(&disk);
    // With the keeper down, nothing would wake a scheduler that tried the pod before the PV was Available.
    cluster.let_kubernetes_catch_up();
    cluster.create(&claim("default/stranger", "local"));
    cluster.create(&pod("default/stranger", "stranger"));
    cluster.bound("default/stranger");
    let keeper = cluster.run(KEEPER, &[]);
    let table = || cluster.kubectl(&["get", "volumelabelrecords"], "").unwrap();
    until("the PROBLEM column", table, |table| table.contains("reserved, but the PVC default/stranger has the disk"));
    assert_eq!(keeper.samples("pvkit_reservations_blocked"), [1]);

    // The remedy that the manual gives.
    cluster.delete(POD, "default/stranger");
    cluster.delete(CLAIM, "default/stranger");
    assert_eq!(claim_ref(&cluster.recreate(&disk)), "db/data");
    cluster.wait(RECORD, "disk", "have no problem", |record| record["status"]["problem"].is_null());
    assert_eq!(keeper.samples("pvkit_reservations_blocked"), [0]);
}
