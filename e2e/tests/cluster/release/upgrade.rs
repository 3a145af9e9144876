//! A release stores one of each kind of object, and the checkout takes over from it.

use std::{collections::BTreeMap, path::Path};

use e2e::{
    KEEPER, SERVICES, WEBHOOK,
    client::{key, name},
    cluster::Cluster,
    local::{RESERVED_FOR, labels, local_volume, provisioned},
    objects::{
        CLAIM, INITIALIZER, MOVE, POD, POLICY, RECORD, RULE, SECRET, VOLUME, With, annotation, example, export_move,
        init_containers, nfs_claim, nfs_volume, object, pod,
    },
    proxy::Proxy,
    tools, until,
};
use serde_json::{Value, json};

const RETAIN: (&str, &str) = ("reclaim-policy", "Retain");

fn install(cluster: &Cluster, checkout: &Path) {
    let folder = format!("install-{}", fastrand::u64(..));
    // Before 0.3.0, the keeper's webhook was a component.
    let components = ["manifests/components/label-admission"].into_iter().filter(|path| checkout.join(path).exists());
    let overlay = format!("resources: [manifests/overlays/all]\ncomponents: {:?}", components.collect::<Vec<_>>());
    cluster.sandbox.write(&format!("{folder}/kustomization.yaml"), overlay);
    let folder = cluster.sandbox.folder.join(folder);
    std::os::unix::fs::symlink(checkout.join("manifests"), folder.join("manifests")).unwrap();
    cluster.install(folder.to_str().unwrap());
}

/// Every stored object, whole and with its version.
fn stored(cluster: &Cluster) -> BTreeMap<String, Value> {
    let mut kinds = vec![CLAIM, VOLUME, POLICY, RECORD, RULE, INITIALIZER, SECRET];
    // 0.1.0 had no such CRD.
    kinds.extend(cluster.call("GET", &MOVE.path(""), &Value::Null).is_ok().then_some(MOVE));
    let of_kind = |kind| cluster.list(kind, "", "").into_iter().map(move |found| (kind, found));
    kinds.into_iter().flat_map(of_kind).map(|(kind, found)| (format!("{} {}", kind.name, key(&found)), found)).collect()
}

/// Leaves PVs that are bound, edited, Released, promised, expiring and hand-written, and a refused claim.
fn store_nfs_objects(cluster: &Cluster) {
    cluster.namespace("team", &json!({"tier": "team"}));
    cluster.create(&example("nfs-export-policy"));
    cluster.wait(POLICY, "teams", "be judged", |policy| policy["status"].is_object());
    for (claim, annotations) in [
        ("team/bound", &[("mount-options", "hard,nfsvers=4.1"), ("nfs-readonly", "true")][..]),
        ("team/moved", &[]),
        ("team/released", &[RETAIN, ("pv-name", "released")]),
        ("team/expiring", &[("retain-for", "30d"), ("pv-name", "expiring")]),
        ("team/promised", &[RETAIN, ("hand-over-to", "team/heir"), ("pv-name", "promised")]),
    ] {
        cluster.create(&nfs_claim(claim, annotations));
        cluster.bound(claim);
    }
    for volume in ["released", "expiring", "promised"] {
        cluster.delete(CLAIM, &format!("team/{volume}"));
        cluster.wait_for_phase(VOLUME, volume, "Released");
    }
    let moved = cluster.annotate(CLAIM, "team/moved", &annotation("nfs-path"), "/exports/team/elsewhere");
    cluster.refusal(&moved, "ExportChanged");
    cluster.refusal(&cluster.create(&nfs_claim("team/refused", &[("nfs-path", "relative")])), "CreatePVFailed");

    let reclaimable = json!({"metadata": {"annotations": {annotation("reclaimable"): "true"}}});
    cluster.create(&nfs_volume("by-hand", "by-hand").with(reclaimable));
    cluster.bind(&e2e::objects::claim("team/by-hand", "by-hand"));
    cluster.wait(VOLUME, "by-hand", "know its tenant", |volume| {
        volume["metadata"]["annotations"]["pvkit.dev/namespace-uid"].is_string()
    });
}

/// Leaves a disk with labels of all three owners, one that is absent, and one that is opted out.
fn store_label_objects(cluster: &Cluster) -> Value {
    cluster.node("node01", &json!({"pool": "db"}));
    cluster.create(&example("label-rule"));
    let disk = local_volume("node01", "nvme0").with(json!({"metadata": {"labels": {"provided": "1"}}}));
    cluster.provision(&disk);
    cluster.wait_for_labels(&disk, &json!({"provided": "1", "media": "nvme", "node": "node01"}));
    cluster.label(VOLUME, name(&disk), &json!({"pin": "yes", "media": null}));
    cluster.wait_for_record(&disk, &json!({"pin": "yes"}), "Present");
    cluster.wait(RULE, "fast-disks", "count", |rule| rule["status"]["matchedVolumes"] == 1);

    for (disk, spec) in [("absent", json!({"labels": {"pin": "absent"}})), ("out", json!({"keepLabels": false}))] {
        cluster.create(&object(
            RECORD,
            disk,
            spec.with(json!({"node": "node01", "path": format!("/mnt/disks/{disk}")})),
        ));
    }
    cluster.provision(&local_volume("node01", "out"));
    for (record, state) in [("absent", "Absent"), ("out", "Present")] {
        cluster.wait(RECORD, record, "have its state", |found| found["status"]["state"] == state);
    }
    disk
}

