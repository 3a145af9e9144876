//! Objects that tenants can write, read without their `managedFields`.
//!
//! A client may put any time and any nesting there. One value that our parser cannot hold would fail a whole
//! list, and so stop a service for everybody.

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

use crate::labels::Map;

pub type ClaimObject = Lean<PersistentVolumeClaimSpec, PersistentVolumeClaimStatus, false>;
/// An object of any kind, of which the API server sends only the metadata.
pub type Metadata = Lean<IgnoredAny, IgnoredAny, true>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Lean<Spec, Status, const ONLY_METADATA: bool> {
    #[serde(default, deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub spec: Option<Spec>,
    pub status: Option<Status>,
}

fn metadata<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Read {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        labels: Option<Map>,
        annotations: Option<Map>,
    }
    let Read { name, namespace, uid, resource_version, creation_timestamp, deletion_timestamp, labels, annotations } =
        Option::deserialize(deserializer)?.unwrap_or_default();
    let rest = ObjectMeta::default();
    Ok(ObjectMeta {
        annotations,
        creation_timestamp,
        deletion_timestamp,
        labels,
        name,
        namespace,
        resource_version,
        uid,
        ..rest
    })
}

impl<Spec, Status, const ONLY_METADATA: bool> Resource for Lean<Spec, Status, ONLY_METADATA> {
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
