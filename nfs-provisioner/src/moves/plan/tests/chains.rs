//! The status of a move whose PVs other moves take too.

use super::*;

fn onward() -> Value {
    moving("next", "new:/n third:/t")
}

/// The copy that [`onward`] stores of a PV, and the PV that is created from it 5 s ago.
fn moved_on(volume: &Value) -> (Value, Value) {
    let Some(Step::Save(save)) = Scene::new(&[volume.clone(), onward()]).planner().plan_step("pv") else { panic!() };
    let new = save.new_volume(volume);
    (save.into_write(&new).body(), new.with(json!({"metadata": {"creationTimestamp": time(5)}})))
}

/// The phase of the move `name` and its pods. Each pod is named after how many seconds ago it got its node.
fn shown(name: &str, objects: &[Value]) -> String {
    let pods = [20, 7, 1].map(|age| {
        json!({
            "kind": "Pod", "metadata": {"namespace": "a", "name": age.to_string(), "creationTimestamp": time(age)},
            "spec": {"nodeName": "n", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]},
        })
    });
    let scene = Scene::new(&[objects, &pods].concat());
    let status = scene.planner().progress(scene.state.moves.all.get(name).unwrap());
    format!("{:?} {}", status.phase, status.pods.join(","))
}

#[test]
fn a_pod_counts_for_every_export_that_its_pv_has_left_since_it_started() {
    let (_, once) = copy_of(&made_for("", &[]));
    let (_, twice) = moved_on(&once);
    assert_eq!(shown("m", &[usual(), onward(), twice.clone()]), "RestartPods a/20");
    assert_eq!(shown("m", &[usual(), twice.clone()]), "RestartPods a/20");
    assert_eq!(shown("next", &[usual(), onward(), twice.clone()]), "RestartPods a/20,a/7");
    assert_eq!(shown("again", &[moving("again", "nas:/e new:/n"), once]), "RestartPods a/20");
    assert_eq!(shown("apart", &[moving("apart", "nas:/f new:/f"), twice.clone()]), "Complete ");
}

#[test]
fn a_pv_that_release_0_2_0_moved_keeps_its_pods_listed() {
    let stored_by = |by: &str, volume: &Value| {
        let moved = json!({"by": by, "created": 1, "claim": volume["spec"]["claimRef"]["uid"]});
        volume.clone().noted(&format!("moved={moved}"))
    };
    let once = stored_by("m", &copy_of(&made_for("", &[])).1);
    let (_, twice) = moved_on(&once);
    assert_eq!(shown("m", &[disabled(usual()), once.clone()]), "Preview a/20");
    assert_eq!(shown("again", &[moving("again", "nas:/e new:/n"), once.clone()]), "RestartPods a/20");
    assert_eq!(shown("apart", &[moving("apart", "nas:/f new:/f"), once]), "Complete ");
    assert_eq!(shown("m", &[usual(), onward(), stored_by("next", &twice)]), "RestartPods a/20,a/7");
    assert_eq!(shown("m", &[usual(), onward(), twice]), "RestartPods a/20,a/7");
}

#[test]
fn a_pv_that_another_move_has_in_hand_still_counts() {
    let old = made_for("", &[]);
    let (first_copy, once) = copy_of(&old);
    assert_eq!(shown("next", &[usual(), onward(), first_copy.clone()]), "Moving ");
    assert_eq!(shown("next", &[onward(), first_copy.clone()]), "Moving ");
    assert_eq!(shown("next", &[usual(), onward(), old.clone()]), "Moving ");
    assert_eq!(shown("next", &[disabled(usual()), onward(), old]), "Complete ");
    assert_eq!(shown("m", &[usual(), onward(), moved_on(&once).0]), "RestartPods a/20");
    assert_eq!(shown("again", &[moving("again", "nas:/e new:/n"), first_copy.clone()]), "Moving a/1,a/20,a/7");
    assert_eq!(shown("apart", &[moving("apart", "nas:/f new:/f"), first_copy]), "Complete ");
}
