//! Sends one Warning Event for each pod whose volume was not prepared, and counts those pods.
//!
//! An Event expires after an hour, and the webhook has no right to mark a pod. A restart would send every Warning
//! again, so the names of those that were sent are kept as the keys of a ConfigMap.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use common::{
    cluster::{
        api::{self, Error},
        cache::{Cache, Update},
        connection::Cluster,
        events::Note,
        kind::{Kind, Target},
        object::{Object, Unreadable},
        query::Query,
        queue::Queue,
        watch::Watch,
    },
    lock,
    serve::metrics::{self, Gauge},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::MissedTickBehavior;

use super::Controller;
use crate::{
    model::{names::NAME, pod::POD},
    plan::findings::{self, FAILED, Findings, MISSED},
};

const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");
/// Fifty Events a second at most.
const PAUSE: Duration = Duration::from_millis(20);
/// The Events in one round. Each round stores what it sent, and the next one again takes failures before missed pods.
const ROUND: usize = 100;
/// As many as fit into a ConfigMap.
const MOST_STORED: usize = 40_000;

/// The queue's only key: some pod may need an Event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Reports;

/// A pod, the name of a note, and that note.
type Untold = (Target, String, Note);

#[derive(Default, Deserialize)]
struct Stored {
    #[serde(default)]
    data: HashMap<String, String>,
}

impl Stored {
    fn read(object: &Object) -> Result<Self, Unreadable> {
        object.fields()
    }
}

struct Reporter {
    cluster: Cluster,
    /// The ConfigMap.
    store: String,
    pods: Mutex<Pods>,
    queue: Queue<Reports>,
    gauges: [(&'static str, Gauge); 2],
}

#[derive(Default)]
struct Pods {
    findings: Cache<Findings>,
    /// The list of pods is complete. Until then, a pod that is not in the cache may still exist.
    is_listed: bool,
}

pub(super) fn spawn(cluster: &Cluster, controller: Arc<Controller>) {
    let reporter = Arc::new(Reporter {
        cluster: cluster.clone(),
        store: format!("{}/{}-reported", cluster.namespace, NAME),
        pods: Mutex::default(),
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
        let mut pods = lock(&self.pods);
        let mut has_news = matches!(update, Update::ListEnds { .. });
        pods.is_listed = has_news || (pods.is_listed && !matches!(update, Update::ListBegins));
        for change in pods.findings.apply(update) {
            let [old, new] = [&change.old, &change.new].map(|findings| findings.as_deref());
            for (reason, gauge) in &self.gauges {
                let counts = |findings: &Findings| {
                    !findings.has_succeeded && findings.notes.iter().any(|(_, note)| note.reason == *reason)
                };
                gauge.inc_by(change.difference(counts));
            }
            has_news |= new.is_some_and(|new| old.is_none_or(|old| old.notes != new.notes));
        }
        if has_news && pods.is_listed {
            self.queue.add(Reports);
        }
    }

    async fn tell(self: Arc<Self>) -> api::Result<()> {
        if lock(&self.pods).findings.iter().next().is_none() {
            return Ok(());
        }
        let api = &self.cluster.api;
        let stored = api.get_readable(CONFIG_MAP, &self.store, Stored::read).await?;
        let (exists, Stored { data: told }) = (stored.is_some(), stored.unwrap_or_default());
        let (untold, mut changes) = self.compare(&told);
        // An Event that the ConfigMap has no room to note would be sent again and again, so none is sent.
        if untold.is_empty() || told.len() > MOST_STORED + changes.len() {
            return Ok(());
        }
        let mut pace = tokio::time::interval(PAUSE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for (pod, name, note) in untold {
            match self.cluster.events.deliver(pod, note, name.clone()).await {
                Ok(()) => {}
                // A namespace that is being deleted takes no Event. That must not keep the other pods waiting.
                Err(Error::Refused(cause)) => {
                    tracing::warn!("cannot create an Event: {cause}");
                    metrics::outcome("EventDropped");
                }
                Err(error) => return Err(error),
            }
            changes.insert(name, "".into());
            pace.tick().await;
        }
        if !exists {
            api.ensure(CONFIG_MAP, &self.store).await?;
        }
        // A merge patch touches only these keys, so two replicas do not undo each other's writes.
        api.patch(CONFIG_MAP, &self.store, &json!({"data": changes})).await?;
        self.queue.add(Reports);
        Ok(())
    }

    /// The next round's notes, and a null for each stored name whose pod is gone.
    fn compare(&self, told: &HashMap<String, String>) -> (Vec<Untold>, serde_json::Map<String, Value>) {
        let pods = lock(&self.pods);
        let notes = || {
            pods.findings
                .iter()
                .flat_map(|(_, found)| found.notes.iter().map(move |(name, note)| (&found.pod, name, note)))
        };
        let untold = |reason| notes().filter(move |(_, name, note)| note.reason == reason && !told.contains_key(*name));
        let next = untold(FAILED).chain(untold(MISSED)).take(ROUND);
        let present: HashSet<_> = notes().map(|(_, name, _)| name).collect();
        let gone = told.keys().filter(|name| pods.is_listed && !present.contains(name));
        (
            next.map(|(pod, name, note)| (pod.clone(), name.clone(), note.clone())).collect(),
            gone.map(|name| (name.clone(), Value::Null)).collect(),
        )
    }
}
