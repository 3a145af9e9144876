//! The webhook: keeps the caches that reviews are answered from, and reports each Initializer's status.

mod admit;

use std::sync::{Arc, Mutex};

use common::{
    cluster::{
        api::{
            Api, {self},
        },
        connection::Cluster,
        kind::{CLAIM, Key, NAMESPACE},
        lean::ClaimObject,
        queue::Queue,
        watch::{
            Scope, {self},
        },
    },
    lock,
};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::core::DynamicObject;
use serde_json::json;
use tokio::sync::Notify;

use crate::{
    model::{claim::CLASS, initializer::INITIALIZER},
    plan::Options,
    state::{
        State, WORKSPACE, {self},
    },
};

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

impl Controller {
    async fn report(self: Arc<Self>, name: Key) -> api::Result<()> {
        let Some(rules) = lock(&self.state).initializers.get(&name).cloned() else { return Ok(()) };
        let problem = (!rules.problems.is_empty()).then(|| rules.problems.join("; "));
        rules.reported.show(&self.api, INITIALIZER, &name, problem.as_deref(), json!({})).await
    }
}
