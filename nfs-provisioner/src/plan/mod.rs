//! Decides the one next write for a claim or a PV. It sees no client and no clock.

mod access;
mod bound;
mod provision;
mod reclaim;
mod release;
mod terms;
#[cfg(test)]
mod tests;

use std::time::Duration;

use clap::{Args, ValueEnum};
use common::cluster::{events::Note, kind::Key};
use serde_json::{Value, json};

use crate::{
    model::{
        claim::{Claim, Phase},
        names, problem,
        volume::{Managed, Volume},
    },
    state::{Namespace, State},
};

#[derive(Args, Clone, Copy, Debug)]
pub struct Limits {
    /// When a claim needs a grant from an NfsExportPolicy
    #[arg(long, value_name = "MODE", default_value = "auto", ignore_case = true)]
    pub policy: PolicyMode,
    /// A namespace with this many Released PVs gets no further Retain PV
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    pub max_released_per_namespace: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum PolicyMode {
    /// Once any policy exists
    Auto,
    /// Always
    Require,
    /// Never, but warn on every claim that has none
    Audit,
}

#[derive(Debug, PartialEq)]
pub enum Write {
    CreateVolume(Value),
    /// A merge patch that holds the PV's resourceVersion.
    PatchVolume(Key, Value),
    DeleteVolume {
        name: Key,
        uid: Box<str>,
        version: u64,
    },
    /// A merge patch that holds the claim's resourceVersion.
    PatchClaim(Value),
    PatchClaimStatus(Value),
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub write: Option<Write>,
    /// The write must wait until a live look has confirmed what it rests on.
    pub needs_look: bool,
    /// Published once the write has landed: on the claim, and on the PV.
    pub claim_notes: Vec<Note>,
    pub volume_notes: Vec<Note>,
    /// When to plan again even if nothing changes.
    pub again: Option<Duration>,
}

impl Plan {
    fn of(write: Write) -> Self {
        Self { write: Some(write), ..Self::default() }
    }

    fn after_a_look(write: Write) -> Self {
        Self { needs_look: true, ..Self::of(write) }
    }

    fn telling(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.claim_notes.extend(notes);
        self
    }

    /// Makes the claim's annotation list exactly `problems`, with one Event for each that is new. The `other`
    /// annotation goes into the same write.
    pub fn report(claim: &Claim, mut problems: Vec<Note>, other: Option<(&str, Option<String>)>) -> Self {
        let lines: Vec<_> = problems.iter().map(problem::line).collect();
        let listed = (names::PROBLEM, Some(lines.join("\n")).filter(|text| !text.is_empty()));
        let known = claim.annotation(names::PROBLEM).unwrap_or_default();
        problems.retain(|new| !known.lines().any(|line| line == problem::line(new)));
        Self::annotate(claim, [listed].into_iter().chain(other)).telling(problems)
    }

    /// Sets annotations on the claim, unless it has them. `None` removes one.
    fn annotate<'a>(claim: &Claim, wanted: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Self {
        let changes = wanted.into_iter().filter(|(name, value)| claim.annotation(name) != value.as_deref());
        let changes: serde_json::Map<_, _> = changes.map(|(name, value)| (name.to_owned(), json!(value))).collect();
        if changes.is_empty() {
            return Self::default();
        }
        let metadata = json!({"resourceVersion": claim.version.to_string(), "annotations": changes});
        Self::of(Write::PatchClaim(json!({"metadata": metadata})))
    }
}

fn patch(volume: &Volume, annotations: Value, spec: Value) -> Write {
    let mut patch = json!({"metadata": {"resourceVersion": volume.version.to_string()}});
    patch["metadata"]["annotations"] = annotations;
    patch["spec"] = spec;
    Write::PatchVolume(volume.name.clone(), patch)
}

/// Everything that a decision may read.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub state: &'a State,
    pub limits: Limits,
    /// In seconds since 1970.
    pub now: i64,
}

/// Plans for one claim.
#[derive(Clone, Copy)]
struct ClaimPlanner<'a> {
    planner: Planner<'a>,
    claim: &'a Claim,
    namespace: &'a Namespace,
}

/// A PV that is ours or reclaimable.
#[derive(Clone, Copy)]
struct ManagedVolume<'a> {
    volume: &'a Volume,
    managed: &'a Managed,
}

impl<'a> ManagedVolume<'a> {
    fn new(volume: &'a Volume) -> Option<Self> {
        Some(Self { volume, managed: volume.managed.as_deref()? })
    }
}

impl Planner<'_> {
    pub fn plan_claim(self, key: &str) -> Plan {
        let Some(claim) = self.state.claims.get(key) else { return Plan::default() };
        let Some(namespace) = self.state.namespaces.get(claim.namespace()) else { return Plan::default() };
        let for_claim = ClaimPlanner { planner: self, claim, namespace };
        let mut plan = match for_claim.own_volume() {
            Some(volume) if claim.phase == Phase::Bound && claim.volume.is_some() => for_claim.tend(volume),
            Some(volume) => for_claim.wake(volume),
            None if claim.deleting => Plan::default(),
            None => for_claim.find_volume(),
        };
        // The cache may lack the named PV, or not show yet that it is this claim's.
        plan.needs_look |= plan.write.is_some() && claim.volume.is_some() && for_claim.own_volume().is_none();
        plan
    }

    /// Announces that Kubernetes has filled in the name of our PV.
    pub fn named(self, claim: &Claim) -> Option<Note> {
        let volume = self.state.volumes.get(claim.volume.as_ref()?)?;
        let is_own = volume.owner.as_ref().is_some_and(|owner| owner.uid == claim.uid);
        (is_own && volume.managed.as_ref()?.source.is_some())
            .then(|| Note::normal("VolumeNameUpdated", format!("volumeName is now {}.", volume.name)))
    }
}

impl<'a> ClaimPlanner<'a> {
    /// The PV that is reserved for this very claim, by UID, and that the claim can bind or has bound.
    fn own_volume(self) -> Option<&'a Volume> {
        let claim = self.claim;
        self.planner.state.volumes_of(&claim.key).find(|volume| {
            volume.owner.as_ref().is_some_and(|owner| owner.uid == claim.uid)
                && claim.volume.as_ref().is_none_or(|name| *name == volume.name)
        })
    }

    fn report(self, problems: impl IntoIterator<Item = Note>) -> Plan {
        Plan::report(self.claim, problems.into_iter().collect(), None)
    }
}
