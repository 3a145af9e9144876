//! The guide to replacing the NAS, by its own commands.

use e2e::{
    client::{Client, name, text},
    guide::Guide,
    objects::{
        CLAIM, COPY, Kind, MOVE, POD, VOLUME, With, annotation, class, export_move, kept_by_a_move, nfs_claim,
        nfs_volume, object, pod,
    },
};
use serde_json::{Value, json};

use super::{RETAIN, release, shared};

fn on_old_nas(name: &str, path: &str) -> Value {
    nfs_claim(
        &format!("nas/{name}"),
        &[("nfs-server", "old.example.com"), ("nfs-path", path), RETAIN, ("mount-options", "hard")],
    )
}

fn location(volume: &Value) -> String {
    format!("{}:{}", text(&volume["spec"]["nfs"]["server"]), text(&volume["spec"]["nfs"]["path"]))
}

/// Two with an inline volume on the old server, and one on the new.
fn workloads_without_pods() -> [Value; 3] {
    let template = |server: &str, restart: &str| {
        let volumes = json!([{"name": "data", "nfs": {"server": server, "path": "/old"}}]);
        let spec = pod("nas/any", "")["spec"].take().with(json!({"volumes": volumes, "restartPolicy": restart}));
        json!({"metadata": {"labels": {"app": "idle"}}, "spec": spec})
    };
    let deployment = |key, server| {
        let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": "idle"}}, "template": template(server, "Always")});
        object(Kind::new("apps/v1", "Deployment", "deployments"), key, spec)
    };
    let job = json!({"spec": {"template": template("old.example.com", "Never")}});
    let nightly = json!({"schedule": "@daily", "suspend": true, "jobTemplate": job});
    [
        object(Kind::new("batch/v1", "CronJob", "cronjobs"), "nas/nightly", nightly),
        deployment("nas/idle", "old.example.com"),
        deployment("nas/changed", "new.example.com"),
    ]
}

