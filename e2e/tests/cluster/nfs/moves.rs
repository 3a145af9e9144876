use e2e::{
    client::{name, text},
    objects::{CLAIM, COPY, Kind, MOVE, VOLUME, With, export_move, kept_by_a_move, nfs_claim, nfs_volume, object},
    until,
};
use serde_json::{Value, json};

use super::{ADMISSION, WEBHOOKS, catch_up, shared, shared_with_service, webhook_that_is_down};

#[test]
fn moves_that_overlap_or_form_a_circle_are_refused() {
    let cluster = shared();
    cluster.create(&export_move("first", ("one.test", "/a"), ("two.test", "/a")));
    cluster.move_in_phase("first", "Complete");
    for (name, from, to, reason) in [
        ("an-overlap", ("one.test", "/a/b"), ("three.test", "/"), "Overlap"),
        ("a-circle", ("two.test", "/"), ("one.test", "/"), "Circle"),
    ] {
        cluster.create(&export_move(name, from, to));
        let condition = cluster.move_in_phase(name, "Refused")["conditions"][0].take();
        assert_eq!([&condition["status"], &condition["reason"]], ["False", reason]);
        assert!(text(&condition["message"]).contains("move first"), "{condition}");
    }
    cluster.move_in_phase("first", "Complete");
}

fn creating_volumes() -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["persistentvolumes"]}])
}

/// One after the other, since a PV that is half moved holds up every move in the cluster.
#[test]
fn a_pv_that_cannot_be_created_again_stops_the_move_and_outlives_it() {
    stall_on_a_webhook_that_is_down();
    stall_on_a_policy();
}

fn stall_on_a_policy() {
    let cluster = shared();
    // Kubernetes 1.29 has no admission policies by default.
    if cluster.call("GET", &format!("/apis/{ADMISSION}/validatingadmissionpolicies"), &Value::Null).is_err() {
        return;
    }
    let check = json!({"expression": "!has(object.spec.nfs) || object.spec.nfs.server != 'new.banned.test'", "message": "not there"});
    let policy = json!({"matchConstraints": {"resourceRules": creating_volumes()}, "validations": [check]});
    cluster.create(&object(Kind::new(ADMISSION, "ValidatingAdmissionPolicy", ""), "banned", policy));
    let binding = Kind::new(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
    cluster.create(&object(binding, "banned", json!({"policyName": "banned", "validationActions": ["Deny"]})));
    stall("banned", binding, "not there");
}

fn stall_on_a_webhook_that_is_down() {
    let condition = "has(object.spec.nfs) && object.spec.nfs.server == 'new.down.test'";
    shared().create(&webhook_that_is_down("down", &creating_volumes(), condition));
    stall("down", WEBHOOKS, "no-such-service");
}

/// Moves two PVs to a server that the `obstacle` keeps PVs from. `case` names it, the move and the namespace.
fn stall(case: &str, obstacle: Kind, words: &str) {
    let (cluster, tenant) = (shared(), shared().tenant(case));
    let [old, new] = ["old", "new"].map(|side| format!("{side}.{case}.test"));
    let [first, second] = ["1", "2"].map(|number| {
        let claim = format!("{case}/c{number}");
        tenant.create(&nfs_claim(&claim, &[("nfs-server", &old), ("pv-name", &format!("{case}-{number}"))]));
        cluster.bound(&claim)
    });
    let probe = nfs_volume("probe", "").with(json!({"spec": {"nfs": {"server": new}}}));
    until("the obstacle to count", || cluster.dry_run(&probe).err(), Option::is_some);

    cluster.create(&export_move(case, (&old, "/"), (&new, "/")));
    let stalled = cluster.wait(MOVE, case, "stall", |found| found["status"]["conditions"][0]["reason"] == "Stalled");
    assert!(text(&stalled["status"]["conditions"][0]["message"]).contains(words), "{stalled}");
    tenant.event(&tenant.wait_for_phase(CLAIM, &format!("{case}/c1"), "Lost"), "MovePVFailed");

    assert!(shared_with_service().1.metric("pvkit_volumes_to_move") >= 1);

    cluster.delete(MOVE, case);
    let rival = tenant.create(&nfs_claim(&format!("{case}/rival"), &[("pv-name", name(&first))]));
    catch_up(&tenant, case);
    assert_eq!((cluster.get(VOLUME, name(&first)), &cluster.get(VOLUME, name(&second))), (Value::Null, &second));

    cluster.delete(obstacle, case);
    let again = cluster.bound(&format!("{case}/c1"));
    assert_eq!((kept_by_a_move(&again), text(&again["spec"]["nfs"]["server"])), (kept_by_a_move(&first), &*new));
    cluster.wait(COPY, name(&first), "be gone", Value::is_null);
    tenant.refusal(&rival, "VolumeUnavailable");
}
