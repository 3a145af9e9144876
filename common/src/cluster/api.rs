//! Calls to the API server: each has a deadline, few are in flight, and only a leader writes.

use std::{fmt, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use hyper::{Method, Request, header::CONTENT_TYPE};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::Instant};

use super::kind::{Kind, Target, split};
use crate::{cluster::leadership::Leadership, serve::metrics, values::text};

#[derive(Debug, PartialEq)]
pub enum Error {
    /// A guard failed: the object is not, or no longer, as the caller saw it.
    Stale(String),
    /// Another replica leads.
    Standby,
    /// The API server understood, and said no.
    Refused(String),
    /// No answer, or a passing failure. A write may have landed all the same.
    Failed(String),
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Standby => formatter.write_str("another replica leads"),
            Self::Stale(cause) | Self::Refused(cause) | Self::Failed(cause) => formatter.write_str(cause),
        }
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

/// Finds the cluster in the usual way.
pub async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    let mut config = match kubeconfig {
        Some(path) => {
            let context = || format!("--kubeconfig {}", path.display());
            let file = Kubeconfig::read_from(path).with_context(context)?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.with_context(context)?
        }
        None => Config::infer().await.context("no cluster found: set --kubeconfig or KUBECONFIG, or run in a pod")?,
    };
    // A failed call is planned again from what is true by then, not sent again as it was.
    config.default_retry = false;
    Client::try_from(config).context("the kubeconfig is not usable")
}

#[derive(Clone)]
pub struct Api {
    pub(crate) client: Client,
    pub(crate) timeout: Duration,
    pub(crate) leadership: Leadership,
    manager: &'static str,
    permits: Arc<Semaphore>,
}

impl Api {
    /// `manager` is the name that `managedFields` shows for this client's writes.
    pub fn new(client: Client, manager: &'static str, timeout: Duration, concurrency: u16) -> Self {
        let permits = Arc::new(Semaphore::new(concurrency.into()));
        Self { client, timeout, leadership: Leadership::unconditional(), manager, permits }
    }

    /// The same client, for writes that every replica may make.
    pub(crate) fn without_election(&self) -> Self {
        Self { leadership: Leadership::unconditional(), ..self.clone() }
    }

    /// Fails on a standby, which can then spare the reads that come before a write.
    pub fn lead(&self) -> Result<()> {
        self.leadership.deadline(self.timeout).map(drop).ok_or(Error::Standby)
    }

    pub async fn get<T: DeserializeOwned>(&self, kind: Kind, key: &str) -> Result<Option<T>> {
        // Tenants choose some of these names, and a name must not become another path or a query.
        let (namespace, name) = split(key);
        if !text::is_dns_subdomain(name) || !namespace.is_none_or(text::is_dns_label) {
            return Ok(None);
        }
        match self.call(Method::GET, kind.path(key), None).await {
            Err(Error::Stale(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Every object of a kind that has few, or nothing if its CRD is missing.
    pub async fn list(&self, kind: Kind) -> Result<Vec<Value>> {
        match self.call::<Value>(Method::GET, kind.path(""), None).await {
            Err(Error::Stale(_)) => Ok(Vec::new()),
            other => Ok(other?["items"].as_array().cloned().unwrap_or_default()),
        }
    }

    pub async fn create<T: DeserializeOwned>(&self, kind: Kind, object: &Value) -> Result<T> {
        let collection = object["metadata"]["namespace"].as_str().map(|namespace| format!("{namespace}/"));
        let path = kind.path(&collection.unwrap_or_default());
        self.call(Method::POST, path, Some(("application/json", object))).await
    }

    /// Sends a JSON patch if `patch` is an array, and a merge patch otherwise.
    pub async fn patch<T: DeserializeOwned>(&self, kind: Kind, key: &str, patch: &Value) -> Result<T> {
        let media = if patch.is_array() { "application/json-patch+json" } else { MERGE };
        self.call(Method::PATCH, kind.path(key), Some((media, patch))).await
    }

    pub async fn patch_status<T: DeserializeOwned>(&self, kind: Kind, key: &str, patch: &Value) -> Result<T> {
        self.call(Method::PATCH, kind.path(key) + "/status", Some((MERGE, patch))).await
    }

    /// Makes an empty object unless it exists. Unlike a plain create, RBAC can limit this to one name.
    pub(crate) async fn ensure(&self, kind: Kind, key: &str) -> Result<IgnoredAny> {
        let object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": split(key).1}});
        self.call(Method::PATCH, kind.path(key), Some(("application/apply-patch+yaml", &object))).await
    }

    /// Deletes exactly the version of the object that the caller decided on.
    pub async fn delete(&self, target: &Target) -> Result<IgnoredAny> {
        let options = json!({"preconditions": {"uid": target.uid, "resourceVersion": target.version.to_string()}});
        self.call(Method::DELETE, target.kind.path(&target.key), Some(("application/json", &options))).await
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, path: String, body: Option<(&str, &Value)>) -> Result<T> {
        let verb = method.to_string();
        let reply = self.send(method, &path, body).await;
        match &reply {
            Ok(_) => metrics::api_call(verb, "ok"),
            Err(Error::Standby) => {}
            Err(Error::Stale(_)) => metrics::api_call(verb, "stale"),
            Err(Error::Refused(_)) => metrics::api_call(verb, "refused"),
            Err(Error::Failed(_)) => metrics::api_call(verb, "failed"),
        }
        serde_json::from_str(&reply?).map_err(|error| Error::Failed(format!("unreadable reply from {path}: {error}")))
    }

    async fn send(&self, method: Method, path: &str, body: Option<(&str, &Value)>) -> Result<String> {
        let _permit = self.permits.acquire().await;
        // A write ends with the Lease, so that it is over before another replica may start.
        let deadline = match method {
            Method::GET => Instant::now() + self.timeout,
            _ => self.leadership.deadline(self.timeout).ok_or(Error::Standby)?,
        };
        let request = Request::builder().method(method);
        let request = match body {
            Some((media, body)) => request
                .uri(format!("{path}?fieldManager={}", self.manager))
                .header(CONTENT_TYPE, media)
                .body(body.to_string().into_bytes()),
            None => request.uri(path).body(Vec::new()),
        };
        let request = request.map_err(|error| Error::Refused(format!("{path}: {error}")))?;
        match tokio::time::timeout_at(deadline, self.client.request_text(request)).await {
            Ok(reply) => reply.map_err(classify),
            Err(_) => Err(Error::Failed(format!("the API server did not answer in time at {path}"))),
        }
    }
}

const MERGE: &str = "application/merge-patch+json";

fn classify(error: kube::Error) -> Error {
    let kube::Error::Api(status) = error else {
        return Error::Failed(format!("cannot reach the API server: {:#}", anyhow::Error::from(error)));
    };
    let no_causes = status.details.as_ref().is_none_or(|details| details.causes.is_empty());
    match status.code {
        404 | 409 => Error::Stale(status.message),
        // That is how a failed `test` in a JSON patch is reported. Validation lists its causes.
        422 if no_causes && !status.message.contains("denied") => Error::Stale(status.message),
        400 | 403 | 422 => Error::Refused(status.message),
        _ => Error::Failed(status.message),
    }
}

/// Pauses that double from 25 ms up to a limit, with jitter so that replicas drift apart.
pub(crate) fn backoff(failures: u32, limit: Duration) -> Duration {
    (Duration::from_millis(25) * 2_u32.pow(failures.min(20))).min(limit).mul_f64(0.75 + fastrand::f64() / 4.0)
}
