//! Tables and properties of the plan.

mod check;
mod model;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

use self::model::{Model, pairs};

fn check(table: &[(&str, &str)]) {
    for (script, expected) in table {
        let mut model = Model::default();
        model.play(script);
        assert_eq!(json!(model.labels()), pairs(expected), "{script}");
    }
}

#[test]
fn what_a_person_chose_comes_back_and_nothing_else() {
    check(&[
        ("new; label a=1; new", "a=1"),
        ("!new; !label a=1; !new; new", "a=1"),
        ("new; label a=1,b=1; new; label a=2,b; new", "a=2"),
        ("new; label a=1; !new; !write-once; !crash; label a; new", ""),
        ("new; !label a=1; !write-once; !crash; label a; new", ""),
        ("new; label a=1,b=1; !new; label a=2; new", "a=2,b=1"),
        ("new; label a=1,app.kubernetes.io/name=x,velero.io/backup-name=x; new", "a=1"),
        ("write a=1; new", "a=1"),
        ("new; label a=1,b=1; write a=2; new", "a=2,b=1"),
        ("new; label a=1,b=1; new; copy b; new", "a=1,b=1"),
        ("new; label a=1,b=1; new; !record a=2; copy b", "a=2,b=1"),
        ("record a=1; new; record a=2,b=1; record b", "a=2"),
        ("new; label a=1; new; unrecord; new", "a=1"),
        ("new; label a=1; !unsee; record a=2", "a=2"),
        ("record a=1,pvkit.dev/keep-labels=true; new", "a=1"),
        ("new; label a=1; new; !unrecord; record b=1; new", "a=1,b=1"),
        ("new; label a=1; label pvkit.dev/keep-labels=false; new; label b=1; new", ""),
        ("new; label pvkit.dev/keep-labels=false; record a=1; label b=1,pvkit.dev/keep-labels; new", "b=1"),
        ("new; label a=1; twin b=1; label a=2", "a=2"),
    ]);
}

#[test]
fn the_provisioners_value_wins_unless_a_person_overrode_it() {
    check(&[
        ("new p=1; new p=2", "p=2"),
        ("new p=1; new", ""),
        ("new p=1; label p=mine; new p=2; new p=3", "p=mine"),
        ("new p=1; label p=mine; admit p=2; admit p=3", "p=mine"),
        ("new p=1; label p=mine; new p=mine; new p=3", "p=mine"),
        ("new p=1; label p; new p=2; admit p=3", ""),
        ("new p=1; label p=mine; admit p=2; record p; new p=3", "p=3"),
    ]);
}

#[test]
fn a_stale_answer_of_admission_is_no_choice_but_a_change_after_it_is() {
    check(&[
        ("record a=1; !admit", "a=1"),
        ("record a=1,b=1; !admit; record a=2,b; new", "a=2"),
        ("record a=1; !admit; unrecord; new", ""),
        ("record a=1,b=1; !admit; label a=2,b; new", "a=2"),
        ("record a=1; !admit; !copy a; new", "a=1"),
    ]);
}

