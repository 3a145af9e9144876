//! The `AdmissionReview` protocol. A review that can be read is always allowed.

use base64::prelude::*;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use crate::{cluster::kind::Kind, values::text};

const API_VERSION: &str = "admission.k8s.io/v1";

/// A service's part in admission: what to add to an object that is being created.
pub trait Mutator: Send + Sync + 'static {
    const KIND: Kind;
    type Object: DeserializeOwned + Send;

    fn mutate(&self, request: Request<Self::Object>) -> impl Future<Output = Mutation> + Send;
}

pub struct Request<T> {
    pub namespace: String,
    pub object: T,
}

#[derive(Debug, Default)]
pub struct Mutation {
    /// JSON patch operations.
    pub patch: Vec<Value>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: String,
    #[serde(borrow)]
    request: Body<'a>,
}

#[derive(Deserialize)]
struct Body<'a> {
    uid: String,
    operation: String,
    kind: Option<Named>,
    namespace: Option<String>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Named {
    kind: String,
}

/// The review's UID, and its request if it creates an object of `kind`.
pub(super) fn read<T: DeserializeOwned>(body: &[u8], kind: Kind) -> Result<(String, Option<Request<T>>), String> {
    let Review { api_version, request } = serde_json::from_slice(body).map_err(|error| error.to_string())?;
    if api_version != API_VERSION {
        return Err(format!("only {API_VERSION} is served"));
    }
    if request.operation != "CREATE" || request.kind.is_some_and(|named| named.kind != kind.name) {
        return Ok((request.uid, None));
    }
    let object = request.object.ok_or("the request has no object")?;
    let object = serde_json::from_str(object.get()).map_err(|error| format!("not a {}: {error}", kind.name))?;
    Ok((request.uid, Some(Request { namespace: request.namespace.unwrap_or_default(), object })))
}

pub(super) fn allow(uid: &str, Mutation { patch, warnings }: Mutation) -> String {
    let mut response = json!({"uid": uid, "allowed": true});
    if !patch.is_empty() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(Value::from(patch).to_string()).into();
    }
    if !warnings.is_empty() {
        response["warnings"] = warnings.iter().map(|warning| text::shorten(warning, 256)).collect();
    }
    json!({"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response}).to_string()
}
