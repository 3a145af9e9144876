//! A PV, trimmed to what decisions read.

use std::mem::take;

use common::{
    cluster::{
        claim_ref::ClaimRef,
        kind::{self, Key, Target, VOLUME},
        object::{self, Annotations, Object, Trimmed},
    },
    values::{
        labels::{Labels, Map},
        quantity::{Size, Storage},
        text,
    },
};
use serde::{Deserialize, Serialize};

use super::{
    claim::Modes,
    export::{Csi, Source},
    names,
};
use crate::moves::model::{
    arrival::{Arrival, Moved},
    other_volume::OtherVolume,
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
    /// In seconds since 1970. For a PV that was moved, this and `since` are those of the original object.
    pub created: i64,
    /// When the phase last changed.
    pub since: Option<i64>,
    /// Set if a move has created this PV again.
    pub arrival: Option<Box<Arrival>>,
    /// Only for our PVs and reclaimable ones. Only a move writes to any other.
    pub managed: Option<Box<Managed>>,
    /// For a PV on NFS that is not [`Volume::ours`].
    pub other: Option<Box<OtherVolume>>,
    /// Its finalizers beside the one that Kubernetes gives every PV. Known only while it is deleted.
    pub finalizers: Box<[String]>,
    /// Whether its `reclaimable` annotation is neither true nor false.
    pub has_malformed_mark: bool,
}

/// The `claimRef`. Without a UID it reserves the PV for any claim of that name.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Owner {
    pub claim: Key,
    pub uid: Box<str>,
}

impl Owner {
    pub fn namespace(&self) -> &str {
        kind::split(&self.claim).0.unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct Managed {
    /// Set if the PV is ours.
    pub source: Option<Source>,
    pub reclaimable: bool,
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
    /// [`Applied`] as JSON, which takes less memory than the parsed value.
    applied: Option<Box<str>>,
    pub previous: Option<Box<Previous>>,
    pub attributes_class: Option<Box<str>>,
}

/// The annotation `pvkit.dev/applied`: what the claim's annotations said when they last reached the PV. If claim and PV
/// differ, either the tenant has edited the claim or an administrator the PV. Only a claim that differs from this
/// record was edited, so an administrator's change is not overwritten.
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
    /// A class gave the options. No claim changes them, also while that class is being created again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_class: bool,
    /// A move gave the PV another export than the claim named.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redirected: bool,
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
}

/// Only these fields are parsed. The whole spec has one for every kind of storage, and is costly.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    nfs: Option<Source>,
    csi: Option<Csi>,
    claim_ref: Option<ClaimRef>,
    capacity: Storage,
    access_modes: Option<Vec<String>>,
    mount_options: Vec<String>,
    volume_mode: String,
    storage_class_name: Box<str>,
    persistent_volume_reclaim_policy: String,
    volume_attributes_class_name: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    last_phase_transition_time: Option<String>,
}

/// An annotation without surrounding white space, unless that leaves nothing.
fn value(annotations: &Annotations, name: &str) -> Option<Box<str>> {
    annotations.get(name).map(str::trim).filter(|value| !value.is_empty()).map(Box::from)
}

impl Managed {
    /// `None` for a PV that is neither ours nor reclaimable. Takes what it keeps out of `spec`.
    fn new(object: &Object, annotations: &Annotations, spec: &mut Spec) -> Trimmed<Self> {
        let is_set = |name| annotations.get(name).and_then(text::boolean) == Some(true);
        let (source, reclaimable) = (spec.nfs.take_if(|_| is_set(names::ENABLED)), is_set(names::RECLAIMABLE));
        if source.is_none() && !reclaimable {
            return Ok(None);
        }
        Ok(Some(Self {
            source,
            reclaimable,
            class: value(annotations, names::BETA_CLASS).unwrap_or_else(|| take(&mut spec.storage_class_name)),
            capacity: take(&mut spec.capacity).storage,
            modes: Modes::new(spec.access_modes.take()),
            block: spec.volume_mode == "Block",
            labels: if reclaimable { object.labels()? } else { Labels::default() },
            options: take(&mut spec.mount_options).into(),
            tenant: value(annotations, names::TENANT),
            hand_over: value(annotations, names::HAND_OVER),
            retain_for: value(annotations, names::RETAIN_FOR),
            applied: value(annotations, names::APPLIED),
            previous: annotations.get(names::PREVIOUS).and_then(|json| serde_json::from_str(json).ok()),
            attributes_class: spec.volume_attributes_class_name.take().filter(|name| !name.is_empty()),
        }))
    }
}

