//! The first pod that a workload would create.

use anyhow::{Context, ensure};
use common::cluster::object::{self, Unreadable};
use serde_json::{Value, json};

use super::document::Document;
use crate::{model::pod::Pod, plan::Decision};

pub struct Workload {
    pub title: String,
    pub namespace: String,
    /// The pod, as the API server would get it.
    pub object: Value,
    /// The PVCs that a StatefulSet makes for that pod, unless they exist.
    pub claims: Vec<Value>,
}

impl Workload {
    /// `None` for an object that has no pod template.
    pub fn new(document: &Document, default_namespace: &str) -> anyhow::Result<Option<Self>> {
        let (kind, name, spec) = (document.kind(), document.name(), &document.object["spec"]);
        let template = match kind {
            "Pod" => &document.object,
            "PodTemplate" => &document.object["template"],
            "CronJob" => &spec["jobTemplate"]["spec"]["template"],
            "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ReplicationController" | "Job" => {
                &spec["template"]
            }
            _ if spec["template"]["spec"]["containers"].is_array() => &spec["template"],
            _ => return Ok(None),
        };
        let metadata = template.get("metadata").cloned().unwrap_or_else(|| json!({}));
        ensure!(template["spec"]["containers"].is_array(), "{}: the pod has no spec.containers", document.title());
        ensure!(metadata.is_object(), "{}: the pod's metadata is not a map", document.title());
        let namespace = document.namespace(default_namespace).to_owned();
        let mut object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
        object["metadata"]["namespace"] = json!(namespace);

        let mut claims = Vec::new();
        if kind == "StatefulSet" {
            let pod = format!("{name}-{}", spec["ordinals"]["start"].as_u64().unwrap_or(0));
            let mut volumes = object["spec"]["volumes"].as_array().cloned().unwrap_or_default();
            for template in spec["volumeClaimTemplates"].as_array().into_iter().flatten() {
                let volume = template["metadata"]["name"].as_str().unwrap_or_default();
                ensure!(!volume.is_empty(), "{}: a volumeClaimTemplate has no name", document.title());
                let mut claim = template.clone();
                claim["metadata"]["name"] = format!("{volume}-{pod}").into();
                let labels = [&template["metadata"]["labels"], &spec["selector"]["matchLabels"]];
                let labels = labels.into_iter().filter_map(Value::as_object).flatten();
                claim["metadata"]["labels"] = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
                volumes.retain(|other| other["name"] != volume);
                volumes
                    .push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}));
                claims.push(claim);
            }
            object["spec"]["volumes"] = volumes.into();
            object["metadata"]["name"] = pod.into();
        } else if kind != "Pod" {
            object["metadata"]["generateName"] = format!("{name}-").into();
            object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("name"));
        }
        Ok(Some(Self { title: format!("{kind} {namespace}/{name}"), namespace, object, claims }))
    }

    pub fn has_a_claim(&self) -> bool {
        let mut volumes = self.object["spec"]["volumes"].as_array().into_iter().flatten();
        volumes.any(|volume| volume["persistentVolumeClaim"].is_object() || volume["ephemeral"].is_object())
    }

    pub fn pod(&self) -> Result<Pod, Unreadable> {
        object::from_value(&self.object, Pod::read)
    }

    /// The pod as the webhook would leave it.
    pub fn admitted(mut self, pod: &Pod, decision: &Decision) -> anyhow::Result<Value> {
        let patch: json_patch::Patch = serde_json::from_value(decision.write(pod).operations(pod).into())?;
        json_patch::patch(&mut self.object, &patch).context(self.title)?;
        Ok(self.object)
    }
}
