//! Joins the watches, the caches and the queue.

pub mod check;
mod execute;
pub mod gauges;
mod live_read;
pub mod suggest;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::{Duration, Instant},
};

use common::{
    cluster::{
        api,
        connection::Cluster,
        kind::{CLAIM, Key, NAMESPACE, STORAGE_CLASS, VOLUME},
        query::Query,
        queue::Queue,
        sources::{self, Source},
    },
    lock,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::sync::Notify;

use self::gauges::{Gauges, count};
use crate::{
    model::{
        claim::Claim,
        class::Class,
        namespace::Namespace,
        policy::{ExportPolicy, POLICY},
        problem::Reason,
        volume::Volume,
        work::Work,
    },
    moves::model::{
        copy::{COPY, VolumeCopy},
        export_move::{ExportMove, MOVE},
    },
    plan::{Limits, Planner},
    state::State,
};

/// The status of a move takes a pass over every PV and pod, so changes that come together share one.
const GATHER_FOR_MOVES: Duration = Duration::from_millis(100);

/// The start time of the last list from the API server that agreed with the cache. See `confirm` in `live_read.rs`.
type Confirmed = tokio::sync::Mutex<Option<Instant>>;

pub struct Controller {
    pub cluster: Cluster,
    limits: Limits,
    pub queue: Queue<Work>,
    state: Mutex<State>,
    policies_confirmed: Confirmed,
    moves_confirmed: Confirmed,
    pub watches_pods: AtomicBool,
    /// Rung whenever a watch has brought something.
    pub changed: Notify,
    /// The bound claims whose grant is gone. Every replica counts them, whoever wrote the Warning.
    withdrawn: Mutex<HashSet<Key>>,
    pub gauges: Gauges,
}

/// Pods are not among them: their watch starts with the first move.
fn sources() -> Vec<Source<State>> {
    vec![
        Source::new(Query::all(CLAIM), Claim::trim, State::see_claim),
        Source::new(Query::all(VOLUME), Volume::trim, State::see_volume),
        Source::new(Query::metadata(NAMESPACE), Namespace::trim, State::see_namespace),
        Source::new(Query::all(POLICY), ExportPolicy::trim, State::see_policy),
        Source::new(Query::all(STORAGE_CLASS), Class::trim, State::see_class),
        Source::new(Query::all(MOVE), ExportMove::trim, State::see_move),
        Source::new(Query::all(COPY), VolumeCopy::trim, State::see_copy),
    ]
}

pub fn spawn(cluster: &Cluster, limits: Limits) {
    let controller = Arc::new(Controller {
        cluster: cluster.clone(),
        limits,
        queue: Queue::default(),
        state: Mutex::default(),
        policies_confirmed: Confirmed::default(),
        moves_confirmed: Confirmed::default(),
        watches_pods: AtomicBool::new(false),
        changed: Notify::new(),
        withdrawn: Mutex::default(),
        gauges: Gauges::register(),
    });
    let watcher = controller.clone();
    sources::watch(cluster, sources(), move |apply| {
        watcher.with(apply);
        watcher.changed.notify_waiters();
    });
    controller.queue.clone().spawn(cluster, move |work| controller.clone().reconcile(work));
}

impl Controller {
    /// Uses the caches, and then queues whatever their changes call for.
    pub fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = action(&mut state);
        for work in std::mem::take(&mut state.work) {
            match work {
                Work::MoveStatus => self.queue.add_after(work, GATHER_FOR_MOVES),
                _ => self.queue.add(work),
            }
        }
        self.gauges.claims_waiting.set(state.claims_waiting);
        self.gauges.claims_with_problems.set(state.claims_with_problems);
        self.gauges.volumes_released.set(state.volumes_released);
        result
    }

    pub fn plan<T>(&self, decide: impl FnOnce(Planner) -> T) -> T {
        decide(Planner { state: &lock(&self.state), limits: self.limits, now: Timestamp::now().as_second() })
    }

    async fn reconcile(self: Arc<Self>, work: Work) -> api::Result<()> {
        match &work {
            Work::Claim(key) => {
                self.count_grant(key);
                self.reconcile_object(work.clone(), |planner| planner.plan_claim(key)).await
            }
            Work::Volume(name) => self.reconcile_object(work.clone(), |planner| planner.plan_volume(name)).await,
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
                let problem = policy.grant.as_ref().err().map(|cause| ("Invalid", format!("Grants nothing: {cause}")));
                policy.reported.show(&self.cluster.api, problem, json!({})).await
            }
            Work::Class(name) => {
                let Some(class) = self.with(|state| state.classes.get(name).cloned()) else { return Ok(()) };
                if let Some(problem) = class.problem() {
                    self.cluster.api.lead()?;
                    let note = Reason::InvalidStorageClass.because(problem);
                    self.cluster.events.publish_lasting(class.target.clone(), note, "");
                    self.queue.add_after(work, self.cluster.events.renewal);
                }
                Ok(())
            }
            Work::Configuration => {
                self.review_configuration();
                Ok(())
            }
            Work::Move(name) => self.reconcile_move(name).await,
            Work::MoveStatus => self.show_moves().await,
        }
    }

    fn count_grant(&self, claim: &Key) {
        let mut withdrawn = lock(&self.withdrawn);
        if self.plan(|planner| planner.has_lost_grant(claim)) {
            withdrawn.insert(claim.clone());
        } else {
            withdrawn.remove(claim);
        }
        self.gauges.claims_grant_withdrawn.set(count(withdrawn.len()));
    }

    fn review_configuration(&self) {
        let (invalid, unprotected) = self.plan(|planner| {
            let State { policies, classes, moves, .. } = planner.state;
            let policies = policies.iter().filter(|(_, policy)| policy.grant.is_err()).count();
            let classes = classes.iter().filter(|(_, class)| class.problem().is_some()).count();
            (policies + classes + moves.routes.refused.len(), planner.why_unprotected())
        });
        self.gauges.export_settings_invalid.set(count(invalid));
        let was_unprotected = self.gauges.exports_unprotected.set(unprotected.is_some().into()) == 1;
        if let Some(why) = unprotected.filter(|_| !was_unprotected) {
            tracing::warn!("any tenant may claim any export that the nodes can reach: {why}");
        }
    }
}
