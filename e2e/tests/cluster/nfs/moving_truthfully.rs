//! What `Complete` rests on, and what a PV keeps when it is moved.

use e2e::{
    client::{name, text},
    objects::{
        CLAIM, Kind, MOVE, POD, VOLUME, With, annotation, claim, export_move, nfs_claim, nfs_volume, object, pod,
    },
    until,
};
use serde_json::{Value, json};

use super::{
    WEBHOOKS,
    moves::{creating_volumes, move_all},
    shared, webhook_that_is_down,
};

const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");

fn on(server: &str, name: &str) -> Value {
    nfs_volume(name, name).with(json!({"spec": {"nfs": {"server": server}}}))
}

#[test]
fn a_typo_in_to_is_corrected_by_the_recipes_that_the_refusal_gives() {
    let (cluster, tenant) = (shared(), shared().tenant("typo"));
    let (old, new) = ("old.typo.test", "new.typo.test");
    let bind = |claim: &str| {
        tenant.create(&nfs_claim(claim, &[("nfs-server", old), ("nfs-path", "/{claim}")]));
        cluster.bound(claim);
    };
    let is_at = |claim: &str, path: &str| {
        assert_eq!(cluster.bound(claim)["spec"]["nfs"], json!({"server": new, "path": path}));
    };
    let set_to =
        |name, path: &str| cluster.call("PATCH", &MOVE.path(name), &json!({"spec": {"to": {"pathPrefix": path}}}));
    bind("typo/before");
    cluster.create(&export_move("typo", (old, "/"), (new, "/first")).with(json!({"spec": {"enabled": false}})));
    cluster.move_in_phase("typo", "Preview");
    set_to("typo", "/volume/b").unwrap();
    cluster.patch(MOVE, "typo", &json!({"spec": {"enabled": true}}));
    cluster.move_in_phase("typo", "Complete");
    bind("typo/since");
    assert!(set_to("typo", "/volume1/b").unwrap_err().1.contains("keep this move and add one"));

    cluster.create(&export_move("typo-2", (new, "/volume/b"), (new, "/volume1")));
    assert_eq!(cluster.move_in_phase("typo-2", "Complete")["moved"], 2);
    is_at("typo/since", "/volume1/since");

    // This time the right directory lies inside the wrong one.
    let refusal = set_to("typo-2", "/volume1/b").unwrap_err().1;
    assert!(refusal.contains("swap from and to") && refusal.contains("enabled: false"), "{refusal}");
    let swapped = json!({"from": {"pathPrefix": "/volume1"}, "to": {"pathPrefix": "/volume/b"}, "enabled": false});
    cluster.patch(MOVE, "typo-2", &json!({"spec": swapped}));
    assert_eq!(cluster.move_in_phase("typo-2", "Preview")["remaining"], 2);
    cluster.patch(MOVE, "typo-2", &json!({"spec": {"enabled": true}}));
    cluster.move_in_phase("typo-2", "Complete");
    cluster.delete(MOVE, "typo-2");
    cluster.create(&export_move("typo-2", (new, "/volume/b"), (new, "/volume1/b")));
    let dependents = cluster.move_in_phase("typo-2", "Complete")["dependents"].take();
    assert_eq!(dependents, json!(["NfsExportMove typo: retire it first"]));
    bind("typo/after");
    for claim in ["before", "since", "after"] {
        is_at(&format!("typo/{claim}"), &format!("/volume1/b/{claim}"));
        let export = json!({annotation("nfs-server"): new, annotation("nfs-path"): "/volume1/b/{claim}"});
        tenant.patch(CLAIM, &format!("typo/{claim}"), &json!({"metadata": {"annotations": export}}));
    }
    for one in ["typo", "typo-2"] {
        cluster.wait(MOVE, one, "have no dependents", |found| found["status"]["dependentCount"] == 0);
        cluster.delete(MOVE, one);
    }
}

