//! volume-init-webhook, called by the API server through its shipped configuration.

mod admissible;
pub mod agent;
mod applications;
mod autoscaler;
mod disk;
pub mod explain;
mod fixer;
mod harmless;
mod like_kubectl;
mod old_data;
pub mod pull_secret;
mod refusals;
mod reports;
mod rules;
mod server;

use std::sync::LazyLock;

use e2e::{
    WEBHOOK,
    client::text,
    cluster::Cluster,
    objects::{INITIALIZER, claim, pod},
    service::Running,
};
use serde_json::{Value, json};

/// With the shipped example for the class `local-path`. Other Initializers must select their own namespace.
fn shared() -> &'static (Cluster, Running) {
    static SHARED: LazyLock<(Cluster, Running)> = LazyLock::new(|| {
        let cluster = Cluster::with(WEBHOOK, &[]);
        cluster.use_local_path();
        let webhook = cluster.run(WEBHOOK, &[]);
        cluster.wait_for_injection(&pod("default/probe", "data"));
        (cluster, webhook)
    });
    &SHARED
}

/// A new namespace that holds the local-path claim `data`.
fn namespace(name: &str, labels: &Value) -> &'static Cluster {
    let cluster = &shared().0;
    cluster.namespace(name, labels);
    cluster.create(&claim(&format!("{name}/data"), "local-path"));
    cluster
}

/// Waits until the webhook has seen an Initializer, and returns its Ready condition.
fn judged(cluster: &Cluster, name: &str) -> Value {
    cluster.wait(INITIALIZER, name, "have a status", |found| found["status"]["conditions"][0].is_object())["status"]["conditions"][0].take()
}

fn skipped(pod: &Value) -> &str {
    text(&pod["metadata"]["annotations"]["pvkit.dev/volume-init-skipped"])
}

fn named(values: &[&str]) -> Value {
    json!({"fieldSelector": [{"key": "name", "operator": "In", "values": values}]})
}
