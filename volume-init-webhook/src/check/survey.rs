//! Reads the cluster's workloads and pods once, and keeps of the plan's decisions what the checks need.

use std::collections::{BTreeMap, BTreeSet};

use common::{
    admission::CONFIGURATION,
    check::Install,
    cluster::{
        api,
        events::Note,
        kind::{self, CLAIM, Key, NAMESPACE, POD, SECRET},
        object::Object,
        query::Query,
    },
};
use serde_json::{Value, json};

use crate::{
    load::{caches, stored, workload::Workload},
    model::{
        claim::CLASS,
        initializer::INITIALIZER,
        limit_range::LIMIT_RANGE,
        names::{BUILT_IN, NAME, OPT_OUT, STATUS_VOLUME},
        pod::{Container, Pod},
        progress::Progress,
    },
    plan::{self, Decision, Options, Verdict, findings},
    state::{Facts, Fetched, State, WORKSPACE},
};

/// A policy can select pods by their labels, so one workload does not speak for a namespace. Each costs a dry run.
const TRIALS_PER_NAMESPACE: usize = 3;

pub struct Survey {
    /// The settings of the installed webhook.
    pub options: Options,
    pub state: State,
    /// Whether `state` has the pull secrets. The caller may well lack the right to list them.
    pub pull_secrets: api::Result<()>,
    pub found: Found,
}

#[derive(Default)]
pub struct Found {
    /// The namespaces in which a workload has a PVC.
    in_use: BTreeSet<String>,
    /// By namespace, for each in which a rule applies.
    pub trials: BTreeMap<String, Vec<Trial>>,
    /// The namespaces in which a pod has or would get the built-in container or a waiter.
    pub need_our_image: BTreeSet<String>,
    /// For each namespace, one workload that only the node agent can serve.
    pub need_an_agent: BTreeMap<String, String>,
    /// For each node, one pod on it that has a waiter.
    pub waiters: BTreeMap<String, Key>,
    /// The PVCs that the node agent must reach.
    pub awaited_claims: BTreeSet<String>,
    /// What the webhook would warn each pod of.
    pub warnings: Vec<(Key, Note)>,
}

/// One pod, with our init containers and without them.
pub struct Trial {
    pub title: String,
    pub with: Value,
    pub without: Value,
}

impl Survey {
    pub async fn take(install: &Install) -> api::Result<Self> {
        let (options, mut state): (Options, _) = (install.settings()?, State::default());
        caches::load(install, &[INITIALIZER, CLAIM, CLASS, NAMESPACE, LIMIT_RANGE, CONFIGURATION], &mut state).await?;
        // Most clusters have no Workspace kind. The API server checks RBAC before it looks for a kind, so most callers
        // would get Forbidden and not an empty list. Ask only if a rule needs Workspaces.
        if state.rules().iter().any(|rule| rule.matcher.workspace.is_some()) {
            caches::load(install, &[WORKSPACE], &mut state).await?;
        }
        let pull_secrets = caches::load(install, &[SECRET], &mut state).await;
        let (mut assumed, mut found) = (options.clone(), Found::default());
        if pull_secrets.is_err() {
            // Otherwise every namespace would seem to lack the Secret, and no pod would be tried.
            assumed.fixer_pull_secret.clear();
        }
        for workload in stored::list(&install.api, &stored::CONTROLLERS, None).await? {
            found.see_workload(workload, &state, &assumed);
        }
        Query::all(POD).for_each(&install.api, |pod| found.see_pod(pod, &state, &assumed)).await?;
        found.see_unused_claims(&state, &assumed);
        Ok(Self { options, state, pull_secrets, found })
    }
}

fn decide<'a>(pod: &'a Pod, namespace: &str, state: &'a State, options: &Options) -> Decision<'a> {
    plan::decide_if_called(pod, namespace, &state.rules(), &mut Facts::new(state, &Fetched::default()), options)
}

impl Found {
    fn see_workload(&mut self, workload: Workload, state: &State, options: &Options) {
        let Ok(pod) = workload.pod() else { return };
        let (title, namespace) = (workload.title.clone(), workload.namespace.clone());
        let decision = decide(&pod, &namespace, state, options);
        self.note_workload(&title, &namespace, &pod, &decision);
        self.note_container(&namespace, &pod, &decision, || Some(workload));
    }

