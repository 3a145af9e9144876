//! The work queue: each key waits once, never runs twice at a time, and backs off after a failure.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    fmt::Debug,
    hash::Hash,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::Duration,
};

use educe::Educe;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{sync::Notify, time::Instant};
use tokio_util::time::{DelayQueue, delay_queue};

use super::error;
use crate::{
    cluster::{
        api::{self, Error},
        connection::Cluster,
    },
    lock,
    serve::metrics,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(25);
/// A refusal comes from RBAC, validation or an admission policy, so a quick retry would only be refused again.
const BACKOFF_AFTER_REFUSAL: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
/// Timers use the monotonic clock, so a long one would miss its time if the wall clock is set meanwhile. A longer delay
/// ends after this, and the reconcile works out what is left of it.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

#[derive(Educe)]
#[educe(Clone(bound(false)), Default(bound(false)))]
pub struct Queue<K>(Arc<(Mutex<Keys<K>>, Notify)>);

/// What a key's last failures mean for its next run.
struct Backoff {
    failures: u32,
    refusals: u32,
    /// A watch event for the key ends its backoff, but no sooner than this. We may report a failure on the object
    /// itself, and the watch event of that report would start the next try at once, in a hot loop.
    not_before: Instant,
}

#[derive(Educe)]
#[educe(Default(bound(false)))]
struct Keys<K> {
    order: VecDeque<K>,
    waiting: HashSet<K>,
    running: HashSet<K>,
    /// Keys that needed a write while another replica led.
    until_leader: HashSet<K>,
    backoffs: HashMap<K, Backoff>,
    timers: DelayQueue<K>,
    timed: HashMap<K, delay_queue::Key>,
    /// The timed keys whose delay was under a second. They count in the metric `work_pending`, and later ones do not.
    due_soon: HashSet<K>,
    /// What this queue has added to the metric `work_pending`.
    counted: usize,
}

impl<K: Clone + Eq + Hash> Keys<K> {
    fn add(&mut self, key: K) {
        let backoff = self.backoffs.get(&key);
        let pause = backoff.map(|backoff| backoff.not_before.saturating_duration_since(Instant::now()));
        if let Some(pause) = pause.filter(|pause| !pause.is_zero()) {
            self.add_after(key, pause);
        } else if self.waiting.insert(key.clone()) && !self.running.contains(&key) {
            self.order.push_back(key);
        }
        self.count();
    }

    fn add_after(&mut self, key: K, delay: Duration) {
        self.due_soon.extend((delay < Duration::from_secs(1)).then(|| key.clone()));
        self.count();
        let at = Instant::now() + delay.min(LONGEST_WAIT);
        match self.timed.get(&key) {
            Some(timer) if self.timers.deadline(timer) > at => self.timers.reset_at(timer, at),
            Some(_) => {}
            None => drop(self.timed.insert(key.clone(), self.timers.insert_at(key, at))),
        }
    }

    fn poll_due(&mut self, context: &mut Context) -> Poll<Option<K>> {
        let key = ready!(self.timers.poll_expired(context)).map(delay_queue::Expired::into_inner);
        if let Some(key) = &key {
            self.timed.remove(key);
            self.due_soon.remove(key);
        }
        Poll::Ready(key)
    }

    fn take(&mut self) -> Option<K> {
        let key = self.order.pop_front()?;
        self.waiting.remove(&key);
        self.until_leader.remove(&key);
        self.running.insert(key.clone());
        Some(key)
    }

    fn finish(&mut self, key: K, result: &api::Result<()>) {
        self.running.remove(&key);
        let was_added = self.waiting.remove(&key);
        let before = self.backoffs.remove(&key);
        let was_failing = before.is_some();
        match result {
            Ok(()) => {}
            Err(Error::Standby) => drop(self.until_leader.insert(key.clone())),
            Err(error) => self.back_off(key.clone(), error, before.as_ref()),
        }
        metrics::FAILING.inc_by(i64::from(self.backoffs.contains_key(&key)) - i64::from(was_failing));
        if was_added {
            self.add(key);
        }
        self.count();
    }

    fn count(&mut self) {
        let pending = self.waiting.len() + self.running.len() + self.due_soon.len();
        let before = std::mem::replace(&mut self.counted, pending);
        metrics::WORK_PENDING.inc_by(i64::try_from(pending.cast_signed() - before.cast_signed()).unwrap_or_default());
    }

    fn back_off(&mut self, key: K, error: &Error, before: Option<&Backoff>) {
        let (mut failures, mut refusals) = before.map_or((0, 0), |before| (before.failures, before.refusals));
        let (count, first, least) = match error {
            Error::Refused(_) => (&mut refusals, BACKOFF_AFTER_REFUSAL, BACKOFF_AFTER_REFUSAL),
            _ => (&mut failures, FIRST_BACKOFF, error.retry_after()),
        };
        let pause = error::backoff(*count, first, LONGEST_BACKOFF).max(least);
        *count += 1;
        self.backoffs.insert(key.clone(), Backoff { failures, refusals, not_before: Instant::now() + least });
        self.add_after(key, pause);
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
            let readiness = &cluster.service.readiness;
            if readiness.stopping.run_until_cancelled(readiness.caches.released()).await.is_some() {
                cluster.abort_work.run_until_cancelled(queue.run(&cluster, reconcile)).await;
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
            let stopping = cluster.is_stopping();
            if stopping && running.is_empty() {
                return;
            }
            tokio::select! {
                Some((key, result, start)) = running.next() => {
                    metrics::RECONCILES.observe(start.elapsed().as_secs_f64());
                    match &result {
                        Err(Error::Refused(cause) | Error::Busy(cause, _) | Error::Failed(cause)) => tracing::warn!("{key:?}: {cause}"),
                        Err(error) => tracing::debug!("{key:?}: {error}"),
                        Ok(()) => {}
                    }
                    lock(keys).finish(key, &result);
                }
                Some(key) = std::future::poll_fn(|context| lock(keys).poll_due(context)) => lock(keys).add(key),
                () = leadership.renewed() => {
                    let mut keys = lock(keys);
                    for key in std::mem::take(&mut keys.until_leader) {
                        keys.add(key);
                    }
                }
                () = added.notified() => {}
                () = cluster.service.readiness.stopping.cancelled(), if !stopping => {}
            }
            // Most reconciles make no API call, and so never yield. The runtime has one thread, and a long run of them
            // would keep admission reviews and probes waiting. This yields now and then.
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
    async fn a_watch_event_ends_a_backoff_unless_the_api_server_refused_or_asked_for_it() {
        for (error, runs_at_once) in [
            (Error::Failed(String::new()), true),
            (Error::Refused(String::new()), false),
            (Error::Busy(String::new(), Duration::from_mins(1)), false),
        ] {
            let queue = Queue::default();
            let mut keys = lock(&queue.0.0);
            keys.add("a");
            keys.take();
            keys.add("a");
            keys.finish("a", &Err(error));
            assert_eq!((keys.take().is_some(), keys.timed.len()), (runs_at_once, 1));
        }
    }

    #[tokio::test]
    async fn the_next_try_is_set_for_no_sooner_than_a_refusal_or_retry_after_allows() {
        let minute = Duration::from_mins(1);
        for (error, least) in
            [(Error::Refused(String::new()), Duration::from_secs(2)), (Error::Busy(String::new(), minute), minute)]
        {
            let queue = Queue::default();
            let mut keys = lock(&queue.0.0);
            let earliest = Instant::now() + least;
            keys.finish("a", &Err(error));
            assert!(keys.timers.deadline(&keys.timed["a"]) >= earliest);
            assert!(keys.backoffs["a"].not_before >= earliest);
        }
    }

    #[tokio::test]
    async fn a_failure_sets_a_timer_and_a_standby_waits_to_lead() {
        let queue = Queue::default();
        let mut keys = lock(&queue.0.0);
        keys.finish("failed", &Err(Error::Failed(String::new())));
        keys.finish("standby", &Err(Error::Standby));
        assert_eq!(keys.timed.keys().collect::<Vec<_>>(), [&"failed"]);
        assert_eq!(keys.until_leader.iter().collect::<Vec<_>>(), [&"standby"]);
    }
}