impl Volume {
    pub fn trim(object: &Object) -> Trimmed<Self> {
        let (mut spec, status): (Spec, Status) = (object.spec()?, object.status()?);
        let annotations = object.annotations(|name| {
            name.starts_with("pvkit.dev/")
                || [names::ENABLED, names::BETA_CLASS].contains(&name)
                || OtherVolume::reads_annotation(name)
        })?;
        let managed = Managed::new(object, &annotations, &mut spec)?.map(Box::new);
        let reclaimable =
            managed.as_ref().filter(|managed| managed.reclaimable).and_then(|managed| managed.source.clone());
        let other = spec.nfs.or(reclaimable).or_else(|| Source::of_csi(&spec.csi?.volume_attributes));
        let other = other.map(|source| Box::new(OtherVolume::new(source, object, &annotations)));
        let mut finalizers = if object.is_deleting() { object.finalizers()? } else { Vec::new() };
        finalizers.retain(|name| name != names::PROTECTION);
        let owner = spec.claim_ref.map(|ClaimRef { key, uid }| Owner { claim: key, uid });
        let moved = annotations.get(names::MOVED).and_then(|json| serde_json::from_str::<Moved>(json).ok());
        let has_same_claim = moved.as_ref().is_some_and(|moved| *moved.claim == *owner.as_ref().map_or("", |o| &o.uid));
        let released = moved.as_ref().filter(|_| has_same_claim).and_then(|moved| moved.released);
        Ok(Some(Self {
            name: object.key(),
            uid: object.uid().into(),
            version: object.version(),
            deleting: object.is_deleting(),
            phase: match status.phase.as_str() {
                "Bound" => Phase::Bound,
                "Released" | "Failed" => Phase::Released,
                // Kubernetes takes a moment to find that the new object of a Released PV is Released as well.
                "Pending" if released.is_some() => Phase::Released,
                _ => Phase::Free,
            },
            policy: match spec.persistent_volume_reclaim_policy.as_str() {
                "Delete" => ReclaimPolicy::Delete,
                "Recycle" => ReclaimPolicy::Recycle,
                _ => ReclaimPolicy::Retain,
            },
            owner,
            created: moved.as_ref().map_or(object.created(), |moved| moved.created),
            since: released.or_else(|| status.last_phase_transition_time.as_deref().and_then(object::seconds)),
            arrival: moved.map(|moved| Box::new(Arrival::new(moved, object.created(), has_same_claim, &annotations))),
            managed,
            other,
            finalizers: finalizers.into(),
            has_malformed_mark: annotations.get(names::RECLAIMABLE).is_some_and(|mark| text::boolean(mark).is_none()),
        }))
    }

    pub fn target(&self) -> Target {
        Target { kind: VOLUME, key: self.name.clone(), uid: self.uid.clone(), version: self.version }
    }

    /// The export of a PV that this service may edit and delete. Marking a PV reclaimable takes it from the service.
    pub fn ours(&self) -> Option<&Source> {
        self.managed.as_ref().filter(|managed| !managed.reclaimable)?.source.as_ref()
    }

    /// The export that it mounts, whoever made it.
    pub fn source(&self) -> Option<&Source> {
        self.ours().or(self.other.as_ref().map(|other| &other.source))
    }

    /// Whether it is being deleted, and the garbage collector has yet to set free what it owns.
    pub fn is_orphaning(&self) -> bool {
        self.finalizers.iter().any(|name| name == names::ORPHAN)
    }

    /// The last second in which a pod that got its node may have mounted an earlier PV of this name. Times have whole
    /// seconds. If a move made this PV, one restart too many is the safe mistake in a tie. For any other, a tie is a new
    /// claim and its first pod.
    pub fn replaced_at(&self) -> i64 {
        self.arrival.as_ref().map_or(self.created - 1, |arrival| arrival.last.at)
    }

    /// The namespace whose limit this PV counts against.
    pub fn released_from(&self) -> Option<&str> {
        self.owner.as_ref().filter(|_| self.ours().is_some() && self.phase == Phase::Released).map(Owner::namespace)
    }
}
