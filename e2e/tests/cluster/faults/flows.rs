//! What users do. A flow names no write of the service: the sweep finds those in the clean run.

use e2e::{
    KEEPER, NFS, WEBHOOK,
    client::{key, name},
    cluster::Cluster,
    local::local_volume,
    objects::{
        CLAIM, CONFIGURATION, NODE, RECORD, RULE, SECRET, VOLUME, With, annotation, claim, example, nfs_claim,
        nfs_volume, object,
    },
    until,
};
use serde_json::{Value, json};

use super::{monitor::CERTIFICATE, run::Run};

pub struct Flow {
    pub name: &'static str,
    pub service: &'static str,
    pub flags: &'static [&'static str],
    /// The watches to hold back, one in each run.
    pub watches: &'static [&'static str],
    /// With its first watch held, only a guard keeps this flow right. The short sweep always includes that run.
    pub needs_guard: bool,
    pub prepare: fn(&Cluster),
    pub play: fn(&Run),
}

const NFS_FLOW: Flow = Flow {
    name: "bind",
    service: NFS,
    flags: &[],
    watches: &["persistentvolumeclaims", "persistentvolumes"],
    needs_guard: false,
    prepare: |_| {},
    play: bind,
};
const KEEPER_FLOW: Flow = Flow { service: KEEPER, watches: &["persistentvolumes", "volumelabelrecords"], ..NFS_FLOW };
const WEBHOOK_FLOW: Flow =
    Flow { service: WEBHOOK, watches: &["secrets", "mutatingwebhookconfigurations"], ..NFS_FLOW };

pub const FLOWS: [Flow; 10] = [
    NFS_FLOW,
    Flow { name: "delete", needs_guard: true, play: delete, ..NFS_FLOW },
    Flow { name: "re-claim", play: reclaim, ..NFS_FLOW },
    Flow { name: "hand-over", play: hand_over, ..NFS_FLOW },
    Flow { name: "expiry", watches: &["persistentvolumes"], needs_guard: true, play: expiry, ..NFS_FLOW },
    Flow { name: "remember", play: remember, ..KEEPER_FLOW },
    Flow { name: "restore", needs_guard: true, play: restore, ..KEEPER_FLOW },
    Flow { name: "rule", watches: &["nodes", "volumelabelrules", "persistentvolumes"], play: rule, ..KEEPER_FLOW },
    Flow { name: "certificate", play: first_certificate, ..WEBHOOK_FLOW },
    // With a third of its validity left, the prepared certificate is due at once, and its successor not for long.
    Flow {
        name: "renewal",
        flags: &["--tls-validity=59s"],
        prepare: |cluster| drop(cluster.run(WEBHOOK, &["--tls-validity=19s"])),
        play: renewal,
        ..WEBHOOK_FLOW
    },
];

const RETAIN: (&str, &str) = ("reclaim-policy", "Retain");

fn bound(run: &Run, claim: &Value) -> String {
    run.create(claim);
    run.disturb();
    name(&run.bound(&key(claim))).to_owned()
}

fn release(run: &Run, claim: &str, volume: &str) {
    run.delete(CLAIM, claim);
    run.wait(VOLUME, volume, "be Released", |volume| volume.is_null() || volume["status"]["phase"] == "Released");
}

fn bind(run: &Run) {
    run.create(&nfs_claim("a/data", &[("nfs-path", "relative")]));
    run.wait(CLAIM, "a/data", "be refused", |claim| {
        claim["metadata"]["annotations"][annotation("problem")].is_string()
    });
    run.replacing(|| {
        run.delete(CLAIM, "a/data");
        run.create(&nfs_claim("a/data", &[]));
    });
    run.bound("a/data");
}

/// An administrator gives a Released PV, with the policy Delete, to a live claim that is too large to bind it.
fn delete(run: &Run) {
    let volume = bound(run, &nfs_claim("a/data", &[RETAIN]));
    run.replacing(|| {
        release(run, "a/data", &volume);
        let live = run.create(
            &claim("a/data", "nfs-static").with(json!({"spec": {"resources": {"requests": {"storage": "9Gi"}}}})),
        );
        let spec = json!({"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"uid": live["metadata"]["uid"]}});
        run.patch(VOLUME, &volume, &json!({"spec": spec}));
    });
    run.delete(CLAIM, "a/data");
    run.wait(VOLUME, &volume, "be gone", Value::is_null);
}

fn reclaim(run: &Run) {
    let volume = bound(run, &nfs_claim("a/data", &[RETAIN]));
    run.replacing(|| {
        run.delete(CLAIM, "a/data");
        run.create(&nfs_claim("a/data", &[("mount-options", "soft")]));
    });
    assert_eq!(name(&run.bound("a/data")), volume);
}

fn hand_over(run: &Run) {
    let volume = bound(run, &nfs_claim("a/data", &[RETAIN, ("pv-name", "gift")]));
    run.annotate(CLAIM, "a/data", &annotation("hand-over-to"), "b/data");
    run.wait(VOLUME, &volume, "carry the grant", |volume| {
        volume["metadata"]["annotations"][annotation("hand-over-to")].is_string()
    });
    let naming = |key| claim(key, "nfs-static").with(json!({"spec": {"volumeName": volume}}));
    run.create(&naming("c/data"));
    run.create(&claim("b/data", "nfs-static"));
    run.replacing(|| {
        release(run, "a/data", &volume);
        run.delete(CLAIM, "b/data");
        run.create(&naming("b/data"));
    });
    assert_eq!(name(&run.bound("b/data")), volume);
}

/// Two PVs expire, but an administrator replaces the first with one of their own before it does.
fn expiry(run: &Run) {
    let volumes = ["a/first", "a/second"].map(|claim| (claim, bound(run, &nfs_claim(claim, &[("retain-for", "1s")]))));
    for (claim, volume) in &volumes {
        release(run, claim, volume);
    }
    run.replacing(|| {
        run.delete(VOLUME, &volumes[0].1);
        run.create(&nfs_volume(&volumes[0].1, "other").with(json!({"spec": {"nfs": {"path": "/own"}}})));
        run.wait(VOLUME, &volumes[1].1, "expire", Value::is_null);
    });
}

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
}

fn rule(run: &Run) {
    let disk = local_volume("node01", "nvme0");
    run.node("node01", &json!({"pool": "db"}));
    run.provision(&disk);
    run.create(&example("label-rule"));
    run.disturb();
    run.wait_for_labels(&disk, &json!({"media": "nvme", "node": "node01"}));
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
}

fn trusted(run: &Run) {
    run.wait(SECRET, CERTIFICATE, "be filled", |secret| secret["data"]["tls.crt"].is_string());
    until("a trusted certificate", || run.serves_a_trusted_certificate(), |trusted| *trusted);
}

fn first_certificate(run: &Run) {
    run.disturb();
    trusted(run);
    run.replacing(|| run.delete(SECRET, CERTIFICATE));
    trusted(run);
}

/// In the middle of it, the configuration is installed anew, without a CA.
fn renewal(run: &Run) {
    run.wait(SECRET, CERTIFICATE, "hold a next pair", |secret| secret["data"]["next.crt"].is_string());
    run.replacing(|| {
        let mut configuration = run.get(CONFIGURATION, WEBHOOK);
        configuration["webhooks"][0]["clientConfig"]["caBundle"].take();
        run.delete(CONFIGURATION, WEBHOOK);
        run.create(&configuration.with(json!({"metadata": {"resourceVersion": null}})));
        run.wait(SECRET, CERTIFICATE, "serve it", |secret| secret["data"]["next.crt"].is_null());
    });
    trusted(run);
}
