mod chains;
mod cost;
mod others;
mod truth;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::steps::Step;
use crate::{
    model::export::{Export, Path, Server},
    plan::{
        tests::{
            bound::made_for,
            classes::{class, of_class},
            *,
        },
        write::Write,
    },
};

/// An enabled move, written as `server:/path server:/path`.
fn moving(name: &str, route: &str) -> Value {
    let place = |text: &str| text.split_once(':').map(|(server, path)| json!({"server": server, "pathPrefix": path}));
    let (from, to) = route.split_once(' ').unwrap();
    json!({"kind": "NfsExportMove", "metadata": {"name": name, "generation": 1}, "spec": {"from": place(from), "to": place(to), "enabled": true}})
}

fn usual() -> Value {
    moving("m", "nas:/e new:/n")
}

fn taking_all() -> Value {
    usual().with(json!({"spec": {"otherVolumes": {}}}))
}

fn at_work(one: Value) -> Value {
    one.with(json!({"status": {"phase": "Complete", "conditions": [{"observedGeneration": 1}]}}))
}

/// A plain claim that is bound to `pv`.
fn holder() -> Value {
    bound_to(plain(), "pv")
}

fn disabled(one: Value) -> Value {
    one.with(json!({"spec": {"enabled": false}}))
}

fn version(object: Value, version: u64) -> Value {
    object.with(json!({"metadata": {"resourceVersion": version.to_string()}}))
}

/// The copy that the usual move stores of this PV, and the PV that is created from it.
fn copy_of(volume: &Value) -> (Value, Value) {
    let Some(Step::Save(save)) = Scene::new(&[volume.clone(), taking_all(), holder()]).planner().plan_step("pv") else {
        panic!()
    };
    let new = save.new_volume(volume);
    let copy = save.into_write(&new).body();
    let stored = json!({"metadata": {"uid": "pv-2", "resourceVersion": "20", "creationTimestamp": time(10)}, "status": volume["status"]});
    (copy, new.with(stored))
}

fn next_step(objects: &[Value]) -> String {
    match Scene::new(objects).planner().plan_step("pv") {
        None => "nothing".into(),
        Some(Step::Save(_)) => "save".into(),
        Some(Step::Wait(_)) => "wait".into(),
        Some(Step::Stuck(why)) => why,
        Some(Step::Write(Write::DeleteOnlyVolume(_), _)) => "delete PersistentVolume".into(),
        Some(Step::Write(Write::RestoreManagers(_, managers), _)) => format!("restore {managers}"),
        Some(Step::Write(Write::Delete(target), _)) => format!("delete {}", target.kind.name),
        Some(Step::Write(Write::UpdateVolume(_, change), _)) => format!("{change:?}"),
        Some(Step::Write(Write::RecreateVolume(new), _)) => {
            format!("create {}", new["spec"]["persistentVolumeReclaimPolicy"])
        }
        Some(other) => panic!("{other:?}"),
    }
}

#[test]
fn a_move_takes_whole_path_components_and_chains() {
    for (routes, path, expected) in [
        (&["nas:/e new:/n"][..], "/e", "new:/n"),
        (&["NAS.:/e/ new:/"], "/e/x", "new:/x"),
        (&["nas:/ nas2:/n"], "/e", "nas2:/n/e"),
        (&["nas:/e new:/n"], "/e2", "nas:/e2"),
        (&["nas:/e/x new:/n"], "/e", "nas:/e"),
        (&["new:/n third:/t", "nas:/e new:/n"], "/e/x", "third:/t/x"),
    ] {
        let moves = routes.iter().enumerate().map(|(index, route)| moving(&index.to_string(), route));
        let plan = Scene::new(&moves.chain([claim(&format!("nfs-path={path}"))]).collect::<Vec<_>>()).claim();
        let summary = if expected.starts_with("nas:") { "create PVCreated" } else { "create PVCreated ExportMoved" };
        plan.says(summary, &format!("for {expected}."));
    }
    Scene::new(&[claim(""), disabled(usual())]).claim().says("create PVCreated", "for nas:/e.");
    Scene::new(&[of_class(plain()), class(), usual()]).claim().says("create PVCreated ExportMoved", "for new:/n.");
    let long = moving("m", &format!("nas:/ new:/{}", "x".repeat(1023)));
    Scene::new(&[claim(""), long]).claim().says("tell CreatePVFailed", "too long");
}