    fn see_pod(&mut self, object: &Object, state: &State, options: &Options) {
        let (key, namespace) = (object.key(), object.namespace());
        if let Some(findings) = findings::examine(object, state, options).filter(|found| !found.has_succeeded) {
            self.warnings.extend(findings.notes.into_iter().map(|(_, note)| (key.clone(), note)));
        }
        let has_finished = object.is_deleting() || object.status().is_ok_and(|status: Progress| status.is_finished());
        let (Ok(pod), false) = (Pod::read(object), has_finished) else { return };
        for waiter in pod.spec.init_containers.iter().filter_map(Container::waiter) {
            self.awaited_claims.extend(claim_key(namespace, object.name(), &pod, waiter.volume));
            if let Some(node) = &pod.spec.node_name {
                self.waiters.entry(node.clone()).or_insert_with(|| key.clone());
            }
        }
        let decision = decide(&pod, namespace, state, options);
        self.note_workload(&format!("Pod {key}"), namespace, &pod, &decision);
        self.note_container(namespace, &pod, &decision, || stored::workload(POD, object));
    }

    /// A namespace can have a PVC that a rule matches and no workload, perhaps because its pod was refused.
    fn see_unused_claims(&mut self, state: &State, options: &Options) {
        let image = options.fixer_image.clone().unwrap_or(NAME.into());
        for (key, _) in state.claims.iter() {
            let (Some(namespace), claim) = kind::split(key) else { continue };
            if self.in_use.contains(namespace) || self.trials.contains_key(namespace) {
                continue;
            }
            let (title, object) = (format!("a sample pod for the PVC {key}"), sample_pod(namespace, claim, &image));
            let workload = Workload { title, namespace: namespace.into(), object, claims: Vec::new() };
            let Ok(pod) = workload.pod() else { continue };
            self.note_container(namespace, &pod, &decide(&pod, namespace, state, options), || Some(workload));
        }
    }

    fn note_workload(&mut self, title: &str, namespace: &str, pod: &Pod, decision: &Decision) {
        if pod.spec.claims().next().is_some() {
            self.in_use.insert(namespace.into());
        }
        for verdict in decision.verdicts.iter().filter(|verdict| verdict.needs.node_agent) {
            self.need_an_agent.entry(namespace.into()).or_insert_with(|| title.into());
            self.awaited_claims.extend(claim_key(namespace, &pod.name, pod, verdict.volume));
        }
    }

    /// `workload` is called only if it is needed, as it copies the whole pod.
    fn note_container(
        &mut self,
        namespace: &str,
        pod: &Pod,
        decision: &Decision,
        workload: impl FnOnce() -> Option<Workload>,
    ) {
        let ours: Vec<_> = decision.verdicts.iter().filter_map(Verdict::container_name).collect();
        let would_get_ours = decision.verdicts.iter().any(|verdict| verdict.needs.our_image);
        if would_get_ours || ours.iter().any(|name| name.starts_with(BUILT_IN)) {
            self.need_our_image.insert(namespace.into());
        }
        if ours.is_empty() || self.trials.get(namespace).is_some_and(|trials| trials.len() >= TRIALS_PER_NAMESPACE) {
            return;
        }
        let Some(workload) = workload() else { return };
        let title = workload.title.clone();
        let Ok(with) = workload.admitted(pod, decision) else { return };
        let mut without = with.clone();
        without["metadata"]["annotations"][OPT_OUT] = "false".into();
        if let Some(containers) = without["spec"]["initContainers"].as_array_mut() {
            containers.retain(|container| !ours.iter().any(|name| container["name"] == *name));
        }
        if let Some(volumes) = without["spec"]["volumes"].as_array_mut() {
            volumes.retain(|volume| volume["name"] != STATUS_VOLUME);
        }
        self.trials.entry(namespace.into()).or_default().push(Trial { title, with, without });
    }
}

fn claim_key(namespace: &str, pod_name: &str, pod: &Pod, volume: &str) -> Option<String> {
    Some(format!("{namespace}/{}", pod.spec.claim(volume)?.claim_name(pod_name)))
}

/// A pod that mounts a PVC, and that passes Pod Security `restricted` and the usual policies.
pub fn sample_pod(namespace: &str, claim: &str, image: &str) -> Value {
    let amounts = json!({"cpu": "100m", "memory": "64Mi"});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"generateName": "pvkit-check-", "namespace": namespace},
        "spec": {
            "securityContext": {
                "runAsUser": 1001, "runAsGroup": 1001, "fsGroup": 1001, "runAsNonRoot": true,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": "app", "image": image,
                "resources": {"requests": amounts, "limits": amounts},
                "securityContext": {
                    "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
                },
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            }],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
        },
    })
}
