//! The fault sweep: each flow must end as its clean run did, whatever befalls the service on the way.

mod flows;
mod monitor;
mod run;

use std::time::UNIX_EPOCH;

use common::cluster::object::seconds;
use e2e::{client::text, cluster::Cluster, objects::CRD, proxy::Fault, tools::progress, until};

use self::{
    flows::Flow,
    run::{Outcome, Run, Trouble},
};

const FAULTS: [Fault; 7] = [
    Fault::KillBefore,
    Fault::KillAfter,
    Fault::LoseReply,
    Fault::Status(409),
    Fault::Status(429),
    Fault::Status(500),
    Fault::NeverAnswer,
];

/// Every fault at every write that the clean run made, and that any run will make.
fn write_faults(clean: &Outcome) -> Vec<Trouble> {
    let numbered = clean
        .writes
        .iter()
        .enumerate()
        .map(|(index, write)| (write, clean.writes[..index].iter().filter(|w| *w == write).count()));
    // Every move shows Preview and Complete. Whether it shows more depends on a timer.
    let certain = numbered.filter(|(write, nth)| *write != "PATCH nfsexportmoves/status" || *nth < 2);
    certain.flat_map(|(write, nth)| FAULTS.map(|fault| Trouble::Write(write.clone(), nth, fault))).collect()
}

/// For two seconds after a CRD is established, the API server delays each create of its kind by two. A service would
/// time out and try again, and its first create could land in the next run.
fn wait_until_creates_are_prompt(cluster: &Cluster) {
    let crds = cluster.list(CRD, "", "");
    let conditions = crds.iter().flat_map(|crd| crd["status"]["conditions"].as_array().unwrap());
    let latest = conditions.filter_map(|condition| seconds(text(&condition["lastTransitionTime"]))).max().unwrap();
    let age = || UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed() - latest;
    until("the CRDs to be two seconds old", age, |age| *age >= 2);
}

fn sweep(flows: &[&Flow], mut choose: impl FnMut(&Flow, &Outcome) -> Vec<Trouble>) {
    assert!(!flows.is_empty(), "there is no such flow");
    // Kubernetes' own controller leaves a bind that a restart interrupted to its next resync.
    let cluster = Cluster::with_resync("2s");
    // The keeper's webhook would do the work whose writes the faults are meant to strike.
    cluster.install(&cluster.sandbox.overlay("all", &["no-label-admission"], ""));
    for namespace in ["a", "b", "c"] {
        cluster.namespace(namespace, &serde_json::json!({}));
    }
    wait_until_creates_are_prompt(&cluster);
    for flow in flows {
        let clean = Run::perform(&cluster, flow, &Trouble::None, None);
        assert!(!clean.writes.is_empty(), "{} writes nothing", flow.name);
        let troubles = choose(flow, &clean);
        for trouble in &troubles {
            Run::perform(&cluster, flow, trouble, Some(&clean));
        }
        progress(&format!("{}: {} writes, {} runs met their fault", flow.name, clean.writes.len(), troubles.len()));
    }
}

#[test]
fn a_seeded_sample_of_faults_changes_no_end_state() {
    let mut random = fastrand::Rng::with_seed(1);
    let quick: Vec<_> = flows::all().filter(|flow| flow.name != "renewal").collect();
    sweep(&quick, |flow, clean| {
        let at_a_write = random.choice(write_faults(clean)).unwrap();
        let others = [Trouble::Cut, Trouble::Expired, Trouble::TwoReplicas];
        vec![
            at_a_write,
            flow.watches
                .first()
                .copied()
                .filter(|_| flow.needs_guard)
                .map_or_else(|| random.choice(others).unwrap(), Trouble::Held),
        ]
    });
}

#[test]
#[ignore = "takes an hour: `just faults`"]
fn every_fault_at_every_write_changes_no_end_state() {
    let wanted = std::env::var("FLOW").unwrap_or_default();
    let flows: Vec<_> =
        flows::all().filter(|flow| wanted.is_empty() || wanted.split(' ').any(|name| name == flow.name)).collect();
    sweep(&flows, |flow, clean| {
        let held = flow.watches.iter().copied().map(Trouble::Held);
        held.chain([
            Trouble::Cut,
            Trouble::Expired,
            Trouble::TwoReplicas,
            Trouble::Restart,
            Trouble::Hang,
            Trouble::Restore,
        ])
        .chain(write_faults(clean))
        .collect()
    });
}