/// As a provisioner that the settings do not name creates a PV.
fn make_disk(cluster: &Cluster, owner: &str) -> Value {
    let disk = local_volume("node01", "made").with(json!({"metadata": {"labels": {"example.com/owner": owner}}}));
    cluster.managing_as("diskmaker").create(&provisioned(&disk, "diskmaker"))
}

/// Leaves what 0.1.0 did not have: a PV of a class, a PV that was moved, a move in preview, and a reserved disk.
fn store_objects_of_0_2_0(cluster: &Cluster) {
    cluster.create(&example("nfs-class"));
    // This PV mounts its namespace's whole directory. In `team`, it would keep the old export of each move in use.
    cluster.namespace("shop", &json!({"tier": "team"}));
    cluster.create(&e2e::objects::claim("shop/of-class", "team-share"));
    cluster.bound("shop/of-class");

    cluster.create(&nfs_claim("team/relocated", &[("nfs-path", "/exports/team/old/data")]));
    cluster.bound("team/relocated");
    let within_team = |name: &str, from, to| export_move(name, ("nas.example.com", from), ("nas.example.com", to));
    cluster.create(&within_team("done", "/exports/team/old", "/exports/team/new"));
    cluster.move_in_phase("done", "Complete");
    cluster.bound("team/relocated");
    let preview = within_team("preview", "/exports/team/bound", "/exports/team/later");
    cluster.create(&preview.with(json!({"spec": {"enabled": false}})));
    cluster.move_in_phase("preview", "Preview");

    let disk = cluster.provision(&local_volume("node01", "reserved"));
    cluster.annotate(VOLUME, name(&disk), RESERVED_FOR, "team/database");
    cluster.wait_for_reservation(&disk, "team/database");
    cluster.wait_for_phase(VOLUME, name(&disk), "Available");
    cluster.wait_for_record(&disk, &json!({}), "Present");
}

/// Leaves what 0.2.0 did not have: grants by `path` and for any server, a hand-written PV that was moved twice, a move
/// whose old export is in use, a dry run of ownership, and a record with a problem.
fn store_objects_of_0_3_0(cluster: &Cluster) {
    store_objects_of_0_2_0(cluster);

    cluster.namespace("lab", &json!({"tier": "lab"}));
    let exports = json!([{"server": "*", "path": "/exports/{namespace}/*"}]);
    let grant = json!({"namespaceSelector": {"matchLabels": {"tier": "lab"}}, "exports": exports});
    cluster.create(&object(POLICY, "by-path", grant));
    cluster.create(&nfs_claim("lab/first", &[]));
    cluster.bound("lab/first");

    let export = json!({"server": "first.example.com", "path": "/data"});
    let by_hand = json!({"metadata": {"labels": {"moves": "yes"}}, "spec": {"nfs": export}});
    cluster.create(&nfs_volume("other", "other").with(by_hand));
    cluster.bind(&e2e::objects::claim("lab/other", "other"));
    let move_others = |from: &str, to: &str| {
        let [old, new] = [from, to].map(|host| format!("{host}.example.com"));
        let others = json!({"spec": {"otherVolumes": {"matchLabels": {"moves": "yes"}}}});
        cluster.create(&export_move(from, (&old, "/"), (&new, "/")).with(others));
        cluster.wait(VOLUME, "other", "move", |volume| volume["spec"]["nfs"]["server"] == new);
        cluster.bound("lab/other");
    };
    move_others("first", "second");
    cluster.move_in_phase("first", "Complete");
    let inline = json!([{"name": "data", "nfs": {"server": "second.example.com", "path": "/data"}}]);
    cluster.create(&pod("lab/inline", "").with(json!({"spec": {"volumes": inline}})));
    move_others("second", "third");
    assert_eq!(cluster.move_in_phase("second", "OldExportInUse")["otherUserCount"], 1);

    let by_class = json!({"fieldSelector": [{"key": "name", "operator": "In", "values": ["other"]}]});
    let rules = json!({
        "enabled": true,
        "pvcMatchers": [{"name": "other", "storageClass": by_class}],
        "pvcInitializers": [{"pvcMatcherName": "other", "ownership": {"dryRun": true, "takePrivateData": true}}],
    });
    cluster.create(&e2e::objects::class("other", "kubernetes.io/no-provisioner"));
    cluster.create(&object(INITIALIZER, "preview", rules));
    cluster.wait(INITIALIZER, "preview", "be judged", |initializer| initializer["status"].is_object());

    let promised = json!({"spec": {"claimRef": {"namespace": "lab", "name": "stranger"}}});
    let disk = cluster.provision(&local_volume("node01", "taken").with(promised));
    cluster.annotate(VOLUME, name(&disk), RESERVED_FOR, "lab/database");
    let has_problem = |records: &Vec<Value>| records.iter().any(|record| record["status"]["problem"].is_string());
    until("the record's problem", || cluster.records(&disk), has_problem);
    cluster.let_kubernetes_catch_up();
    cluster.catch_up();
}

