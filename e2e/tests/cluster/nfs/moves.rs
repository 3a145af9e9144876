use e2e::{
    NFS,
    client::{Client, name, text},
    cluster::Cluster,
    objects::{CLAIM, COPY, Kind, MOVE, VOLUME, With, export_move, kept_by_a_move, nfs_claim, nfs_volume, object},
    proxy::Proxy,
    until,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ADMISSION, WEBHOOKS, shared, shared_with_service, webhook_that_is_down};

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
    // A move that was finished and is then refused must lose its count too.
    cluster.create(&export_move("edited", ("four.test", "/"), ("two.test", "/a")));
    assert_eq!(cluster.move_in_phase("edited", "Complete")["remaining"], 0);
    let wait = ["wait", "nfsexportmove/edited", "--for=jsonpath={.status.remaining}=0", "--timeout=0"];
    cluster.kubectl(&wait, "").unwrap();
    cluster.patch(MOVE, "edited", &json!({"spec": {"from": {"server": "one.test"}}}));
    for name in ["an-overlap", "edited"] {
        assert_eq!(cluster.move_in_phase(name, "Refused")["remaining"], Value::Null);
    }
    cluster.kubectl(&wait, "").unwrap_err();
    cluster.move_in_phase("first", "Complete");
}

pub fn creating_volumes() -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["persistentvolumes"]}])
}

#[test]
fn a_pv_that_cannot_be_created_again_stops_the_move_and_outlives_it() {
    stall_on_a_webhook_that_is_down();
    stall_on_a_policy();
}

/// The CEL condition for an obstacle that comes only after the service's dry run.
pub fn past_the_dry_run(server: &str) -> String {
    format!("{} && (!request.dryRun || object.metadata.name == 'probe')", is_on(server))
}

fn is_on(server: &str) -> String {
    format!("has(object.spec.nfs) && object.spec.nfs.server == '{server}'")
}

