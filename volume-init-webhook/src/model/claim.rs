//! A claim and its StorageClass, trimmed to what decisions read.

use std::collections::HashMap;

pub use common::cluster::kind::STORAGE_CLASS as CLASS;
use common::{
    cluster::object::{LARGEST_CLAIM_SPEC, Object, Trimmed, Unreadable},
    values::{labels::Labels, text},
};
use serde::Deserialize;

const NFS_PROVISIONER: &str = "pvkit.dev/nfs-provisioner";
const NFS_READ_ONLY: &str = "storage.kubesphere.io/nfs-readonly";
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
const IS_DEFAULT: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

#[derive(Clone, Debug)]
pub struct Claim {
    pub labels: Labels,
    /// No label has been set or changed after this time, in seconds since 1970.
    pub labelled_since: i64,
    /// `None` if the claim leaves it out.
    pub class: Option<Box<str>>,
    pub block: bool,
    pub read_only: bool,
    /// Its volume was made for it alone: it is bound to the PV `pvc-<its UID>`, as provisioners name theirs, and has no
    /// access mode but `ReadWriteOnce` and `ReadWriteOncePod`. A class would prove nothing, since people write PVs by
    /// hand with a provisioner's class.
    pub has_own_volume: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    storage_class_name: Option<String>,
    access_modes: Option<Vec<String>>,
    volume_mode: Option<String>,
    volume_name: Option<String>,
}

impl Claim {
    pub fn read(object: &Object) -> Result<Self, Unreadable> {
        let spec: Spec = object.spec_within(LARGEST_CLAIM_SPEC)?;
        let annotations = object.annotations(|name| [NFS_READ_ONLY, BETA_CLASS].contains(&name))?;
        let modes = spec.access_modes.unwrap_or_default();
        let only_reads = !modes.is_empty() && modes.iter().all(|mode| mode == "ReadOnlyMany");
        let class = annotations.get(BETA_CLASS).or(spec.storage_class_name.as_deref());
        let is_once = !modes.is_empty() && modes.iter().all(|mode| mode.starts_with("ReadWriteOnce"));
        Ok(Self {
            labels: object.labels()?,
            labelled_since: object.labelled_since(),
            class: class.map(|class| text::name(class).into()),
            block: spec.volume_mode.as_deref() == Some("Block"),
            has_own_volume: is_once && spec.volume_name == Some(format!("pvc-{}", object.uid())),
            read_only: only_reads || annotations.get(NFS_READ_ONLY).and_then(text::boolean) == Some(true),
        })
    }

    /// Tenants can put any number of labels on their PVCs, and a cache of all PVCs would grow with those. So a PVC with
    /// over 2 KiB of labels is not cached, but read from the API server when a pod needs it.
    pub fn trim(object: &Object) -> Trimmed<Self> {
        Ok(Some(Self::read(object)?).filter(|claim| claim.labels.size() <= 2048))
    }
}

#[derive(Debug)]
pub struct Class {
    pub labels: Labels,
    pub provisioner: String,
    /// It is a class of nfs-provisioner whose PVs are mounted read-only.
    pub read_only: bool,
    /// Its creation time, if it is a default class. Of several defaults, Kubernetes takes the newest.
    pub default_since: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClassFields {
    provisioner: String,
    parameters: HashMap<String, String>,
}

impl Class {
    pub fn read(object: &Object) -> Result<Self, Unreadable> {
        let annotations = object.annotations(|name| IS_DEFAULT.contains(&name))?;
        let is_default = IS_DEFAULT.iter().any(|name| annotations.get(name) == Some("true"));
        let ClassFields { provisioner, parameters } = object.fields()?;
        let read_only = parameters.get("readOnly").and_then(|value| text::boolean(value));
        Ok(Self {
            labels: object.labels()?,
            read_only: provisioner == NFS_PROVISIONER && read_only == Some(true),
            provisioner,
            default_since: is_default.then(|| object.created()),
        })
    }
}