fn use_objects_of_0_3_0(cluster: &Cluster) {
    cluster.create(&nfs_claim("lab/second", &[("nfs-server", "any.example.com")]));
    cluster.bound("lab/second");
    cluster.refusal(&cluster.create(&nfs_claim("lab/deep", &[("nfs-path", "/exports/lab/a/b")])), "ExportNotGranted");

    cluster.delete(POD, "lab/inline");
    assert_eq!(cluster.move_in_phase("second", "Complete")["moved"], 1);

    let previewed = cluster.wait_for_injection(&pod("lab/app", "other"));
    assert!(previewed["spec"]["initContainers"][0].to_string().contains("--dry-run"), "{previewed}");

    cluster.wait_for_reservation(&cluster.recreate(&local_volume("node01", "taken")), "lab/database");
}

#[test]
#[ignore = "builds the release: `just test-upgrade`"]
fn what_0_1_0_stored_is_whole_after_an_upgrade_and_gets_no_write() {
    // 0.1.0 took this provisioner's label for a person's.
    let store_more = |cluster: &Cluster| {
        cluster.wait_for_record(&make_disk(cluster, "old"), &json!({"example.com/owner": "old"}), "Present");
    };
    upgrade_from("b4b974e", store_more, |cluster| {
        cluster.delete(VOLUME, name(&local_volume("node01", "made")));
        cluster.wait_for_record(&make_disk(cluster, "new"), &json!({"example.com/owner": "new"}), "Present");
    });
}

#[test]
#[ignore = "builds the release: `just test-upgrade`"]
fn what_0_2_0_stored_is_whole_after_an_upgrade_and_gets_no_write() {
    upgrade_from("7e3c860", store_objects_of_0_2_0, |_| {});
}

#[test]
#[ignore = "builds the release: `just test-upgrade`"]
fn what_0_3_0_stored_is_whole_after_an_upgrade_and_gets_no_write() {
    upgrade_from("2eed72f", store_objects_of_0_3_0, use_objects_of_0_3_0);
}

/// `store_more` adds the objects that only this release can store, and `check_more` uses them after the upgrade.
fn upgrade_from(commit: &str, store_more: fn(&Cluster), check_more: fn(&Cluster)) {
    let release = tools::release(commit);
    let cluster = Cluster::start();
    install(&cluster, &release);
    let old = SERVICES.map(|service| {
        cluster.launch_file(&release.join("bin").join(service), &cluster.identity(service).kubeconfig, &[]).ready()
    });
    store_nfs_objects(&cluster);
    let disk = store_label_objects(&cluster);
    store_more(&cluster);
    cluster.use_local_path();
    cluster.create(&example("own-container"));
    cluster.wait(INITIALIZER, "welcome", "be judged", |initializer| initializer["status"].is_object());
    cluster.wait_for_injection(&pod("default/app", "data"));
    for service in old {
        service.stop();
    }
    let before = stored(&cluster);

    cluster.install("manifests/overlays/all");
    for service in SERVICES {
        // A service works off its whole queue before it ends.
        let proxy = Proxy::start(&cluster, service);
        let running = cluster.launch(service, &proxy.kubeconfig, &[]).ready();
        until("a first pass", || running.metric("pvkit_reconcile_duration_seconds_count"), |count| *count > 1);
        running.stop();
        // A Warning whose cause lasts may be renewed.
        proxy.log().writes.retain(|write| !write.ends_with(" events"));
        assert_eq!(proxy.log().writes, [""; 0], "{service}");
    }
    assert_eq!(stored(&cluster), before);

    let trusted = [WEBHOOK, KEEPER].map(|service| cluster.bundle(service));
    let [_nfs, webhook, keeper] = SERVICES.map(|service| cluster.run(service, &[]));
    webhook.connect(WEBHOOK, &trusted[0]).unwrap();
    keeper.connect(KEEPER, &trusted[1]).unwrap();
    assert_eq!(init_containers(&cluster.wait_for_injection(&pod("default/app", "data"))), ["ownership-vol-data"]);

    cluster.create(&nfs_claim("team/released", &[]));
    cluster.create(&e2e::objects::claim("team/heir", "nfs-static").with(json!({"spec": {"volumeName": "promised"}})));
    assert_eq!(name(&cluster.bound("team/released")), "released");
    assert_eq!(name(&cluster.bound("team/heir")), "promised");

    let had = labels(&before[&format!("PersistentVolume {}", name(&disk))]);
    cluster.wait_for_labels(&cluster.recreate(&disk), &had);
    cluster.wait_for_labels(&cluster.provision(&local_volume("node01", "absent")), &json!({"pin": "absent"}));
    check_more(&cluster);
}
