//! Bounds what the agent takes of its node, and shares that out.
//!
//! A system call on a server that hangs never returns, and a thread in one cannot be ended. So a thread keeps its
//! permits until it ends, however long its pod has been gone. It holds the lock of its PVC, and a permit each for its
//! namespace on that file server, its namespace, the server and the node. Each of these has fewer permits than the
//! next, so one that is stuck leaves room for others. Permits are given in the order of asking. They are always taken
//! in the order of the fields of `Limits`, which rules out a deadlock.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use common::lock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each job has this many threads, and about ten descriptors for each.
pub const WORKERS: u8 = 4;
const JOBS_PER_NAMESPACE_AND_SERVER: usize = 4;
const JOBS_PER_NAMESPACE: usize = 6;
const JOBS_PER_SERVER: usize = 12;
const JOBS: usize = 20;
/// A pod can have a megabyte, and is held in memory while the agent works out its job or writes its annotation.
const CALLS_PER_NAMESPACE: usize = 2;
const CALLS: usize = 6;

/// `None` cannot happen: no semaphore is ever closed.
pub type Permit = Option<OwnedSemaphorePermit>;

/// A value for each key, which exists for as long as somebody uses it.
pub struct PerKey<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> Default for PerKey<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PerKey<T> {
    pub fn get(&self, key: &str, new: impl FnOnce() -> T) -> Arc<T> {
        let mut values = lock(&self.0);
        values.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            values.retain(|_, value| value.strong_count() > 0);
            let value = Arc::new(new());
            values.insert(key.into(), Arc::downgrade(&value));
            value
        })
    }
}

/// `PERMITS` for each key.
#[derive(Default)]
struct Limit<const PERMITS: usize>(PerKey<Semaphore>);

impl<const PERMITS: usize> Limit<PERMITS> {
    async fn acquire(&self, key: &str) -> Permit {
        self.0.get(key, || Semaphore::new(PERMITS)).acquire_owned().await.ok()
    }
}

#[derive(Default)]
pub struct Limits {
    jobs_per_namespace_and_server: Limit<JOBS_PER_NAMESPACE_AND_SERVER>,
    jobs_per_namespace: Limit<JOBS_PER_NAMESPACE>,
    jobs_per_server: Limit<JOBS_PER_SERVER>,
    jobs: Limit<JOBS>,
    calls_per_namespace: Limit<CALLS_PER_NAMESPACE>,
    calls: Limit<CALLS>,
}

impl Limits {
    /// Take these before reading the pod and working out its job, so that pods which wait for them hold next to no memory.
    pub async fn job(&self, namespace: &str, server: &str) -> [Permit; 4] {
        [
            self.jobs_per_namespace_and_server.acquire(&format!("{namespace}/{server}")).await,
            self.jobs_per_namespace.acquire(namespace).await,
            self.jobs_per_server.acquire(server).await,
            self.jobs.acquire("").await,
        ]
    }

    /// For calls to the API server about one pod.
    pub async fn calls(&self, namespace: &str) -> [Permit; 2] {
        [self.calls_per_namespace.acquire(namespace).await, self.calls.acquire("").await]
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_namespace_or_a_server_that_takes_all_it_can_leaves_room_for_others() {
        let limits = Limits::default();
        let take_all = |next: fn(u32) -> (String, String)| -> Vec<_> {
            let jobs = (0..100).map(next);
            jobs.filter_map(|(namespace, server)| limits.job(&namespace, &server).now_or_never()).collect()
        };
        let held = [
            take_all(|_| ("greedy".into(), "hung".into())),
            take_all(|number| ("greedy".into(), number.to_string())),
            take_all(|number| (number.to_string(), "hung".into())),
            take_all(|number| (number.to_string(), number.to_string())),
        ];
        assert_eq!(held.each_ref().map(Vec::len), [4, 6 - 4, 12 - 4, JOBS - 14]);

        let calls: Vec<_> = std::iter::from_fn(|| limits.calls("greedy").now_or_never()).collect();
        assert!(calls.len() == 2 && limits.calls("other").now_or_never().is_some());
    }

    #[test]
    fn a_key_that_nobody_uses_is_forgotten() {
        let values = PerKey::default();
        let kept = values.get("kept", || 1);
        (0..100).for_each(|number| drop(values.get(&number.to_string(), || 2)));
        assert_eq!((*kept, *values.get("kept", || 3), lock(&values.0).len()), (1, 1, 2));
    }
}
