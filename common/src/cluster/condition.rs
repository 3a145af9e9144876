//! Custom resources that administrators write, and the `Ready` condition that tells them how it was understood.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::core::DynamicObject;
use schemars::JsonSchema;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use crate::{
    cluster::{
        api::{
            Api, {self},
        },
        cache,
        kind::Kind,
    },
    values::text,
};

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

/// Where a custom resource's status stands.
#[derive(Debug, Default)]
pub struct Reported {
    version: u64,
    generation: i64,
    status: Value,
}

/// Reads the spec apart from the rest, so that one unreadable object cannot fail a whole list.
pub fn read<Spec: DeserializeOwned>(mut object: DynamicObject) -> (Result<Spec, String>, Reported) {
    let mut part = |name| object.data.get_mut(name).map(Value::take).filter(|part| !part.is_null());
    let spec = serde_json::from_value(part("spec").unwrap_or_else(|| json!({})));
    let reported = Reported {
        status: part("status").unwrap_or_default(),
        version: cache::version(&object.metadata),
        generation: object.metadata.generation.unwrap_or_default(),
    };
    (spec.map_err(|error| format!("the spec is unreadable: {error}")), reported)
}

impl Reported {
    /// Makes the status show `problem`, or none, beside the `fields` of its kind. Writes only a change.
    pub async fn show(
        &self,
        api: &Api,
        kind: Kind,
        name: &str,
        problem: Option<&str>,
        fields: Value,
    ) -> api::Result<()> {
        let (ready, reason) = if problem.is_some() { ("False", "Invalid") } else { ("True", "Valid") };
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
            let patch = json!({"metadata": {"resourceVersion": self.version.to_string()}, "status": status});
            api.patch_status::<IgnoredAny>(kind, name, &patch).await?;
            if let Some(problem) = problem {
                tracing::warn!(kind = kind.name, object = name, "{problem}");
            }
        }
        Ok(())
    }
}
