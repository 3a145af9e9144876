//! Calls to the API server: each has a deadline, few are in flight, and only a leader writes.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use http_body_util::{BodyExt, Limited};
use hyper::{
    Method, Request, Response,
    header::{CONTENT_TYPE, RETRY_AFTER, WARNING},
};
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

pub use super::error::{Error, Result};
use super::{
    error::Failure,
    kind::{Kind, Target, split},
    leadership::Leadership,
    object::{Object, Seen, Trimmed, Unreadable},
    split::LARGEST_OBJECT,
};
use crate::{serve::metrics, values::text};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// Replies over this size are read one at a time. Sixteen of the largest would not fit in a service's memory.
const LARGE_REPLY: usize = 128 << 10;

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
    pub(crate) timeout: Duration,
    pub(crate) leadership: Leadership,
    client: Client,
    manager: &'static str,
    calls: Arc<Semaphore>,
    large_replies: Arc<Semaphore>,
}

/// The object that a call returned. Drop it soon: a large one keeps other large ones waiting.
pub struct Reply {
    kind: Kind,
    bytes: Vec<u8>,
    /// The response's `Warning` headers, as they are.
    pub warnings: Vec<String>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Reply {
    pub fn read<V>(self, trim: impl FnOnce(&Object) -> Trimmed<V>) -> Result<Seen<V>> {
        let text = String::from_utf8_lossy(&self.bytes);
        Ok(Object::parse(&text).map_err(Failure::garbled)?.seen(self.kind, trim))
    }

    /// The whole object, for a command that reads only a few.
    pub fn json(self) -> Result<Value> {
        Ok(serde_json::from_str(&String::from_utf8_lossy(&self.bytes)).map_err(Failure::garbled)?)
    }

    /// For an object that the caller cannot do without.
    pub(crate) fn require<V>(self, trim: impl FnOnce(&Object) -> std::result::Result<V, Unreadable>) -> Result<V> {
        let text = String::from_utf8_lossy(&self.bytes);
        Ok(Object::parse(&text).and_then(|object| trim(&object)).map_err(Failure::garbled)?)
    }
}

impl Api {
    /// `manager` is the name that `managedFields` shows for this client's writes.
    pub fn new(client: Client, manager: &'static str, timeout: Duration, concurrency: u16) -> Self {
        Self {
            timeout,
            leadership: Leadership::unconditional(),
            client,
            manager,
            calls: Arc::new(Semaphore::new(concurrency.into())),
            large_replies: Arc::new(Semaphore::new(1)),
        }
    }

    /// The same client, for writes that every replica may make.
    pub(crate) fn without_election(&self) -> Self {
        Self { leadership: Leadership::unconditional(), ..self.clone() }
    }

    /// Fails on a standby, which can then spare the reads that come before a write.
    pub fn lead(&self) -> Result<()> {
        self.leadership.deadline(self.timeout).map(drop).ok_or(Error::Standby)
    }

