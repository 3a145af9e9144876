//! `agent`: prepares the volumes of one node's pods from outside them, for pods that may have no root container.
//!
//! Such a pod gets a waiter (`wait.rs`) in place of that container. The agent is root on the node and trusts no
//! tenant, so a waiter only says when there is work (`pending.rs`). What to do comes from the Initializers and the
//! pod's spec (`lookup.rs`), and where from the PV (`reach.rs`). Each waiting pod has a task (`task.rs`) that gets a
//! thread (`worker.rs`) within the node's limits (`limits.rs`), and answers in an annotation (`status.rs`).

mod limits;
mod lookup;
mod node;
mod pending;
mod reach;
mod status;
mod task;
#[cfg(test)]
mod tests;
pub mod wait;
mod worker;

use std::{
    collections::HashMap,
    process::ExitCode,
    sync::{Arc, Mutex},
};

use anyhow::bail;
use common::{
    cluster::{
        cache::Cache,
        connection::{Cluster, Identity},
        kind::{Key, POD, VOLUME},
        object::Object,
        query::Query,
        queue::Queue,
        watch::Watch,
    },
    lock,
    serve::service,
};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub use self::node::Arguments;
use self::{limits::Limits, node::Node, pending::Pending, task::Task};
use crate::{
    load::agent_install,
    model::{binding::BoundVolume, names::AGENT},
};

struct Agent {
    node: Arc<Node>,
    pods: Mutex<Cache<Pending>>,
    tasks: Mutex<HashMap<Key, Running>>,
}

/// Dropping it ends the task, and stops its thread at the next entry.
struct Running {
    task: Arc<Task>,
    handle: JoinHandle<()>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.handle.abort();
        self.task.monitor.stop();
    }
}

pub fn run(arguments: &Arguments) -> ExitCode {
    // A new subPath gets exactly the top directory's permissions, as it would from kubelet.
    rustix::process::umask(rustix::fs::Mode::empty());
    service::run::<Arguments>(AGENT, &arguments.common, async |service| {
        let cluster = Cluster::connect(service, &arguments.common, Identity { reporter: AGENT, lease: None }).await?;
        if let Some(flaw) = agent_install::policy_flaw(&cluster.api, &arguments.admission_policy).await? {
            bail!("{flaw}. {}", agent_install::POLICY_REMEDY);
        }
        let node = Arc::new(Node {
            cluster: cluster.clone(),
            settings: arguments.clone(),
            limits: Limits::default(),
            claims: limits::PerKey::default(),
            sources: Mutex::default(),
        });
        let agent = Arc::new(Agent { node: node.clone(), pods: Mutex::default(), tasks: Mutex::default() });
        let queue = Queue::default();

        let own_pods = Query::all(POD).with_fields(format!("spec.nodeName={}", node.settings.node_name));
        let (watcher, changed) = (agent.clone(), queue.clone());
        Watch::new(own_pods.sparing_etcd(), Pending::trim).spawn(&cluster, move |update| {
            for change in lock(&watcher.pods).apply(update) {
                changed.add(change.key);
            }
        });
        // No selector finds the PVs that lie inside another, and a list for each pod would cost far more than this.
        let source = |volume: &Object| Ok(BoundVolume::read(volume).ok().and_then(|volume| volume.source()));
        Watch::new(Query::all(VOLUME).sparing_etcd(), source)
            .spawn(&cluster, move |update| drop(lock(&node.sources).apply(update)));

        queue.spawn(&cluster, move |pod| {
            agent.reconcile(pod);
            std::future::ready(Ok(()))
        });
        Ok(())
    })
}

impl Agent {
    /// Starts, keeps, replaces or ends the pod's task, so that it is the one for the pod's present request.
    fn reconcile(&self, pod: Key) {
        let mut tasks = lock(&self.tasks);
        let Some(pending) = lock(&self.pods).get(&pod).cloned() else {
            tasks.remove(&pod);
            return;
        };
        let is_current = |running: &&Running| running.task.request == pending.request && !running.handle.is_finished();
        let started = if let Some(running) = tasks.get(&pod).filter(is_current) {
            running.task.started.clone()
        } else {
            let (node, request, started) = (self.node.clone(), pending.request.clone(), CancellationToken::new());
            let task =
                Arc::new(Task { node, pod: pod.clone(), request, started: started.clone(), monitor: Arc::default() });
            let handle = tokio::spawn(task.clone().run(pending.has_old_failure));
            tasks.insert(pod, Running { task, handle });
            started
        };
        if pending.has_started {
            started.cancel();
        }
    }
}
