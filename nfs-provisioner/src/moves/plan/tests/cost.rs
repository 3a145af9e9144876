//! A move that is kept must cost next to nothing, and a PV that fails must not hold up the rest.

use common::cluster::kind::Key;

use super::*;
use crate::{
    model::{volume::Volume, work::Work},
    moves::{model::pod::Pod, state::Failure},
};

fn finished() -> Scene {
    Scene::new(&[at_work(usual()), copy_of(&made_for("", &[])).1])
}

#[test]
fn only_a_change_that_concerns_a_finished_move_queues_its_status() {
    let pod = |age, volume: Value| {
        let metadata = json!({"namespace": "a", "name": "p", "creationTimestamp": time(age)});
        json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": "n", "volumes": [volume]}})
    };
    let claimed = |name| json!({"persistentVolumeClaim": {"claimName": name}});
    let beside = |path| volume("").with(json!({"metadata": {"name": "beside"}, "spec": {"nfs": {"path": path}}}));
    for (object, expected) in [
        (pod(1, claimed("data")), false),
        (pod(99, claimed("other")), false),
        (pod(99, claimed("data")), true),
        (pod(1, json!({"nfs": {"server": "new", "path": "/n"}})), false),
        (pod(1, json!({"nfs": {"server": "nas", "path": "/e"}})), true),
        (version(copy_of(&made_for("", &[])).1, 30), false),
        (beside("/n/x").with(json!({"spec": {"nfs": {"server": "new"}}})), false),
        (claim("nfs-server=new;nfs-path=/n/x"), false),
        (claim(""), true),
        (beside("/other"), true),
        (beside("/e/x"), true),
    ] {
        let mut state = finished().state;
        state.work.clear();
        if object["kind"] == "Pod" {
            state.see_pod(listed(&object, Pod::trim));
        } else if object["kind"] == "PersistentVolumeClaim" {
            state.see_claim(listed(&object, crate::model::claim::Claim::trim));
        } else {
            state.see_volume(listed(&object, Volume::trim));
        }
        assert_eq!(state.work.contains(&Work::MoveStatus), expected, "{object}");
    }
}

#[test]
fn a_finished_move_adds_a_list_only_for_claims_that_it_concerns() {
    for (annotations, has_lost_a_pv, expected) in [
        ("nfs-path=/other", false, ""),
        ("", false, "NfsExportMove"),
        ("nfs-server=new;nfs-path=/n/granted", false, ""),
        ("nfs-server=new;nfs-path=/n/inherited", false, "NfsExportMove"),
        ("nfs-path=/other", true, "NfsVolumeCopy"),
    ] {
        let grant = policy("p", json!({"server": "new", "pathPrefix": "/n/granted"}), &[]);
        let unbound = volume("").with(json!({"spec": {"claimRef": null}}));
        let mut scene = Scene::new(&[at_work(usual()), claim(annotations), unbound, grant]);
        if has_lost_a_pv {
            scene.state.see_volume(common::cluster::cache::Update::Missing("pv".into()));
        }
        let mut lists = scene.planner().dependencies(&Work::Claim("a/data".into())).unwrap();
        lists.retain(|(kind, key)| key.is_empty() && kind.name != "NfsExportPolicy");
        assert_eq!(lists.iter().map(|(kind, _)| kind.name).collect::<String>(), expected);
    }
}

#[test]
fn pvs_that_failed_come_last_and_only_a_lost_one_holds_up_its_own_move() {
    let named = |name| volume("").with(json!({"metadata": {"name": name}}));
    let (copy, _) = copy_of(&volume(""));
    let order = |scene: &Scene| scene.planner().volumes_to_move("m", 3).join(" ");
    let mut scene = Scene::new(&[at_work(usual()), named("a"), named("b"), named("c"), volume(""), copy.clone()]);
    let failure = |(name, tries)| (Key::from(name), Failure { cause: "no".into(), tries, stalled_from: NOW });
    scene.state.moves.failures.insert("m".into(), [("a", 2), ("b", 1), ("pv", 3)].map(failure).into());
    assert_eq!((&*order(&scene), scene.planner().must_wait("m", "c")), ("c b a", false));
    assert_eq!((scene.planner().stalls("m").len(), scene.planner().stalls("another").len()), (3, 0));

    let scene = Scene::new(&[at_work(usual()), named("a"), copy]);
    let waits = [("m", "a"), ("m", "pv"), ("another", "a")].map(|(by, name)| scene.planner().must_wait(by, name));
    assert_eq!((&*order(&scene), waits), ("pv a", [true, false, false]));
    assert_eq!(order(&Scene::new(&[usual(), named("a")])), "", "the status does not say Moving yet");
}