#[test]
fn of_moves_that_clash_the_one_at_work_stays() {
    let pair = |first, second| vec![moving("a", first), moving("b", second)];
    for (moves, expected) in [
        (pair("x:/a y:/a", "x:/ab y:/ab"), ""),
        (pair("x:/a y:/a", "x:/a/b z:/"), "b Overlap"),
        (pair("x:/a z:/", "y:/a z:/b"), ""),
        (pair("x:/a z:/b", "y:/a z:/b"), ""),
        (pair("x:/a y:/a", "y:/ x:/"), "b Circle"),
        ([pair("x:/ y:/", "z:/ x:/"), vec![moving("c", "y:/ z:/")]].concat(), "c Circle"),
        (pair("x:/a x:/a/b", "y:/a/b y:/a"), "a Circle b Circle"),
        (pair("x:a y:/", "*:/ y:/"), "a Invalid b Invalid"),
        (pair("x:/{namespace} y:/", "x:/ y:/"), "a Invalid"),
        (pair("x:/a/* y:/", "x:/b y:/${name}"), "a Invalid b Invalid"),
        (vec![disabled(moving("a", "x:/ y:/")), moving("b", "x:/ z:/")], "a Overlap"),
        (vec![moving("a", "x:/ y:/"), at_work(moving("b", "x:/ z:/"))], "a Overlap"),
    ] {
        let refused = Scene::new(&moves).state.moves.routes.refused;
        let found: Vec<_> = refused.iter().map(|(name, (reason, _))| format!("{name} {reason}")).collect();
        assert_eq!(found.join(" "), expected, "{moves:?}");
    }
}

#[test]
fn a_grant_follows_the_data_and_reaches_no_further() {
    let old = || policy("old", json!({}), &["vers=3"]);
    let new = |prefix| policy("new", json!({"server": "new", "pathPrefix": prefix}), &["vers=4.1"]);
    for (annotations, others, expected) in [
        ("", vec![usual(), old()], Some("vers=3")),
        ("", vec![usual(), new("/n")], Some("vers=4.1")),
        ("", vec![usual(), old(), new("/n")], Some("vers=4.1")),
        ("nfs-server=new;nfs-path=/n/x", vec![usual(), old()], Some("vers=3")),
        ("nfs-server=new;nfs-path=/n/x", vec![disabled(usual()), old()], None),
        ("nfs-server=new;nfs-path=/", vec![usual(), old()], None),
        ("nfs-server=new;nfs-path=/n/x", vec![moving("a", "192.0.2.7:/e new:/n"), usual(), old()], Some("vers=3")),
        ("nfs-server=192.0.2.7", vec![moving("a", "192.0.2.7:/e new:/n"), usual(), old()], Some("vers=3")),
        ("", vec![usual(), new("/n/other")], None),
        ("", vec![usual(), policy("old", json!({"readOnly": true}), &[])], None),
        ("", vec![usual()], None),
    ] {
        let plan = Scene::new(&[vec![claim(annotations)], others].concat()).requiring().claim();
        match expected {
            Some(option) => assert_eq!(plan.body()["spec"]["mountOptions"], json!([option]), "{plan:?}"),
            None => plan.says("tell ExportNotGranted", ""),
        }
    }
    let (_, moved) = copy_of(&made_for("", &[]));
    for (mark, expected) in [("pv-2", "nothing"), ("pv-2/0", "nothing"), ("pv-1/3", "tell")] {
        let woken = bound_to(claim(&format!("woken-for={mark}")), "pv");
        Scene::new(&[woken, moved.clone(), usual(), old()]).requiring().claim().says(expected, "");
    }
    let woken = bound_to(claim("woken-for=pv-2"), "pv");
    Scene::new(&[woken, moved, old()]).requiring().claim().says(
        "tell ExportChanged GrantWithdrawn",
        "nfs-server to \"new\" and storage.kubesphere.io/nfs-path to \"/n\"",
    );
}

#[test]
fn each_step_follows_from_the_pv_and_its_copy() {
    let old = made_for("", &[]);
    let (copy, new) = copy_of(&old);
    let deleting = |at| version(old.clone(), at).with(json!({"metadata": {"deletionTimestamp": time(1)}}));
    let released = || deleting(10).with(json!({"status": {"phase": "Released"}}));
    for (objects, expected) in [
        (vec![old.clone(), usual()], "save"),
        (vec![old.clone(), disabled(usual())], "nothing"),
        (vec![old.clone().noted("nfs-static-provision"), usual()], "nothing"),
        (vec![old.clone().noted("reclaimable=true"), usual()], "nothing"),
        (vec![deleting(9), usual()], "nothing"),
        (vec![old.clone(), copy.clone(), usual()], "delete PersistentVolume"),
        (vec![old.clone(), copy.clone()], "Touch"),
        (vec![old.clone(), copy.clone(), moving("m", "nas:/e other:/")], "Touch"),
        (vec![version(old.clone(), 10), copy.clone(), usual()], "delete NfsVolumeCopy"),
        (vec![version(old.clone(), 8), copy.clone(), usual()], "nothing"),
        (vec![deleting(10).with(json!({"metadata": {"finalizers": ["orphan"]}})), copy.clone()], "wait"),
        (vec![deleting(10), copy.clone()], "save"),
        (vec![deleting(9), copy.clone()], "RemoveFinalizers"),
        (vec![released(), copy.clone()], "nothing"),
        (vec![released().with(json!({"metadata": {"finalizers": ["a.io/b"]}})), copy.clone()], "save"),
        (vec![copy.clone()], "create"),
        (vec![new.clone(), copy.clone()], "delete NfsVolumeCopy"),
        (vec![version(new.clone(), 8), copy.clone()], "another PV has its name"),
        (vec![new.clone().noted("moved"), copy], "another PV has its name"),
        (vec![new, usual()], "nothing"),
    ] {
        let step = next_step(&objects);
        assert!(step.starts_with(expected), "{step} for {objects:?}");
    }
}

