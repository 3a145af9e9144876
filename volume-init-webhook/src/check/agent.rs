//! Whether the pods that wait for a node agent have one, and whether it can reach their volumes.

use std::collections::HashSet;

use common::{
    check::{self, Findings, Install, Problem, items, text},
    cluster::{
        api,
        kind::{DAEMON_SET, POD, VOLUME},
        object::Object,
        query::Query,
    },
    values::text::{clean_path, is_within, quote},
};
use serde_json::Value;

use super::survey::Survey;
use crate::{
    agent::{HOST_ROOT, KUBELET_ROOT, NAME as AGENT, POLICY_KINDS},
    model::binding::BoundVolume,
    plan::AgentUse,
};

async fn daemon_set(install: &Install) -> api::Result<Option<Value>> {
    Ok(install.parts(DAEMON_SET).await?.into_iter().next())
}

pub async fn presence(install: &Install, Survey { options, found, .. }: &Survey) -> Findings {
    let mut problems = Vec::new();
    let is_installed = daemon_set(install).await?.is_some();
    if !is_installed || options.agent.node_agent == AgentUse::Off {
        let remedy = "Add the component node-agent, or set the chart's volume-init-webhook.nodeAgent.enabled=true. If \
                      those volumes need no change, take their namespace out of the Initializer.";
        let problem = |workload| Problem::new(format!("{workload} needs the node agent, which is not in use"), remedy);
        problems.extend(found.need_an_agent.values().map(problem));
    }

    let mut served = HashSet::new();
    let agents = Query::in_namespace(POD, &install.namespace).with_labels(format!("app.kubernetes.io/name={AGENT}"));
    agents.for_each(&install.api, |pod| served.extend(node_if_ready(pod))).await?;
    let remedy = format!(
        "Read `kubectl -n {} describe daemonset,pods -l app.kubernetes.io/part-of=pvkit`. The DaemonSet {AGENT} must \
         exist, select the node and tolerate its taints.",
        install.namespace
    );
    for (node, pod) in found.waiters.iter().filter(|(node, _)| !served.contains(*node)) {
        problems
            .push(Problem::new(format!("the node {node} has no ready agent, and the pod {pod} needs one"), &remedy));
    }
    Ok(problems)
}

fn node_if_ready(pod: &Object) -> Option<String> {
    let (spec, status): (Value, Value) = (pod.spec().ok()?, pod.status().ok()?);
    let is_ready = items(&status["conditions"]).iter().any(|one| one["type"] == "Ready" && one["status"] == "True");
    is_ready.then(|| text(&spec["nodeName"]).to_owned())
}

pub async fn confinement(install: &Install) -> Findings {
    let mut problems = Vec::new();
    let Some(daemon_set) = daemon_set(install).await? else { return Ok(problems) };
    let name = check::setting_of(&daemon_set, "admission-policy")?.unwrap_or(AGENT.into());
    for kind in POLICY_KINDS {
        if install.api.get(kind, &name).await?.is_none() {
            let message = format!("the {} {name} does not exist, so an agent may change any pod's status", kind.name);
            problems.push(Problem::new(message, "Apply the manifests again."));
        }
    }
    Ok(problems)
}

pub async fn reach(install: &Install, Survey { found, .. }: &Survey) -> Findings {
    let mut problems = Vec::new();
    let Some(daemon_set) = daemon_set(install).await?.filter(|_| !found.awaited_claims.is_empty()) else {
        return Ok(problems);
    };
    let reach = Reach::of(&daemon_set)?;
    let examine = |object: &Object| {
        let Ok(volume) = BoundVolume::read(object) else { return };
        let claim = volume.claim().unwrap_or_default();
        if found.awaited_claims.contains(&claim) && !reach.includes(&volume) {
            problems.push(out_of_reach(&format!("the PV {} of the PVC {claim}", object.name()), &volume));
        }
    };
    Query::all(VOLUME).for_each(&install.api, examine).await?;
    Ok(problems)
}

fn out_of_reach(title: &str, volume: &BoundVolume) -> Problem {
    match volume.node_path() {
        Some(path) => Problem::new(
            format!("{title} is at {}, which is not mounted in the agent", quote(path)),
            "Add your platform's component or preset, or mount the directory in the agent: see docs/node-agent.md.",
        ),
        None => Problem::new(
            format!("{title} is mounted by kubelet, whose directory is not mounted in the agent"),
            "Add the component node-agent-kubelet, or the chart's preset kubelet.",
        ),
    }
}

/// What the agent sees of its node.
struct Reach {
    directories: Vec<String>,
    /// kubelet mounts each pod's volumes below this.
    kubelet_pods: String,
}

impl Reach {
    fn of(daemon_set: &Value) -> api::Result<Self> {
        let setting =
            |flag, default: &str| Ok::<_, api::Error>(check::setting_of(daemon_set, flag)?.unwrap_or(default.into()));
        let host_root = clean_path(&setting("host-root", HOST_ROOT)?);
        let mounts = items(&daemon_set["spec"]["template"]["spec"]["containers"][0]["volumeMounts"]).iter();
        // A mount of the node's whole root does not count: through that, the agent reaches no PV on the root disk.
        let is_used = |path: &String| is_within(path, &host_root) && *path != host_root;
        let mounts = mounts.map(|mount| clean_path(text(&mount["mountPath"]))).filter(is_used);
        Ok(Self {
            directories: mounts.map(|path| clean_path(&format!("/{}", &path[host_root.len()..]))).collect(),
            kubelet_pods: format!("{}/pods", setting("kubelet-root", KUBELET_ROOT)?),
        })
    }

    fn includes(&self, volume: &BoundVolume) -> bool {
        let sees = |path: &str| self.directories.iter().any(|directory| is_within(&clean_path(path), directory));
        volume.node_path().is_some_and(sees) || (volume.is_mounted_by_kubelet() && sees(&self.kubelet_pods))
    }
}

#[cfg(test)]
mod tests {
    use common::cluster::object::from_value;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pv_is_in_reach_only_through_a_mount_that_the_agent_uses() {
        let volume = from_value(&json!({"spec": {"hostPath": {"path": "/mnt/a"}}}), BoundVolume::read).unwrap();
        for (mount, expected) in [("/host/mnt", true), ("/host/mnt/b", false), ("/mnt", false), ("/host/", false)] {
            let containers = json!([{"volumeMounts": [{"mountPath": mount}]}]);
            let reach = Reach::of(&json!({"spec": {"template": {"spec": {"containers": containers}}}})).unwrap();
            assert_eq!(reach.includes(&volume), expected, "{mount}");
        }
    }
}
