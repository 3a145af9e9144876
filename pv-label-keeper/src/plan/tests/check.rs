//! `check` counts only what the controller would apply.

use common::cluster::object;
use e2e::{local::local_volume, objects::With};
use serde_json::{Value, json};

use super::model::listed;
use crate::{
    model::{claim::PendingClaim, filter::Filter, record::Record, volume::Volume},
    plan::Planner,
    state::State,
};

/// Records of one disk with these specs. The first counts, and any other is a duplicate.
fn with_records(specs: &Value) -> State {
    let mut state = State::default();
    for (index, spec) in specs.as_array().unwrap().iter().enumerate() {
        let spec = json!({"node": "node01", "path": "/mnt/disks/a"}).with(spec.clone());
        state.see_record(listed(&json!({"metadata": {"name": format!("record-{index}")}, "spec": spec}), Record::trim));
    }
    state
}

#[test]
fn a_pvc_waits_for_an_absent_disk_only_if_the_disks_next_pv_would_fit_it() {
    let (pin, filter) = (json!({"use": "db"}), Filter::default());
    let claim = json!({"metadata": {"namespace": "n", "name": "a"}, "spec": {"selector": {"matchLabels": pin}}});
    let claims = [object::from_value(&claim, |claim| Ok(PendingClaim::read(claim))).unwrap().unwrap()];
    for (specs, count) in [
        (json!([{"labels": pin}]), 1),
        (json!([{"reservedFor": "n/a"}]), 1),
        (json!([{"labels": pin, "reservedFor": "m/b"}]), 0),
        (json!([{"labels": pin, "reservedFor": "wrong"}]), 1),
        (json!([{"labels": pin, "keepLabels": false}]), 0),
        (json!([{"reservedFor": "n/a", "keepLabels": false}]), 0),
        (json!([{}, {"labels": pin}]), 0),
    ] {
        let planner = Planner { state: &with_records(&specs), filter: &filter };
        assert_eq!(planner.waiting_for_absent_disks(&claims).len(), count, "{specs}");
    }
}

#[test]
fn a_disk_is_taken_only_from_a_reservation_that_counts() {
    let (stranger, filter) = (json!({"namespace": "m", "name": "b", "uid": "1"}), Filter::default());
    let volume = local_volume("node01", "a").with(json!({"spec": {"claimRef": stranger}}));
    for (specs, count) in [
        (json!([{"reservedFor": "n/a"}]), 1),
        (json!([{"reservedFor": "wrong"}]), 0),
        (json!([{"reservedFor": "n/a", "keepLabels": false}]), 0),
        (json!([{}, {"reservedFor": "n/a"}]), 0),
    ] {
        let mut state = with_records(&specs);
        state.see_volume(listed(&volume, |object| Volume::trim(object, &filter)));
        assert_eq!(Planner { state: &state, filter: &filter }.blocked_reservations().len(), count, "{specs}");
    }
}