    pub async fn get(&self, kind: Kind, key: &str) -> Result<Option<Reply>> {
        // Tenants choose some of these names, and a name must not become another path or a query.
        let (namespace, name) = split(key);
        if !text::is_dns_subdomain(name) || !namespace.is_none_or(text::is_dns_label) {
            return Ok(None);
        }
        match self.call(Method::GET, kind, kind.path(key), None).await {
            Err(Error::Stale(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// `None` also if the object cannot be read.
    pub async fn get_readable<V>(
        &self,
        kind: Kind,
        key: &str,
        read: fn(&Object) -> std::result::Result<V, Unreadable>,
    ) -> Result<Option<V>> {
        let Some(reply) = self.get(kind, key).await? else { return Ok(None) };
        Ok(reply.read(|object| read(object).map(Some))?.value.ok().flatten())
    }

    pub async fn create(&self, kind: Kind, object: &Value) -> Result<Reply> {
        self.call(Method::POST, kind, collection(kind, object), Some((JSON, object))).await
    }

    /// Sends a create through admission and validation, and stores nothing.
    pub async fn dry_run(&self, kind: Kind, object: &Value) -> Result<Reply> {
        self.call(Method::POST, kind, collection(kind, object) + "?dryRun=All", Some((JSON, object))).await
    }

    /// Asks whether validation and admission would take an object, once its name is free.
    pub async fn check_create(&self, kind: Kind, object: &Value) -> Result<()> {
        match self.dry_run(kind, object).await {
            // AlreadyExists: the API server checks the name last, so all else has passed.
            Ok(_) | Err(Error::Stale(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Sends a JSON patch if `patch` is an array, and a merge patch otherwise.
    pub async fn patch(&self, kind: Kind, key: &str, patch: &Value) -> Result<Reply> {
        let media = if patch.is_array() { "application/json-patch+json" } else { MERGE_PATCH };
        self.call(Method::PATCH, kind, kind.path(key), Some((media, patch))).await
    }

    pub async fn patch_status(&self, kind: Kind, key: &str, patch: &Value) -> Result<Reply> {
        self.call(Method::PATCH, kind, kind.path(key) + "/status", Some((MERGE_PATCH, patch))).await
    }

    /// Makes an empty object unless it exists. Unlike a plain create, RBAC can limit this to one name.
    pub async fn ensure(&self, kind: Kind, key: &str) -> Result<Reply> {
        let object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": split(key).1}});
        self.call(Method::PATCH, kind, kind.path(key), Some(("application/apply-patch+yaml", &object))).await
    }

    /// Deletes exactly the version of the object that the caller decided on. `options` are further `DeleteOptions`.
    pub async fn delete(&self, Target { kind, key, uid, version }: &Target, mut options: Value) -> Result<()> {
        options["preconditions"] = json!({"uid": uid, "resourceVersion": version.to_string()});
        self.call(Method::DELETE, *kind, kind.path(key), Some((JSON, &options))).await.map(drop)
    }

    async fn call(&self, method: Method, kind: Kind, path: String, body: Option<(&str, &Value)>) -> Result<Reply> {
        let request = Request::builder().method(&method);
        let separator = if path.contains('?') { '&' } else { '?' };
        let request = match body {
            Some((media, body)) => request
                .uri(format!("{path}{separator}fieldManager={}", self.manager))
                .header(CONTENT_TYPE, media)
                .body(body.to_string().into_bytes()),
            None => request.uri(&path).body(Vec::new()),
        };
        let request = request.map_err(|error| Error::Refused(format!("{path}: {error}")))?;
        self.throttled(method, async { self.receive(kind, self.send(request).await?).await }).await
    }

    /// Runs a call when fewer than the allowed number are in flight, gives it its deadline, and counts it.
    pub(super) async fn throttled<T>(
        &self,
        method: Method,
        call: impl Future<Output = std::result::Result<T, Failure>>,
    ) -> Result<T> {
        let _permit = self.calls.acquire().await;
        // A slow write could still be in flight when another replica takes over, and land after that one's writes.
        // So its deadline is never later than the end of this replica's leadership.
        let deadline = match method {
            Method::GET => Instant::now() + self.timeout,
            _ => self.leadership.deadline(self.timeout).ok_or(Error::Standby)?,
        };
        let result =
            timeout_at(deadline, call).await.unwrap_or_else(|_| Err(Failure::timed_out())).map_err(Error::from);
        let outcome = match &result {
            Ok(_) => "ok",
            Err(Error::Stale(_)) => "stale",
            Err(Error::Refused(_)) => "refused",
            Err(_) => "failed",
        };
        metrics::api_call(method.to_string(), outcome);
        result
    }

    /// A successful response, whose body is not yet read.
    pub(super) async fn send(&self, request: Request<Vec<u8>>) -> std::result::Result<Response<Body>, Failure> {
        let response = self.client.send(request.map(Body::from)).await.map_err(Failure::unreachable)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let body = match Limited::new(body, LARGE_REPLY).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) => format!("with a message that cannot be read: {error}").into(),
        };
        Err(Failure::from_response(head.status.as_u16(), retry_after, &String::from_utf8_lossy(&body)))
    }

    async fn receive(&self, kind: Kind, mut response: Response<Body>) -> std::result::Result<Reply, Failure> {
        let (mut bytes, mut permit) = (Vec::new(), None);
        while let Some(frame) = response.frame().await {
            bytes.extend_from_slice(&frame.map_err(Failure::unreachable)?.into_data().unwrap_or_default());
            if bytes.len() > LARGEST_OBJECT {
                return Err(Failure::garbled("an object is over 16 MiB"));
            }
            if bytes.len() > LARGE_REPLY && permit.is_none() {
                permit = self.large_replies.clone().acquire_owned().await.ok();
            }
        }
        let warnings = response.headers().get_all(WARNING).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        Ok(Reply { kind, bytes, warnings: warnings.map(String::from).collect(), _permit: permit })
    }
}

/// The path at which an object is created.
fn collection(kind: Kind, object: &Value) -> String {
    kind.path(&object["metadata"]["namespace"].as_str().map(|namespace| format!("{namespace}/")).unwrap_or_default())
}
