//! Watches that never give up, and that say what is missing.

use std::{fmt::Debug, time::Duration};

use futures::StreamExt;
pub use kube::runtime::watcher::Event;
use kube::{
    Resource,
    core::{ApiResource, DynamicObject},
    runtime::watcher::{
        watcher, {self},
    },
};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use crate::{
    cluster::{
        api::{self},
        connection::Cluster,
        kind,
        kind::Kind,
    },
    serve::{metrics, readiness::Hold},
};

/// A page is held whole while it is trimmed, so its size sets the peak memory.
const PAGE: u32 = 100;
/// A connection that died silently is noticed soon after this many seconds.
const RECONNECT: u32 = 60;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LOOK_FOR_CRD: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    All,
    /// Counts as empty for as long as the kind's CRD is not installed.
    IfInstalled,
}

/// Lets one function watch both built-in and dynamic types.
pub trait Described {
    fn describe(kind: Kind) -> Self;
}

impl Described for () {
    fn describe(_: Kind) {}
}

impl Described for ApiResource {
    fn describe(kind: Kind) -> Self {
        kind.resource()
    }
}

/// Passes every event to `handle`, in order. The service's caches count as full once each such watch has listed.
pub fn spawn<K>(cluster: &Cluster, kind: Kind, scope: Scope, handle: impl FnMut(Event<K>) + Send + 'static)
where
    K: Resource<DynamicType: Described> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let objects = kube::Api::all_with(cluster.api.client.clone(), &Described::describe(kind));
    let watch = Watch { kind, scope, config: config(), patience: cluster.api.timeout };
    tokio::spawn(watch.follow(objects, Some(cluster.service.readiness.caches.hold()), handle));
}

/// Calls `changed` whenever the one object `key` may have changed.
pub(crate) fn notice(cluster: &Cluster, kind: Kind, key: &str, mut changed: impl FnMut() + Send + 'static) {
    let client = cluster.api.client.clone();
    let (namespace, name) = kind::split(key);
    let objects: kube::Api<DynamicObject> = match namespace {
        Some(namespace) => kube::Api::namespaced_with(client, namespace, &kind.resource()),
        None => kube::Api::all_with(client, &kind.resource()),
    };
    let config = config().fields(&format!("metadata.name={name}"));
    let watch = Watch { kind, scope: Scope::All, config, patience: cluster.api.timeout };
    tokio::spawn(watch.follow(objects, None, move |_| changed()));
}

fn config() -> watcher::Config {
    watcher::Config::default().page_size(PAGE).timeout(RECONNECT)
}

struct Watch {
    kind: Kind,
    scope: Scope,
    config: watcher::Config,
    patience: Duration,
}

impl Watch {
    async fn follow<K>(self, objects: kube::Api<K>, mut unlisted: Option<Hold>, mut handle: impl FnMut(Event<K>))
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let healthy = metrics::watch_healthy(self.kind.name);
        let start = || watcher(objects.clone(), self.config.clone()).boxed();
        let (mut events, mut listing, mut failures) = (start(), true, 0);
        loop {
            // kube puts no deadline on a list, and says nothing when a watch has reconnected.
            let next = if listing || failures > 0 {
                timeout(self.patience, events.next()).await.ok().flatten()
            } else {
                events.next().await
            };
            let (code, cause) = match next {
                Some(Ok(Event::Init)) => {
                    listing = true;
                    handle(Event::Init);
                    continue;
                }
                Some(Err(error)) => explain(error),
                None if listing => (504, "the API server did not answer in time".to_owned()),
                progress => {
                    if let Some(Ok(event)) = progress {
                        listing &= !matches!(event, Event::InitDone);
                        handle(event);
                    }
                    if !listing {
                        failures = 0;
                        healthy.set(1);
                        drop(unlisted.take());
                    }
                    continue;
                }
            };
            // Otherwise the watch resumes where it was, and misses nothing.
            if matches!(code, 404 | 410 | 504) {
                (events, listing) = (start(), true);
            }
            if code == 404 && self.scope == Scope::IfInstalled {
                handle(Event::Init);
                handle(Event::InitDone);
                healthy.set(1);
                drop(unlisted.take());
                sleep(LOOK_FOR_CRD).await;
                continue;
            }
            healthy.set(0);
            self.report(code, &cause);
            sleep(api::backoff(failures + 2, LONGEST_PAUSE)).await;
            failures += 1;
        }
    }

    fn report(&self, code: u16, cause: &str) {
        let ApiResource { plural, group, .. } = self.kind.resource();
        match code {
            410 => tracing::info!("the watch of {plural} expired: listing again"),
            404 => tracing::error!("the CRD {plural}.{group} is not installed: apply this service's overlay"),
            403 => tracing::error!("no permission to list and watch {plural}: apply this service's overlay: {cause}"),
            _ => tracing::warn!("cannot watch {plural}: {cause}"),
        }
    }
}

fn explain(error: watcher::Error) -> (u16, String) {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => (status.code, status.message),
        other => (0, other.to_string()),
    }
}
