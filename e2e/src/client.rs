//! A blocking client that speaks JSON, so that a test reads like the `kubectl` commands it stands for.

use std::{path::PathBuf, process::Command};

use common::cluster::kind::Kind;
use hyper::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::{RUNTIME, tools, until};

#[derive(Clone)]
pub struct Client {
    pub raw: kube::Client,
    pub kubeconfig: PathBuf,
    /// The name that `managedFields` shows.
    manager: &'static str,
}

/// The status code and the message.
pub type Refusal = (u16, String);

impl Client {
    pub fn new(kubeconfig: PathBuf) -> Self {
        let raw = RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(&kubeconfig).unwrap();
            let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
            config.proxy_url = None;
            kube::Client::try_from(config).unwrap()
        });
        Self { raw, kubeconfig, manager: "e2e" }
    }

    pub fn managing_as(&self, manager: &'static str) -> Self {
        Self { manager, ..self.clone() }
    }

    pub async fn request(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path);
        let request = request.header("content-type", media).header("user-agent", self.manager);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        match self.raw.request_text(request.body(body).unwrap()).await {
            Ok(text) => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
            Err(kube::Error::Api(status)) => Err((status.code, status.message)),
            Err(other) => Err((0, other.to_string())),
        }
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        RUNTIME.block_on(self.request(method, path, body))
    }

    /// Replaces an object. It and the reply are bytes that need not be text.
    pub fn put_bytes(&self, kind: Kind, key: &str, object: Vec<u8>) -> Vec<u8> {
        let request = Request::put(kind.path(key)).header("content-type", "application/json");
        RUNTIME.block_on(async {
            let response = self.raw.send(request.body(object.into()).unwrap()).await.unwrap();
            response.into_body().collect_bytes().await.unwrap().to_vec()
        })
    }

    /// Null if there is no such object.
    #[track_caller]
    pub fn get(&self, kind: Kind, key: &str) -> Value {
        match self.call("GET", &kind.path(key), &Value::Null) {
            Err((404, _)) => Value::Null,
            other => other.unwrap(),
        }
    }

    /// `scope` is `namespace/`, or empty for all.
    #[track_caller]
    pub fn list(&self, kind: Kind, scope: &str, query: &str) -> Vec<Value> {
        let list = self.call("GET", &format!("{}?{query}", kind.path(scope)), &Value::Null).unwrap();
        list["items"].as_array().cloned().unwrap_or_default()
    }

    pub fn try_create(&self, object: &Value) -> Result<Value, Refusal> {
        self.call("POST", &collection(object), object)
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).unwrap()
    }

    /// The object as admission and validation leave it, without storing it.
    pub fn dry_run(&self, object: &Value) -> Result<Value, Refusal> {
        self.call("POST", &format!("{}?dryRun=All", collection(object)), object)
    }

    #[track_caller]
    pub fn patch(&self, kind: Kind, key: &str, patch: &Value) -> Value {
        self.call("PATCH", &kind.path(key), patch).unwrap()
    }

    /// A null value removes the annotation.
    #[track_caller]
    pub fn annotate(&self, kind: Kind, key: &str, name: &str, value: impl Into<Value>) -> Value {
        self.patch(kind, key, &json!({"metadata": {"annotations": {name: value.into()}}}))
    }

    /// As `kubectl label` does it, under that field manager.
    #[track_caller]
    pub fn label(&self, kind: Kind, key: &str, labels: &Value) -> Value {
        self.managing_as("kubectl-label").patch(kind, key, &json!({"metadata": {"labels": labels}}))
    }

    /// Returns once the object is gone, or has a successor.
    #[track_caller]
    pub fn delete(&self, kind: Kind, key: &str) {
        let uid = self.get(kind, key)["metadata"]["uid"].clone();
        match self.call("DELETE", &kind.path(key), &json!({"gracePeriodSeconds": 0})) {
            Ok(_) | Err((404, _)) => {}
            Err(refusal) => panic!("cannot delete {key}: {refusal:?}"),
        }
        self.wait(kind, key, "be gone", |object| object.is_null() || object["metadata"]["uid"] != uid);
    }

    #[track_caller]
    pub fn wait(&self, kind: Kind, key: &str, what: &str, good: impl Fn(&Value) -> bool) -> Value {
        until(&format!("the {} {key} to {what}", kind.name), || self.get(kind, key), good)
    }

    #[track_caller]
    pub fn wait_for_phase(&self, kind: Kind, key: &str, phase: &str) -> Value {
        self.wait(kind, key, &format!("be {phase}"), |object| object["status"]["phase"] == phase)
    }

    pub fn helm(&self, arguments: &[&str]) -> Result<String, String> {
        self.helm_version(4, arguments)
    }

    pub fn helm_version(&self, major: u8, arguments: &[&str]) -> Result<String, String> {
        let mut helm = Command::new(tools::package(&format!("kubernetes-helm={major}")).join("bin/helm"));
        helm.env_clear().env("HOME", self.kubeconfig.parent().unwrap()).env("KUBECONFIG", &self.kubeconfig);
        tools::output(helm.current_dir(tools::repository()).args(arguments), "")
    }

    /// Runs a file of `scripts`, with arguments that have spaces between them.
    pub fn script(&self, command_line: &str) -> Result<String, String> {
        tools::output(&mut self.script_command(command_line), "")
    }

    pub fn script_command(&self, command_line: &str) -> Command {
        let (script, arguments) = command_line.split_once(' ').unwrap_or((command_line, ""));
        let kubectl = tools::kubernetes("kubectl");
        let mut path = format!("{}:{}", kubectl.parent().unwrap().display(), std::env::var("PATH").unwrap());
        if script == "check" {
            path = format!("{}:{path}", tools::binary(crate::NFS).parent().unwrap().display());
        }
        let mut command = Command::new(tools::repository().join("scripts").join(script));
        command.env_clear().env("PATH", path).env("KUBECONFIG", &self.kubeconfig);
        command.env("HOME", self.kubeconfig.parent().unwrap()).args(arguments.split_whitespace());
        command
    }

    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let mut kubectl = Command::new(tools::kubernetes("kubectl"));
        kubectl.env_clear().env("HOME", self.kubeconfig.parent().unwrap()).env("KUBECONFIG", &self.kubeconfig);
        tools::output(kubectl.current_dir(tools::repository()).args(arguments), input)
    }
}

/// The path that an object is created at.
pub fn collection(object: &Value) -> String {
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }),
    };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    format!("/{}/{version}{scope}/{plural}", if version.contains('/') { "apis" } else { "api" })
}

/// The string in a value, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn key(object: &Value) -> String {
    object["metadata"]["namespace"]
        .as_str()
        .map_or_else(|| name(object).into(), |space| format!("{space}/{}", name(object)))
}
