//! Sends one Warning Event for each pod whose volume was not prepared, and counts those pods.
//!
//! An Event's name comes from its pod and its cause, so a second replica or a restart sends none twice. Only once the
//! Event has expired does a restart bring the Warning back, if its cause is still there.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use common::{
    cluster::{
        api::{self, Error},
        cache::{Cache, Update},
        connection::Cluster,
        events::{Events, Note},
        kind::Target,
        query::Query,
        queue::Queue,
        watch::Watch,
    },
    lock,
    serve::metrics::{self, Gauge},
};
use tokio::time::MissedTickBehavior;

use super::Controller;
use crate::{
    model::pod::POD,
    plan::findings::{self, FAILED, Findings, MISSED},
};

/// Fifty Events a second at most.
const PAUSE: Duration = Duration::from_millis(20);
/// The Events in one round. The next round again takes failures before missed pods.
const ROUND: usize = 100;

/// The queue's only key: some pod may need an Event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Reports;

struct Reporter {
    events: Events,
    findings: Mutex<Cache<Findings>>,
    /// The names of the notes that have their Event.
    told: Mutex<HashSet<String>>,
    queue: Queue<Reports>,
    gauges: [(&'static str, Gauge); 2],
}

pub(super) fn spawn(cluster: &Cluster, controller: Arc<Controller>) {
    let reporter = Arc::new(Reporter {
        events: cluster.events.clone(),
        findings: Mutex::default(),
        told: Mutex::default(),
        queue: Queue::default(),
        gauges: [
            (MISSED, metrics::gauge("pods_missed", "Pods that lack an init container which a rule would have added")),
            (FAILED, metrics::gauge("pods_init_failed", "Pods whose injected container did not prepare its volume")),
        ],
    });
    let watcher = reporter.clone();
    Watch::new(Query::all(POD), move |pod| Ok(findings::examine(pod, &lock(&controller.state), &controller.options)))
        .spawn_last(cluster, move |update| watcher.see(update));
    reporter.queue.clone().spawn(cluster, move |Reports| reporter.clone().tell());
}

impl Reporter {
    fn see(&self, update: Update<Findings>) {
        for change in lock(&self.findings).apply(update) {
            for (reason, gauge) in &self.gauges {
                let counts = |findings: &Findings| {
                    !findings.has_succeeded && findings.notes.iter().any(|(_, note)| note.reason == *reason)
                };
                gauge.inc_by(change.difference(counts));
            }
            match (&change.old, &change.new) {
                (old, Some(new)) if old.as_ref().is_none_or(|old| old.notes != new.notes) => self.queue.add(Reports),
                (Some(gone), None) => {
                    for (name, _) in &gone.notes {
                        lock(&self.told).remove(name);
                    }
                }
                _ => {}
            }
        }
    }

    async fn tell(self: Arc<Self>) -> api::Result<()> {
        let mut pace = tokio::time::interval(PAUSE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for (pod, name, note) in self.next_round() {
            match self.events.deliver(pod, note, name.clone()).await {
                Ok(()) => {}
                // A namespace that is being deleted takes no Event. That must not keep the other pods waiting.
                Err(Error::Refused(cause)) => {
                    tracing::warn!("cannot create an Event: {cause}");
                    metrics::outcome("EventDropped");
                }
                Err(error) => return Err(error),
            }
            lock(&self.told).insert(name);
            self.queue.add(Reports);
            pace.tick().await;
        }
        Ok(())
    }

    /// Notes that have no Event yet, each with its pod and its name.
    fn next_round(&self) -> Vec<(Target, String, Note)> {
        let (findings, told) = (lock(&self.findings), lock(&self.told));
        let untold = |reason| {
            let notes = findings.iter().flat_map(|(_, found)| found.notes.iter().map(move |note| (&found.pod, note)));
            let told = &told;
            notes.filter(move |(_, (name, note))| note.reason == reason && !told.contains(name))
        };
        let next = untold(FAILED).chain(untold(MISSED)).take(ROUND);
        next.map(|(pod, (name, note))| (pod.clone(), name.clone(), note.clone())).collect()
    }
}
