//! A PV, trimmed to what decisions read.

use std::collections::BTreeMap;

use common::{
    cluster::{
        cache::{self},
        kind::{Key, Target, VOLUME},
        lean::Lean,
    },
    values::{
        labels::{Labels, Map},
        quantity::Size,
        text,
    },
};
use k8s_openapi::{
    api::core::v1::{NFSVolumeSource, ObjectReference, PersistentVolumeStatus},
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, Serialize};

use crate::model::{
    claim::Modes,
    export::{Export, Path, Server},
    names,
    problem::Flaw,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum ReclaimPolicy {
    Retain,
    Delete,
    Recycle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Free,
    Bound,
    /// Also Failed, which is where the Go provisioner's Delete volumes end.
    Released,
}

#[derive(Debug)]
pub struct Volume {
    pub name: Key,
    pub uid: Box<str>,
    pub version: u64,
    pub deleting: bool,
    pub phase: Phase,
    pub policy: ReclaimPolicy,
    pub owner: Option<Owner>,
    /// Only for our PVs and reclaimable ones. No other is ever written to.
    pub managed: Option<Box<Managed>>,
}

/// The `claimRef`. Without a UID it reserves the PV for any claim of that name.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Owner {
    pub claim: Key,
    pub uid: Box<str>,
}

impl Owner {
    pub fn namespace(&self) -> &str {
        common::cluster::kind::split(&self.claim).0.unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct Managed {
    /// Set if the PV is ours.
    pub source: Option<Source>,
    pub reclaimable: bool,
    pub created: i64,
    /// When the phase last changed, in whole seconds since 1970.
    pub since: Option<i64>,
    pub class: Box<str>,
    pub capacity: Size,
    pub modes: Modes,
    pub block: bool,
    pub labels: Labels,
    pub options: Box<[String]>,
    /// The UID of the owner's namespace.
    pub tenant: Option<Box<str>>,
    pub hand_over: Option<Box<str>>,
    pub retain_for: Option<Box<str>>,
    /// JSON, which is smaller than what it holds.
    applied: Option<Box<str>>,
    pub previous: Option<Box<Previous>>,
}

/// `spec.nfs` as it was written.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub server: Box<str>,
    pub path: Box<str>,
    pub read_only: bool,
}

impl Source {
    pub fn export(&self) -> Result<Export, Flaw> {
        Ok(Export { server: Server::parse(&self.server)?, path: Path::parse(&self.path)?, read_only: self.read_only })
    }
}

/// What the claim's annotations said when they last reached the PV. It tells an edit of the claim from a change
/// that an administrator made on the PV.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Applied {
    /// The claim's UID.
    pub claim: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reclaim_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount_options: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hand_over_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retain_for: Option<String>,
    /// The options that policies added, which no edit removes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policy_options: Vec<String>,
}

/// Kept from a swap of the `claimRef` until the new claim is bound, so that the swap can be undone.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Previous {
    pub owner: Owner,
    pub mount_options: Vec<String>,
    pub annotations: Map,
    pub swapped_at: i64,
}

impl Managed {
    pub fn applied(&self) -> Applied {
        self.applied.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// The annotations that belong to the present owner.
    pub fn tenancy(&self) -> Map {
        let values = [&self.tenant, &self.hand_over, &self.retain_for, &self.applied];
        let present = |(name, value): (&str, &Option<Box<str>>)| Some((name.into(), value.as_deref()?.into()));
        names::TENANCY.into_iter().zip(values).filter_map(present).collect()
    }

    /// The source of a PV that this service may edit and delete. Marking one reclaimable takes it over.
    pub fn ours(&self) -> Option<&Source> {
        self.source.as_ref().filter(|_| !self.reclaimable)
    }
}

pub type VolumeObject = Lean<Spec, PersistentVolumeStatus>;

/// The whole spec has room for every kind of storage, and is costly to parse and to move.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    nfs: Option<NFSVolumeSource>,
    claim_ref: Option<ObjectReference>,
    capacity: Option<BTreeMap<String, Quantity>>,
    access_modes: Option<Vec<String>>,
    mount_options: Option<Vec<String>>,
    volume_mode: Option<String>,
    storage_class_name: Option<String>,
    persistent_volume_reclaim_policy: Option<String>,
}

impl From<VolumeObject> for Volume {
    fn from(VolumeObject { mut metadata, spec, status, .. }: VolumeObject) -> Self {
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let mut annotations = metadata.annotations.take().unwrap_or_default();
        let mut take =
            |name: &str| annotations.remove(name).map(|value| Box::<str>::from(value.trim())).filter(|v| !v.is_empty());
        let mut is_set = |name| take(name).and_then(|value| text::boolean(&value)).unwrap_or(false);
        let (enabled, reclaimable) = (is_set(names::ENABLED), is_set(names::RECLAIMABLE));
        let source = spec.nfs.filter(|_| enabled).map(|nfs| Source {
            server: nfs.server.into(),
            path: nfs.path.into(),
            read_only: nfs.read_only.unwrap_or(false),
        });
        let managed = (source.is_some() || reclaimable).then(|| Managed {
            source,
            reclaimable,
            created: cache::created(&metadata),
            since: status.last_phase_transition_time.map(|time| time.0.as_second()),
            class: take(names::BETA_CLASS).or(spec.storage_class_name.map(Box::from)).unwrap_or_default(),
            capacity: Size::of(spec.capacity),
            modes: Modes::new(spec.access_modes),
            block: spec.volume_mode.as_deref() == Some("Block"),
            labels: metadata.labels.take().filter(|_| reclaimable).into(),
            options: spec.mount_options.unwrap_or_default().into(),
            tenant: take(names::TENANT),
            hand_over: take(names::HAND_OVER),
            retain_for: take(names::RETAIN_FOR),
            applied: take(names::APPLIED),
            previous: take(names::PREVIOUS).and_then(|json| serde_json::from_str(&json).ok()),
        });
        Self {
            name: cache::key(&metadata),
            version: cache::version(&metadata),
            deleting: metadata.deletion_timestamp.is_some(),
            uid: metadata.uid.unwrap_or_default().into(),
            phase: match status.phase.as_deref() {
                Some("Bound") => Phase::Bound,
                Some("Released" | "Failed") => Phase::Released,
                _ => Phase::Free,
            },
            policy: match spec.persistent_volume_reclaim_policy.as_deref() {
                Some("Delete") => ReclaimPolicy::Delete,
                Some("Recycle") => ReclaimPolicy::Recycle,
                _ => ReclaimPolicy::Retain,
            },
            owner: spec.claim_ref.map(|claim| Owner {
                claim: format!("{}/{}", claim.namespace.unwrap_or_default(), claim.name.unwrap_or_default()).into(),
                uid: claim.uid.unwrap_or_default().into(),
            }),
            managed: managed.map(Box::new),
        }
    }
}

impl Volume {
    pub fn target(&self) -> Target {
        Target { kind: VOLUME, key: self.name.clone(), uid: self.uid.clone(), version: self.version }
    }

    /// The namespace whose limit this PV counts against.
    pub fn released_from(&self) -> Option<&str> {
        let ours = self.managed.as_ref().is_some_and(|managed| managed.ours().is_some());
        self.owner.as_ref().filter(|_| ours && self.phase == Phase::Released).map(Owner::namespace)
    }
}
