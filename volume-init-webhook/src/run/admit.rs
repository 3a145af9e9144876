//! Answers the review of a new pod: from the caches, and from the API server for what those lack.

use std::{collections::BTreeSet, time::Duration};

use common::{
    admission::{Mutation, Mutator, Request},
    cluster::{
        api::Reply,
        kind::{CLAIM, Kind},
        object::{Object, Unreadable},
    },
    lock,
    serve::metrics,
};
use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::Controller;
use crate::{
    model::{
        names::OPT_OUT,
        pod::{POD, Pod},
    },
    plan::{self, Outcome},
    state::{Facts, Fetched, Wanted},
};

/// How long one review may spend on objects that the caches lack.
const PATIENCE: Duration = Duration::from_secs(1);
/// Keeps a pod with very many unknown claims from using up the calls that other reviews need.
const FETCHES_PER_REVIEW: usize = 4;

struct Answer {
    mutation: Mutation,
    outcomes: Vec<&'static str>,
    wanted: BTreeSet<Wanted>,
}

impl Controller {
    fn answer(&self, Request { namespace, object: pod, .. }: &Request<Pod>, fetched: &Fetched) -> Answer {
        let state = lock(&self.state);
        let rules = state.rules();
        let mut facts = Facts::new(&state, fetched);
        let decision = plan::decide(pod, namespace, &rules, &mut facts, &self.options);
        let outcomes = decision.verdicts.iter().map(|verdict| match verdict.outcome {
            Outcome::NoMatch => "NoMatch",
            Outcome::Present(_) => "AlreadyInjected",
            Outcome::Inject(..) => "Injected",
            Outcome::Skip(..) => "Skipped",
        });
        let write = decision.write(pod);
        let mutation = Mutation { patch: write.operations(pod), warnings: write.warnings };
        Answer { mutation, outcomes: outcomes.collect(), wanted: facts.wanted }
    }

    async fn fetch(&self, wanted: Vec<Wanted>, fetched: &mut Fetched) {
        let get = async |Wanted(kind, key)| (self.api.get(kind, &key).await, kind, key);
        let mut replies = stream::iter(wanted).map(get).buffer_unordered(FETCHES_PER_REVIEW);
        while let Some((reply, kind, key)) = replies.next().await {
            let read = |reply: Reply| reply.read(|object| fetched.add(kind, &key, object).map(Some));
            if let Err(error) = reply.and_then(|reply| reply.map(read).transpose()) {
                tracing::warn!("cannot read a {} that a pod refers to: {error}", kind.name);
            }
        }
    }
}

impl Mutator for Controller {
    const KIND: Kind = POD;
    type Object = Pod;

    fn read(&self, object: &Object) -> Result<Pod, Unreadable> {
        Pod::read(object)
    }

    async fn mutate(&self, request: Request<Pod>) -> Mutation {
        if request.object.annotations.get(OPT_OUT) == Some("probe") {
            let answer = format!("{} {} is being called", crate::NAME, env!("CARGO_PKG_VERSION"));
            return Mutation { patch: Vec::new(), warnings: vec![answer] };
        }
        let deadline = request.received + PATIENCE;
        let (mut fetched, mut asked) = (Fetched::default(), BTreeSet::new());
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
