//! Joins the watches, the caches and the queue.

mod admit;
mod check;
mod execute;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use common::{
    cluster::{
        api,
        connection::Cluster,
        events::Note,
        kind::VOLUME,
        query::Query,
        queue::Queue,
        sources::{self, Source},
    },
    lock,
    serve::metrics::{self, Gauge},
};
use serde_json::json;

pub use self::check::check;
use crate::{
    model::{
        filter::Filter,
        names::HOSTNAME,
        node::{self, NODE},
        record::{RECORD, Record},
        rule::{self, RULE, Rule},
        volume::Volume,
    },
    state::{State, Work},
};

/// Gathers the changes of a rule's count into one write.
const STATUS_DELAY: Duration = Duration::from_millis(250);

/// Long enough for kube-scheduler's PV cache to catch up with our last write. See `plan/wake.rs`.
const PAUSE_BEFORE_WAKING: Duration = Duration::from_millis(200);

pub struct Controller {
    cluster: Cluster,
    filter: Filter,
    queue: Queue<Work>,
    state: Mutex<State>,
    records_absent: Gauge,
    reservations_blocked: Gauge,
}

fn sources(filter: Filter) -> Vec<Source<State>> {
    vec![
        Source::new(Query::all(VOLUME), move |object| Volume::trim(object, &filter), State::see_volume),
        Source::new(Query::all(RECORD), Record::trim, State::see_record),
        Source::new(Query::all(RULE), |object| Ok(Some(Rule::new(object))), State::see_rule),
        Source::new(Query::metadata(NODE), node::trim, State::see_node),
    ]
}

pub fn spawn(cluster: &Cluster, filter: Filter) -> Arc<Controller> {
    let controller = Arc::new(Controller {
        cluster: cluster.clone(),
        filter: filter.clone(),
        queue: Queue::default(),
        state: Mutex::default(),
        records_absent: metrics::gauge("records_absent", "Label records whose disk has no PV"),
        reservations_blocked: metrics::gauge("reservations_blocked", "Reserved disks that another PVC has"),
    });
    let watcher = controller.clone();
    sources::watch(cluster, sources(filter), move |apply| watcher.with(apply));
    let worker = controller.clone();
    controller.queue.spawn(cluster, move |work| worker.clone().reconcile(work));
    controller
}

impl Controller {
    /// Uses the caches, and then queues whatever their changes call for.
    fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = action(&mut state);
        for work in std::mem::take(&mut state.work) {
            match work {
                Work::Rule(_) => self.queue.add_after(work, STATUS_DELAY),
                _ => self.queue.add(work),
            }
        }
        self.records_absent.set(state.records_absent);
        self.reservations_blocked.set(state.reservations_blocked);
        result
    }

    async fn reconcile(self: Arc<Self>, work: Work) -> api::Result<()> {
        match work {
            Work::Disk(disk) => self.reconcile_disk(&disk).await,
            Work::Rule(name) => {
                let found = self.with(|state| Some((state.rules.get(&name)?.clone(), state.matched.get(&name)?.len())));
                let Some((rule, count)) = found else { return Ok(()) };
                let fields = json!(rule::Status { matched_volumes: count, ..Default::default() });
                let problem = rule.problem.clone().map(|cause| ("Invalid", cause));
                let shown = rule.reported.show(&self.cluster.api, problem, fields).await;
                shown.inspect_err(|error| self.report_refusal(rule.reported.target.clone(), "StatusNotWritten", error))
            }
            // A queue timer is dropped at shutdown, and pods would stay Pending until the next leader wakes the
            // scheduler. Running work is finished first, so this sleeps instead, in one worker for all PVs.
            Work::Pause => {
                let running = self.with(|state| state.pauses.running());
                if !running.is_empty() {
                    tokio::time::sleep(PAUSE_BEFORE_WAKING).await;
                }
                for (name, version) in running {
                    self.with(|state| state.end_pause(&name, version));
                }
                Ok(())
            }
            Work::Unidentified(name) => {
                let volume = self.with(|state| state.volumes.get(&name).cloned());
                let Some(volume) = volume.filter(|volume| volume.is_local && volume.disk.is_none()) else {
                    return Ok(());
                };
                self.cluster.api.lead()?;
                let message = format!(
                    "The node affinity names no {HOSTNAME} and no node, so the disk cannot be recognised again. Its \
                     labels are not kept and it cannot be reserved. Create the PV with its hosts in the affinity."
                );
                self.cluster.events.publish_lasting(volume.target(), Note::warning("DiskNotIdentified", message), "");
                self.queue.add_after(Work::Unidentified(name), self.cluster.events.renewal);
                Ok(())
            }
        }
    }
}