#[test]
fn the_guide_moves_every_pv_to_the_new_nas_and_back() {
    let (cluster, tenant) = (shared(), shared().tenant("nas"));
    let claim = tenant.create(&on_old_nas("data", "/old/data"));
    let by_hand = json!({
        "metadata": {"labels": {"a": "b"}, "annotations": {"note": "<kept>"}, "finalizers": ["kubernetes.io/pv-protection", "example.com/hold"]},
        "spec": {"mountOptions": ["hard", "spread_reads"]},
    });
    let bound = cluster.patch(VOLUME, name(&cluster.bound("nas/data")), &by_hand);
    let released = release(cluster, &tenant, &on_old_nas("gone", "/old/gone"));
    tenant.create(&on_old_nas("beside", "/older"));
    let beside = cluster.bound("nas/beside");
    let other = cluster.provision_subdir("nas/other", "nas-other", "old.example.com", "/old/other");
    let other = cluster.label(VOLUME, name(&other), &json!({"kustomize.toolkit.fluxcd.io/name": "shop"}));
    let attributes = json!({"server": "old.example.com", "share": "/old"});
    let csi = json!({"driver": "nfs.csi.k8s.io", "volumeHandle": "a", "volumeAttributes": attributes});
    cluster.create(&nfs_volume("nas-csi", "nas-csi").with(json!({"spec": {"nfs": null, "csi": csi}})));
    cluster.create(&class("nas-csi", "nfs.csi.k8s.io").with(json!({"parameters": attributes})));
    let inline = json!([{"name": "data", "nfs": {"server": "old.example.com", "path": "/old"}}]);
    cluster.create(&pod("nas/inline", "").with(json!({"spec": {"volumes": inline}})));
    // A pod whose node does not exist would be collected.
    cluster.node("nas", &json!({}));
    tenant.create(&pod("nas/app", "data").with(json!({"spec": {"nodeName": "nas"}})));

    let mut guide = Guide::open(cluster, "replace-the-nas");
    let preview = guide.follow(cluster);
    let planned =
        ["Preview", "new.example.com:/new/data", "nas/gone", "nas/other", "nas/app", "nas-other: Flux (shop)"];
    let left = ["nas-csi: it is a CSI volume", "Pod nas/inline", "StorageClass nas-csi"];
    for words in planned.into_iter().chain(left) {
        assert!(preview.contains(words), "{words}: {preview}");
    }
    assert!(preview.contains("old.example.com: 1") && preview.contains("PVC nas/data"), "{preview}");
    assert_eq!(cluster.get(VOLUME, name(&bound)), bound);

    // The Job needs a node, and `node_move.rs` runs it.
    guide.blocks.pop_front();

    guide.follow(cluster);
    let moved = [cluster.bound("nas/data"), cluster.wait_for_phase(VOLUME, name(&released), "Released")];
    assert_eq!(moved.each_ref().map(location), ["new.example.com:/new/data", "new.example.com:/new/gone"]);
    assert_eq!(moved.each_ref().map(kept_by_a_move), [&bound, &released].map(kept_by_a_move));
    assert_eq!(moved[0]["metadata"]["finalizers"], bound["metadata"]["finalizers"]);
    assert_eq!((cluster.get(VOLUME, name(&beside)), cluster.get(COPY, name(&bound))), (beside, Value::Null));
    tenant.event(&claim, "PVMoved");
    let other_moved = cluster.bound("nas/other");
    assert_eq!(location(&other_moved), "new.example.com:/new/other");
    assert_eq!(kept_by_a_move(&other_moved), kept_by_a_move(&other));

    assert!(guide.follow(cluster).contains("nas/app"));
    let table = cluster.kubectl(&["get", "nfsexportmoves", "to-new-nas", "--no-headers"], "").unwrap();
    assert_eq!(table.split_whitespace().skip(3).collect::<Vec<_>>(), ["RestartPods", "3", "0", "1", "1", "2"]);
    tenant.delete(POD, "nas/app");
    cluster.move_in_phase("to-new-nas", "OldExportInUse");
    let left_behind = guide.follow(cluster);
    assert!(left.iter().all(|words| left_behind.contains(words)), "{left_behind}");
    assert!(left_behind.contains("old.example.com: 1"), "the PV beside the old directory: {left_behind}");
    cluster.delete(VOLUME, "nas-csi");
    cluster.delete(common::cluster::kind::STORAGE_CLASS, "nas-csi");
    cluster.delete(POD, "nas/inline");
    assert_eq!(cluster.move_in_phase("to-new-nas", "Complete")["otherUsers"], json!([]));
    for workload in workloads_without_pods() {
        cluster.create(&workload);
    }
    let found = guide.follow(cluster);
    let found: Vec<_> = found.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(found, ["CronJob nas nightly old.example.com", "Deployment nas idle old.example.com"]);

    let later = ["gone", "fresh"].map(|name| tenant.create(&on_old_nas(name, &format!("/old/{name}"))));
    assert_eq!(name(&cluster.bound("nas/gone")), name(&released));
    assert_eq!(location(&cluster.bound("nas/fresh")), "new.example.com:/new/fresh");
    cluster.catch_up();
    for claim in &later {
        assert_eq!(tenant.event(claim, "ExportMoved")["type"], "Normal");
    }
    let warnings =
        cluster.list(e2e::objects::EVENT, "nas/", "fieldSelector=type=Warning,source=nfs-pv-static-provisioner");
    assert!(warnings.iter().all(|event| name(event).starts_with("barrier")), "{warnings:#?}");

    // The way back comes first here, as it needs the move.
    guide.blocks.rotate_right(1);
    guide.follow(cluster);
    for claim in ["data", "gone", "fresh", "other"] {
        assert_eq!(location(&cluster.bound(&format!("nas/{claim}"))), format!("old.example.com:/old/{claim}"));
    }
    assert_eq!(kept_by_a_move(&cluster.bound("nas/data")), kept_by_a_move(&bound));
    assert_eq!(cluster.get(CLAIM, "nas/data")["metadata"]["uid"], claim["metadata"]["uid"]);
    retire(guide, &tenant);
}

/// Turns the move round once more, and follows the guide's last step.
fn retire(mut guide: Guide, tenant: &Client) {
    let (cluster, forth) = (shared(), export_move("", ("old.example.com", "/old"), ("new.example.com", "/new")));
    cluster.patch(MOVE, "to-new-nas", &json!({"spec": forth["spec"]}));
    assert_eq!(cluster.move_in_phase("to-new-nas", "Complete")["dependentCount"], 3);
    let dependents = guide.follow(cluster);
    for claim in ["data", "gone", "fresh"] {
        assert!(
            dependents.contains(&format!("PVC nas/{claim}: change it to new.example.com:/new/{claim}")),
            "{dependents}"
        );
        let export = json!({annotation("nfs-server"): "new.example.com", annotation("nfs-path"): "/new/{claim}"});
        tenant.patch(CLAIM, &format!("nas/{claim}"), &json!({"metadata": {"annotations": export}}));
    }
    guide.follow(cluster);
    guide.finish();
    cluster.catch_up();
    assert_eq!(cluster.get(MOVE, "to-new-nas"), Value::Null);
    for claim in cluster.list(CLAIM, "nas/", "") {
        assert_eq!(claim["metadata"]["annotations"][annotation("problem")], Value::Null, "{claim}");
    }
}
