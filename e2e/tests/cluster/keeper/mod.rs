//! pv-label-keeper, with the tests in the part of the local volume provisioner.

mod admission;
mod manual;
mod moving;
mod notices;
mod owners;
mod reinstalls;
mod remembering;
mod reserving;
mod restoring;
mod rules;
mod story;

use std::sync::LazyLock;

use e2e::{KEEPER, cluster::Cluster, local::local_volume, objects::With, service::Running};
use serde_json::{Value, json};

/// For the tests that need no restart. Each takes nodes of its own. Admission is off, so that it is the controller
/// that labels a new PV, as it must whenever the webhook was not reached.
fn shared() -> &'static Cluster {
    static SHARED: LazyLock<(Cluster, Running)> = LazyLock::new(|| {
        let cluster = Cluster::with(KEEPER, &["no-label-admission"]);
        let keeper = cluster.run(KEEPER, &[]);
        (cluster, keeper)
    });
    &SHARED.0
}

/// A disk on the node `test`, in the class `test`, so that no other test's claim can take it.
fn own_disk(test: &str, disk: &str) -> Value {
    local_volume(test, disk).with(json!({"spec": {"storageClassName": test}}))
}
