//! Makes a decision with objects that no cache holds, by reading those that it asks for.

use std::collections::BTreeSet;

use common::cluster::api::{self, Api, Reply};
use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use crate::state::{Fetched, Wanted};

/// Keeps a pod with very many unknown PVCs from using up the calls that other pods need.
const FETCHES_AT_ONCE: usize = 4;

pub struct Decided<T> {
    pub value: T,
    /// The objects that the decision had to do without.
    pub missing: BTreeSet<Wanted>,
    /// The first call that failed. Its object counts as missing.
    pub error: Option<api::Error>,
}

/// Decides, fetches what the decision missed, and decides again, until it misses nothing new or `deadline` has passed.
///
/// One round is not enough: only the PVC says which StorageClass is needed. No object is asked for twice.
pub async fn decide<T>(
    api: Option<&Api>,
    fetched: &mut Fetched,
    deadline: Option<Instant>,
    mut decision: impl FnMut(&Fetched) -> (T, BTreeSet<Wanted>),
) -> Decided<T> {
    let mut error = None;
    loop {
        let (value, missing) = decision(fetched);
        let new: Vec<_> = missing.iter().filter(|wanted| fetched.asked.insert((*wanted).clone())).cloned().collect();
        let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let Some(api) = api.filter(|_| !new.is_empty() && !is_late) else { return Decided { value, missing, error } };
        let fetching = fetch(api, new, fetched, &mut error);
        match deadline {
            Some(deadline) => drop(timeout_at(deadline, fetching).await),
            None => fetching.await,
        }
    }
}

async fn fetch(api: &Api, wanted: Vec<Wanted>, fetched: &mut Fetched, error: &mut Option<api::Error>) {
    let get = async |Wanted(kind, key)| (api.get(kind, &key).await, kind, key);
    let mut replies = stream::iter(wanted).map(get).buffer_unordered(FETCHES_AT_ONCE);
    while let Some((reply, kind, key)) = replies.next().await {
        let read = |reply: Reply| reply.read(|object| fetched.add(kind, &key, object).map(Some));
        if let Err(failure) = reply.and_then(|reply| reply.map(read).transpose()) {
            error.get_or_insert(failure);
        }
    }
}
