//! Bounds what the agent takes of its node, and shares that out.
//!
//! A system call on a server that hangs never returns, and a thread in one cannot be ended. So a thread keeps its
//! permits until it ends, however long its pod has been gone. It holds the lock of its PVC, and a permit each for its
//! namespace on that file server, its namespace, the server, the network and the node. Each of these has fewer permits
//! than the next, so one that is stuck leaves room for others. Permits are given in the order of asking. They are always
//! taken in the order of the fields of `Limits`, which rules out a deadlock.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use common::lock;
use educe::Educe;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::reach::Location;

/// Each job has this many threads, and about ten descriptors for each.
pub const WORKERS: u8 = 4;
const JOBS_PER_NAMESPACE_AND_SERVER: usize = 4;
const JOBS_PER_NAMESPACE: usize = 6;
const JOBS_PER_SERVER: usize = 12;
/// Many mounts can hang for one cause that the agent cannot see, such as FUSE mounts over one backend.
const JOBS_ON_NETWORK: usize = 16;
const JOBS: usize = 20;
/// A pod can have a megabyte, and is held in memory while the agent works out its job.
const CALLS_PER_NAMESPACE: usize = 2;
const CALLS: usize = 6;
/// A pod's annotation can have 256 KiB, and is held in memory while it is written.
const WRITES: usize = 12;

/// `None` if none is needed.
pub type Permit = Option<OwnedSemaphorePermit>;

/// A value for each key, which exists for as long as somebody uses it.
#[derive(Educe)]
#[educe(Default(bound(false)))]
pub struct PerKey<T>(Mutex<HashMap<String, Weak<T>>>);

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
    jobs_on_network: Limit<JOBS_ON_NETWORK>,
    jobs: Limit<JOBS>,
    calls_per_namespace: Limit<CALLS_PER_NAMESPACE>,
    calls: Limit<CALLS>,
    writes: Limit<WRITES>,
}

impl Limits {
    /// A namespace's share is counted apart for network volumes, so that those cannot keep it from the node's own disks.
    pub async fn job(&self, namespace: &str, Location { server, is_on_network, .. }: &Location) -> [Permit; 5] {
        [
            self.jobs_per_namespace_and_server.acquire(&format!("{namespace}/{server}")).await,
            self.jobs_per_namespace.acquire(&format!("{namespace}/{is_on_network}")).await,
            self.jobs_per_server.acquire(server).await,
            if *is_on_network { self.jobs_on_network.acquire("").await } else { None },
            self.jobs.acquire("").await,
        ]
    }

    /// For reading what to do for one pod.
    pub async fn calls(&self, namespace: &str) -> [Permit; 2] {
        [self.calls_per_namespace.acquire(namespace).await, self.calls.acquire("").await]
    }

    /// For a heartbeat or an answer. These never queue behind reads, or waiters would take a busy agent for a missing
    /// one. A pod has one write at a time, so a write waits for at most one of each other pod.
    pub async fn write(&self) -> Permit {
        self.writes.acquire("").await
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_namespace_a_server_or_the_network_that_takes_all_it_can_leaves_room_for_others() {
        let limits = Limits::default();
        let take_all = |is_on_network, next: fn(u32) -> (String, String)| -> Vec<_> {
            let take = |(namespace, server): (String, String)| {
                limits.job(&namespace, &Location { server, is_on_network, ..Location::default() }).now_or_never()
            };
            (0..100).map(next).filter_map(take).collect()
        };
        let held = [
            take_all(true, |_| ("greedy".into(), "hung".into())),
            take_all(true, |number| ("greedy".into(), number.to_string())),
            take_all(true, |number| (number.to_string(), "hung".into())),
            take_all(true, |number| (number.to_string(), number.to_string())),
            take_all(false, |number| ("greedy".into(), format!("disk {number}"))),
        ];
        assert_eq!(held.each_ref().map(Vec::len), [4, 6 - 4, 12 - 4, 16 - 14, 20 - 16]);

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
