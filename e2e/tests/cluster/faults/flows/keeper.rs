//! The flows of pv-label-keeper.

use e2e::{
    KEEPER,
    client::name,
    local::{RESERVED_FOR, local_volume, retained},
    objects::{CLAIM, NODE, RECORD, RULE, VOLUME, With, claim, example, object},
};
use serde_json::json;

use super::{Flow, Run};

const USUAL: Flow = Flow {
    name: "remember",
    service: KEEPER,
    flags: &[],
    watches: &["persistentvolumes", "volumelabelrecords"],
    needs_guard: false,
    prepare: |_| {},
    play: remember,
};

pub const FLOWS: &[Flow] = &[
    USUAL,
    Flow { name: "restore", needs_guard: true, play: restore, ..USUAL },
    Flow { name: "rule", watches: &["nodes", "volumelabelrules", "persistentvolumes"], play: rule, ..USUAL },
    Flow { name: "reserve", play: reserve, ..USUAL },
    Flow { name: "reinstall", watches: &["persistentvolumes"], play: reinstall, ..USUAL },
    Flow { name: "hosts", play: hosts, ..USUAL },
    Flow { name: "backup", play: backup, ..USUAL },
];

fn remember(run: &Run) {
    let disk = local_volume("node01", "a");
    run.provision(&disk);
    run.label(VOLUME, name(&disk), &json!({"kept": "1", "passing": "1"}));
    run.disturb();
    run.wait_for_record(&disk, &json!({"kept": "1", "passing": "1"}), "Present");
    run.step();
    run.label(VOLUME, name(&disk), &json!({"passing": null}));
    run.wait_for_record(&disk, &json!({"kept": "1"}), "Present");
    run.replacing(|| run.recreate(&disk));
    run.wait_for_labels(&disk, &json!({"kept": "1"}));
    run.step();
}

/// The disk's PV gives way to one of the same name for another path, just as the disk gets a record.
fn restore(run: &Run) {
    let disk = local_volume("node01", "a");
    run.provision(&disk);
    run.replacing(|| {
        run.recreate(&disk.clone().with(json!({"spec": {"local": {"path": "/other/a"}}})));
        run.create(&object(RECORD, "disk", json!({"node": "node01", "path": "/mnt/disks/a", "labels": {"kept": "1"}})));
    });
    run.step();
    let renamed = run.provision(&disk.with(json!({"metadata": {"name": "renamed"}})));
    run.wait_for_labels(&renamed, &json!({"kept": "1"}));
    run.step();
}

fn rule(run: &Run) {
    let disk = local_volume("node01", "nvme0");
    run.node("node01", &json!({"pool": "db"}));
    run.provision(&disk);
    run.create(&example("label-rule"));
    run.disturb();
    run.wait_for_labels(&disk, &json!({"media": "nvme", "node": "node01"}));
    run.step();
    run.replacing(|| {
        run.delete(NODE, "node01");
        run.step();
        run.node("node01", &json!({"pool": "db", "rack": "7"}));
        run.step();
        run.delete(RULE, "fast-disks");
        run.step();
        run.create(&example("label-rule").with(json!({"spec": {"labels": null, "copyNodeLabels": {"rack": "rack"}}})));
        run.step();
        run.recreate(&disk);
    });
    run.wait_for_labels(&disk, &json!({"node": "node01", "rack": "7"}));
    run.wait(RULE, "fast-disks", "count", |rule| rule["status"]["matchedVolumes"] == 1);
    run.step();
}

/// A reservation is made, returns with a new PV, and passes to another claim.
fn reserve(run: &Run) {
    let disk = local_volume("node01", "a");
    let wait = |claim| {
        run.wait_for_reservation(&disk, claim);
        run.step();
    };
    run.provision(&disk);
    run.wait_for_phase(VOLUME, name(&disk), "Available");
    run.annotate(VOLUME, name(&disk), RESERVED_FOR, "a/first");
    run.disturb();
    wait("a/first");
    run.replacing(|| run.recreate(&disk));
    wait("a/first");
    run.annotate(VOLUME, name(&disk), RESERVED_FOR, "a/second");
    wait("a/second");
}

/// The PVC of a reserved Retain disk is deleted, and the next one of its name gets that disk and not the spare.
fn reinstall(run: &Run) {
    let disk = retained(local_volume("node01", "a"));
    let install = || {
        run.wait_for_reservation(&disk, "a/data");
        run.wait_for_phase(VOLUME, name(&disk), "Available");
        run.step();
        assert_eq!(name(&run.bind(&claim("a/data", "local"))), name(&disk));
        run.step();
    };
    for volume in [&disk, &local_volume("node01", "spare")] {
        run.provision(volume);
        run.wait_for_phase(VOLUME, name(volume), "Available");
    }
    run.annotate(VOLUME, name(&disk), RESERVED_FOR, "a/data");
    run.disturb();
    install();
    run.replacing(|| run.delete(CLAIM, "a/data"));
    install();
}

/// The disk's PV comes back with a second host.
fn hosts(run: &Run) {
    let (disk, kept) = (local_volume("node01", "a"), json!({"kept": "1"}));
    run.provision(&disk);
    run.label(VOLUME, name(&disk), &kept);
    run.disturb();
    run.wait_for_record(&disk, &kept, "Present");
    let both = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node01", "node02"]});
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [both]}]}});
    run.replacing(|| run.recreate(&disk.clone().with(json!({"spec": {"nodeAffinity": affinity}}))));
    run.wait_for_labels(&disk, &kept);
    run.step();
}

/// A label is taken off after a backup, and the record is then deleted and created from that backup.
fn backup(run: &Run) {
    let (disk, saved) = (local_volume("node01", "a"), json!({"saved": "1"}));
    run.provision(&disk);
    run.wait_for_phase(VOLUME, name(&disk), "Available");
    run.label(VOLUME, name(&disk), &saved);
    run.disturb();
    let record = run.wait_for_record(&disk, &saved, "Present");
    run.step();
    run.label(VOLUME, name(&disk), &json!({"saved": null}));
    run.wait_for_record(&disk, &json!({}), "Present");
    run.replacing(|| {
        run.delete(RECORD, name(&record));
        run.step();
        run.create(&record.clone().with(json!({"metadata": {"uid": null, "resourceVersion": null}})));
    });
    run.wait_for_labels(&disk, &saved);
    run.step();
}
