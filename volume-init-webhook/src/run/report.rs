//! Sends one Warning Event for each pod whose volume was not prepared, and counts those pods.
//!
//! An Event's name comes from its pod and its cause, so a second replica or a restart sends none twice. Only once the
//! Event has expired does a restart bring the Warning back, if its cause is still there.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use common::{
    cluster::{
        api,
        cache::{Cache, Change},
        connection::Cluster,
        events::{Events, Note},
        kind::{Key, POD},
        object::Object,
        query::Query,
        queue::Queue,
        watch::Watch,
    },
    lock,
    serve::metrics::{self, Gauge},
};

use super::Controller;
use crate::plan::findings::{self, FAILED, Findings, MISSED};

/// Fifty Events a second at most.
const PAUSE: Duration = Duration::from_millis(20);

/// Reports the pods that have one reason. Each has its own queue, so a failure never waits behind many missed pods.
struct Reporter {
    reason: &'static str,
    pods: Gauge,
    queue: Queue<Key>,
    findings: Arc<Mutex<Cache<Findings>>>,
    events: Events,
    /// Held from one Event to the end of the pause after it. The reporters share it, and get it in the order they ask.
    turn: Arc<tokio::sync::Mutex<()>>,
}

pub(super) fn spawn(cluster: &Cluster, controller: Arc<Controller>) {
    let all = Arc::new(Mutex::<Cache<Findings>>::default());
    let turn = Arc::new(tokio::sync::Mutex::new(()));
    let gauges = [
        (MISSED, metrics::gauge("pods_missed", "Pods that lack an init container which a rule would have added")),
        (FAILED, metrics::gauge("pods_init_failed", "Pods whose injected container did not prepare its volume")),
    ];
    let reporters = gauges.map(|(reason, pods)| {
        let (queue, findings, events) = (Queue::default(), all.clone(), cluster.events.clone());
        let reporter = Arc::new(Reporter { reason, pods, queue, findings, events, turn: turn.clone() });
        let worker = reporter.clone();
        reporter.queue.spawn(cluster, move |pod| worker.clone().tell(pod));
        reporter
    });
    let examine = move |pod: &Object| Ok(findings::examine(pod, &lock(&controller.state), &controller.options));
    Watch::new(Query::all(POD), examine).spawn_last(cluster, move |update| {
        for change in lock(&all).apply(update) {
            for reporter in &reporters {
                reporter.see(&change);
            }
        }
    });
}

impl Reporter {
    fn notes<'a>(&self, findings: &'a Findings) -> Vec<&'a (String, Note)> {
        findings.notes.iter().filter(|(_, note)| note.reason == self.reason).collect()
    }

    fn see(&self, change: &Change<Findings>) {
        self.pods.inc_by(change.difference(|found| !found.has_succeeded && !self.notes(found).is_empty()));
        let [old, new] = [&change.old, &change.new].map(|found| found.as_ref().map(|found| self.notes(found)));
        if old != new {
            self.queue.add(change.key.clone());
        }
    }

    async fn tell(self: Arc<Self>, pod: Key) -> api::Result<()> {
        let Some(found) = lock(&self.findings).get(&pod).cloned() else { return Ok(()) };
        for (name, note) in self.notes(&found) {
            let _turn = self.turn.lock().await;
            self.events.deliver(found.pod.clone(), note.clone(), name.clone()).await?;
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }
}
