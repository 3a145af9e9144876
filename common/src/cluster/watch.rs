//! Watches that never give up, that notice when they have stopped working, and that say what is missing.

use std::{convert::Infallible, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    api::Api,
    cache::Update,
    connection::Cluster,
    error::{self, Failure},
    kind::Kind,
    object::{Object, Seen, Trimmed},
    query::{EventType, Query},
    unreadable::UnreadableObjects,
};
use crate::serve::{
    metrics::{self, Gauge},
    readiness::Hold,
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const CRD_POLL_INTERVAL: Duration = Duration::from_mins(1);
/// The length of the watch that follows a failure.
const SHORT_WATCH: Duration = Duration::from_secs(1);
/// A watch that ends sooner than this, with no event, has not worked.
const SHORTEST_LIFE: Duration = Duration::from_millis(500);

type Trim<V> = Box<dyn Fn(&Object) -> Trimmed<V> + Send>;

pub struct Watch<V> {
    query: Query,
    trim: Trim<V>,
}

impl<V: 'static> Watch<V> {
    /// `trim` keeps of each object what decisions read.
    pub fn new(query: Query, trim: impl Fn(&Object) -> Trimmed<V> + Send + 'static) -> Self {
        Self { query, trim: Box::new(trim) }
    }

    /// Passes every update to `handle`, in order. The service's caches count as full once each watch has listed.
    pub fn spawn(self, cluster: &Cluster, handle: impl FnMut(Update<V>) + Send + 'static) {
        self.start(cluster, Some(cluster.service.readiness.caches.hold()), Box::new(handle));
    }

    /// For a watch that the service can do its main job without. It begins once the caches are full.
    pub fn spawn_last(self, cluster: &Cluster, handle: impl FnMut(Update<V>) + Send + 'static) {
        let cluster = cluster.clone();
        tokio::spawn(async move {
            cluster.service.readiness.caches.released().await;
            self.start(&cluster, None, Box::new(handle));
        });
    }

    fn start(self, cluster: &Cluster, until_first_list: Option<Hold>, handle: Box<dyn FnMut(Update<V>) + Send>) {
        let kind = self.query.kind;
        let unreadable = UnreadableObjects::new(kind, cluster.events.clone());
        let reflector = Reflector {
            api: cluster.api.clone(),
            query: self.query,
            handler: Handler { kind, trim: self.trim, handle, unreadable },
            version: None,
            failures: 0,
            healthy: metrics::of_kind(&metrics::WATCHES, kind.name),
            reached: metrics::of_kind(&metrics::WATCH_VERSIONS, kind.name),
            until_first_list,
        };
        tokio::spawn(reflector.run());
    }
}

/// Calls `changed` whenever the one object `key` may have changed.
pub(crate) fn on_change(cluster: &Cluster, kind: Kind, key: &str, mut changed: impl FnMut() + Send + 'static) {
    Watch::new(Query::one(kind, key), |_| Ok(Some(()))).start(cluster, None, Box::new(move |_| changed()));
}

/// Trims objects, and hands them to the service.
struct Handler<V> {
    kind: Kind,
    trim: Trim<V>,
    handle: Box<dyn FnMut(Update<V>) + Send>,
    unreadable: UnreadableObjects,
}

impl<V> Handler<V> {
    fn pass(&mut self, update: Update<V>) {
        self.unreadable.note(&update);
        (self.handle)(update);
    }

    fn pass_object(&mut self, update: fn(Seen<V>) -> Update<V>, object: &Object) {
        self.pass(update(object.seen(self.kind, &self.trim)));
    }
}

/// Lists a kind and then watches it, as client-go's type of this name does.
struct Reflector<V> {
    api: Api,
    query: Query,
    handler: Handler<V>,
    /// Up to which version everything has been passed on, if a watch can go on from there.
    version: Option<u64>,
    /// Since a watch last worked.
    failures: u32,
    healthy: Gauge,
    reached: Gauge,
    until_first_list: Option<Hold>,
}

