use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

#[test]
fn annotations_are_taken_as_people_type_them_or_refused_with_the_remedy() {
    for (annotations, expected, words) in [
        ("nfs-static-provision= YES ;reclaim-policy= retain;nfs-readonly=No;pv-name=", "create PVCreated", "nas:/e"),
        ("nfs-path=/{namespace}/{claim}/", "create PVCreated", "nas:/a/data."),
        ("nfs-path=/My Share/共有", "create PVCreated", "nas:/My Share/共有."),
        ("mount-options=vers=3.0,dir_mode=0777", "tell UnsafeValue", "\"dir_mode=0777\""),
        ("nfs-static-provision=false", "nothing", ""),
        ("nfs-static-provision;nfs-path", "tell NoExportNamed", "provision, storage.kubesphere.io/nfs-path."),
        ("nfs-static-provision", "tell ParsePVFailed", "nfs-static-provision is missing"),
        ("nfs-static-provision=ture", "tell ParsePVFailed", "\"ture\" is not a boolean"),
        ("nfs-server", "tell ParsePVFailed", "nfs-server is missing"),
        ("nfs-server=localhost", "tell UnsafeValue", "loopback"),
        ("nfs-path=e", "tell CreatePVFailed", "must be an absolute path"),
        ("nfs-path=/{ordinal}", "tell ParsePVFailed", "ends in -NUMBER"),
        ("nfs-path=/{namespace}/{claim-name}", "tell ParsePVFailed", "Write {namespace} or {claim} or"),
        ("nfs-readonly=maybe", "tell ParsePVFailed", "nfs-readonly"),
        ("nfs-readonly=true;mount-options=rw", "tell MountOptionConflict", "read-only"),
        ("reclaim-policy=Recycle", "tell UnsafeValue", "wipe"),
        ("reclaim-policy=", "tell ParsePVFailed", "Retain or Delete"),
        ("mount-options=bind", "tell UnsafeValue", "\"bind\""),
        ("pv-name=My_PV", "tell CreatePVFailed", "lower-case"),
        ("pv-name=local-pv-1234", "tell UnsafeValue", "local disk"),
        ("retain-for=18446744073709551615s 1000000000ns", "tell ParsePVFailed", "not a duration"),
        ("retain-for=1M", "tell ParsePVFailed", "not a duration"),
        ("retain-for=7d;reclaim-policy=Delete", "tell ParsePVFailed", "contradicts"),
        ("hand-over-to=b/data", "tell HandOverRefused", "Retain"),
        ("hand-over-to=b;reclaim-policy=Retain", "tell ParsePVFailed", "NAMESPACE/CLAIM"),
        (&format!("mount-options=hard{}", ",".repeat(9000)), "tell UnsafeValue", "too long"),
    ] {
        let plan = Scene::new(&[claim(annotations)]).claim();
        assert_eq!(plan.summary(), expected, "{annotations}");
        assert!(plan.claim_notes.iter().all(|note| note.message.contains(words)), "{plan:?}");
    }
}

#[test]
fn only_claims_that_nfs_can_serve_get_a_pv() {
    for (change, expected) in [
        (json!({"spec": {"storageClassName": ""}}), "create PVCreated"),
        (json!({"spec": {"storageClassName": null}}), "create PVCreated"),
        (json!({"spec": {"storageClassName": "fast"}}), "tell WrongStorageClass"),
        (json!({"metadata": {"annotations": {names::BETA_CLASS: "fast"}}}), "tell WrongStorageClass"),
        (json!({"spec": {"volumeMode": "Block"}}), "tell UnsupportedClaim"),
        (json!({"spec": {"volumeAttributesClassName": "gold"}}), "tell UnsupportedClaim"),
        (json!({"metadata": {"deletionTimestamp": time(1)}}), "nothing"),
        (json!({"spec": {"volumeName": "pv"}, "status": {"phase": "Lost"}}), "create PVRecovered"),
    ] {
        assert_eq!(Scene::new(&[claim("").with(change.clone())]).claim().summary(), expected, "{change}");
    }
}