fn stall_on_a_policy() {
    let cluster = shared();
    // Kubernetes 1.29 has no admission policies by default.
    if cluster.call("GET", &format!("/apis/{ADMISSION}/validatingadmissionpolicies"), &Value::Null).is_err() {
        return;
    }
    let check = json!({"expression": format!("!({})", past_the_dry_run("new.banned.test")), "message": "not there"});
    let policy = json!({"matchConstraints": {"resourceRules": creating_volumes()}, "validations": [check]});
    cluster.create(&object(Kind::new(ADMISSION, "ValidatingAdmissionPolicy", ""), "banned", policy));
    let binding = Kind::new(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
    cluster.create(&object(binding, "banned", json!({"policyName": "banned", "validationActions": ["Deny"]})));
    stall_half_way("banned", binding, "not there");
}

fn stall_on_a_webhook_that_is_down() {
    shared().create(&webhook_that_is_down("down", &creating_volumes(), &past_the_dry_run("new.down.test")));
    stall_half_way("down", WEBHOOKS, "no-such-service");
}

/// Binds two claims, and moves them to a server that an obstacle keeps PVs from. `case` names the move and the
/// namespace. Returns the PVs as they were, once the move shows that it has stalled in these `words`.
fn stall(cluster: &Cluster, tenant: &Client, case: &str, words: &str) -> [Value; 2] {
    let [old, new] = ["old", "new"].map(|side| format!("{side}.{case}.test"));
    let volumes = ["1", "2"].map(|number| {
        let claim = format!("{case}/c{number}");
        tenant.create(&nfs_claim(&claim, &[("nfs-server", &old), ("pv-name", &format!("{case}-{number}"))]));
        cluster.bound(&claim)
    });
    let probe = nfs_volume("probe", "").with(json!({"spec": {"nfs": {"server": new}}}));
    until("the obstacle to count", || cluster.dry_run(&probe).err(), Option::is_some);

    cluster.create(&export_move(case, (&old, "/"), (&new, "/")));
    let stalled = cluster.wait(MOVE, case, "stall", |found| found["status"]["conditions"][0]["reason"] == "Stalled");
    assert!(text(&stalled["status"]["conditions"][0]["message"]).contains(words), "{stalled}");
    volumes
}

/// `case` is also the name of the `obstacle`.
fn stall_half_way(case: &str, obstacle: Kind, words: &str) {
    let (cluster, tenant) = (shared(), shared().tenant(case));
    let [first, second] = stall(cluster, &tenant, case, words);
    tenant.event(&tenant.wait_for_phase(CLAIM, &format!("{case}/c1"), "Lost"), "MovePVFailed");
    assert!(shared_with_service().1.metric("pvkit_volumes_to_move") >= 1);
    until("the gauge", || shared_with_service().1.metric("pvkit_volumes_lost"), |count| *count >= 1);

    cluster.delete(MOVE, case);
    let rival = tenant.create(&nfs_claim(&format!("{case}/rival"), &[("pv-name", name(&first))]));
    cluster.catch_up();
    assert_eq!((cluster.get(VOLUME, name(&first)), &cluster.get(VOLUME, name(&second))), (Value::Null, &second));

    cluster.delete(obstacle, case);
    let again = cluster.bound(&format!("{case}/c1"));
    assert_eq!(kept_by_a_move(&again), kept_by_a_move(&first));
    assert_eq!(again["spec"]["nfs"]["server"], format!("new.{case}.test"));
    cluster.wait(COPY, name(&first), "be gone", Value::is_null);
    tenant.refusal(&rival, "VolumeUnavailable");
}

#[test]
fn a_pv_whose_successor_fails_its_dry_run_is_not_touched() {
    let cluster = Cluster::with(NFS, &[]);
    cluster.grant_any_export();
    let _service = cluster.run(NFS, &[]);
    cluster.create(&webhook_that_is_down("dry", &creating_volumes(), &is_on("new.dry.test")));
    let before = stall(&cluster, &cluster.tenant("dry"), "dry", "no-such-service");
    assert_eq!(before.each_ref().map(|volume| cluster.get(VOLUME, name(volume))), before);
    assert_eq!(cluster.list(COPY, "", "").len(), 0);

    cluster.delete(WEBHOOKS, "dry");
    assert_eq!(cluster.move_in_phase("dry", "Complete")["moved"], 2);
}

/// Hand-written PVs that are not bound, named `PREFIX-00` and so on.
fn unbound_volumes(cluster: &Cluster, prefix: &str, count: usize, server: &str) {
    for number in 0..count {
        let volume = nfs_volume(&format!("{prefix}-{number:02}"), "unbound");
        cluster.create(&volume.with(json!({"spec": {"nfs": {"server": server}}})));
    }
}

pub fn move_all(name: &str, from: &str, to: &str) -> Value {
    export_move(name, (from, "/"), (to, "/")).with(json!({"spec": {"otherVolumes": {}}}))
}

#[test]
fn pvs_that_admission_refuses_hold_up_no_other_pv_and_no_other_move() {
    let cluster = Cluster::with(NFS, &[]);
    for (prefix, count, server) in
        [("a-new", 26, "one.test"), ("b-old", 2, "one.test"), ("c", 1, "one.test"), ("d", 1, "two.test")]
    {
        unbound_volumes(&cluster, prefix, count, server);
    }
    let rules = json!([creating_volumes()[0].clone().with(json!({"operations": ["CREATE", "DELETE"]}))]);
    let refused = "request.name.startsWith(request.operation == 'CREATE' ? 'a-new' : 'b-old')";
    cluster.create(&webhook_that_is_down("some", &rules, refused));
    until("the obstacle to count", || cluster.dry_run(&nfs_volume("a-new", "")).err(), Option::is_some);
    let service = cluster.run(NFS, &[]);
    cluster.create(&move_all("hindered", "one.test", "new-one.test"));
    cluster.create(&move_all("free", "two.test", "new-two.test"));

    let shows = |found: &Value| found["status"]["stalled"] == 28 && found["status"]["moved"] == 1;
    let status = cluster.wait(MOVE, "hindered", "move all that it can", shows)["status"].take();
    assert_eq!(status["conditions"][0]["reason"], "Stalled");
    let last = text(&status["stalledVolumes"][27]);
    assert!(last.starts_with("b-old-01: ") && last.contains("no-such-service"), "{status}");
    assert_eq!(cluster.move_in_phase("free", "Complete")["conditions"][0]["reason"], "Valid");
    assert_eq!(service.metric("pvkit_volumes_lost"), 0);

    cluster.delete(WEBHOOKS, "some");
    let status = cluster.move_in_phase("hindered", "Complete");
    assert_eq!((&status["moved"], &status["stalledVolumes"]), (&json!(29), &json!([])));
}

#[test]
fn a_copy_that_cannot_be_deleted_is_reported_and_holds_up_no_other_pv() {
    let cluster = shared();
    unbound_volumes(cluster, "untidy", 4, "old.untidy.test");
    let copies = json!({"apiGroups": ["pvkit.dev"], "apiVersions": ["*"], "resources": ["nfsvolumecopies"]});
    let rules = json!([creating_volumes()[0].clone().with(json!({"operations": ["CREATE", "DELETE"]})).with(copies)]);
    let refused = "request.name == (request.operation == 'CREATE' ? 'untidy-probe' : 'untidy-01')";
    cluster.create(&webhook_that_is_down("untidy", &rules, refused));
    let spec = json!({"move": "", "claim": "", "uid": "", "version": 1, "server": "", "path": "", "volume": ""});
    until(
        "the obstacle to count",
        || cluster.dry_run(&object(COPY, "untidy-probe", spec.clone())).err(),
        |error| format!("{error:?}").contains("no-such-service"),
    );
    cluster.create(&move_all("untidy", "old.untidy.test", "new.untidy.test"));

    let shows = |found: &Value| found["status"]["stalled"] == 1 && found["status"]["moved"] == 3;
    let stalled = cluster.wait(MOVE, "untidy", "move all that it can", shows)["status"]["stalledVolumes"].take();
    assert!(text(&stalled[0]).starts_with("untidy-01: ") && text(&stalled[0]).contains("no-such-service"), "{stalled}");
    cluster.delete(WEBHOOKS, "untidy");
    assert_eq!(cluster.move_in_phase("untidy", "Complete")["moved"], 4);
}

#[test]
fn two_replicas_without_election_show_progress_as_they_go() {
    let cluster = Cluster::with(NFS, &[]);
    unbound_volumes(&cluster, "pv", 45, "old.test");
    let _replicas = [(); 2].map(|()| cluster.run(NFS, &[]));
    let (sender, counts) = std::sync::mpsc::channel();
    let _watch = cluster.observe(MOVE, move |found, _| drop(sender.send(found["status"]["moved"].clone())));
    cluster.create(&move_all("all", "old.test", "new.test"));
    assert_eq!(cluster.move_in_phase("all", "Complete")["moved"], 45);
    let counts: Vec<_> = counts.try_iter().filter_map(|count| count.as_u64()).collect();
    assert!(counts.iter().any(|count| (1..45).contains(count)), "{counts:?}");
}

#[test]
fn a_service_that_is_stopping_begins_no_further_pv() {
    let cluster = Cluster::with(NFS, &[]);
    unbound_volumes(&cluster, "pv", 5, "old.test");
    let proxy = Proxy::start(&cluster, NFS);
    let mut service = cluster.launch(NFS, &proxy.kubeconfig, &[]).ready();
    let pause = proxy.pause_before("POST nfsvolumecopies");
    cluster.create(&move_all("all", "old.test", "new.test"));
    pause.reached();
    service.signal(Signal::TERM);
    service.wait_for_log("stopping");
    drop(pause);
    assert!(service.wait().success());
    let is_begun = |write: &&String| write.starts_with("POST nfsvolumecopies");
    assert_eq!(proxy.log().writes.iter().filter(is_begun).count(), 1);
    assert_eq!(cluster.list(COPY, "", ""), [Value::Null; 0]);

    let _next = cluster.run(NFS, &[]);
    assert_eq!(cluster.move_in_phase("all", "Complete")["moved"], 5);
}

/// The test makes the writes of the other replica. No move selects the PV, so it always needs the old export.
#[test]
fn a_watch_that_is_behind_does_not_make_a_move_complete() {
    let cluster = Cluster::with(NFS, &[]);
    let proxy = Proxy::start(&cluster, NFS);
    let _service = cluster.launch(NFS, &proxy.kubeconfig, &[]).ready();
    let on_old = |name| nfs_volume(name, "unbound").with(json!({"spec": {"nfs": {"server": "old.test"}}}));
    cluster.create(&on_old("first"));
    cluster.catch_up();
    let (sender, phases) = std::sync::mpsc::channel();
    let _watch = cluster.observe(MOVE, move |found, _| drop(sender.send(found["status"]["phase"].clone())));
    cluster.create(&export_move("m", ("old.test", "/"), ("new.test", "/")));
    cluster.move_in_phase("m", "OldExportInUse");

    // The watch of PVs shows a deletion, and not the creation that follows.
    let pause = proxy.pause_before("GET nfsvolumecopies");
    cluster.delete(VOLUME, "first");
    pause.reached();
    proxy.hold(Some("persistentvolumes"));
    cluster.create(&on_old("second"));
    drop(pause);
    cluster.wait(MOVE, "m", "find the PV", |found| text(&found["status"]["skippedVolumes"][0]).starts_with("second"));

    // The watch of PVs shows a deletion, and that of copies does not show why.
    proxy.hold(Some("nfsvolumecopies"));
    let old = cluster.wait_for_phase(VOLUME, "second", "Available")["metadata"].take();
    let moved = json!({"by": "other", "created": 1, "claim": ""}).to_string();
    let new = on_old("second").with(json!({"metadata": {"annotations": {"pvkit.dev/moved": moved}}}));
    let copy = json!({
        "move": "other", "claim": "", "uid": old["uid"], "version": text(&old["resourceVersion"]).parse::<u64>().unwrap(),
        "server": "old.test", "path": "/exports/second", "volume": new.to_string(),
    });
    cluster.create(&object(COPY, "second", copy));
    cluster.delete(VOLUME, "second");
    cluster.wait(COPY, "second", "be finished", Value::is_null);
    proxy.hold(None);
    cluster.catch_up();
    cluster.move_in_phase("m", "OldExportInUse");
    let phases: Vec<_> = phases.try_iter().collect();
    assert!(phases.contains(&json!("OldExportInUse")) && !phases.contains(&json!("Complete")), "{phases:?}");
}
