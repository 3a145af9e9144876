//! Answers the review of a new pod: from the caches, and from the API server for what those lack.

use std::{collections::BTreeSet, time::Duration};

use common::{
    admission::{Mutation, Mutator, Request},
    cluster::{
        kind::{CLAIM, Kind, POD},
        object::{Object, Unreadable},
    },
    lock,
    serve::metrics,
};
use tokio::time::{Instant, timeout_at};

use super::Controller;
use crate::{
    load::fetch::{self, Decided},
    model::{
        names::{NAME, OPT_OUT},
        pod::Pod,
    },
    plan::{self, Outcome},
    state::{Facts, Fetched, Wanted},
};

/// How long one review may spend on objects that the caches lack.
const PATIENCE: Duration = Duration::from_secs(1);

impl Controller {
    /// The mutation, with the outcome for each volume, and the objects that the decision lacked.
    fn answer(&self, request: &Request<Pod>, fetched: &Fetched) -> ((Mutation, Vec<&'static str>), BTreeSet<Wanted>) {
        let Request { namespace, object: pod, .. } = request;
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
        ((mutation, outcomes.collect()), facts.wanted)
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
            let answer = format!("{} {} is being called", NAME, env!("CARGO_PKG_VERSION"));
            return Mutation { patch: Vec::new(), warnings: vec![answer] };
        }
        let deadline = request.received + PATIENCE;
        let mut fetched = Fetched::default();
        loop {
            // Taken before deciding, so that a PVC which arrives during the decision still ends the wait below.
            let cache_changed = self.cache_changed.notified();
            let answer = |fetched: &Fetched| self.answer(&request, fetched);
            let Decided { value: (mutation, outcomes), missing, error } =
                fetch::decide(Some(&self.api), &mut fetched, Some(deadline), answer).await;
            if let Some(error) = error {
                tracing::warn!("cannot read an object that a pod refers to: {error}");
            }
            if Instant::now() >= deadline || !missing.iter().any(|Wanted(kind, _)| *kind == CLAIM) {
                outcomes.into_iter().for_each(metrics::outcome);
                return mutation;
            }
            // `kubectl apply` may create a PVC a moment after the Deployment that uses it.
            let _ = timeout_at(deadline, cache_changed).await;
        }
    }
}
