//! Timing, load and the table's rows.

use std::{
    collections::HashSet,
    sync::mpsc::{Receiver, channel},
    time::{Duration, Instant},
};

use common::cluster::kind::Kind;
use e2e::{
    RUNTIME,
    client::{Client, collection},
    cluster::Cluster,
};
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio_util::sync::DropGuard;

/// Between two operations that are timed one at a time, so that the first's aftermath is over.
pub const PAUSE: Duration = Duration::from_millis(30);

pub fn cluster(overlay: &str, components: &[&str]) -> Cluster {
    let cluster = Cluster::with_resync("15s");
    cluster.install(&cluster.sandbox.overlay(overlay, components, ""));
    cluster
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

fn verdict(holds: bool) -> &'static str {
    if holds { "yes" } else { "NO" }
}

pub fn ratio(work: &str, unit: &str, baseline: f64, ours: f64, goal: f64) {
    let ratio = ours / baseline;
    println!(
        "| {work} | {baseline:.2} {unit} | {ours:.2} {unit} | {ratio:.2} | at most {goal:.2} | {} |",
        verdict(ratio <= goal)
    );
}

/// A row that has no goal.
pub fn comparison(work: &str, baseline: f64, ours: f64) {
    println!("| {work} | {baseline:.2} ms | {ours:.2} ms | {:.2} | | |", ours / baseline);
}

pub fn amount(work: &str, unit: &str, ours: f64, goal: f64) {
    let digits = usize::from(!unit.is_empty());
    println!("| {work} | | {ours:.digits$}{unit} | | at most {goal}{unit} | {} |", verdict(ours <= goal));
}

pub async fn create(client: &Client, object: &Value) -> Value {
    client.request("POST", &collection(object), object).await.unwrap()
}

/// Runs `work` for each number, 50 at a time.
pub fn at_once<T>(numbers: std::ops::Range<u32>, work: impl AsyncFn(u32) -> T) -> Vec<T> {
    RUNTIME.block_on(stream::iter(numbers).map(|number| work(number)).buffer_unordered(50).collect())
}

/// The moments at which objects first reach some state.
pub struct Arrivals {
    moments: Receiver<Instant>,
    _watch: DropGuard,
}

impl Arrivals {
    pub fn new(client: &Client, kind: Kind, has_arrived: fn(&Value) -> bool) -> Self {
        let ((sender, moments), mut seen) = (channel(), HashSet::new());
        let watch = client.observe(kind, move |object, _| {
            if has_arrived(&object) && seen.insert(object["metadata"]["uid"].to_string()) {
                let _ = sender.send(Instant::now());
            }
        });
        Self { moments, _watch: watch }
    }

    /// When the last of the next `count` objects arrived.
    pub fn after(&self, count: u32) -> Instant {
        (0..count).map(|_| self.moments.recv_timeout(Duration::from_mins(5)).unwrap()).max().unwrap()
    }
}
