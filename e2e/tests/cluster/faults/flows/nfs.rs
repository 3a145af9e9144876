//! The flows of nfs-provisioner.

use e2e::{
    NFS,
    client::{key, name},
    objects::{CLAIM, MOVE, POLICY, VOLUME, With, annotation, claim, export_move, nfs_claim, nfs_volume},
};
use serde_json::{Value, json};

use super::{Flow, Run};

const USUAL: Flow = Flow {
    name: "bind",
    service: NFS,
    flags: &[],
    watches: &["persistentvolumeclaims", "persistentvolumes"],
    needs_guard: false,
    // The policy is new in each run, so that each run has the write of its status.
    prepare: |cluster| {
        cluster.delete(POLICY, "any");
        cluster.grant_any_export();
    },
    play: bind,
};

pub const FLOWS: &[Flow] = &[
    USUAL,
    Flow { name: "delete", needs_guard: true, play: delete, ..USUAL },
    Flow { name: "re-claim", play: reclaim, ..USUAL },
    Flow { name: "hand-over", play: hand_over, ..USUAL },
    Flow { name: "expiry", watches: &["persistentvolumes"], needs_guard: true, play: expiry, ..USUAL },
    Flow {
        name: "move",
        watches: &["nfsvolumecopies", "persistentvolumes", "persistentvolumeclaims", "nfsexportmoves"],
        play: move_exports,
        ..USUAL
    },
    Flow {
        name: "move-others",
        watches: &["nfsvolumecopies", "persistentvolumes", "persistentvolumeclaims", "nfsexportmoves"],
        play: move_others,
        ..USUAL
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
        run.step();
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
    // If the first could expire before it is replaced, only some runs would have that write.
    let periods = [("a/first", if run.needs_the_same_writes() { "1h" } else { "1s" }), ("a/second", "1s")];
    let volumes = periods.map(|(claim, period)| (claim, bound(run, &nfs_claim(claim, &[("retain-for", period)]))));
    for (claim, volume) in &volumes {
        release(run, claim, volume);
    }
    run.replacing(|| {
        run.delete(VOLUME, &volumes[0].1);
        run.create(&nfs_volume(&volumes[0].1, "other").with(json!({"spec": {"nfs": {"path": "/own"}}})));
        run.wait(VOLUME, &volumes[1].1, "expire", Value::is_null);
    });
}

/// A bound and a Released PV move, while a claim of another namespace waits for the name of one.
fn move_exports(run: &Run) {
    for volume in ["bound", "released"] {
        bound(run, &nfs_claim(&format!("a/{volume}"), &[RETAIN, ("pv-name", volume), ("mount-options", "soft")]));
        run.label(VOLUME, volume, &json!({"by": "hand"}));
    }
    release(run, "a/released", "released");
    run.step();
    run.create(&nfs_claim("b/rival", &[("pv-name", "released"), ("nfs-path", "/other")]));
    // The monitor's own PV lies outside of this directory, and would keep the move from being complete.
    let planned = export_move("move", ("nas.example.com", "/exports/a"), ("new.example.com", "/new"));
    run.create(&planned.with(json!({"spec": {"enabled": false}})));
    run.move_in_phase("move", "Preview");
    run.replacing(|| drop(run.patch(MOVE, "move", &json!({"spec": {"enabled": true}}))));
    run.move_in_phase("move", "Complete");
    run.bound("a/bound");
    run.wait_for_phase(VOLUME, "released", "Released");
}

/// Another provisioner's PV moves, with the policy Delete and a finalizer. The monitor watches over its data.
fn move_others(run: &Run) {
    run.provision_subdir("a/data", "subdir", "nas.example.com", "/exports/subdir");
    let planned = export_move("move", ("nas.example.com", "/exports/subdir"), ("new.example.com", "/new"));
    run.create(&planned.with(json!({"spec": {"enabled": false, "otherVolumes": {}}})));
    run.move_in_phase("move", "Preview");
    run.replacing(|| drop(run.patch(MOVE, "move", &json!({"spec": {"enabled": true}}))));
    run.move_in_phase("move", "Complete");
    let moved = run.bound("a/data");
    assert_eq!(moved["spec"]["nfs"]["server"], "new.example.com");
    assert_eq!(moved["metadata"]["finalizers"][0], e2e::subdir::FINALIZER);
    assert!(moved["metadata"]["managedFields"].to_string().contains(r#""manager":"e2e""#), "{moved}");
    assert_eq!(moved["metadata"]["annotations"]["pvkit.dev/moving"], Value::Null);
    // Nobody else would take it off before the next run.
    run.patch(VOLUME, "subdir", &json!({"metadata": {"finalizers": ["kubernetes.io/pv-protection"]}}));
}
