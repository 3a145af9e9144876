//! A PV, trimmed to what decisions read.

use std::collections::BTreeMap;

use common::{
    cluster::{
        claim_ref::ClaimRef,
        kind::{Key, Target, VOLUME},
        object::{Object, Trimmed},
    },
    values::{
        labels::{Labels, Map},
        text,
    },
};
use serde::{Deserialize, Serialize};

use super::{
    disk::Disk,
    fields::Writer,
    filter::Filter,
    names::{BOUND_BY_CONTROLLER, MARKER, OPT_OUT, PROVISIONED_BY, RESERVED_FOR},
    owners::Owners,
    reservation::{self, RESERVATION},
    spec::Spec,
};

/// What people chose for each label key: a value, or `None` if they removed a label that a rule or the provisioner
/// gives. An opt-out and a reservation are entries too, under `OPT_OUT` and `RESERVATION`.
pub type Choices = BTreeMap<String, Option<String>>;

/// The annotation `pvkit.dev/applied-labels`. It is written in the same patch as the labels, so even after a crash it
/// tells what the keeper last set on this PV.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Marker {
    /// The PV's UID. A backup tool copies annotations to a new PV, and the UID then no longer matches. Empty if the
    /// admission webhook wrote the marker, as a PV has no UID yet at that point.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The UID of the record that `kept` came from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub record: String,
    /// The record's `seen.version` when this was written. If the record's is higher now, `seen` was written later and
    /// replaces `kept` as the base of the merge.
    pub after: u64,
    /// The record's choices that were applied to the PV.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kept: Choices,
    /// The labels that rules gave to the PV.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rules: Map,
    /// For each key of `rules`, the rule that gave it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: Map,
    /// The provisioner's own labels, also those that are overridden or removed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub provided: Map,
    /// The `namespace/name` in the PV's `claimRef`, if the keeper put it there. The keeper never changes a `claimRef`
    /// that somebody else set.
    #[serde(rename = "claimRef", skip_serializing_if = "String::is_empty")]
    pub claim_ref: String,
    /// The write that wakes the scheduler has yet to be made. See `plan/wake.rs`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wake: bool,
}

impl Marker {
    /// Whether replacing one marker with the other is not worth a write. `uid`, `after` and `wake` do not count.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        (&self.kept, &self.rules, &self.sources, &self.provided)
            == (&other.kept, &other.rules, &other.sources, &other.provided)
            && self.claim_ref == other.claim_ref
            && (self.kept.is_empty() || self.record == other.record)
    }
}

/// What a PV's opt-out annotation says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    Yes,
    No,
    Malformed,
}

