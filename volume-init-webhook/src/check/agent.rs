//! Whether the pods that wait for a node agent have one, and whether it can reach their volumes.

use std::collections::HashSet;

use common::{
    check::{self, Findings, Install, Problem, Report, items, text},
    cluster::{
        api::{self, Error},
        kind::{DAEMON_SET, POD, VOLUME},
        object::Object,
        query::Query,
    },
    values::text::{clean_path, is_within, quote},
};
use serde_json::Value;

use super::survey::Survey;
use crate::{
    load::agent_install::{MOUNT_IT, POLICY_REMEDY, kubelet_remedy, policy_flaw},
    model::{
        binding::BoundVolume,
        names::{AGENT, HOST_ROOT, KUBELET_ROOT},
    },
    plan::AgentUse,
};

const INSTALL_IT: &str = "Add the component node-agent, or set the chart's volume-init-webhook.nodeAgent.enabled=true";

/// Adds no line about an agent that is neither installed nor needed: there is nothing that could be seen to work.
pub async fn check(install: &Install, survey: Result<&Survey, Error>, report: &mut Report) {
    let daemon_sets = install.parts(DAEMON_SET).await;
    let daemon_set = daemon_sets.as_ref().map(|all| all.first()).map_err(Error::clone);
    let present = async { presence(install, survey.clone()?, daemon_set.clone()?).await }.await;
    if !matches!(daemon_set, Ok(None)) || !present.as_ref().is_ok_and(Vec::is_empty) {
        report.add("every pod that needs a node agent has one", present);
    }
    let Some(daemon_set) = daemon_set.transpose() else { return };
    let reachable = async { reach(install, survey?, daemon_set.clone()?).await };
    report.add("the node agent reaches the PVs of those pods", reachable.await);
    report.add("an admission policy confines the node agent", async { confinement(install, daemon_set?).await }.await);
}

async fn presence(install: &Install, Survey { options, found, .. }: &Survey, daemon_set: Option<&Value>) -> Findings {
    let mut problems = Vec::new();
    if daemon_set.is_none() || options.node_agent == AgentUse::Off {
        let switch_on = daemon_set.map_or(INSTALL_IT, |_| "Give the webhook --node-agent=fallback");
        let remedy = format!("{switch_on}. If those volumes need no change, take their namespace out of the rule.");
        let problem = |workload| Problem::new(format!("{workload} needs the node agent, which is not in use"), &remedy);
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
    if served.is_empty() && daemon_set.is_some_and(|found| found["status"]["desiredNumberScheduled"] != 0) {
        problems.push(Problem::new("no agent is ready", &remedy));
    }
    let problem = |(node, pod)| format!("the node {node} has no ready agent, and the pod {pod} needs one");
    let unserved = found.waiters.iter().filter(|(node, _)| !served.contains(*node));
    problems.extend(unserved.map(|waiter| Problem::new(problem(waiter), &remedy)));
    Ok(problems)
}

fn node_if_ready(pod: &Object) -> Option<String> {
    let (spec, status): (Value, Value) = (pod.spec().ok()?, pod.status().ok()?);
    let is_ready = items(&status["conditions"]).iter().any(|one| one["type"] == "Ready" && one["status"] == "True");
    is_ready.then(|| text(&spec["nodeName"]).to_owned())
}

async fn confinement(install: &Install, daemon_set: &Value) -> Findings {
    let name = check::setting_of(daemon_set, "admission-policy")?.unwrap_or(AGENT.into());
    Ok(policy_flaw(&install.api, &name).await?.into_iter().map(|flaw| Problem::new(flaw, POLICY_REMEDY)).collect())
}

async fn reach(install: &Install, Survey { found, .. }: &Survey, daemon_set: &Value) -> Findings {
    let (mut problems, reach) = (Vec::new(), Reach::of(daemon_set)?);
    let examine = |object: &Object| {
        let Ok(volume) = BoundVolume::read(object) else { return };
        let claim = volume.claim_ref.as_ref().map_or("", |claim| &claim.key);
        if found.awaited_claims.contains(claim) && !reach.includes(&volume) {
            let (place, remedy) = match volume.node_path() {
                Some(path) => (format!("is at {}, which", quote(path)), MOUNT_IT),
                None => ("is mounted by kubelet, whose directory".into(), kubelet_remedy(&reach.kubelet_pods, false)),
            };
            let message = format!("the PV {} of the PVC {claim} {place} is not mounted in the agent", object.name());
            problems.push(Problem::new(message, format!("To reach it, {remedy}.")));
        }
    };
    Query::all(VOLUME).for_each(&install.api, examine).await?;
    Ok(problems)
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
