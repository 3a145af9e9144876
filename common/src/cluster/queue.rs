//! The work queue: each key waits once, never runs twice at a time, and backs off after a failure.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    fmt::Debug,
    hash::Hash,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{sync::Notify, time::Instant};
use tokio_util::time::{DelayQueue, delay_queue};

use crate::{
    cluster::{
        api::{
            Error, {self},
        },
        connection::Cluster,
    },
    lock,
    serve::metrics,
};

const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// Long waits are cut into pieces, so that they follow the wall clock.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

pub struct Queue<K>(Arc<(Mutex<Keys<K>>, Notify)>);

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

struct Keys<K> {
    order: VecDeque<K>,
    waiting: HashSet<K>,
    running: HashSet<K>,
    /// Keys that needed a write while another replica led.
    parked: HashSet<K>,
    failures: HashMap<K, u32>,
    timers: DelayQueue<K>,
    timed: HashMap<K, delay_queue::Key>,
}

impl<K: Clone + Eq + Hash> Keys<K> {
    fn add(&mut self, key: K) {
        if self.waiting.insert(key.clone()) && !self.running.contains(&key) {
            self.order.push_back(key);
        }
    }

    fn add_after(&mut self, key: K, delay: Duration) {
        let at = Instant::now() + delay.min(LONGEST_WAIT);
        match self.timed.get(&key) {
            Some(timer) if self.timers.deadline(timer) > at => self.timers.reset_at(timer, at),
            Some(_) => {}
            None => drop(self.timed.insert(key.clone(), self.timers.insert_at(key, at))),
        }
    }

    fn take(&mut self) -> Option<K> {
        let key = self.order.pop_front()?;
        self.waiting.remove(&key);
        self.parked.remove(&key);
        self.running.insert(key.clone());
        Some(key)
    }

    fn finish(&mut self, key: K, result: &api::Result<()>) {
        self.running.remove(&key);
        if self.waiting.contains(&key) {
            self.order.push_back(key.clone());
        }
        let failures = self.failures.remove(&key).unwrap_or_default();
        match result {
            Ok(()) => {}
            Err(Error::Standby) => drop(self.parked.insert(key)),
            Err(_) => {
                self.failures.insert(key.clone(), failures + 1);
                self.add_after(key, api::backoff(failures, LONGEST_PAUSE));
            }
        }
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let keys = Keys {
            order: VecDeque::new(),
            waiting: HashSet::new(),
            running: HashSet::new(),
            parked: HashSet::new(),
            failures: HashMap::new(),
            timers: DelayQueue::new(),
            timed: HashMap::new(),
        };
        Self(Arc::new((Mutex::new(keys), Notify::new())))
    }
}

impl<K: Clone + Debug + Eq + Hash + Send + 'static> Queue<K> {
    pub fn add(&self, key: K) {
        lock(&self.0.0).add(key);
        self.0.1.notify_one();
    }

    /// Of several delays for one key, the one that ends first counts.
    pub fn add_after(&self, key: K, delay: Duration) {
        lock(&self.0.0).add_after(key, delay);
        self.0.1.notify_one();
    }

    /// Reconciles keys from the moment the caches are full until the service stops and the queue is empty.
    pub fn spawn<F>(&self, cluster: &Cluster, reconcile: impl Fn(K) -> F + Send + 'static)
    where
        F: Future<Output = api::Result<()>> + Send + 'static,
    {
        let (queue, cluster) = (self.clone(), cluster.clone());
        cluster.queues.clone().spawn(async move {
            if cluster
                .service
                .readiness
                .stopping
                .run_until_cancelled(cluster.service.readiness.caches.released())
                .await
                .is_some()
            {
                cluster.abandoning.run_until_cancelled(queue.run(&cluster, reconcile)).await;
            }
        });
    }

    async fn run<F: Future<Output = api::Result<()>>>(&self, cluster: &Cluster, reconcile: impl Fn(K) -> F) {
        let (keys, added) = &*self.0;
        let mut leadership = cluster.api.leadership.clone();
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < cluster.workers {
                let Some(key) = lock(keys).take() else { break };
                let (work, start) = (reconcile(key.clone()), Instant::now());
                running.push(async move { (key, work.await, start) });
            }
            let stopping = cluster.service.readiness.stopping.is_cancelled();
            if stopping && running.is_empty() {
                return;
            }
            tokio::select! {
                Some((key, result, start)) = running.next() => {
                    metrics::reconciled(start.elapsed());
                    match &result {
                        Err(Error::Refused(cause) | Error::Failed(cause)) => tracing::warn!("{key:?}: {cause}"),
                        Err(error) => tracing::debug!("{key:?}: {error}"),
                        Ok(()) => {}
                    }
                    lock(keys).finish(key, &result);
                }
                Some(key) = std::future::poll_fn(|context| {
                    let mut keys = lock(keys);
                    keys.timers.poll_expired(context).map(|due| due.map(|due| {
                        keys.timed.remove(due.get_ref());
                        due.into_inner()
                    }))
                }) => lock(keys).add(key),
                () = leadership.renewed() => {
                    let mut keys = lock(keys);
                    for key in std::mem::take(&mut keys.parked) {
                        keys.add(key);
                    }
                }
                () = added.notified() => {}
                () = cluster.service.readiness.stopping.cancelled(), if !stopping => {}
            }
            // Most keys need no call, and a long run of them must not keep admission and probes waiting.
            tokio::task::coop::consume_budget().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_key_added_while_it_runs_runs_once_more_and_only_afterwards() {
        let queue = Queue::default();
        let mut keys = lock(&queue.0.0);
        keys.add("a");
        assert_eq!(keys.take(), Some("a"));
        keys.add("a");
        keys.add("a");
        assert_eq!(keys.take(), None);
        keys.finish("a", &Ok(()));
        assert_eq!((keys.take(), keys.take()), (Some("a"), None));
    }

    #[tokio::test]
    async fn a_failure_sets_a_timer_and_a_standby_parks() {
        let queue = Queue::default();
        let mut keys = lock(&queue.0.0);
        keys.finish("failed", &Err(Error::Failed(String::new())));
        keys.finish("standby", &Err(Error::Standby));
        assert_eq!(keys.timed.keys().collect::<Vec<_>>(), [&"failed"]);
        assert_eq!(keys.parked.iter().collect::<Vec<_>>(), [&"standby"]);
    }
}
