//! A service's real binary, run with the ServiceAccount of its overlay.

use std::{
    ops::{Deref, DerefMut},
    path::Path,
    sync::Arc,
};

use base64::prelude::*;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    WEBHOOK,
    client::text,
    cluster::Cluster,
    endpoints::Endpoints,
    http,
    objects::{CONFIGURATION, SERVICE},
    process::Process,
    tools, until,
};

pub const FIXER_IMAGE: &str = "localhost/pvkit/volume-init-webhook:test";

pub struct Running {
    process: Process,
    endpoints: Arc<Endpoints>,
}

impl Deref for Running {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.tail());
        }
    }
}

impl Cluster {
    /// A new control plane with one overlay installed.
    pub fn with(overlay: &str, components: &[&str]) -> Self {
        let cluster = Self::start();
        cluster.install(&cluster.sandbox.overlay(overlay, components, ""));
        cluster
    }

    pub fn identity(&self, service: &str) -> crate::client::Client {
        self.account(&format!("{service}-system"), service)
    }

    /// Starts a service and waits until it is ready.
    pub fn run(&self, service: &str, flags: &[&str]) -> Running {
        self.launch(service, &self.identity(service).kubeconfig, flags).ready()
    }

    /// If the service has a Service, it listens on that address. Of two equal flags, the later wins.
    pub fn launch(&self, service: &str, kubeconfig: &Path, flags: &[&str]) -> Running {
        self.launch_file(&tools::binary(service), kubeconfig, flags)
    }

    pub fn launch_file(&self, program: &Path, kubeconfig: &Path, flags: &[&str]) -> Running {
        self.launch_with(program, kubeconfig, flags, &[])
    }

    /// The same, with `more` environment variables.
    pub fn launch_with(&self, program: &Path, kubeconfig: &Path, flags: &[&str], more: &[(&str, &str)]) -> Running {
        let service = program.file_name().unwrap().to_str().unwrap();
        let mut variables = vec![
            ("KUBECONFIG", kubeconfig.display().to_string()),
            ("PVKIT_HEALTH_PROBE_BIND_ADDRESS", "127.0.0.1:0".into()),
            ("PVKIT_METRICS_BIND_ADDRESS", "127.0.0.1:0".into()),
        ];
        if service != crate::NFS {
            variables.push(("PVKIT_BIND_ADDRESS", "127.0.0.1".into()));
        }
        let spec = &self.get(SERVICE, &format!("{service}-system/{service}"))["spec"];
        if let Some(address) = spec["clusterIP"].as_str() {
            variables
                .extend([("PVKIT_BIND_ADDRESS", address.into()), ("PVKIT_PORT", spec["ports"][0]["port"].to_string())]);
        }
        if service == WEBHOOK {
            variables.push(("PVKIT_FIXER_IMAGE", FIXER_IMAGE.into()));
        }
        variables.extend(more.iter().map(|(name, value)| (*name, (*value).to_owned())));
        let variables: Vec<_> = variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let flags: Vec<_> = flags.iter().map(|flag| (*flag).to_owned()).collect();
        let process = self.sandbox.spawn(program, &flags, &variables);
        let endpoints = Arc::new(Endpoints { name: service.into(), log: process.log.clone() });
        common::lock(&self.services).push(Arc::downgrade(&endpoints));
        Running { process, endpoints }
    }

    /// The CAs that the API server trusts for a service's webhook.
    pub fn bundle(&self, service: &str) -> Vec<u8> {
        BASE64_STANDARD
            .decode(text(&self.get(CONFIGURATION, service)["webhooks"][0]["clientConfig"]["caBundle"]))
            .unwrap()
    }

    pub fn trust(&self, service: &str, authority: &str) {
        let mut hooks = self.get(CONFIGURATION, service)["webhooks"].take();
        hooks[0]["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(authority).into();
        self.patch(CONFIGURATION, service, &json!({"webhooks": hooks}));
    }

    /// Sends a review of a new pod straight to the webhook, and returns the response.
    pub fn review(&self, webhook: &Running, bundle: &[u8], pod: &Value) -> Value {
        let (status, body) =
            http::send(webhook.connect(WEBHOOK, bundle).unwrap(), "POST /pods", review(pod).as_bytes());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["response"].take()
    }
}

/// The body that the API server sends for a new pod.
pub fn review(pod: &Value) -> String {
    let request = json!({"uid": "1", "operation": "CREATE", "namespace": pod["metadata"]["namespace"], "object": pod});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

impl Running {
    pub fn ready(mut self) -> Self {
        self.wait_for_log("serving metrics");
        until("readiness", || self.probe("/readyz"), |(status, _)| *status == 200);
        self
    }

    /// Ends it as kubelet would. It first works off its queue and sends its Events.
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success());
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, words: &str) {
        let seen = |process: &mut Process| (process.exited(), process.log().contains(words));
        let (_, found) =
            until(&format!("{words:?} in the log"), || seen(&mut self.process), |seen| seen.0.is_some() || seen.1);
        assert!(found, "the service ended without logging {words:?}");
    }

    /// Where it serves `probes`, `metrics` or `admission`.
    pub fn address(&self, purpose: &str) -> String {
        self.endpoints.address(purpose).unwrap()
    }

    pub fn connect(&self, service: &str, bundle: &[u8]) -> std::io::Result<http::Tls> {
        http::connect_tls(&self.address("admission"), &format!("{service}.{service}-system.svc"), bundle)
    }

    pub fn probe(&self, path: &str) -> (u16, String) {
        self.endpoints.probe(path)
    }

    /// The samples whose name and labels start with `start`. Panics if the scrape fails, so that a service
    /// that has ended does not pass for one that did nothing.
    #[track_caller]
    pub fn samples(&self, start: &str) -> Vec<i64> {
        let (status, text) = self.probe("/metrics");
        assert_eq!(status, 200, "the service does not serve its metrics");
        let lines = text.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }

    /// The sum of those samples, which is 0 for a counter that has not counted yet.
    #[track_caller]
    pub fn metric(&self, start: &str) -> i64 {
        self.samples(start).iter().sum()
    }

    /// Waits until `pvkit_outcomes_total` has counted this reason.
    #[track_caller]
    pub fn wait_for_outcome(&self, reason: &str) {
        let count = || self.metric(&format!("pvkit_outcomes_total{{reason=\"{reason}\""));
        until(&format!("{reason} to be counted"), count, |count| *count > 0);
    }

    /// The `pvkit_watch_healthy` of each kind.
    pub fn watches(&self) -> Vec<bool> {
        self.samples("pvkit_watch_healthy").iter().map(|sample| *sample == 1).collect()
    }

    /// How many writes it has tried.
    pub fn writes(&self) -> i64 {
        ["POST", "PATCH", "DELETE"]
            .iter()
            .map(|method| self.metric(&format!("pvkit_api_calls_total{{method=\"{method}\"")))
            .sum()
    }
}
