//! The webhook: keeps the caches that reviews are answered from, and reports each Initializer's status.

mod admit;
mod pull_secrets;
mod report;

use std::sync::{Arc, Mutex};

use common::{
    admission::CONFIGURATION,
    cluster::{
        api::{self, Api},
        connection::Cluster,
        kind::{CLAIM, Key, NAMESPACE},
        query::Query,
        queue::Queue,
        watch::Watch,
    },
    lock,
};
use serde_json::json;
use tokio::sync::Notify;

use crate::{
    model::{
        claim::{CLASS, Claim, Class},
        coverage::Coverage,
        initializer::INITIALIZER,
        namespace::Namespace,
        rules::Rules,
    },
    plan::Options,
    state::{State, WORKSPACE},
};

pub struct Controller {
    api: Api,
    options: Options,
    state: Mutex<State>,
    claim_seen: Notify,
}

/// `configuration` is the name of the MutatingWebhookConfiguration.
pub fn spawn(cluster: &Cluster, options: Options, configuration: &str) -> Arc<Controller> {
    if options.fixer_image.is_none() {
        tracing::warn!("--fixer-image is not set, so ownership rules are skipped");
    }
    let controller =
        Arc::new(Controller { api: cluster.api.clone(), options, state: Mutex::default(), claim_seen: Notify::new() });
    let [initializers, claims, classes, namespaces, workspaces, coverage, reporter] =
        std::array::from_fn(|_| controller.clone());
    let queue = Queue::default();
    let changed = queue.clone();
    Watch::new(Query::all(INITIALIZER), |object| Ok(Some(Rules::new(object)))).spawn(cluster, move |update| {
        for change in lock(&initializers.state).initializers.apply(update) {
            changed.add(change.key);
        }
    });
    Watch::new(Query::all(CLAIM), |object| Ok(Some(Claim::read(object)?).filter(Claim::is_worth_caching))).spawn(
        cluster,
        move |update| {
            lock(&claims.state).claims.apply(update);
            claims.claim_seen.notify_waiters();
        },
    );
    Watch::new(Query::all(CLASS), |object| Class::read(object).map(Some))
        .spawn(cluster, move |update| drop(lock(&classes.state).classes.apply(update)));
    Watch::new(Query::metadata(NAMESPACE), |object| Namespace::read(object).map(Some))
        .spawn(cluster, move |update| drop(lock(&namespaces.state).namespaces.apply(update)));
    Watch::new(Query::metadata(WORKSPACE).if_installed(), |object| object.labels().map(Some))
        .spawn(cluster, move |update| drop(lock(&workspaces.state).workspaces.apply(update)));
    Watch::new(Query::one(CONFIGURATION, configuration), Coverage::trim)
        .spawn(cluster, move |update| drop(lock(&coverage.state).coverage.apply(update)));
    pull_secrets::spawn(cluster, &controller);
    report::spawn(cluster, controller.clone());
    queue.spawn(cluster, move |name| reporter.clone().report(name));
    controller
}

impl Controller {
    async fn report(self: Arc<Self>, name: Key) -> api::Result<()> {
        let Some(rules) = lock(&self.state).initializers.get(&name).cloned() else { return Ok(()) };
        let problem = (!rules.problems.is_empty()).then(|| rules.problems.join("; "));
        rules.reported.show(&self.api, problem.as_deref(), json!({})).await
    }
}
