//! Joins the watches, the caches and the queue.

mod execute;
mod look;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use common::{
    cluster::{
        api,
        cache::Update,
        connection::Cluster,
        kind::{CLAIM, NAMESPACE, VOLUME},
        query::Query,
        queue::Queue,
        watch::Watch,
    },
    lock,
    serve::metrics::{self, Gauge},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::{
    model::{
        claim::Claim,
        namespace::Namespace,
        policy::{ExportPolicy, POLICY},
        volume::Volume,
    },
    plan::{Limits, Planner, PolicyMode},
    state::{State, Work},
};

struct Controller {
    cluster: Cluster,
    limits: Limits,
    queue: Queue<Work>,
    state: Mutex<State>,
    /// When the last live list began that found the policies as the cache has them.
    policies_confirmed: tokio::sync::Mutex<Option<Instant>>,
    unprotected: AtomicBool,
    claims_waiting: Gauge,
    volumes_released: Gauge,
}

pub fn spawn(cluster: &Cluster, limits: Limits) {
    let controller = Arc::new(Controller {
        cluster: cluster.clone(),
        limits,
        queue: Queue::default(),
        state: Mutex::default(),
        policies_confirmed: tokio::sync::Mutex::default(),
        unprotected: AtomicBool::new(false),
        claims_waiting: metrics::gauge("claims_waiting", "Annotated claims that are not bound"),
        volumes_released: metrics::gauge("volumes_released", "PVs of this service that are Released"),
    });
    Watch::new(Query::all(CLAIM), Claim::trim).spawn(cluster, controller.feed(State::see_claim));
    Watch::new(Query::all(VOLUME), Volume::trim).spawn(cluster, controller.feed(State::see_volume));
    Watch::new(Query::metadata(NAMESPACE), Namespace::trim).spawn(cluster, controller.feed(State::see_namespace));
    Watch::new(Query::all(POLICY), |object| Ok(Some(ExportPolicy::new(object))))
        .spawn(cluster, controller.feed(State::see_policy));
    controller.queue.clone().spawn(cluster, move |work| controller.clone().reconcile(work));
}

impl Controller {
    /// Passes a watch's updates to one of the caches.
    fn feed<V>(self: &Arc<Self>, see: fn(&mut State, Update<V>)) -> impl FnMut(Update<V>) + use<V> {
        let controller = self.clone();
        move |update| controller.with(|state| see(state, update))
    }

    /// Uses the caches, and then queues whatever their changes call for.
    fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = action(&mut state);
        for work in std::mem::take(&mut state.work) {
            self.queue.add(work);
        }
        self.claims_waiting.set(state.claims_waiting);
        self.volumes_released.set(state.volumes_released);
        result
    }

    fn plan<T>(&self, decide: impl FnOnce(Planner) -> T) -> T {
        decide(Planner { state: &lock(&self.state), limits: self.limits, now: Timestamp::now().as_second() })
    }

    async fn reconcile(self: Arc<Self>, work: Work) -> api::Result<()> {
        match &work {
            Work::Claim(key) => self.advance(work.clone(), |planner| planner.plan_claim(key)).await,
            Work::Volume(name) => self.advance(work.clone(), |planner| planner.plan_volume(name)).await,
            Work::Announce(key) => {
                // A standby leaves it to the leader, and does not catch up on it later.
                if let Some((claim, note)) = self.plan(|planner| planner.announcement(key))
                    && self.cluster.api.lead().is_ok()
                {
                    self.cluster.events.publish(claim, note, 0);
                }
                Ok(())
            }
            Work::Policy(name) => {
                let Some(policy) = self.with(|state| state.policies.get(name).cloned()) else { return Ok(()) };
                let problem = policy.grant.as_ref().err().map(|cause| format!("Grants nothing: {cause}"));
                policy.reported.show(&self.cluster.api, problem.as_deref(), json!({})).await
            }
            Work::Protection => {
                let open =
                    self.limits.policy == PolicyMode::Auto && self.with(|state| state.policies.iter().next().is_none());
                if open && !self.unprotected.load(Ordering::Relaxed) {
                    tracing::warn!(
                        "no NfsExportPolicy exists, so any tenant may claim any export that the nodes can reach: \
                         write a policy and set --policy=require"
                    );
                }
                self.unprotected.store(open, Ordering::Relaxed);
                Ok(())
            }
        }
    }
}
