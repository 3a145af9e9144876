//! nfs-provisioner. Every claim is written by a tenant whose Role ends at its namespace.

mod binding;
mod classes;
mod edits;
mod manual;
mod mistakes;
mod moves;
mod moving_others;
mod moving_truthfully;
mod names;
// The path of its test must contain `node::`, by which `just e2e-node` finds it.
#[path = "node_move.rs"]
mod node;
mod policies;
mod released;
mod replacing;
mod sharing;
mod takeover;

use std::sync::LazyLock;

use e2e::{
    NFS,
    client::{Client, key, name},
    cluster::Cluster,
    objects::{CLAIM, Kind, VOLUME, With, object},
    service::Running,
};
use serde_json::{Value, json};

const RETAIN: (&str, &str) = ("reclaim-policy", "Retain");

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
pub const WEBHOOKS: Kind = Kind::new(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");

/// A webhook whose Service does not exist. It fails each write that meets the `rules` and the CEL `condition`.
pub fn webhook_that_is_down(name: &str, rules: &Value, condition: &str) -> Value {
    let hook = json!({
        "name": "down.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rules,
        "clientConfig": {"service": {"namespace": "default", "name": "no-such-service"}},
        "matchConditions": [{"name": "only", "expression": condition}],
    });
    object(WEBHOOKS, name, Value::Null).with(json!({"spec": null, "webhooks": [hook]}))
}

/// For the tests that need no policy, no restart and no setting. Each takes namespaces of its own.
fn shared() -> &'static Cluster {
    &shared_with_service().0
}

fn shared_with_service() -> &'static (Cluster, Running) {
    static SHARED: LazyLock<(Cluster, Running)> = LazyLock::new(|| {
        let cluster = Cluster::with(NFS, &[]);
        cluster.grant_any_export();
        let service = cluster.run(NFS, &[]);
        (cluster, service)
    });
    &SHARED
}

/// Binds a claim, deletes it, and returns its Released PV.
fn release(cluster: &Cluster, tenant: &Client, claim: &Value) -> Value {
    tenant.create(claim);
    let volume = cluster.bound(&key(claim));
    tenant.delete(CLAIM, &key(claim));
    cluster.wait_for_phase(VOLUME, name(&volume), "Released")
}

/// Deletes a bound claim whose name is to be used again. If Kubernetes first saw the new claim, it would release the PV
/// only at its next resync.
fn delete_bound(cluster: &Cluster, tenant: &Client, claim: &str) {
    let volume = cluster.bound(claim);
    tenant.delete(CLAIM, claim);
    cluster.wait(VOLUME, name(&volume), "be released", |volume| volume["status"]["phase"] != "Bound");
}

fn volumes_of(cluster: &Cluster, namespace: &str) -> Vec<Value> {
    let mut volumes = cluster.list(VOLUME, "", "");
    volumes.retain(|volume| volume["spec"]["claimRef"]["namespace"] == namespace);
    volumes
}
