use e2e::{
    KEEPER,
    client::{name, text},
    local::{RESERVED_FOR, local_class, local_volume},
    objects::{CLAIM, POD, RECORD, VOLUME, With, claim, nfs_volume, object, pod},
    until,
};
use serde_json::{Value, json};

use super::{installed, start};

#[test]
fn a_taken_disk_an_absent_disk_and_a_bad_record_are_found() {
    let (cluster, disk) = (installed(KEEPER), local_volume("node01", "a"));
    let _keeper = start(&cluster, KEEPER);
    cluster.create(&local_class());
    cluster.node("node01", &json!({}));
    cluster.provision(&disk);
    cluster.create(&claim("default/stranger", "local"));
    cluster.create(&pod("default/stranger", "stranger"));
    cluster.bound("default/stranger");
    cluster.check_finds(KEEPER, &[]);

    cluster.annotate(VOLUME, name(&disk), RESERVED_FOR, "db/data");
    cluster.check_finds(KEEPER, &[("reserved", "is reserved for db/data, but the PVC default/stranger has it")]);
    cluster.annotate(VOLUME, name(&disk), RESERVED_FOR, Value::Null);
    cluster.check_finds(KEEPER, &[]);

    let pin = json!({"use": "db"});
    cluster.label(VOLUME, name(&disk), &pin);
    let record = cluster.wait_for_record(&disk, &pin, "Present");
    cluster.create(&claim("default/pinned", "local").with(json!({"spec": {"selector": {"matchLabels": pin}}})));
    cluster.create(&claim("default/any", "local"));
    cluster.check_finds(KEEPER, &[]);
    cluster.delete(POD, "default/stranger");
    cluster.delete(CLAIM, "default/stranger");
    cluster.delete(VOLUME, name(&disk));
    cluster.check_finds(KEEPER, &[("absent", "the PVC default/pinned waits for /mnt/disks/a on node01")]);

    // The selector now fits a disk that is there too.
    let other = cluster.create(&local_volume("node01", "b").with(json!({"metadata": {"labels": pin}})));
    cluster.check_finds(KEEPER, &[]);
    cluster.delete(CLAIM, "default/pinned");
    cluster.delete(VOLUME, name(&other));
    cluster.patch(RECORD, name(&record), &json!({"spec": {"reservedFor": "default/any"}}));
    cluster.check_finds(KEEPER, &[("absent", "the PVC default/any waits for /mnt/disks/a on node01")]);
    cluster.provision(&disk);
    cluster.check_finds(KEEPER, &[]);

    cluster.create(&object(RECORD, "twin", json!({"node": "node01", "path": "/mnt/disks/a"})));
    cluster.create(&object(RECORD, "typo", json!({"node": "node01", "path": "/c", "reservedFor": "data"})));
    cluster.check_finds(KEEPER, &[("Record", "twin is ignored, because"), ("Record", "NAMESPACE/CLAIM")]);
}

#[test]
fn a_pvc_that_has_missed_its_reserved_disk_is_found_and_shown_in_the_record() {
    let (cluster, disk) = (installed(KEEPER), local_volume("node01", "a"));
    let _keeper = start(&cluster, KEEPER);
    let record_shows = |problem: &str| {
        let shows = |records: &Vec<Value>| records.iter().any(|one| text(&one["status"]["problem"]) == problem);
        until("the record's problem", || cluster.records(&disk), shows);
    };
    cluster.provision(&disk);
    cluster.annotate(VOLUME, name(&disk), RESERVED_FOR, "default/data");
    cluster.wait_for_reservation(&disk, "default/data");

    // The PVC is too large for its disk, and gets a PV that is not even local.
    cluster.create(&nfs_volume("large", "local").with(json!({"spec": {"capacity": {"storage": "1Ti"}}})));
    cluster
        .bind(&claim("default/data", "local").with(json!({"spec": {"resources": {"requests": {"storage": "1Ti"}}}})));
    record_shows("reserved, but its PVC is bound to the PV large");
    let missed = ("missed", "the PVC default/data is bound to the PV large, but /mnt/disks/a on node01 is reserved");
    cluster.check_finds(KEEPER, &[missed]);
    cluster.delete(VOLUME, name(&disk));
    cluster.check_finds(KEEPER, &[missed]);

    cluster.wait_for_reservation(&cluster.provision(&disk), "default/data");
    cluster.delete(CLAIM, "default/data");
    record_shows("");
    cluster.catch_up();
    assert_eq!(name(&cluster.bind(&claim("default/data", "local"))), name(&disk));
    cluster.check_finds(KEEPER, &[]);
}

#[test]
fn an_unreadable_record_is_found_without_the_deployments_filter() {
    let cluster = installed(KEEPER);
    let indirect = "-n pv-label-keeper-system set env deployment/pv-label-keeper PVKIT_INCLUDE_LABELS=$(OTHER)";
    cluster.kubectl(&indirect.split(' ').collect::<Vec<_>>(), "").unwrap();
    let labels = json!({"a": "x".repeat(600_000)});
    cluster.create(&object(RECORD, "huge", json!({"node": "node01", "path": "/a", "labels": labels})));
    let found = cluster.check(KEEPER, &[]);
    assert!(found["every VolumeLabelRecord is valid"].starts_with("huge cannot be read"), "{found:?}");
    assert!(!found.keys().any(|check| check.starts_with("no PVC")), "{found:?}");
}
