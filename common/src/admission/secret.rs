//! Keeps the service's own certificate in a Secret, and its CA in the webhook configuration.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::prelude::*;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    issuer::{self, BUNDLE, Data, Requirements, Step},
    pair::Served,
};
use crate::{
    cluster::{
        api::{self, Api, Error},
        connection::Cluster,
        kind::{Kind, SECRET},
        queue::Queue,
        watch,
    },
    lock,
    serve::{metrics, readiness::Hold},
    values::patch,
};

pub const CONFIGURATION: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Certificate;

struct SecretStore {
    api: Api,
    secret: String,
    configuration: String,
    validity: i64,
    served: Arc<Served>,
    queue: Queue<Certificate>,
    /// The bundle that the configuration holds, and since when this replica knows that.
    trusted: Mutex<Option<(String, Instant)>>,
    unready: Mutex<Option<Hold>>,
}

pub(super) fn spawn(cluster: &Cluster, configuration: &str, validity: Duration, served: Arc<Served>) {
    // Every replica serves, so none can wait for a leader to make the certificate.
    let api = cluster.api.without_election();
    let store = Arc::new(SecretStore {
        api,
        secret: format!("{}/{}-tls", cluster.namespace, cluster.service.name),
        configuration: configuration.to_owned(),
        validity: validity.as_secs().cast_signed(),
        served,
        queue: Queue::default(),
        trusted: Mutex::default(),
        unready: Mutex::new(Some(cluster.service.readiness.certificate.hold())),
    });
    for (kind, key) in [(SECRET, &store.secret), (CONFIGURATION, &store.configuration)] {
        let queue = store.queue.clone();
        watch::on_change(cluster, kind, key, move || queue.add(Certificate));
    }
    store.queue.clone().spawn(cluster, move |Certificate| store.clone().reconcile());
}

impl SecretStore {
    async fn reconcile(self: Arc<Self>) -> api::Result<()> {
        // Another replica may rotate the certificate meanwhile, and publishing an older bundle over its newer one
        // would break TLS. So both are read live, the configuration first: if a newer bundle is published after
        // that, the resourceVersion in our patch no longer matches.
        let Some(configuration) = self.api.get(CONFIGURATION, &self.configuration).await? else {
            return Err(Error::Refused(format!(
                "the MutatingWebhookConfiguration {} does not exist: apply the manifests, or give certificate files",
                self.configuration
            )));
        };
        let configuration = configuration.json()?;
        let Some(secret) = self.api.get(SECRET, &self.secret).await? else {
            self.api.ensure(SECRET, &self.secret).await.map_err(|error| match error {
                Error::Stale(cause) => Error::Failed(format!("cannot make the Secret {}: {cause}", self.secret)),
                other => other,
            })?;
            self.queue.add(Certificate);
            return Ok(());
        };
        let secret = secret.json()?;
        let hooks = configuration["webhooks"].as_array().into_iter().flatten();
        let clients: Vec<_> = hooks.map(|hook| &hook["clientConfig"]).collect();
        let bundle = secret["data"][BUNDLE].as_str().unwrap_or_default();
        let published = clients.iter().all(|client| client["caBundle"] == bundle);

        let hosts: Vec<_> = clients.iter().filter_map(|client| host(client)).collect();
        let required = Requirements { hosts: &hosts, validity: self.validity, now: Timestamp::now().as_second() };
        let step = issuer::plan(&decode(&secret), &required, self.trusted_for(published.then_some(bundle)));
        match step.map_err(|error| Error::Refused(format!("cannot make a certificate: {error:#}")))? {
            Step::Write(changes) => {
                let encode = |value: Option<String>| value.map(|text| BASE64_STANDARD.encode(text));
                let data: Value = changes.into_iter().map(|(name, value)| (name, encode(value))).collect();
                let patch =
                    json!({"metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]}, "data": data});
                self.api.patch(SECRET, &self.secret, &patch).await?;
                metrics::outcome("CertificateWritten");
                self.queue.add(Certificate);
            }
            Step::Serve(pair, wait) => {
                self.served.set(&pair);
                if !published {
                    self.publish(&configuration["metadata"]["resourceVersion"], clients.len(), bundle).await?;
                    self.queue.add(Certificate);
                }
                drop(lock(&self.unready).take());
                self.queue.add_after(Certificate, Duration::from_secs(wait.unsigned_abs()));
            }
        }
        Ok(())
    }

    fn trusted_for(&self, bundle: Option<&str>) -> i64 {
        let mut trusted = lock(&self.trusted);
        if trusted.as_ref().map(|(known, _)| known.as_str()) != bundle {
            *trusted = bundle.map(|bundle| (bundle.to_owned(), Instant::now()));
        }
        trusted.as_ref().map_or(0, |(_, since)| since.elapsed().as_secs().cast_signed())
    }

    /// Gives each of the configuration's `hooks` the bundle, if it still has this `version`.
    async fn publish(&self, version: &Value, hooks: usize, bundle: &str) -> api::Result<()> {
        let guard = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
        let set = |hook| patch::add(&format!("/webhooks/{hook}/clientConfig/caBundle"), bundle);
        let patch = std::iter::once(guard).chain((0..hooks).map(set)).collect();
        self.api.patch(CONFIGURATION, &self.configuration, &patch).await.map(drop)
    }
}

/// The name by which the API server calls a webhook, and which its certificate must carry.
fn host(client: &Value) -> Option<String> {
    if let Some(url) = client["url"].as_str() {
        return Some(url.parse::<hyper::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned());
    }
    Some(format!("{}.{}.svc", client["service"]["name"].as_str()?, client["service"]["namespace"].as_str()?))
}

fn decode(secret: &Value) -> Data {
    let text = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
    let entries = secret["data"].as_object().into_iter().flatten();
    entries.filter_map(|(name, value)| Some((name.clone(), text(value)?))).collect()
}