impl Keep {
    fn new(value: &str) -> Self {
        text::boolean(value).map_or(Self::Malformed, |keep| if keep { Self::Yes } else { Self::No })
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
pub enum Phase {
    Pending,
    Bound,
    Released,
    /// Available or Failed.
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are facts about the PV that do not depend on each other")]
pub struct Volume {
    pub name: Key,
    pub uid: Box<str>,
    pub version: u64,
    pub created: i64,
    pub deleting: bool,
    pub phase: Phase,
    /// Any other PV is cached only to know which PVC has it or could get it, and has no `disk`.
    pub is_local: bool,
    /// `None` if the affinity names no host.
    pub disk: Option<Disk>,
    pub class: Box<str>,
    pub labels: Labels,
    pub owners: Owners,
    /// It was provisioned for one claim, whose UID is in its path. No later PV will have that path.
    pub is_single_use: bool,
    /// Its reclaim policy is Retain.
    pub is_retained: bool,
    pub claim: Option<ClaimRef>,
    /// The key of the PVC that `pvkit.dev/reserved-for` names, or what is wrong with that annotation.
    pub reserved_for: Option<Result<Box<str>, String>>,
    pub has_annotations: bool,
    pub keep_annotation: Option<Keep>,
    /// The marker annotation, unparsed: the JSON takes less memory than a [`Marker`].
    pub marker_text: Option<Box<str>>,
    /// `managedFields` names a manager for the marker. It names none for what a mutating webhook added.
    pub marker_is_owned: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Phase,
}

impl Volume {
    pub fn trim(object: &Object, filter: &Filter) -> Trimmed<Self> {
        let spec: Spec = object.spec()?;
        let any = Self {
            name: object.key(),
            uid: object.uid().into(),
            version: object.version(),
            created: object.created(),
            deleting: object.is_deleting(),
            phase: object.status::<Status>().unwrap_or_default().phase,
            class: spec.storage_class_name.as_deref().unwrap_or_default().into(),
            claim: spec.claim_ref.clone(),
            ..Self::default()
        };
        let Some(local) = &spec.local else {
            // Selectors matter only while no PVC has the PV.
            let labels = if any.is_taken() { Labels::default() } else { object.labels().unwrap_or_default() };
            return Ok(Some(Self { labels, ..any }));
        };
        let (labels, fields): (_, Vec<Writer>) = (object.labels()?, object.managed_fields()?);
        let annotations = object
            .annotations(|name| [MARKER, OPT_OUT, RESERVED_FOR, PROVISIONED_BY, BOUND_BY_CONTROLLER].contains(&name))?;
        let claim_uid = spec.claim_ref.as_ref().map(|claim| &*claim.uid).filter(|uid| !uid.is_empty());
        // A label counts as an application's only if the PV has had a PVC. An administrator can clear the `claimRef`
        // and leave those labels, which would then be kept as the administrator's. `bound-by-controller` still shows
        // that there was a PVC. Kubernetes does not put it on a reserved PV, so `reserved-for` counts as well.
        let was_claimed = claim_uid.is_some()
            || [BOUND_BY_CONTROLLER, RESERVED_FOR].iter().any(|name| annotations.get(name).is_some());
        Ok(Some(Self {
            is_local: true,
            is_retained: spec.persistent_volume_reclaim_policy.as_deref() == Some("Retain"),
            disk: spec.hosts().map(|hosts| Disk::new(&hosts, &local.path)),
            is_single_use: annotations.get(PROVISIONED_BY).is_some()
                && claim_uid.is_some_and(|uid| local.path.contains(uid)),
            reserved_for: annotations.get(RESERVED_FOR).map(|claim| reservation::check(claim).map(|()| claim.into())),
            owners: Owners::new(&labels, &fields, was_claimed, filter),
            labels,
            has_annotations: !annotations.is_empty(),
            keep_annotation: annotations.get(OPT_OUT).map(Keep::new),
            marker_text: annotations.get(MARKER).map(Box::from),
            marker_is_owned: fields.iter().any(|writer| writer.set_annotation(MARKER)),
            ..any
        }))
    }

    pub fn target(&self) -> Target {
        Target { kind: VOLUME, key: self.name.clone(), uid: self.uid.clone(), version: self.version }
    }

    pub fn marker(&self) -> Option<Marker> {
        serde_json::from_str(self.marker_text.as_deref()?).ok()
    }

    pub fn has_damaged_marker(&self) -> bool {
        self.marker_text.is_some() && self.marker().is_none()
    }

    /// The PVC that `pvkit.dev/reserved-for` names, if the annotation is valid.
    pub fn reservation(&self) -> Option<&str> {
        self.reserved_for.as_ref()?.as_deref().ok()
    }

    /// The PVC that has this PV although it is reserved for `wanted`. A `claimRef` that the keeper set, and that
    /// Kubernetes has not bound yet, does not count: the keeper is about to change it.
    pub fn blocker_of(&self, wanted: &str) -> Option<&str> {
        let claim = self.claim.as_ref().filter(|claim| *claim.key != *wanted && !self.deleting)?;
        let is_ours = || self.marker().is_some_and(|marker| *marker.claim_ref == *claim.key);
        (self.is_taken() || !is_ours()).then_some(&claim.key)
    }

    pub fn has_malformed_reservation(&self) -> bool {
        matches!(self.reserved_for, Some(Err(_)))
    }

    /// Whether the PV has this label or, for `RESERVATION`, the annotation.
    pub fn has_value_for(&self, key: &str) -> bool {
        if key == RESERVATION { self.reserved_for.is_some() } else { self.labels.get(key).is_some() }
    }

    /// Whether it is bound or Released, or about to be bound.
    pub fn is_taken(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| !claim.uid.is_empty())
    }

    /// The PVC in the `claimRef`, if the PV is in this phase.
    pub fn claim_when(&self, phase: Phase) -> Option<&str> {
        self.claim.as_ref().filter(|_| self.phase == phase && self.is_taken()).map(|claim| &*claim.key)
    }

    pub fn has_malformed_opt_out(&self) -> bool {
        [self.keep_annotation, self.labels.get(OPT_OUT).map(Keep::new)].contains(&Some(Keep::Malformed))
    }

    pub fn is_opted_out(&self) -> bool {
        [self.keep_annotation, self.labels.get(OPT_OUT).map(Keep::new)].contains(&Some(Keep::No))
    }

    /// Whether `other` is the same PV, with the same labels, annotations of ours and `claimRef`. Unlike a comparison of
    /// resourceVersions, this ignores a change of phase.
    pub fn is_unchanged_from(&self, other: &Self) -> bool {
        (&self.uid, &self.labels, &self.marker_text, self.keep_annotation, &self.reserved_for)
            == (&other.uid, &other.labels, &other.marker_text, other.keep_annotation, &other.reserved_for)
            && self.claim == other.claim
    }
}
