//! Finds the namespaces that have a pull secret for our image.

use std::sync::Arc;

use common::{
    cluster::{connection::Cluster, object::Object, watch::Watch},
    lock,
};

use super::Controller;
use crate::{load::caches, model::pull_secret};

pub(super) fn spawn(cluster: &Cluster, controller: &Arc<Controller>) {
    let Some(image) = &controller.options.fixer_image else { return };
    for name in &controller.options.fixer_pull_secret {
        let (controller, image, query, name) =
            (controller.clone(), image.clone(), caches::pull_secrets_named(name), name.clone());
        let trim = move |secret: &Object| Ok(pull_secret::has_login(secret, &image).then_some(()));
        Watch::new(query, trim).spawn(cluster, move |update| {
            lock(&controller.state).pull_secrets.entry(name.clone()).or_default().apply(update);
        });
    }
}
