//! The webhook: keeps the caches, answers reviews from them, and reports each Initializer's status.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use common::{
    admission::{Mutation, Mutator, Request},
    cluster::{
        api::{
            Api, {self},
        },
        connection::Cluster,
        kind::{CLAIM, Key, Kind, NAMESPACE},
        lean::ClaimObject,
        queue::Queue,
        watch::{
            Scope, {self},
        },
    },
    lock,
    serve::metrics,
};
use futures::{StreamExt, stream};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use crate::{
    model::{initializer::INITIALIZER, pod::Pod},
    plan::{
        Options, Outcome, {self},
    },
    state::{
        CLASS, Facts, Fetched, State, WORKSPACE, Wanted, {self},
    },
};

/// How long one review may spend on objects that the caches lack.
const PATIENCE: Duration = Duration::from_secs(1);
/// Keeps a pod with very many unknown claims from using up the calls that other reviews need.
const FETCHES_PER_REVIEW: usize = 4;

pub struct Controller {
    api: Api,
    options: Options,
    state: Mutex<State>,
    claim_seen: Notify,
}

pub fn spawn(cluster: &Cluster, options: Options) -> Arc<Controller> {
    if options.fixer_image.is_none() {
        tracing::warn!("--fixer-image is not set, so ownership rules are skipped");
    }
    let webhook =
        Arc::new(Controller { api: cluster.api.clone(), options, state: Mutex::default(), claim_seen: Notify::new() });
    let [initializers, claims, classes, namespaces, workspaces, reporter] = std::array::from_fn(|_| webhook.clone());
    let queue = Queue::default();
    let changed = queue.clone();
    watch::spawn(cluster, INITIALIZER, Scope::All, move |event| {
        for change in lock(&initializers.state).initializers.apply(event, |object: DynamicObject| Some(object.into())) {
            changed.add(change.key);
        }
    });
    watch::spawn(cluster, CLAIM, Scope::All, move |event| {
        lock(&claims.state).claims.apply(event, |claim: ClaimObject| Some(claim.into()));
        claims.claim_seen.notify_waiters();
    });
    watch::spawn(cluster, CLASS, Scope::All, move |event| {
        lock(&classes.state).classes.apply(event, |class: StorageClass| Some(class.into()));
    });
    watch::spawn(cluster, NAMESPACE, Scope::All, move |event| {
        lock(&namespaces.state).namespaces.apply(event, |object| Some(state::labels(object)));
    });
    watch::spawn(cluster, WORKSPACE, Scope::IfInstalled, move |event| {
        lock(&workspaces.state).workspaces.apply(event, |object| Some(state::labels(object)));
    });
    queue.spawn(cluster, move |name| reporter.clone().report(name));
    webhook
}

struct Answer {
    mutation: Mutation,
    outcomes: Vec<&'static str>,
    wanted: Vec<Wanted>,
}

impl Controller {
    async fn report(self: Arc<Self>, name: Key) -> api::Result<()> {
        let Some(rules) = lock(&self.state).initializers.get(&name).cloned() else { return Ok(()) };
        let problem = (!rules.problems.is_empty()).then(|| rules.problems.join("; "));
        rules.reported.show(&self.api, INITIALIZER, &name, problem.as_deref(), json!({})).await
    }

    fn answer(&self, Request { namespace, object: pod }: &Request<Pod>, fetched: &Fetched) -> Answer {
        let state = lock(&self.state);
        let enabled = state.initializers.iter().filter(|(_, rules)| rules.enabled);
        let rules: Vec<_> = enabled.flat_map(|(_, rules)| &rules.usable).collect();
        let mut facts = Facts::new(&state, fetched);
        let decision = plan::decide(pod, namespace, &rules, &mut facts, &self.options);
        let outcomes = decision.verdicts.iter().map(|verdict| match verdict.outcome {
            Outcome::NoMatch => "NoMatch",
            Outcome::Present(_) => "AlreadyInjected",
            Outcome::Inject(..) => "Injected",
            Outcome::Skip(..) => "Skipped",
        });
        Answer { mutation: decision.mutation(pod), outcomes: outcomes.collect(), wanted: facts.wanted }
    }

    async fn fetch(&self, wanted: Vec<Wanted>, fetched: &mut Fetched) {
        let get = async |Wanted(kind, key)| (self.api.get::<Value>(kind, &key).await, kind, key);
        let mut replies = stream::iter(wanted).map(get).buffer_unordered(FETCHES_PER_REVIEW);
        while let Some((reply, kind, key)) = replies.next().await {
            let added = reply.map_err(anyhow::Error::from).and_then(|object| {
                object.map_or(Ok(()), |object| fetched.add(kind, &key, object).map_err(anyhow::Error::from))
            });
            if let Err(error) = added {
                tracing::warn!("cannot read a {} that a pod refers to: {error}", kind.name);
            }
        }
    }
}

impl Mutator for Controller {
    const KIND: Kind = Kind::new("v1", "Pod", "pods");
    type Object = Pod;

    async fn mutate(&self, request: Request<Pod>) -> Mutation {
        let deadline = Instant::now() + PATIENCE;
        let (mut fetched, mut asked) = (Fetched::default(), Vec::new());
        loop {
            let claim_seen = self.claim_seen.notified();
            let Answer { mutation, outcomes, wanted } = self.answer(&request, &fetched);
            let awaits_claim = wanted.iter().any(|Wanted(kind, _)| *kind == CLAIM);
            let new: Vec<_> = wanted.into_iter().filter(|wanted| !asked.contains(wanted)).collect();
            if Instant::now() >= deadline || (new.is_empty() && !awaits_claim) {
                outcomes.into_iter().for_each(metrics::outcome);
                return mutation;
            }
            if new.is_empty() {
                // `kubectl apply` may create a claim a moment after the Deployment that uses it.
                let _ = timeout_at(deadline, claim_seen).await;
            } else {
                asked.extend(new.clone());
                let _ = timeout_at(deadline, self.fetch(new, &mut fetched)).await;
            }
        }
    }
}
