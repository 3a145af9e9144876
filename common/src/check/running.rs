//! Whether a service's pods are ready, and whether one of them leads.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    install::{Install, items, text},
    report::{Findings, Problem},
};
use crate::{
    cluster::{api, elector::LEASE, kind::POD},
    serve::settings::Election,
};

pub(super) async fn replicas(install: &Install) -> Findings {
    let (namespace, deployment) = (&install.namespace, install.deployment()?);
    let (name, status) = (text(&deployment["metadata"]["name"]), &deployment["status"]);
    let [wanted, present, ready] = [&deployment["spec"]["replicas"], &status["replicas"], &status["readyReplicas"]]
        .map(|count| count.as_u64().unwrap_or_default());
    if wanted == 0 {
        let remedy = format!("kubectl -n {namespace} scale deployment {name} --replicas=1");
        return Ok(vec![Problem::new("the Deployment is scaled to 0", remedy)]);
    }
    if status["observedGeneration"] != deployment["metadata"]["generation"] {
        let message = "Kubernetes has not seen the Deployment's latest change";
        return Ok(vec![Problem::new(message, "Check again in a moment.")]);
    }
    // In a stuck rollout the old pods are still ready, so `readyReplicas` alone would pass. The new pod shows only as
    // one more in `status.replicas` or, if the API server refused it, as the condition ReplicaFailure.
    let total = wanted.max(present);
    let refusal = items(&status["conditions"]).iter().find(|condition| condition["type"] == "ReplicaFailure");
    if ready >= total && refusal.is_none() {
        return Ok(Vec::new());
    }
    let mut messages = vec![format!("{ready} of {total} pods are ready")];
    messages.extend(refusal.map(|refusal| text(&refusal["message"]).to_owned()));
    // The pods only add the reasons, so a caller who may not list them still gets the result.
    messages.extend(install.parts(POD).await.unwrap_or_default().iter().filter_map(why_unready));
    let remedy =
        format!("Read `kubectl -n {namespace} describe pods` and `kubectl -n {namespace} logs deployment/{name}`.");
    Ok(messages.into_iter().map(|message| Problem::new(message, &remedy)).collect())
}

fn why_unready(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    let waiting = items(&status["containerStatuses"]).iter().find_map(|container| container["state"].get("waiting"));
    let cause = waiting.or(items(&status["conditions"]).iter().find(|condition| condition["status"] == "False"))?;
    Some(format!("{}: {} {}", text(&pod["metadata"]["name"]), text(&cause["reason"]), text(&cause["message"])))
}

pub(super) async fn leader(install: &Install, name: &str) -> Findings {
    let duration = install.settings::<Election>()?.leader_elect_lease_duration;
    let key = format!("{}/{name}", install.setting("namespace")?.as_ref().unwrap_or(&install.namespace));
    if let Some(renewed) = last_renewal(install, &key).await? {
        if Timestamp::now().duration_since(renewed).unsigned_abs() < duration {
            return Ok(Vec::new());
        }
        // `renewTime` looks old, but the caller's clock may differ from the leader's. A leader renews five times in
        // each lease duration, so wait for one renewal and see whether `renewTime` moves.
        tokio::time::sleep((duration / 4).min(Duration::from_secs(5))).await;
        if last_renewal(install, &key).await?.is_some_and(|later| later != renewed) {
            return Ok(Vec::new());
        }
    }
    let message = format!("nobody renews the Lease {key}, so nothing is written");
    Ok(vec![Problem::new(message, "See that a pod is running. Its log says why it cannot take the Lease.")])
}

/// `None` if the Lease has no holder.
async fn last_renewal(install: &Install, key: &str) -> api::Result<Option<Timestamp>> {
    let Some(reply) = install.api.get(LEASE, key).await? else { return Ok(None) };
    let spec = &reply.json()?["spec"];
    Ok(text(&spec["renewTime"]).parse().ok().filter(|_| !text(&spec["holderIdentity"]).is_empty()))
}