#[test]
fn the_pv_holds_what_was_asked_and_nothing_else_of_the_claims() {
    let extras = json!({
        "metadata": {"annotations": {"example.com/note": "a"}},
        "spec": {"resources": {"requests": {"other": "1"}}},
    });
    let plan =
        Scene::new(&[claim("nfs-readonly=T;mount-options=soft;retain-for=7d;reclaimable=true").with(extras)]).claim();
    assert!(plan.needs_live_read);
    assert_eq!(plan.body()["metadata"]["name"], "pvc-new");
    let names: Vec<_> = plan.body()["metadata"]["annotations"].as_object().unwrap().keys().cloned().collect();
    assert_eq!(names, [names::PROVISIONED_BY, names::APPLIED, names::TENANT, names::RETAIN_FOR, names::ENABLED]);
    assert_eq!(
        plan.body()["spec"],
        json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": "nfs-static",
            "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": "a", "name": "data", "uid": "new"},
            "mountOptions": ["soft", "ro"], "nfs": {"server": "nas", "path": "/e", "readOnly": true},
            "persistentVolumeReclaimPolicy": "Retain",
        })
    );
}

#[test]
fn a_refusal_that_stands_is_not_repeated() {
    let refused = claim("nfs-path=e");
    let told = refused.clone().with(Scene::new(&[refused]).claim().body());
    assert_eq!(Scene::new(&[told]).claim().summary(), "nothing");
}

#[test]
fn a_refusal_needs_no_room_in_the_annotations() {
    let full = claim("nfs-path=e").with(json!({"metadata": {"annotations": {"a": "x".repeat((256 << 10) - 150)}}}));
    assert_eq!(Scene::new(&[full]).claim().summary(), "nothing CreatePVFailed");
}

