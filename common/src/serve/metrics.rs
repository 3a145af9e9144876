//! Prometheus metrics. Every label takes its values from a fixed list in the code.

use std::sync::{LazyLock, Mutex};

pub use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use crate::lock;

type By<M> = Family<Vec<(&'static str, String)>, M>;

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| Mutex::new(Registry::with_prefix("pvkit")));

fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    lock(&REGISTRY).register(name, help, metric.clone());
    metric
}

/// Buckets from 0.1 ms to 6.5 s.
fn durations(name: &str, help: &str) -> Histogram {
    register(name, help, Histogram::new(exponential_buckets(0.0001, 2.0, 17)))
}

/// Adds a gauge named `pvkit_<name>`.
pub fn gauge(name: &str, help: &str) -> Gauge {
    register(name, help, Gauge::default())
}

static OUTCOMES: LazyLock<By<Counter>> =
    LazyLock::new(|| register("outcomes", "What the service did or refused, by reason", By::default()));
static API_CALLS: LazyLock<By<Counter>> =
    LazyLock::new(|| register("api_calls", "Calls to the API server other than watches", By::default()));
pub(crate) static WATCHES: LazyLock<By<Gauge>> =
    LazyLock::new(|| register("watch_healthy", "1 while the watch of a kind works", By::default()));
pub(crate) static WATCH_VERSIONS: LazyLock<By<Gauge>> = LazyLock::new(|| {
    register("watch_resource_version", "The resourceVersion up to which the cache of a kind is complete", By::default())
});
pub(crate) static UNREADABLE: LazyLock<By<Gauge>> = LazyLock::new(|| {
    register("objects_unreadable", "Watched objects that are malformed or over a limit", By::default())
});
pub(crate) static RECONCILES: LazyLock<Histogram> =
    LazyLock::new(|| durations("reconcile_duration_seconds", "Time to plan and write for one object"));
pub(crate) static ADMISSIONS: LazyLock<Histogram> =
    LazyLock::new(|| durations("admission_duration_seconds", "Time to answer one admission review"));
pub(crate) static LEADER: LazyLock<Gauge> = LazyLock::new(|| gauge("leader", "1 while this replica may write"));
pub(crate) static FAILING: LazyLock<Gauge> =
    LazyLock::new(|| gauge("work_failing", "Objects whose last try failed, and that wait for the next"));

pub(crate) static WORK_PENDING: LazyLock<Gauge> =
    LazyLock::new(|| gauge("work_pending", "Reconciles that run or are due within a second, and Events not yet sent"));

pub fn outcome(reason: &'static str) {
    OUTCOMES.get_or_create(&vec![("reason", reason.into())]).inc();
}

pub(crate) fn api_call(method: String, result: &str) {
    API_CALLS.get_or_create(&vec![("method", method), ("result", result.into())]).inc();
}

/// The gauge that a family has for one kind of object.
pub(crate) fn of_kind(family: &By<Gauge>, kind: &str) -> Gauge {
    family.get_or_create_owned(&vec![("kind", kind.into())])
}

pub(crate) fn start(service: &str, version: &str) {
    let info: By<Gauge> = register("build_info", "The service and its version", By::default());
    info.get_or_create(&vec![("name", service.into()), ("version", version.into())]).set(1);
    LazyLock::force(&RECONCILES);
    LazyLock::force(&WORK_PENDING);
}

pub(crate) fn render() -> String {
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = encode(&mut text, &lock(&REGISTRY));
    text
}
