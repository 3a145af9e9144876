//! Joins the watches, the caches and the queue, carries out plans, and answers admission reviews.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use common::{
    admission::{Mutation, Mutator, Request},
    cluster::{
        api::{
            Error, {self},
        },
        connection::Cluster,
        events::{Note, Subject},
        kind::{Key, Kind, VOLUME},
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
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::{
    model::{
        disk::Disk,
        filter::Filter,
        object::VolumeObject,
        record::{RECORD, Record, RecordObject},
        rule::{
            RULE, {self},
        },
        volume::{HOSTNAME, Volume},
    },
    plan::{Plan, Planner, Write},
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
                self.tell(&volume, Note::warning("DiskNotIdentified", message), 0);
                Ok(())
            }
        }
    }

    async fn advance(&self, disk: &Disk) -> api::Result<()> {
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let (Plan { write, note, .. }, expected) = self.with(|state| {
            let plan = Planner { state, filter: &self.filter }.plan(disk, &now);
            if plan.departed_are_recorded {
                state.departed.remove(disk);
            }
            let expected: Vec<_> =
                plan.confirm.iter().map(|name| (name.clone(), state.volumes.get(name).cloned())).collect();
            (plan, expected)
        });
        let Some(write) = write else { return Ok(()) };
        let api = &self.cluster.api;
        api.lead()?;
        for (name, cached) in expected {
            self.confirm(&name, cached.as_deref()).await?;
        }
        match write {
            Write::CreateRecord(record) => self.recorded(api.create(RECORD, &record).await?),
            Write::PatchRecord(name, patch) => self.recorded(api.patch(RECORD, &name, &patch).await?),
            Write::PatchVolume(volume, patch) => {
                let patched = api.patch(VOLUME, &volume.name, &patch).await.inspect_err(|error| {
                    if let Error::Refused(cause) = error {
                        self.tell(&volume, Note::warning("LabelsNotApplied", format!("Will try again: {cause}")), 0);
                    }
                })?;
                self.with(|state| {
                    if let Some(change) = state.volumes.learn(patched, |volume| Volume::new(volume, &self.filter)) {
                        state.volume_changed(&change);
                    }
                });
                match note {
                    Some(note) => self.tell(&volume, note, volume.version),
                    None => metrics::outcome("LabelsApplied"),
                }
            }
        }
        Ok(())
    }

    /// The reply stays out of the cache: it could overtake the last events of a deleted PV, and hide its labels.
    async fn confirm(&self, name: &Key, cached: Option<&Volume>) -> api::Result<()> {
        let live = self.cluster.api.get(VOLUME, name).await?.and_then(|volume| Volume::new(volume, &self.filter));
        match (live, cached) {
            (None, None) => Ok(()),
            (Some(live), Some(cached)) if live.is_like(cached) => Ok(()),
            _ => Err(Error::Stale(format!("the watch has yet to bring the latest of {name}"))),
        }
    }

    fn recorded(&self, record: RecordObject) {
        metrics::outcome("RecordWritten");
        self.with(|state| {
            if let Some(change) = state.records.learn(record, Record::new) {
                state.record_changed(&change);
            }
        });
    }

    fn tell(&self, volume: &Volume, note: Note, occasion: u64) {
        let subject = Subject { kind: &VOLUME, key: volume.name.clone(), uid: volume.uid.clone() };
        self.cluster.events.publish(subject, note, occasion);
    }
}

impl Mutator for Controller {
    const KIND: Kind = VOLUME;
    type Object = VolumeObject;

    async fn mutate(&self, request: Request<VolumeObject>) -> Mutation {
        let volume = Volume::new(request.object, &self.filter);
        let patch = volume.map(|volume| self.with(|state| Planner { state, filter: &self.filter }.admit(&volume)));
        let patch = patch.unwrap_or_default();
        metrics::outcome(if patch.is_empty() { "AdmittedUnchanged" } else { "AdmittedWithLabels" });
        Mutation { patch, warnings: Vec::new() }
    }
}
