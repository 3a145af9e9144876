//! The webhook: keeps the caches that reviews are answered from, and reports each Initializer's status.

mod admit;
mod report;

use std::sync::{Arc, Mutex};

use common::{
    cluster::{
        api::{self, Api},
        connection::Cluster,
        kind::Key,
        queue::Queue,
        sources,
    },
    lock,
};
use serde_json::json;
use tokio::sync::Notify;

use crate::{load::caches, plan::Options, state::State};

pub struct Controller {
    api: Api,
    options: Options,
    state: Mutex<State>,
    cache_changed: Notify,
}

/// `configuration` is the name of the MutatingWebhookConfiguration.
pub fn spawn(cluster: &Cluster, options: Options, configuration: &str) -> Arc<Controller> {
    if options.fixer_image.is_none() {
        tracing::warn!("--fixer-image is not set, so ownership rules are skipped");
    }
    let controller = Arc::new(Controller {
        api: cluster.api.clone(),
        options,
        state: Mutex::default(),
        cache_changed: Notify::new(),
    });
    let queue = Queue::default();
    let (watcher, reporter, changed) = (controller.clone(), controller.clone(), queue.clone());
    sources::watch(cluster, caches::sources(configuration, &controller.options), move |apply| {
        let mut state = lock(&watcher.state);
        apply(&mut state);
        state.changed_initializers.drain(..).for_each(|name| changed.add(name));
        watcher.cache_changed.notify_waiters();
    });
    report::spawn(cluster, controller.clone());
    queue.spawn(cluster, move |name| reporter.clone().report(name));
    controller
}

impl Controller {
    async fn report(self: Arc<Self>, name: Key) -> api::Result<()> {
        let Some(rules) = lock(&self.state).initializers.get(&name).cloned() else { return Ok(()) };
        let problem = (!rules.problems.is_empty()).then(|| ("Invalid", rules.problems.join("; ")));
        rules.reported.show(&self.api, problem, json!({})).await
    }
}
