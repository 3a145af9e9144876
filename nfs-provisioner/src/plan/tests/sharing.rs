//! Two claims in one directory.

use super::{
    classes::{of_class, parameter},
    *,
};

/// The claim `key`, created so many seconds ago.
fn named(claim: Value, key: &str, age: i64) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    claim.with(json!({"metadata": {"namespace": namespace, "name": name, "uid": key, "creationTimestamp": time(age)}}))
}

fn second_namespace() -> Value {
    namespace(1000).with(json!({"metadata": {"name": "b", "uid": "b-uid", "labels": null}}))
}

/// The PV that the first of these objects gets.
fn volume_for(objects: &[Value]) -> Value {
    let scene = Scene::new(objects);
    let plan = scene.planner().plan_claim(objects[0]["metadata"]["uid"].as_str().unwrap());
    volume("").with(plan.body()).with(json!({"metadata": {"name": "first"}, "status": {"phase": "Bound"}}))
}

const REFUSED: &str = "tell ExportShared";
const WARNED: &str = "create PVCreated ExportShared";
const ALONE: &str = "create PVCreated";

#[test]
fn a_class_gives_a_writable_directory_to_only_one_claim_that_expects_to_be_alone() {
    let modes = |mode| json!({"spec": {"accessModes": [mode]}});
    let (none, read_only) = (|| json!({}), || json!({}).noted("nfs-readonly=true"));
    for (path, key, first, second, expected) in [
        ("/{namespace}", "a/other", none(), none(), REFUSED),
        ("/{namespace}", "a/other", modes("ReadWriteOncePod"), none(), REFUSED),
        ("/{namespace}", "a/other", none(), modes("ReadWriteMany"), ALONE),
        ("/{namespace}", "a/other", none(), modes("ReadOnlyMany"), ALONE),
        ("/{namespace}", "a/other", modes("ReadWriteMany"), none(), WARNED),
        ("/{namespace}", "a/other", read_only(), none(), WARNED),
        ("/{namespace}", "a/other", none(), read_only(), WARNED),
        ("/{namespace}", "b/other", none(), none(), ALONE),
        ("/{namespace}/{claim}", "a/other", none(), none(), ALONE),
        ("/all", "b/other", none(), none(), REFUSED),
        ("/{claim}", "b/data", none(), none(), REFUSED),
        ("/{claim}", "b/other", none(), none(), ALONE),
    ] {
        let class = parameter("path", path).with(json!({"parameters": {"namespaceSelector": "!tier"}}));
        let [older, younger] = [9, 1].map(|age| named(of_class(plain()), key, age).with(first.clone()));
        let volume = volume_for(&[younger.clone(), class.clone(), second_namespace()]);
        for others in [vec![older], vec![younger.clone(), volume.clone()], vec![bound_to(younger, "first"), volume]] {
            let mine = vec![of_class(plain()).with(second.clone()), class.clone(), second_namespace()];
            let plan = Scene::new(&[mine, others].concat()).claim();
            let who = if key.starts_with("a/") { "by the claim other," } else { "by a claim of another namespace," };
            plan.says(expected, if expected == ALONE { "" } else { who });
        }
    }
}

#[test]
fn a_claim_that_will_not_get_the_directory_keeps_nobody_waiting() {
    let other = |key, age| named(of_class(plain()), key, age);
    let class = parameter("namespaceSelector", "kubernetes.io/metadata.name=a");
    let earlier = other("a/other", 9);
    let elsewhere = volume_for(&[earlier.clone(), parameter("path", "/before")]);
    for others in [
        vec![other("a/other", 1)],
        vec![other("b/other", 9)],
        vec![earlier.clone().noted("nfs-path=/refused")],
        vec![earlier.clone().with(json!({"metadata": {"deletionTimestamp": time(1)}}))],
        vec![bound_to(earlier.clone(), "first"), elsewhere],
    ] {
        let mine = vec![of_class(plain()), class.clone(), second_namespace()];
        Scene::new(&[mine, others].concat()).claim().says(ALONE, "");
    }
    // What was bound gets its PV back, and a new claim does not get round the rule by a Released PV.
    let lost = bound_to(of_class(plain()), "pv");
    Scene::new(&[lost, class.clone(), earlier.clone()]).claim().says("create PVRecovered ExportShared", "");
    Scene::new(&[of_class(plain()), class, earlier, of_class(volume(""))]).claim().says(REFUSED, "");
}

#[test]
fn only_the_claims_of_one_stateful_set_are_kept_from_a_directory_that_they_name() {
    let labelled = || json!({"metadata": {"labels": {"app": "db"}}});
    let applied = labelled().with(json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "db"}}}));
    for (names, change, expected) in [
        (["a/data-db-0", "a/data-db-1"], labelled(), REFUSED),
        (["a/data-db-0", "a/data-db-1"], labelled().noted("nfs-path=/{ordinal}"), ALONE),
        (["a/data-db-0", "a/data-db-1"], labelled().noted("mount-options=ro"), WARNED),
        (["a/data-db-0", "a/data-db-1"], json!({}), WARNED),
        (["a/data-db-0", "a/data-db-1"], applied, WARNED),
        (["a/data-db-0", "a/data-web-1"], labelled(), WARNED),
        (["a/data-0", "a/data-1"], labelled(), WARNED),
    ] {
        let claims = [(names[0], 9), (names[1], 8)].map(|(key, age)| named(claim(""), key, age).with(change.clone()));
        Scene::new(&claims).planner().plan_claim(names[1]).says(expected, "");
    }
}

#[test]
fn the_pv_of_a_younger_rival_is_looked_for_before_the_older_gets_one() {
    let scene = Scene::new(&[of_class(plain()), parameter("path", "/e"), named(of_class(plain()), "a/other", 1)]);
    let read = scene.planner().dependencies(&crate::model::work::Work::Claim("a/data".into())).unwrap();
    assert!(read.iter().any(|(_, key)| &**key == "pvc-a/other"), "{read:?}");
}
