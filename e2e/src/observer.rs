//! A watch of the test's own, which sees also the states that last only a moment.

use common::cluster::kind::Kind;
use futures::StreamExt;
use kube::{
    Api,
    core::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{RUNTIME, client::Client};

impl Client {
    /// Calls `see` with every state of every object, and with whether it is the last, until the result is dropped.
    pub fn observe(&self, kind: Kind, mut see: impl FnMut(Value, bool) + Send + 'static) -> DropGuard {
        let (group, version) = kind.api_version.split_once('/').unwrap_or(("", kind.api_version));
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind.name), kind.plural);
        let objects = Api::<DynamicObject>::all_with(self.raw.clone(), &resource);
        let (stop, (listed, wait)) = (CancellationToken::new(), std::sync::mpsc::channel());
        RUNTIME.spawn(stop.clone().run_until_cancelled_owned(async move {
            let mut events = watcher::watcher(objects, watcher::Config::default()).default_backoff().boxed();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::InitApply(object) | Event::Apply(object)) => see(json!(object), false),
                    Ok(Event::Delete(object)) => see(json!(object), true),
                    Ok(Event::InitDone) => drop(listed.send(())),
                    Ok(Event::Init) | Err(_) => {}
                }
            }
        }));
        wait.recv_timeout(crate::DEADLINE).unwrap();
        stop.drop_guard()
    }
}
