//! A claim and its StorageClass, trimmed to what decisions read.

use common::{
    cluster::{cache, kind::Kind, lean::ClaimObject},
    values::{labels::Labels, text},
};
use k8s_openapi::api::storage::v1::StorageClass;

pub const CLASS: Kind = Kind::new("storage.k8s.io/v1", "StorageClass", "storageclasses");

#[derive(Debug)]
pub struct Claim {
    pub labels: Labels,
    /// `None` if the claim leaves it out.
    pub class: Option<Box<str>>,
    pub block: bool,
    pub read_only: bool,
}

impl From<ClaimObject> for Claim {
    fn from(ClaimObject { metadata, spec, .. }: ClaimObject) -> Self {
        let (spec, mut annotations) = (spec.unwrap_or_default(), metadata.annotations.unwrap_or_default());
        let asked = annotations.get("storage.kubesphere.io/nfs-readonly").and_then(|value| text::boolean(value));
        let modes = spec.access_modes.unwrap_or_default();
        Self {
            labels: metadata.labels.into(),
            class: annotations
                .remove("volume.beta.kubernetes.io/storage-class")
                .or(spec.storage_class_name)
                .map(Box::from),
            block: spec.volume_mode.as_deref() == Some("Block"),
            read_only: asked == Some(true) || (!modes.is_empty() && modes.iter().all(|mode| mode == "ReadOnlyMany")),
        }
    }
}

#[derive(Debug)]
pub struct Class {
    pub labels: Labels,
    pub provisioner: String,
    /// Since when it is a default class, if it is one.
    pub default_since: Option<i64>,
}

impl From<StorageClass> for Class {
    fn from(StorageClass { metadata, provisioner, .. }: StorageClass) -> Self {
        let marks = ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
        let is_default =
            metadata.annotations.iter().flatten().any(|(key, value)| marks.contains(&key.as_str()) && value == "true");
        Self {
            default_since: is_default.then(|| cache::created(&metadata)),
            labels: metadata.labels.into(),
            provisioner,
        }
    }
}