#[test]
fn while_a_pv_is_away_no_claim_gets_its_name_or_another_pv_in_its_place() {
    let (copy, _) = copy_of(&volume(""));
    let strangers = copy.clone().with(json!({"spec": {"claim": "b/data"}}));
    for (claim, copy) in [(claim(""), &copy), (bound_to(claim(""), "pv"), &copy), (claim("pv-name=pv"), &strangers)] {
        assert!(Scene::new(std::slice::from_ref(&claim)).claim().summary().starts_with("create"));
        Scene::new(&[claim, copy.clone()]).claim().says("nothing", "");
    }
}

#[test]
fn a_released_pv_keeps_its_tenant_and_its_expiry() {
    let just_released = json!({"status": {"lastPhaseTransitionTime": time(1)}});
    let moved = |annotations| copy_of(&volume(annotations)).1.with(just_released.clone());
    Scene::new(&[moved("retain-for=30s")]).volume().says("delete PVDeleted", "");
    Scene::new(&[claim(""), usual(), moved("")]).claim().says("patch PVReclaimed ExportMoved", "is now new:/n");
    Scene::new(&[claim(""), usual(), volume("")]).claim().says("patch PVReclaimed ExportMoved", "");
    // The namespace is younger than the release, but older than the PV's new object.
    for (age, summary) in [(30, "create PVCreated ExportMoved"), (100, "patch PVReclaimed ExportMoved")] {
        Scene::new(&[claim(""), usual(), moved("namespace-uid"), namespace(age)]).claim().says(summary, "");
    }
}

#[test]
fn the_status_lists_the_pods_that_have_the_old_export() {
    let pod = |name: &str, claim: &str, age, node: &str, phase: &str| {
        json!({
            "kind": "Pod", "metadata": {"namespace": "a", "name": name, "creationTimestamp": time(99)},
            "spec": {"nodeName": node, "volumes": [{"persistentVolumeClaim": {"claimName": claim}}]},
            "status": {"phase": phase, "conditions": [{"type": "PodScheduled", "lastTransitionTime": time(age)}]},
        })
    };
    let pods = [
        pod("before", "data", 10, "n", "Running"),
        pod("later", "data", 9, "n", "Running"),
        pod("unscheduled", "data", 50, "", "Pending"),
        pod("finished", "data", 50, "n", "Succeeded"),
        pod("other", "other", 50, "n", "Running"),
    ];
    let old = made_for("", &[]);
    let (copy, new) = copy_of(&old);
    for (objects, expected) in [
        ([disabled(usual()), old.clone()], "Preview 0 1 0 a/before,a/later,a/unscheduled"),
        ([usual(), copy], "Moving 0 1 0 a/before,a/later,a/unscheduled"),
        ([usual(), new], "RestartPods 1 0 0 a/before"),
        ([usual(), old.clone().noted("nfs-static-provision")], "OldExportInUse 0 0 1 "),
        ([usual(), old.with(json!({"spec": {"nfs": {"path": "/e/../f"}}}))], "OldExportInUse 0 0 1 "),
    ] {
        let scene = Scene::new(&[&objects[..], &pods].concat());
        let status = scene.planner().progress(scene.state.moves.all.get("m").unwrap());
        let counts = format!("{} {} {}", status.moved, status.remaining, status.skipped);
        assert_eq!(format!("{:?} {counts} {}", status.phase, status.pods.join(",")), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn whatever_moves_exist_an_export_comes_to_rest_and_keeps_its_names(
        routes in prop::collection::vec("[xyz]:/([ab](/[ab])?)? [xyz]:/([ab](/[ab])?)?", 0..6),
        server in select(vec!["x", "y", "z"]),
        path in "(/[ab]){1,3}",
    ) {
        let moves: Vec<_> = routes.iter().enumerate().map(|(index, route)| moving(&index.to_string(), route)).collect();
        let routes = Scene::new(&moves).state.moves.routes;
        let export = Export { server: Server::parse(server).unwrap(), path: Path::parse(&path).unwrap(), read_only: false };
        let way = std::iter::successors(Some(export.clone()), |export| Some(routes.next(export)?.1));
        prop_assert!(way.take(9).count() <= moves.len() + 1);
        let names: Vec<_> = routes.names(&export).take(99).collect();
        prop_assert!(names.len() <= 1 << moves.len() && names.contains(&export));
        prop_assert!(names.iter().all(|name| routes.destination(name) == names[0]));
    }
}
