//! Objects read without their `managedFields`, or with only the part of them that a service asks for.
//!
//! They are costly to read, and a client may put any time and any nesting there. One value that our parser cannot
//! hold would fail a whole list, and so stop a service for everybody.

use std::borrow::Cow;

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaimSpec, PersistentVolumeClaimStatus},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Resource,
    core::{ApiResource, DynamicObject, DynamicResourceScope, ObjectMeta},
};
use serde::{Deserialize, de::IgnoredAny};

use crate::values::labels::Map;

pub type ClaimObject = Lean<PersistentVolumeClaimSpec, PersistentVolumeClaimStatus>;
/// An object of any kind, of which the API server sends only the metadata.
pub type Metadata = Lean<IgnoredAny, IgnoredAny, IgnoredAny, true>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Sent<Spec, Status, Fields>")]
pub struct Lean<Spec, Status, Fields = IgnoredAny, const ONLY_METADATA: bool = false> {
    pub metadata: ObjectMeta,
    pub managed_fields: Option<Fields>,
    pub spec: Option<Spec>,
    pub status: Option<Status>,
}

#[derive(Deserialize)]
struct Sent<Spec, Status, Fields> {
    metadata: Option<SentMetadata<Fields>>,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SentMetadata<Fields> {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    labels: Option<Map>,
    annotations: Option<Map>,
    managed_fields: Option<Fields>,
}

impl<Spec, Status, Fields, const ONLY_METADATA: bool> From<Sent<Spec, Status, Fields>>
    for Lean<Spec, Status, Fields, ONLY_METADATA>
{
    fn from(Sent { mut metadata, spec, status }: Sent<Spec, Status, Fields>) -> Self {
        let managed_fields = metadata.as_mut().and_then(|sent| sent.managed_fields.take());
        let metadata = metadata.map(|sent| ObjectMeta {
            name: sent.name,
            namespace: sent.namespace,
            uid: sent.uid,
            resource_version: sent.resource_version,
            creation_timestamp: sent.creation_timestamp,
            deletion_timestamp: sent.deletion_timestamp,
            labels: sent.labels,
            annotations: sent.annotations,
            ..ObjectMeta::default()
        });
        Self { metadata: metadata.unwrap_or_default(), managed_fields, spec, status }
    }
}

impl<Spec, Status, Fields, const ONLY_METADATA: bool> Resource for Lean<Spec, Status, Fields, ONLY_METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn metadata_api() -> bool {
        ONLY_METADATA
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
