//! Disks that change their node, or have several.

use e2e::{
    KEEPER,
    client::name,
    cluster::Cluster,
    guide::Guide,
    local::{RESERVED_FOR, claim_ref, labels, local_class, local_volume},
    objects::{POD, RECORD, VOLUME, With, claim, object, pod},
    until,
};
use serde_json::{Value, json};

use super::shared;

fn with_terms(disk: &Value, terms: &[Value]) -> Value {
    disk.clone().with(json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}))
}

#[test]
fn the_guide_pins_a_database_and_carries_its_disk_to_a_new_node() {
    let cluster = Cluster::with(KEEPER, &["no-label-admission"]);
    let _keeper = cluster.run(KEEPER, &[]);
    cluster.create(&local_class());
    let [old, new, other] = ["node01", "node07", "node02"].map(|node| local_volume(node, "ssd1"));
    let [old_spare, new_spare] = ["node01", "node07"].map(|node| local_volume(node, "ssd2"));
    cluster.node("node01", &json!({}));
    cluster.node("node02", &json!({}));
    for disk in [&old, &old_spare, &other] {
        cluster.provision(disk);
    }
    for disk in [&old_spare, &other] {
        cluster.label(VOLUME, name(disk), &json!({"use": "spare"}));
    }
    let lands = |node: &str, disk: &Value| {
        cluster.wait(POD, "db/postgres-0", "be scheduled", |pod| pod["spec"]["nodeName"] == node);
        assert_eq!(name(&cluster.bound("db/data-postgres-0")), name(disk));
    };

    let mut guide = Guide::open(&cluster, "pin-a-database");
    guide.follow(&cluster);
    cluster.wait_for_reservation(&old, "db/data-postgres-0");
    assert!(guide.follow(&cluster).contains("db/data-postgres-0"));
    guide.follow(&cluster);
    lands("node01", &old);

    guide.follow(&cluster);
    cluster.delete(VOLUME, name(&old_spare));
    cluster.wait_for_record(&old, &json!({"use": "postgres"}), "Absent");
    cluster.wait_for_record(&old_spare, &json!({"use": "spare"}), "Absent");
    guide.follow(&cluster);
    cluster.node("node07", &json!({}));
    cluster.provision(&new);
    cluster.provision(&new_spare);
    cluster.wait_for_labels(&new_spare, &json!({"use": "spare"}));
    assert_eq!(labels(&cluster.wait_for_reservation(&new, "db/data-postgres-0")), json!({"use": "postgres"}));
    guide.follow(&cluster);
    guide.finish();
    lands("node07", &new);
    assert_eq!((cluster.list(RECORD, "", "").len(), cluster.records(&other).len()), (3, 1));
}

#[test]
fn a_shared_disk_keeps_its_labels_in_any_order_of_its_terms() {
    let (cluster, disk, pin) = (shared(), super::own_disk("shared", "a"), json!({"use": "both"}));
    let term = |hosts: &[&str]| {
        let host = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": hosts});
        json!({"matchExpressions": [host]})
    };
    cluster.provision(&with_terms(&disk, &[term(&["shared-1"]), term(&["shared-2"])]));
    cluster.label(VOLUME, name(&disk), &pin);
    for terms in [&[term(&["shared-2"]), term(&["shared-1"])][..], &[term(&["shared-2", "shared-1"])]] {
        cluster.recreate(&with_terms(&disk, terms));
        cluster.wait_for_labels(&disk, &pin);
    }
    cluster.create(&local_class().with(json!({"metadata": {"name": "shared"}})));
    cluster.node("shared-2", &json!({}));
    cluster.create(&claim("default/shared", "shared").with(json!({"spec": {"selector": {"matchLabels": pin}}})));
    cluster.create(&pod("default/shared", "shared"));
    cluster.wait(POD, "default/shared", "be scheduled", |pod| pod["spec"]["nodeName"] == "shared-2");
}