impl<V> Reflector<V> {
    async fn run(mut self) {
        loop {
            let Err(failure) = self.list_and_watch().await;
            if matches!(failure.code, 404 | 410 | 504) {
                self.version = None;
            }
            if failure.code == 404 && self.query.is_optional {
                self.handler.pass(Update::ListBegins);
                self.finish_list(0);
                sleep(CRD_POLL_INTERVAL).await;
                continue;
            }
            self.healthy.set(0);
            self.report(&failure);
            sleep(error::backoff(self.failures, FIRST_PAUSE, LONGEST_PAUSE).max(failure.retry_after())).await;
            self.failures += 1;
        }
    }

    /// Every failure leads to a new list. While the API server was away, etcd may have been restored from a
    /// snapshot. Versions then go back and are given out again, and a watch from one of ours misses events in silence.
    async fn list_and_watch(&mut self) -> Result<Infallible, Failure> {
        // A short watch comes first. It shows that watches work again, which a list would not. It also brings the
        // last state of what was deleted meanwhile, which no list has.
        if let Some(version) = self.version {
            self.watch(version, SHORT_WATCH).await?;
        }
        let mut version = self.list().await?;
        // A watch on an API server that hangs looks like a watch with no changes, until it fails to end at its
        // `timeoutSeconds`. So each watch is kept short.
        let length = (self.api.timeout * 5).clamp(2 * SHORT_WATCH, Duration::from_secs(50));
        loop {
            version = self.watch(version, length).await?;
            // A load balancer, or a pause of this process, can hide that the API server was away, so etcd may have been
            // restored without any failure here. The cluster's resourceVersion is then lower than ours.
            if self.query.latest_version(&self.api, version).await? < version {
                return Err(Failure::new(410, "versions have gone back, as after a restore of etcd"));
            }
            self.failures = 0;
            self.handler.unreadable.renew_warnings();
        }
    }

    async fn list(&mut self) -> Result<u64, Failure> {
        self.handler.pass(Update::ListBegins);
        self.reached.set(0);
        let version = self.query.list(&self.api, |object| self.handler.pass_object(Update::Listed, object)).await?;
        self.version = Some(version);
        self.finish_list(version);
        Ok(version)
    }

    fn finish_list(&mut self, version: u64) {
        self.handler.pass(Update::ListEnds { version });
        self.healthy.set(1);
        self.reached.set(version.cast_signed());
        self.until_first_list = None;
    }

    /// Returns the version that it got to.
    async fn watch(&mut self, since: u64, length: Duration) -> Result<u64, Failure> {
        let (start, mut reached) = (Instant::now(), since);
        let receive = |event_type, object: &Object| {
            reached = object.version();
            self.reached.set(reached.cast_signed());
            match event_type {
                EventType::Added | EventType::Modified => self.handler.pass_object(Update::Changed, object),
                EventType::Deleted => self.handler.pass_object(Update::Deleted, object),
                EventType::Bookmark | EventType::Error => {}
            }
        };
        let result = self.query.watch(&self.api, since, length, receive).await;
        self.version = Some(reached);
        result?;
        if reached == since && start.elapsed() < SHORTEST_LIFE {
            return Err(Failure::new(0, "the watch ended at once"));
        }
        Ok(reached)
    }

    fn report(&self, Failure { code, message, .. }: &Failure) {
        let (plural, group) = (self.query.kind.plural, self.query.kind.group());
        match code {
            410 => tracing::info!("the watch of {plural} expired: listing again: {message}"),
            404 => tracing::error!("the CRD {plural}.{group} is not installed: apply this service's overlay"),
            403 => tracing::error!("no permission to list and watch {plural}: apply this service's overlay: {message}"),
            _ => tracing::warn!("cannot watch {plural}: {message}"),
        }
    }
}
