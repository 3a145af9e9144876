//! Joins the watches, the caches and the queue, carries out plans, and answers admission reviews.

mod admit;
mod execute;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use common::{
    cluster::{
        api::{self},
        connection::Cluster,
        events::Note,
        kind::{Kind, VOLUME},
        queue::Queue,
        watch::{
            Scope, {self},
        },
    },
    lock,
    serve::metrics::{
        Gauge, {self},
    },
};
use serde_json::json;

use crate::{
    model::{
        filter::Filter,
        names::HOSTNAME,
        record::{RECORD, Record},
        rule::{
            RULE, {self},
        },
        volume::Volume,
    },
    state::{State, Work},
};

const NODE: Kind = Kind::new("v1", "Node", "nodes");
/// Gathers the changes of a rule's count into one write.
const STATUS_DELAY: Duration = Duration::from_millis(250);

pub struct Controller {
    cluster: Cluster,
    filter: Filter,
    queue: Queue<Work>,
    state: Mutex<State>,
    records_absent: Gauge,
}

pub fn spawn(cluster: &Cluster, filter: Filter) -> Arc<Controller> {
    let controller = Arc::new(Controller {
        cluster: cluster.clone(),
        filter,
        queue: Queue::default(),
        state: Mutex::default(),
        records_absent: metrics::gauge("records_absent", "Label records whose disk has no PV"),
    });
    let [volumes, records, rules, nodes, worker] = std::array::from_fn(|_| controller.clone());
    watch::spawn(cluster, VOLUME, Scope::All, move |event| {
        volumes.with(|state| {
            for change in state.volumes.apply(event, |volume| Volume::new(volume, &volumes.filter)) {
                state.volume_changed(&change);
            }
        });
    });
    watch::spawn(cluster, RECORD, Scope::All, move |event| {
        records.with(|state| {
            for change in state.records.apply(event, Record::new) {
                state.record_changed(&change);
            }
        });
    });
    watch::spawn(cluster, RULE, Scope::All, move |event| rules.with(|state| state.see_rule(event)));
    watch::spawn(cluster, NODE, Scope::All, move |event| nodes.with(|state| state.see_node(event)));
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
        result
    }

    async fn reconcile(self: Arc<Self>, work: Work) -> api::Result<()> {
        match work {
            Work::Disk(disk) => self.advance(&disk).await,
            Work::Rule(name) => {
                let found = self.with(|state| Some((state.rules.get(&name)?.clone(), state.matched.get(&name)?.len())));
                let Some((rule, count)) = found else { return Ok(()) };
                let fields = json!(rule::Status { matched_volumes: count, ..Default::default() });
                rule.reported.show(&self.cluster.api, RULE, &name, rule.problem.as_deref(), fields).await
            }
            Work::Unidentified(name) => {
                let Some(volume) = self.with(|state| state.volumes.get(&name).cloned()) else { return Ok(()) };
                self.cluster.api.lead()?;
                let message = format!(
                    "The node affinity names no single {HOSTNAME}, so the disk cannot be recognised again and its \
                     labels are not kept. Create the PV with exactly one such value."
                );
                self.cluster.events.publish(volume.target(), Note::warning("DiskNotIdentified", message), 0);
                Ok(())
            }
        }
    }
}