#[test]
fn rules_yield_to_people_and_take_back_only_their_own() {
    let rule = r#"rules {"r": {"labels": {"a": "rule"}}}"#;
    let by_node = r#"node pool=db,zone=x; rules {"r": {"nodeSelector": {"matchLabels": {"pool": "db"}}, "copyNodeLabels": {"zone": "z"}}}"#;
    check(&[
        (&format!("{rule}; !admit"), "a=rule"),
        (&format!("{rule}; new; label b=1; rules {{}}"), "b=1"),
        (&format!("{rule}; new; copy; rules {{}}"), ""),
        (&format!("new; label a=rule; {rule}; rules {{}}"), "a=rule"),
        (&format!("{rule}; new; label a=mine; new"), "a=mine"),
        (&format!("{rule}; new; label a=mine; label a"), "a=rule"),
        (&format!("{rule}; new; label a; new"), ""),
        (&format!("{rule}; new a=provided; rules {{}}"), "a=provided"),
        (&format!(r#"{rule}; new; rules {{"r": {{"pathGlob": "[", "labels": {{"a": "x"}}}}}}"#), "a=rule"),
        (r#"new; rules {"z": {"labels": {"a": "z", "b": "z"}}, "m": {"labels": {"a": "m"}}}"#, "a=m,b=z"),
        (
            r#"new; rules {"c": {"storageClassNames": ["x"], "labels": {"a": "1"}}, "p": {"pathGlob": "/e*", "labels": {"b": "1"}}}"#,
            "",
        ),
        (&format!(r#"{rule}; new; rules {{"broken": {{"pathGlob": "[", "labels": {{"a": "x"}}}}}}"#), ""),
        (&format!("{by_node}; new; node pool=db,zone=y"), "z=y"),
        (&format!("{by_node}; new; node pool=web,zone=x"), ""),
        (&format!("{by_node}; new; node"), "z=x"),
    ]);
}

#[test]
fn any_provisioners_labels_are_its_own_but_a_copys_are_not() {
    check(&[
        ("make p=1; make p=2", "p=2"),
        ("make p=1; label a=1; make", "a=1"),
        ("make p=1; label p=mine; make p=2; make p=3", "p=mine"),
        ("make p=1; label a=1; !unrecord; copy; make", "a=1"),
        // As release 0.1.0 recorded them.
        ("write p=1; unsort; make p=2; label a=1; make p=3", "a=1,p=3"),
        ("write p=1; unsort; label p=mine; make p=2", "p=mine"),
    ]);
}

#[test]
fn a_record_from_a_backup_is_the_truth() {
    check(&[
        ("new; label a=1; save; label a; unrecord; restore", "a=1"),
        ("new; label a=1; save; label a; !unrecord; restore; new", "a=1"),
        ("new; label a=1; save; label a=2,b=1; !unrecord; restore; new", "a=1,b=1"),
        ("new; label a=1; save; !unrecord; !label a; restore", "a=1"),
        ("new; label a=1; save; !unrecord; restore; label a; new", ""),
        ("new; label a=1; save; new; label a=2; !unrecord; restore; label a=3; new", "a=3"),
    ]);
}

#[test]
fn a_reservation_returns_and_only_the_keepers_own_claim_ref_is_changed() {
    // The annotation and the claimRef that result.
    for (script, expected) in [
        ("new; reserve n/a", ["n/a", "n/a"]),
        ("new; reserve n/a; new", ["n/a", "n/a"]),
        ("new; !reserve n/a; !new; new", ["n/a", "n/a"]),
        ("new; reserve n/a; !admit", ["n/a", "n/a"]),
        ("new; reserve n/a; !admit; reserve; new", ["", ""]),
        ("new; reserve n/a; reserve m/b", ["m/b", "m/b"]),
        ("new; reserve n/a; reserve", ["", ""]),
        ("new; reserve n/a; copy; reserve", ["", ""]),
        ("new; reserve n/a; bind n/a; reserve", ["", "n/a"]),
        ("new; reserve n/a; bind n/a; reserve m/b", ["m/b", "n/a"]),
        ("new; bind m/b; reserve n/a", ["n/a", "m/b"]),
        ("new; bind m/b; reserve n/a; new", ["n/a", "n/a"]),
        ("new; promise m/b; reserve n/a; reserve", ["", "m/b"]),
        ("new; promise n/a; reserve n/a; reserve", ["", "n/a"]),
        ("new; reserve n/a; promise m/b; reserve", ["", "m/b"]),
        ("new; reserve n/a; promise", ["n/a", "n/a"]),
        ("new; reserve wrong", ["wrong", ""]),
        ("new; reserve n/a; reserve wrong", ["wrong", "n/a"]),
        ("new; reserve n/a; reserve wrong; new", ["n/a", "n/a"]),
        ("new; reserve n/a; record-for m/b", ["m/b", "m/b"]),
        ("new; reserve n/a; record-for wrong", ["n/a", "n/a"]),
        ("new; reserve n/a; record-for", ["", ""]),
        ("new; reserve n/a; save; reserve; unrecord; restore", ["n/a", "n/a"]),
        ("new; reserve n/a; label pvkit.dev/keep-labels=false", ["n/a", "n/a"]),
        ("new; reserve n/a; label pvkit.dev/keep-labels=false; new", ["", ""]),
    ] {
        let mut model = Model::default();
        model.play(script);
        assert_eq!(model.reservation(), expected, "{script}");
    }
}

#[test]
fn a_retained_pv_is_ready_again_only_for_the_pvc_that_it_is_reserved_for_and_that_released_it() {
    // The PVC in the claimRef, and whether the next PVC of that name can bind.
    for (script, claim, is_ready) in [
        ("new; reserve n/a; bind n/a; release Retain", "n/a", true),
        ("new; bind n/a; reserve n/a; release Retain", "n/a", true),
        ("new; bind n/a; release Retain; reserve n/a", "n/a", true),
        ("new; bind n/a; release Retain; record-for n/a", "n/a", true),
        ("new; label pvkit.dev/keep-labels=false; reserve n/a; bind n/a; release Retain", "n/a", true),
        // Its data never passes to another name.
        ("new; reserve n/a; bind n/a; release Retain; phase Available; reserve", "n/a", true),
        ("new; reserve n/a; bind n/a; release Retain; phase Available; reserve m/b", "n/a", true),
        ("new; reserve n/a; bind n/a; release Retain; phase Available; record-for m/b", "n/a", true),
        ("new; reserve n/a; bind n/a; reserve m/b; release Retain", "n/a", false),
        ("new; bind m/b; reserve n/a; release Retain", "m/b", false),
        // The provisioner is about to wipe it, or nobody asks for it.
        ("new; reserve n/a; bind n/a; release Delete", "n/a", false),
        ("new; bind n/a; release Retain", "n/a", false),
        ("new; reserve n/a; bind n/a; !record-for; release Retain", "n/a", false),
        ("new; reserve n/a; bind n/a; reserve wrong; release Retain", "n/a", false),
    ] {
        let mut model = Model::default();
        model.play(script);
        assert_eq!((&*model.reservation()[1], !model.is_taken()), (claim, is_ready), "{script}");
    }
}

#[test]
fn a_records_problem_names_the_pv_that_its_pvc_has_instead() {
    for (script, is_told) in [
        ("new; reserve n/a; elsewhere n/a", true),
        ("new; elsewhere n/a; reserve n/a", true),
        ("new; reserve n/a; delete; elsewhere n/a", true),
        ("new; label pvkit.dev/keep-labels=false; reserve n/a; elsewhere n/a", true),
        ("new; reserve n/a; elsewhere m/b", false),
        ("new; reserve n/a; elsewhere n/a; elsewhere", false),
        ("new; reserve n/a; elsewhere n/a; reserve", false),
        ("new; reserve n/a; bind n/a; phase Bound", false),
    ] {
        let mut model = Model::default();
        model.play(script);
        let expected = if is_told { "reserved, but its PVC is bound to the PV spare" } else { "" };
        assert_eq!(model.problem(), expected, "{script}");
    }
}

#[test]
fn a_records_problem_shows_a_taken_disk_beside_an_invalid_value() {
    // Whether it tells of the one, and of the other.
    for (script, expected) in [
        ("new; bind m/b; reserve n/a", [true, false]),
        ("new; bind m/b; reserve n/a; record a=not valid", [true, true]),
        ("new; bind m/b; reserve n/a; record-for wrong", [true, true]),
        ("new; bind m/b; record-for wrong", [false, true]),
    ] {
        let mut model = Model::default();
        model.play(script);
        let told = ["the PVC m/b has the disk", "left out"].map(|words| model.problem().contains(words));
        assert_eq!(told, expected, "{script}: {}", model.problem());
    }
}

#[test]
fn the_scheduler_is_woken_once_for_each_change_of_a_free_pv() {
    for (script, wakes) in [
        ("new p=1; label a=1; label a", 0),
        ("record a=1; new", 1),
        ("record a=1; admit", 1),
        ("record a=1; !new; phase Pending", 0),
        ("record a=1; !new; phase Pending; phase Available", 1),
        ("record a=1; new; new", 2),
        ("record a=1; !new; !write-once; crash", 1),
        ("record a=1; !new; !write-once; record a=2", 1),
        ("record a=1; !new; !write-once; bind n/a", 0),
        ("new; bind n/a; record a=1", 0),
        ("new; reserve n/a; reserve", 2),
        ("new; bind n/a; reserve n/a; release Retain", 0),
        ("new; bind n/a; reserve n/a; release Retain; phase Available", 1),
    ] {
        let mut model = Model::default();
        model.play(script);
        assert_eq!(model.wakes, wakes, "{script}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    /// However the keeper's writes fall between the others', the disk ends with what people last chose.
    #[test]
    fn the_last_choice_stands_under_any_interleaving(steps in prop::collection::vec(select(vec![
        "!label a=1", "!label a=2", "!label b=1", "!label a", "!label b", "!new p=1", "!admit p=1", "!write-once", "!write-once",
    ]), 0..14)) {
        let (mut model, mut expected) = (Model::default(), pairs("p=1"));
        model.play("new p=1");
        let mut touched = Vec::new();
        for step in steps {
            let list = step.strip_prefix("!label ");
            // The keeper sees states, not commands: a change that is undone before it looks is no change.
            if let Some(key) = list.map(|list| &list[..1]) {
                while touched.contains(&key) && model.has_unrecorded_changes() {
                    model.step();
                }
                touched.push(key);
            }
            let before = model.labels();
            model.play(step);
            // A label that the PV did not show cannot have been removed, and one that it showed was not set.
            if let Some(list) = list.filter(|_| model.labels() != before) {
                json_patch::merge(&mut expected, &pairs(list));
            }
        }
        model.play("new p=1");
        prop_assert_eq!(json!(model.labels()), expected);
    }

    /// Whatever happens between its writes, the keeper leaves alone a claimRef that is bound or somebody else's.
    #[test]
    fn no_write_changes_anothers_claim_ref(steps in prop::collection::vec(select(vec![
        "!reserve n/a", "!reserve n/b", "!reserve wrong", "!reserve", "!bind n/a", "!promise m/c", "!new", "!admit",
        "!record-for n/b", "!unrecord", "!write-once", "!write-once", "!write-once",
    ]), 0..20)) {
        let (mut model, mut foreign) = (Model::default(), None);
        model.play("new");
        for step in steps.into_iter().chain(["crash"]) {
            model.play(step);
            match step.split_once(' ').unwrap_or((step, "")) {
                ("!bind" | "!promise", claim) => foreign = Some(claim),
                ("!new" | "!admit", _) => foreign = None,
                _ => {}
            }
            prop_assert!(foreign.is_none_or(|claim| model.reservation()[1] == claim));
        }
        let [annotation, claim_ref] = model.reservation();
        prop_assert!(foreign.is_some() || annotation == "wrong" || annotation == claim_ref);
    }
}