#[test]
fn a_pv_that_names_the_old_server_otherwise_is_counted_and_a_later_one_is_left() {
    let cluster = shared();
    let (old, alias, new) = ("old.alias.test", "192.0.2.33", "new.alias.test");
    cluster.create(&on(alias, "by-address"));
    cluster.create(&on(old, "by-name").with(json!({"spec": {"nfs": {"path": "/x/../exports/dots"}}})));
    cluster.create(&move_all("by-name", old, new).with(json!({"spec": {"from": {"pathPrefix": "/exports"}}})));
    assert!(cluster.move_in_phase("by-name", "Complete")["otherServers"].to_string().contains("192.0.2.33: 1"));
    assert_eq!(cluster.get(VOLUME, "by-name")["spec"]["nfs"], json!({"server": new, "path": "/dots"}));
    cluster.create(&move_all("by-address", alias, new));
    assert_eq!(cluster.move_in_phase("by-address", "Complete")["moved"], 1);
    cluster.wait(MOVE, "by-name", "count again", |found| !found["status"]["otherServers"].to_string().contains(alias));

    cluster.create(&on(old, "to-compare"));
    let skipped = cluster.move_in_phase("by-name", "OldExportInUse")["skippedVolumes"].take();
    assert!(text(&skipped[0]).starts_with("to-compare: it was made after"), "{skipped}");
    assert_eq!(cluster.get(VOLUME, "to-compare")["spec"]["nfs"]["server"], old);
    for enabled in [false, true] {
        cluster.patch(MOVE, "by-name", &json!({"spec": {"enabled": enabled}}));
    }
    assert_eq!(cluster.move_in_phase("by-name", "Complete")["moved"], 2);
}

#[test]
fn a_pod_whose_csi_pv_is_replaced_by_hand_keeps_the_move_from_being_complete() {
    // Every move doubts a pod whose PV is gone, so this test has a cluster of its own.
    let cluster = e2e::cluster::Cluster::with(e2e::NFS, &[]);
    let (_service, tenant) = (cluster.run(e2e::NFS, &[]), cluster.tenant("dsm"));
    let bound = tenant.create(&claim("dsm/data", "dsm"));
    let csi = |server: &str| {
        let csi = json!({"driver": "csi.san.synology.com", "volumeHandle": "a", "volumeAttributes": {"dsm": server}});
        let reserved = json!({"namespace": "dsm", "name": "data", "uid": bound["metadata"]["uid"]});
        nfs_volume("dsm", "dsm").with(json!({"spec": {"nfs": null, "csi": csi, "claimRef": reserved}}))
    };
    cluster.create(&csi("old.dsm.test"));
    cluster.bound("dsm/data");
    cluster.node("dsm", &json!({}));
    let running = tenant.create(&pod("dsm/app", "data").with(json!({"spec": {"nodeName": "dsm"}})));
    cluster.create(&move_all("dsm", "old.dsm.test", "new.dsm.test"));
    assert!(text(&cluster.move_in_phase("dsm", "OldExportInUse")["skippedVolumes"][0]).starts_with("dsm: it is a CSI"));

    cluster.call("DELETE", &VOLUME.path("dsm"), &Value::Null).unwrap();
    cluster.patch(VOLUME, "dsm", &json!({"metadata": {"finalizers": null}}));
    cluster.wait(MOVE, "dsm", "doubt the pod", |found| text(&found["status"]["otherUsers"][0]).contains("is gone"));
    let now = || cluster.dry_run(&csi("new.dsm.test")).unwrap()["metadata"]["creationTimestamp"].take();
    until("the pod to be older", now, |now| *now != running["metadata"]["creationTimestamp"]);
    cluster.create(&csi("new.dsm.test"));
    assert_eq!(cluster.move_in_phase("dsm", "RestartPods")["pods"], json!(["dsm/app"]));
    tenant.delete(POD, "dsm/app");
    cluster.move_in_phase("dsm", "Complete");
}

