//! `managedFields`: which client wrote which part of a PV or a record.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

/// One client, and the fields whose present value it set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Writer {
    pub manager: String,
    operation: String,
    #[serde(rename = "fieldsV1")]
    fields: Fields,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:metadata")]
    metadata: Metadata,
    #[serde(rename = "f:spec")]
    spec: Keys,
    #[serde(rename = "f:status")]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    #[serde(rename = "f:labels")]
    labels: Keys,
    #[serde(rename = "f:annotations")]
    annotations: Keys,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(rename = "f:state")]
    state: Option<IgnoredAny>,
    #[serde(rename = "f:seen")]
    seen: Keys,
}

/// Each key has `f:` in front.
#[expect(clippy::zero_sized_map_values, reason = "the JSON is a map, of which only the keys matter")]
#[derive(Clone, Debug, Default, Deserialize)]
struct Keys(BTreeMap<String, IgnoredAny>);

impl Keys {
    fn has(&self, key: &str) -> bool {
        self.0.contains_key(&format!("f:{key}"))
    }
}

impl Writer {
    pub fn set_label(&self, key: &str) -> bool {
        self.fields.metadata.labels.has(key)
    }

    pub fn set_annotation(&self, key: &str) -> bool {
        self.fields.metadata.annotations.has(key)
    }

    /// A PV's source cannot be changed, so whoever set it created the PV.
    pub fn created_the_volume(&self) -> bool {
        self.fields.spec.has("local")
    }

    /// Whether it works as `kubectl apply` does, on the server's side or on its own.
    pub fn applies_a_manifest(&self) -> bool {
        self.operation == "Apply" || self.set_annotation("kubectl.kubernetes.io/last-applied-configuration")
    }

    pub fn set_state(&self) -> bool {
        self.fields.status.state.is_some()
    }

    pub fn set_seen_version(&self) -> bool {
        self.fields.status.seen.has("version")
    }
}