#[test]
fn a_shared_disk_that_gains_or_loses_a_host_keeps_its_labels_and_its_reservation() {
    let (cluster, pin) = (Cluster::with(KEEPER, &[]), json!({"use": "db"}));
    let _keeper = cluster.run(KEEPER, &[]);
    let on = |hosts: &str| {
        let host =
            json!({"key": "kubernetes.io/hostname", "operator": "In", "values": hosts.split(',').collect::<Vec<_>>()});
        with_terms(&local_volume("shared", "a"), &[json!({"matchExpressions": [host]})])
    };
    let disk = cluster.provision(&on("a"));
    cluster.label(VOLUME, name(&disk), &pin);
    cluster.annotate(VOLUME, name(&disk), RESERVED_FOR, "db/data");
    cluster.wait_for_reservation(&disk, "db/data");
    let probe = on("z").with(json!({"metadata": {"name": "probe", "annotations": {RESERVED_FOR: "a/b"}}}));
    until("admission", || claim_ref(&cluster.dry_run(&probe).unwrap()), |claim| claim == "a/b");

    for (hosts, is_same) in [("a,b", true), ("b,c", true), ("c", true), ("a,d", false)] {
        cluster.delete(VOLUME, name(&disk));
        cluster.catch_up();
        let created = cluster.provision(&on(hosts));
        cluster.catch_up();
        let expected = if is_same { (pin.clone(), "db/data".into()) } else { (json!({}), String::new()) };
        for volume in [created, cluster.get(VOLUME, name(&disk))] {
            assert_eq!((labels(&volume), claim_ref(&volume)), expected, "{hosts}");
        }
        let nodes: Vec<_> = cluster.list(RECORD, "", "").iter().map(|record| record["spec"]["node"].clone()).collect();
        assert_eq!(nodes, [if is_same { hosts } else { "c" }]);
    }

    // Two records fit, and neither can be known to be the right one.
    for node in ["x", "y"] {
        cluster.create(&object(RECORD, node, json!({"node": node, "path": "/mnt/disks/a", "labels": {"was": node}})));
    }
    cluster.catch_up();
    cluster.recreate(&on("x,y"));
    cluster.catch_up();
    assert_eq!(labels(&cluster.get(VOLUME, name(&disk))), json!({}));
}

#[test]
fn an_affinity_by_the_nodes_name_identifies_a_disk() {
    let (cluster, disk, pin) = (shared(), local_volume("by-name", "a"), json!({"a": "1"}));
    let by_name = with_terms(
        &disk,
        &[json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["by-name"]}]})],
    );
    cluster.provision(&by_name);
    cluster.label(VOLUME, name(&disk), &pin);
    for again in [&by_name, &disk] {
        cluster.recreate(again);
        cluster.wait_for_labels(&disk, &pin);
    }
}

#[test]
fn a_saved_pv_brings_its_labels_to_another_node_and_an_edited_manifest_wins() {
    let (cluster, pin) = (shared(), json!({"use": "db"}));
    let [first, second] = ["saved-1", "saved-2"].map(|node| local_volume(node, "a"));
    cluster.provision(&first);
    cluster.label(VOLUME, name(&first), &pin);
    cluster.wait_for_record(&first, &pin, "Present");
    let saved = cluster.kubectl(&["get", "pv", name(&first), "-o", "yaml"], "").unwrap();
    let moved = saved.replace("saved-1", "saved-2").replace(name(&first), name(&second));
    cluster.kubectl(&["apply", "-f", "-"], &moved).unwrap();
    cluster.wait_for_record(&second, &pin, "Present");

    cluster.delete(VOLUME, name(&second));
    cluster.kubectl(&["apply", "-f", "-"], &moved.replace("use: db", "use: cache")).unwrap();
    cluster.wait_for_record(&second, &json!({"use": "cache"}), "Present");
    cluster.wait_for_labels(&cluster.recreate(&second), &json!({"use": "cache"}));
    cluster.wait_for_record(&first, &pin, "Present");
}
