//! Custom resources that administrators write, and the `Ready` condition that tells them how it was understood.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    api::{self, Api},
    kind::{Kind, Target},
    object::Object,
};
use crate::values::text;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: String,
}

/// A custom resource's stored status, with what is needed to update it.
#[derive(Debug)]
pub struct Reported {
    pub target: Target,
    pub generation: i64,
    /// As it is stored.
    pub status: Value,
}

/// Reads a custom resource. If its spec cannot be parsed, the `Err` is the message for its `Ready` condition.
pub fn read<Spec: Default + DeserializeOwned>(object: &Object, kind: Kind) -> (Result<Spec, String>, Reported) {
    let status = object.status().unwrap_or_default();
    let reported = Reported { target: object.target(kind), generation: object.generation(), status };
    (object.spec().map_err(|cause| cause.0), reported)
}

impl Reported {
    /// Makes the status show `problem`, or none, beside the `fields` of its kind. Writes only a change. A problem is a
    /// reason, such as `Invalid`, and a message.
    pub async fn show(&self, api: &Api, problem: Option<(&str, String)>, fields: Value) -> api::Result<()> {
        let Target { kind, key: name, version, .. } = &self.target;
        let (ready, reason) = problem.as_ref().map_or(("True", "Valid"), |(reason, _)| ("False", reason));
        let problem = problem.as_ref().map(|(_, message)| message.as_str());
        let before = &self.status["conditions"][0];
        let same = before["status"] == ready;
        let mut status = fields;
        status["conditions"] = json!([{
            "type": "Ready",
            "status": ready,
            "reason": reason,
            "message": text::shorten(problem.unwrap_or_default(), 1024),
            "observedGeneration": self.generation,
            "lastTransitionTime": if same { before["lastTransitionTime"].clone() } else { json!(Time(Timestamp::now())) },
        }]);
        if status != self.status {
            let patch = json!({"metadata": {"resourceVersion": version.to_string()}, "status": status});
            api.patch_status(*kind, name, &patch).await?;
            if let Some(problem) = problem {
                tracing::warn!(kind = kind.name, object = &**name, "{problem}");
            }
        }
        Ok(())
    }
}
