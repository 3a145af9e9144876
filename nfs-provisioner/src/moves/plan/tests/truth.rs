//! The status rests on what is in the cluster now, and a moved PV is the same PV.

use super::{
    others::{status, subdir},
    *,
};
use crate::plan::tests::classes::parameter;

fn pod(age: i64) -> Value {
    json!({
        "kind": "Pod", "metadata": {"namespace": "a", "name": "p", "creationTimestamp": time(age)},
        "spec": {"nodeName": "n", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]},
    })
}

fn at(volume: Value, server: &str, path: &str) -> Value {
    volume.with(json!({"spec": {"nfs": {"server": server, "path": path}}}))
}

fn created(volume: Value, age: i64) -> Value {
    volume.with(json!({"metadata": {"creationTimestamp": time(age)}}))
}

#[test]
fn a_pod_that_is_older_than_its_pv_at_the_new_export_needs_a_restart_whoever_replaced_the_pv() {
    let csi = subdir().with(json!({"spec": {"nfs": null, "csi": {"volumeAttributes": {"dsm": "new"}}}}));
    for (volume, age, phase) in [
        (at(subdir(), "new", "/n/x"), 11, "RestartPods"),
        (csi, 11, "RestartPods"),
        (at(subdir(), "new", "/n/x"), 10, "Complete"),
        (at(subdir(), "unrelated", "/n/x"), 11, "Complete"),
        // The new PV has yet to be bound, so Kubernetes still calls the claim Lost.
        (at(subdir(), "new", "/n/x").with(json!({"spec": {"claimRef": null}})), 11, "OldExportInUse"),
    ] {
        assert_eq!(status(&[usual(), holder(), created(volume, 10), pod(age)])["phase"], phase);
    }
    assert!(status(&[usual(), holder(), pod(11)])["otherUsers"].to_string().contains("the PV of its PVC is gone"));
}

#[test]
fn a_released_pv_of_the_same_claim_name_hides_no_pod() {
    let moved = |age| created(at(subdir(), "new", "/n/x"), age);
    for name in ["before-pv", "pv-later"] {
        let released = json!({"metadata": {"name": name}, "spec": {"claimRef": {"uid": "earlier"}}});
        let with_pod = |age| status(&[usual(), holder(), moved(10), moved(30).with(released.clone()), pod(age)]);
        assert_eq!(with_pod(20)["pods"], json!(["a/p"]), "{name}");
        assert_eq!(with_pod(5)["phase"], "Complete", "{name}");
    }
}

#[test]
fn a_move_that_is_created_again_with_another_to_lists_the_pvs_at_the_earlier_one() {
    let (_, at_typo) = copy_of(&made_for("", &[]));
    let corrected = || moving("m", "nas:/e new:/right");
    let shown = status(&[corrected(), at_typo.clone()]);
    assert_eq!((&shown["phase"], &shown["moved"]), (&json!("OldExportInUse"), &json!(0)));
    assert!(shown["skippedVolumes"].to_string().contains("Add a move from there"), "{shown}");
    let objects = [corrected(), moving("fix", "new:/n new:/right"), at_typo];
    assert_eq!((next_step(&objects), &status(&objects)["skipped"]), ("save".into(), &json!(0)));
}

#[test]
fn pvs_that_the_move_does_not_concern_are_counted_by_their_server() {
    let csi = |attributes| subdir().with(json!({"spec": {"nfs": null, "csi": {"volumeAttributes": attributes}}}));
    let volumes = [
        at(subdir(), "192.0.2.7", "/e/a"),
        csi(json!({"dsm": "192.0.2.7", "fsType": "ext4"})),
        csi(json!({"server": "alias"})),
        csi(json!({"fsType": "ext4"})),
        at(subdir(), "NAS", "/beside"),
        at(subdir(), "nas", "/e"),
        at(subdir(), "new", "/n"),
    ];
    let named =
        volumes.into_iter().zip(0..).map(|(volume, n)| volume.with(json!({"metadata": {"name": format!("pv{n}")}})));
    assert_eq!(
        status(&named.chain([usual()]).collect::<Vec<_>>())["otherServers"],
        json!(["192.0.2.7: 2", "alias: 1", "nas: 1"])
    );
}

#[test]
fn anothers_pv_that_was_made_after_the_move_had_nothing_remaining_stays() {
    let drained = at_work(taking_all()).with(json!({"status": {"drainedAt": time(20)}}));
    let edited = drained.clone().with(json!({"metadata": {"generation": 2}}));
    for (one, volume, step) in [
        (&drained, created(subdir(), 20), "nothing"),
        (&drained, created(subdir(), 21), "save"),
        (&drained, created(made_for("", &[]), 1), "save"),
        (&edited, created(subdir(), 1), "save"),
    ] {
        let objects = [one.clone(), volume, holder()];
        assert_eq!(next_step(&objects), step);
        assert_eq!(status(&objects)["skippedVolumes"].to_string().contains("made after"), step == "nothing");
    }
    // A PV whose claim is still being bound is skipped for now, and must not count as made after.
    assert_eq!(status(&[taking_all(), created(subdir(), 0)])["drainedAt"], time(-1));
    assert_eq!(status(&[taking_all()])["drainedAt"], time(0));
    assert_eq!(status(&[disabled(taking_all())])["drainedAt"], Value::Null);
    assert_eq!(status(&[taking_all(), subdir(), holder()])["drainedAt"], Value::Null);
}