#[test]
fn a_moved_pv_keeps_what_it_owns_and_helm_upgrades_it() {
    let cluster = shared();
    cluster.namespace("owning", &json!({}));
    let chart = cluster.sandbox.folder.join("owning");
    cluster.sandbox.write("owning/Chart.yaml", "apiVersion: v2\nname: owning\nversion: 1.0.0\n");
    let upgrade = |server: &str, size: &str| {
        let volume = on(server, "owning").with(json!({"spec": {"capacity": {"storage": size}}}));
        cluster.sandbox.write("owning/templates/pv.yaml", format!("{volume:#}"));
        cluster.helm(&["upgrade", "--install", "owning", chart.to_str().unwrap(), "--namespace=owning"]).unwrap();
    };
    upgrade("old.owning.test", "1Gi");
    let volumes =
        [cluster.bind(&claim("owning/data", "owning")), cluster.create(&on("old.owning.test", "owning-unbound"))];
    let own = |volume: &Value| {
        let owner = json!({"apiVersion": "v1", "kind": "PersistentVolume", "name": name(volume), "uid": volume["metadata"]["uid"]});
        let map = object(CONFIG_MAP, &format!("owning/{}", name(volume)), Value::Null);
        cluster.create(&map.with(json!({"spec": null, "metadata": {"ownerReferences": [owner]}})));
    };
    volumes.iter().for_each(own);
    // The garbage collector has seen those two once it has collected a later object.
    own(&json!({"metadata": {"name": "no-such-pv", "uid": "none"}}));
    cluster.wait(CONFIG_MAP, "owning/no-such-pv", "be collected", Value::is_null);

    cluster.create(&move_all("owning", "old.owning.test", "new.owning.test"));
    assert_eq!(cluster.move_in_phase("owning", "Complete")["moved"], 2);
    for volume in &volumes {
        let owned = cluster.get(CONFIG_MAP, &format!("owning/{}", name(volume)));
        assert!(owned.is_object() && owned["metadata"]["ownerReferences"].is_null(), "{owned}");
    }
    let of_helm = |volume: &Value| {
        volume["metadata"]["managedFields"].as_array().unwrap().iter().find(|entry| entry["manager"] == "helm").cloned()
    };
    let moved = cluster.bound("owning/data");
    assert_eq!(of_helm(&moved).unwrap(), of_helm(&volumes[0]).unwrap());
    assert_eq!(moved["metadata"]["finalizers"], volumes[0]["metadata"]["finalizers"]);
    upgrade("new.owning.test", "2Gi");
    assert_eq!(cluster.get(VOLUME, "owning")["spec"]["capacity"]["storage"], "2Gi");
}

#[test]
fn a_claim_grows_and_is_edited_while_admission_refuses_to_delete_its_pv() {
    let (cluster, tenant) = (shared(), shared().tenant("undeletable"));
    tenant
        .create(&nfs_claim("undeletable/data", &[("nfs-server", "old.undeletable.test"), ("pv-name", "undeletable")]));
    cluster.bound("undeletable/data");
    let rules = json!([creating_volumes()[0].clone().with(json!({"operations": ["DELETE"]}))]);
    cluster.create(&webhook_that_is_down("undeletable", &rules, "request.name == 'undeletable'"));
    let try_to_delete = || cluster.call("DELETE", &VOLUME.path("undeletable"), &json!({"dryRun": ["All"]}));
    until("the obstacle to count", || try_to_delete().err(), Option::is_some);
    cluster.create(&move_all("undeletable", "old.undeletable.test", "new.undeletable.test"));
    cluster.wait(MOVE, "undeletable", "stall", |found| found["status"]["stalled"] == 1);

    let edit = json!({
        "metadata": {"annotations": {"storage.kubesphere.io/mount-options": "soft"}},
        "spec": {"resources": {"requests": {"storage": "2Gi"}}},
    });
    tenant.patch(CLAIM, "undeletable/data", &edit);
    tenant.wait(CLAIM, "undeletable/data", "grow", |claim| claim["status"]["capacity"]["storage"] == "2Gi");
    cluster.delete(WEBHOOKS, "undeletable");
    cluster.move_in_phase("undeletable", "Complete");
    let spec = cluster.bound("undeletable/data")["spec"].take();
    let found = [&spec["nfs"]["server"], &spec["capacity"]["storage"], &spec["mountOptions"][0]];
    assert_eq!(found, ["new.undeletable.test", "2Gi", "soft"]);
}