#[test]
fn an_object_that_cannot_be_read_is_not_taken_for_deleted() {
    let malformed = |object: Value| object.with(json!({"spec": {"accessModes": 1}}));
    let lost = bound_to(claim(""), "pv");
    assert_eq!(Scene::new(std::slice::from_ref(&lost)).claim().summary(), "create PVRecovered");
    assert_eq!(Scene::new(&[lost, malformed(volume(""))]).claim().summary(), "nothing");

    let released = volume("").with(json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    assert_eq!(Scene::new(&[released, malformed(claim(""))]).volume().summary(), "nothing");

    let labelled = namespace(1000).with(json!({"metadata": {"labels": {"a": "x".repeat(70_000)}}}));
    let plan = Scene::new(&[claim(""), labelled]).claim();
    assert!(plan.summary() == "tell CreatePVFailed" && plan.claim_notes[0].message.contains("64 KiB"), "{plan:?}");
}

#[test]
fn other_claims_and_volumes_limit_a_new_one() {
    let other = |age, change| {
        claim("")
            .with(json!({"metadata": {"name": "other", "uid": "other", "creationTimestamp": time(age)}}))
            .with(change)
    };
    let waiting = |age| other(age, json!({"spec": {"volumeName": "wanted"}})).noted("nfs-path=/other");
    let released =
        |name: &str| volume("").with(json!({"metadata": {"name": name}, "spec": {"claimRef": {"name": name}}}));
    let many = json!({"spec": {"accessModes": ["ReadWriteMany"]}});
    for (mine, others, expected) in [
        (claim("pv-name=wanted"), vec![waiting(9)], "tell VolumeUnavailable"),
        (claim("pv-name=wanted"), vec![waiting(1)], "create PVCreated"),
        (claim("pv-name=wanted"), vec![bound_to(waiting(1), "wanted")], "tell VolumeUnavailable"),
        (
            bound_to(claim(""), "wanted"),
            vec![other(9, json!({})).noted("pv-name=wanted;nfs-path=/other")],
            "create PVRecovered",
        ),
        (claim("pv-name=pvc-other"), vec![other(1, json!({}))], "tell VolumeUnavailable"),
        (claim(""), vec![other(9, json!({})).noted("pv-name=pvc-new;nfs-path=/other")], "create PVCreated"),
        (claim(""), vec![other(9, json!({}))], "create PVCreated ExportShared"),
        (claim("").with(many), vec![other(9, json!({}))], "create PVCreated"),
        (claim(""), vec![other(9, json!({"metadata": {"namespace": "b"}}))], "create PVCreated"),
        (claim("reclaim-policy=Retain"), vec![released("x")], "create PVCreated"),
        (claim("reclaim-policy=Retain"), vec![released("x"), released("y")], "tell TooManyReleasedVolumes"),
        (claim(""), vec![released("x"), released("y")], "create PVCreated"),
    ] {
        assert_eq!(Scene::new(&[vec![mine.clone()], others].concat()).claim().summary(), expected, "{mine}");
    }
}

#[test]
fn policies_decide_who_may_mount_what() {
    use PolicyMode::{Audit, Auto, Require};
    let grant = |options| policy("p", json!({}), options);
    let unselected = grant(&[]).with(json!({"spec": {"namespaceSelector": {"matchLabels": {"a": "b"}}}}));
    let read_only = || policy("p", json!({"readOnly": true}), &[]);
    for (mode, annotations, policies, expected) in [
        (Auto, "", vec![], Ok("")),
        (Require, "", vec![], Err("ExportNotGranted")),
        (Audit, "", vec![], Ok("")),
        (Audit, "nfs-server=127.0.0.1", vec![], Err("UnsafeValue")),
        (Auto, "nfs-server=127.0.0.1", vec![policy("p", json!({"server": "127.0.0.0/8"}), &[])], Ok("")),
        (Auto, "", vec![unselected], Err("ExportNotGranted")),
        (Auto, "", vec![grant(&["bind"])], Err("ExportNotGranted")),
        (Auto, "", vec![grant(&[]).with(json!({"spec": {"exports": 1}}))], Err("ExportNotGranted")),
        (Auto, "", vec![read_only()], Err("ExportNotGranted")),
        (Auto, "nfs-readonly=true", vec![read_only()], Ok("ro")),
        (
            Auto,
            "mount-options=nodev,hard",
            vec![grant(&["nosuid"]), policy("q", json!({}), &["nodev"])],
            Ok("nodev,hard,nosuid"),
        ),
        (
            Auto,
            "mount-options=defaults",
            vec![grant(&["remoteports=dns", "spread_reads"])],
            Ok("remoteports=dns,spread_reads"),
        ),
        (Auto, "mount-options=spread_reads", vec![grant(&[])], Err("UnsafeValue")),
        (Auto, "mount-options=suid", vec![grant(&["nosuid"])], Err("MountOptionConflict")),
        (Audit, "mount-options=sec=sys", vec![grant(&["sec=krb5"])], Err("MountOptionConflict")),
        (Auto, "", vec![grant(&["hard"]), policy("q", json!({}), &["soft"])], Err("MountOptionConflict")),
    ] {
        let mut scene = Scene::new(&[vec![claim(annotations)], policies].concat());
        scene.limits.policy = mode;
        let plan = scene.claim();
        let options = serde_json::from_value::<Vec<String>>(plan.body()["spec"]["mountOptions"].clone());
        let found = options.map(|options| options.join(",")).map_err(|_| plan.claim_notes[0].reason);
        assert_eq!(found, expected.map(String::from), "{mode:?} {annotations}");
    }
}

fn policy_for(namespace: &str, name: &str, export: Value) -> Value {
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    policy(name, json!({"pathPrefix": null}).with(export), &[]).with(json!({"spec": {"namespaceSelector": selector}}))
}

#[test]
fn a_refusal_names_the_namespaces_own_grants_and_the_nearest_first() {
    let theirs = policy_for("b", "theirs", json!({"path": "/secret"}));
    let grants = [
        policy_for("a", "1", json!({"server": "archive", "path": "/old", "readOnly": true})),
        policy_for("a", "2", json!({"path": "/apps/{namespace}/*"})),
        policy("3", json!({"server": "*.test", "pathPrefix": "/scratch/{namespace}"}), &[]),
        policy_for("a", "4", json!({"path": "/media"})),
        theirs.clone(),
    ];
    for (annotations, words) in [
        ("nfs-path=/apps/a/data/deeper", "may use: each directory directly in nas:/apps/a; nas:/media; "),
        ("nfs-path=/Media", "may use: each directory directly in nas:/apps/a; nas:/media; "),
        ("nfs-path=/medai", "may use: nas:/media; "),
        ("nfs-path=/scratch/a/x", "may use: *.test:/scratch/a and all below it; "),
        ("nfs-server=archive;nfs-path=/older", "may use: archive:/old (read-only); "),
        ("nfs-path=/secret", "; and 1 more. "),
        ("nfs-server=archive;nfs-path=/old", "It is granted read-only"),
    ] {
        let plan = Scene::new(&[&[claim(annotations)], &grants[..]].concat()).claim();
        plan.says("tell ExportNotGranted", words);
        assert!(!plan.claim_notes[0].message.split_once("namespace a.").unwrap().1.contains("secret"));
    }
    Scene::new(&[claim(""), theirs]).claim().says("tell ExportNotGranted", "has no grant at all");
}

#[test]
fn among_many_policies_only_those_that_grant_the_export_are_read_live() {
    for (others, expected) in [(3, ""), (1000, "mine")] {
        let others = (0..others).map(|n| policy_for(&format!("n{n}"), &format!("p{n}"), json!({"path": "/e"})));
        let own = [policy_for("a", "mine", json!({"path": "/e"})), policy_for("a", "unused", json!({"path": "/f"}))];
        let scene = Scene::new(&others.chain(own).chain([claim("")]).collect::<Vec<_>>());
        let read = scene.planner().dependencies(&crate::model::work::Work::Claim("a/data".into())).unwrap();
        let policies: Vec<_> =
            read.iter().filter(|(kind, _)| kind.name == "NfsExportPolicy").map(|(_, key)| &**key).collect();
        assert_eq!(policies, [expected]);
    }
}

#[test]
fn a_refusal_lets_kubernetes_write_to_a_new_claim_first() {
    let new = |change| claim("nfs-path=e").with(json!({"metadata": {"creationTimestamp": time(1)}})).with(change);
    for (change, summary, again) in [
        (json!({}), "nothing", Some(4)),
        (json!({"metadata": {"annotations": {names::STORAGE_PROVISIONER: "any"}}}), "tell CreatePVFailed", None),
        (json!({"metadata": {"creationTimestamp": time(5)}}), "tell CreatePVFailed", None),
        (json!({"metadata": {"annotations": {names::PATH: "/e"}}}), "create PVCreated", None),
        (json!({"spec": {"storageClassName": ""}}), "tell CreatePVFailed", None),
    ] {
        let plan = Scene::new(&[new(change)]).claim();
        assert_eq!((&*plan.summary(), plan.again), (summary, again.map(Duration::from_secs)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn nothing_a_tenant_writes_touches_a_pv_that_is_not_theirs(
        annotations in prop::collection::vec(select(vec![
            "pv-name=pv", "reclaim-policy=Delete", "reclaim-policy=Retain", "hand-over-to=a/data", "retain-for=0s",
            "mount-options=soft", "reclaimable=true", "namespace-uid=b-uid", "nfs-static-provision", "nfs-server;nfs-path",
            r#"bound-export={"server":"nas","path":"/e","readOnly":false}"#,
        ]), 0..5),
        shape in select(vec![
            json!({}),
            json!({"spec": {"volumeName": "pv"}}),
            bound_to(json!({}), "pv"),
            bound_to(json!({}), "pv").with(json!({"status": {"phase": "Lost"}})),
        ]),
        strangers in select(vec![
            volume("").with(json!({"spec": {"claimRef": {"namespace": "b"}}})),
            volume("").with(json!({"spec": {"claimRef": {"name": "other"}}})),
            volume("reclaimable=true;hand-over-to=a/other"),
            volume("namespace-uid=an-earlier-a"),
            volume("nfs-static-provision"),
            volume("").with(json!({"spec": {"nfs": null, "hostPath": {"path": "/e"}}})),
        ]),
    ) {
        let scene = Scene::new(&[claim(&annotations.join(";")).with(shape), strangers]);
        let plan = scene.claim();
        prop_assert!(!matches!(plan.write, Some(Write::UpdateVolume(..) | Write::Delete(_))), "{:?}", plan);
        prop_assert!(plan.write.is_none() || plan.body()["metadata"]["name"] != "pv");
        prop_assert_eq!(scene.volume().write, None);
    }
}