#[test]
fn the_status_lists_what_would_lead_to_the_old_export_without_the_move() {
    let grant = |server, field: &str, path| {
        policy("p", json!({}), &[]).with(json!({"spec": {"exports": [{"server": server, field: path}]}}))
    };
    for (route, object, expected) in [
        ("nas:/e new:/n", claim("nfs-path=/e/{claim}"), "PVC a/data: change it to new:/n/data"),
        ("nas:/e new:/n", moving("first", "older:/ nas:/e/x"), "NfsExportMove first: retire it first"),
        ("nas:/e new:/n", moving("first", "older:/ nas:/f"), ""),
        ("nas:/e new:/n", moving("next", "new:/n newer:/"), ""),
        ("nas:/e new:/n", claim("nfs-path=/other"), ""),
        ("nas:/e new:/n", claim("nfs-static-provision=false"), ""),
        ("nas:/e new:/n", parameter("path", "/e/{namespace}"), "StorageClass share"),
        ("nas:/e/shop new:/n", parameter("path", "/e/{namespace}/{claim}"), "StorageClass share"),
        ("nas:/e new:/n", parameter("path", "/f/{namespace}"), ""),
        ("nas:/e new:/n", parameter("server", "new"), ""),
        ("nas:/e new:/e", grant("nas", "path", "/e/{namespace}/*"), "NfsExportPolicy p"),
        ("nas:/e/shop new:/n", grant("nas", "path", "/e/{namespace}/*"), "NfsExportPolicy p"),
        ("nas:/e/x/y new:/n", grant("nas", "pathPrefix", "/"), "NfsExportPolicy p"),
        ("nas:/ new:/n", grant("*", "path", "/e/x"), "NfsExportPolicy p"),
        ("nas:/e new:/e", grant("*", "path", "/e/x"), ""),
        ("nas:/e new:/n", grant("*", "pathPrefix", "/"), ""),
        ("nas:/e new:/n", grant("nas", "pathPrefix", "/f"), ""),
        ("nas:/e/a/old nas:/e/a/new", grant("nas", "pathPrefix", "/e/{namespace}"), ""),
    ] {
        let shown = status(&[moving("m", route), object.clone()]);
        assert_eq!(shown["dependents"][0].as_str().unwrap_or_default(), expected, "{route} {object}");
    }
}

#[test]
fn without_its_move_a_redirected_claim_is_told_where_its_pv_is() {
    let redirected = made_for("", &[usual()]);
    let claim = |annotations| bound_to(claim(annotations), "pv");
    Scene::new(&[claim(""), redirected.clone()]).claim().says("tell ExportChanged", "keep the claim");
    Scene::new(&[claim("nfs-server=new;nfs-path=/n"), redirected]).claim().says("nothing", "");
}

#[test]
fn a_path_with_dots_moves_as_the_directory_that_it_leads_to() {
    for path in ["/x/../e/d", "/../e/./x/../d/"] {
        assert_eq!(copy_of(&at(subdir(), "nas", path)).1["spec"]["nfs"], json!({"server": "new", "path": "/n/d"}));
    }
}

#[test]
fn only_a_pv_that_others_have_written_gets_its_managed_fields_back_by_a_write() {
    for (manager, is_restored) in [("helm", true), ("kube-controller-manager", false)] {
        let managers = json!([{"manager": "nfs-provisioner"}, {"manager": manager}]);
        let (copy, new) = copy_of(&subdir().with(json!({"metadata": {"managedFields": managers}})));
        assert_eq!(next_step(&[copy.clone(), new.clone()]) == format!("restore {managers}"), is_restored);
        assert_eq!(next_step(&[copy, new.noted("moving")]), "delete NfsVolumeCopy");
    }
}

#[test]
fn a_claim_can_be_edited_until_its_pv_is_deleted() {
    let old = made_for("", &[]);
    let (edited, copy) = (bound_to(claim("mount-options=soft"), "pv"), copy_of(&old).0);
    Scene::new(&[edited.clone(), old.clone(), copy.clone(), usual()]).claim().says("patch PVUpdated", "");
    let deleting = old.with(json!({"metadata": {"deletionTimestamp": time(1)}}));
    Scene::new(&[edited, deleting, copy, usual()]).claim().says("nothing", "");
}
