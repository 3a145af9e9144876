//! A Warning outlives the API server's time to live for as long as its cause lasts, and no longer.

use e2e::{
    KEEPER, NFS,
    client::{key, name},
    cluster::Cluster,
    local::{RESERVED_FOR, local_volume},
    objects::{CLAIM, EVENT, VOLUME, With, annotation, class, nfs_claim},
    until,
};
use serde_json::{Value, json};

#[test]
fn a_warning_lasts_as_long_as_its_cause_and_across_a_restart() {
    let cluster = Cluster::with("all", &["no-label-admission"]);
    cluster.restart_api_server_with("--event-ttl=15s");
    // An unreadable object's Warning is renewed when a watch ends, which `--api-timeout` makes frequent.
    let start = || [NFS, KEEPER].map(|service| cluster.run(service, &["--event-ttl=6s", "--api-timeout=1s"]));
    let services = start();
    let labels: Value = (0..8000).map(|number| (format!("key-{number}"), "")).collect();
    let on_no_host = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]});
    let disk = |name, patch| local_volume("node01", name).with(patch);
    let troubles = [
        ("ExportNotGranted", nfs_claim("default/data", &[])),
        ("ReservationInvalid", disk("a", json!({"metadata": {"annotations": {RESERVED_FOR: "data"}}}))),
        ("InvalidStorageClass", class("typo", "pvkit.dev/nfs-provisioner").with(json!({"parameters": {"sever": "a"}}))),
        ("DiskNotIdentified", disk("b", json!({"spec": {"nodeAffinity": {"required": on_no_host}}}))),
        ("ObjectUnreadable", disk("c", json!({"metadata": {"labels": labels}}))),
    ]
    .map(|(reason, object)| (reason, cluster.create(&object)));
    let uids = || troubles.each_ref().map(|(reason, object)| cluster.event(object, reason)["metadata"]["uid"].take());
    let first = uids();
    let claim = cluster.create(&nfs_claim("default/mended", &[("nfs-path", "relative")]));
    let volume = cluster.create(&disk("mended", json!({"metadata": {"annotations": {RESERVED_FOR: "data"}}})));
    let mended = [(&claim, "CreatePVFailed"), (&volume, "ReservationInvalid")];
    cluster.catch_up();
    drop(services);
    let _services = start();
    for (object, reason) in mended {
        cluster.event(object, reason);
    }
    cluster.annotate(CLAIM, &key(&claim), &annotation("nfs-path"), "/absolute");
    cluster.annotate(VOLUME, name(&volume), RESERVED_FOR, Value::Null);
    cluster.catch_up();

    // An Event that is younger than them all, and that nobody renews, shows when their time would have been up.
    let involved = json!({"kind": "Pod", "namespace": "default", "name": "none"});
    let metadata = json!({"namespace": "default", "name": "clock"});
    cluster.create(&json!({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": involved}));
    cluster.wait(EVENT, "default/clock", "expire", Value::is_null);
    assert_eq!(uids(), first);
    for (object, reason) in mended {
        // etcd ends leases in batches, so one may go a moment after the clock's.
        until("the Warning of a mended cause to expire", || cluster.events(object, reason), Vec::is_empty);
    }
}

#[test]
fn a_service_that_restarts_more_often_than_it_renews_still_renews_a_warning() {
    let cluster = Cluster::with(NFS, &[]);
    let claim = cluster.create(&nfs_claim("default/data", &[]));
    // A process lives only until it has caught up, which includes a renewal that is due within a second. One that
    // waited the whole 4 s from its own start would never send.
    let last_sent_after_one_life = || {
        let _service = cluster.run(NFS, &["--event-ttl=12s"]);
        cluster.catch_up();
        cluster.event(&claim, "ExportNotGranted")["lastTimestamp"].take()
    };
    let first = last_sent_after_one_life();
    until("the Warning to be renewed", last_sent_after_one_life, |last| *last != first);
}
