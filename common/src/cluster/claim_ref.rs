//! A PV's `claimRef`: the PVC that has the PV, had it, or that it is reserved for.

use k8s_openapi::api::core::v1::ObjectReference;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kind::{self, CLAIM, Key};
use crate::values::text;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(from = "ObjectReference")]
pub struct ClaimRef {
    pub key: Key,
    /// With a UID, the PV is being bound, is bound, or is Released. Without one, it is only reserved.
    pub uid: Box<str>,
}

impl From<ObjectReference> for ClaimRef {
    fn from(ObjectReference { namespace, name, uid, .. }: ObjectReference) -> Self {
        let [namespace, name, uid] = [namespace, name, uid].map(|part| text::name(&part.unwrap_or_default()));
        Self { key: format!("{namespace}/{name}").into(), uid: uid.into() }
    }
}

/// The `claimRef` that reserves a PV for any PVC with this key.
pub fn by_name(key: &str) -> Value {
    let (namespace, name) = kind::split(key);
    json!({"apiVersion": CLAIM.api_version, "kind": CLAIM.name, "namespace": namespace, "name": name})
}

/// Whether a PVC could have this key.
pub fn is_key(text: &str) -> bool {
    text.split_once('/').is_some_and(|(namespace, name)| text::is_dns_label(namespace) && text::is_dns_subdomain(name))
}
