//! Joins the watches, the caches and the queue.

mod execute;
mod look;

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use common::{
    cluster::{
        api::{self},
        connection::Cluster,
        kind::{CLAIM, NAMESPACE, VOLUME},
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
    model::policy::POLICY,
    plan::{Limits, Planner, PolicyMode},
    state::{Seen, State, Work},
};

struct Controller {
    cluster: Cluster,
    limits: Limits,
    queue: Queue<Work>,
    state: Mutex<State>,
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
        unprotected: AtomicBool::new(false),
        claims_waiting: metrics::gauge("claims_waiting", "Annotated claims that are not bound"),
        volumes_released: metrics::gauge("volumes_released", "PVs of this service that are Released"),
    });
    let [claims, volumes, namespaces, policies] = std::array::from_fn(|_| controller.clone());
    watch::spawn(cluster, CLAIM, Scope::All, move |event| claims.with(|state| state.see_claim(Seen::Watch(event))));
    watch::spawn(cluster, VOLUME, Scope::All, move |event| volumes.with(|state| state.see_volume(Seen::Watch(event))));
    watch::spawn(cluster, NAMESPACE, Scope::All, move |event| {
        namespaces.with(|state| state.see_namespace(Seen::Watch(event)));
    });
    watch::spawn(cluster, POLICY, Scope::All, move |event| policies.with(|state| state.see_policy(event)));
    controller.queue.clone().spawn(cluster, move |work| controller.clone().reconcile(work));
}

impl Controller {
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
                policy.reported.show(&self.cluster.api, POLICY, name, problem.as_deref(), json!({})).await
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
