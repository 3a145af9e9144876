//! Decides the one next write for a claim (PVC) or a PV. It sees no client and no clock.
//!
//! A claim without a PV is planned in `provision.rs` and `reclaim.rs`, one with a PV in `bound.rs`, and a PV whose
//! claim is gone in `release.rs`.

mod access;
mod bound;
mod check;
mod dependencies;
mod mistakes;
mod origin;
mod provision;
mod reclaim;
mod release;
mod sharing;
pub mod suggest;
#[cfg(test)]
pub mod tests;
mod volume_settings;
pub mod write;

use std::time::Duration;

use clap::{Args, ValueEnum};
use common::{
    cluster::{events::Note, kind::Target, object::Unreadable},
    values::text,
};

use self::write::{ClaimChange, NewVolume, Write};
use crate::{
    model::{
        annotations::LONGEST_TEXT,
        claim::{Claim, Phase},
        class::Offer,
        names,
        namespace::Namespace,
        policy::Grant,
        problem::{self, Reason},
        request,
        volume::{Managed, Volume},
    },
    moves::model::routes::Routes,
    state::State,
};

#[derive(Args, Clone, Copy, Debug)]
pub struct Limits {
    /// When a PVC needs a grant from an NfsExportPolicy
    #[arg(long, value_name = "MODE", default_value = "require", ignore_case = true)]
    pub policy: PolicyMode,
    /// A namespace with this many Released PVs gets no further Retain PV
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    pub max_released_per_namespace: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum PolicyMode {
    /// Always
    Require,
    /// Once any policy exists
    Auto,
    /// Never, but warn on every claim that has none
    Audit,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub write: Option<Write>,
    /// A write's precondition covers only the object that it changes. The cache may be stale about the others that
    /// the decision used, and show a grant that was just withdrawn or miss a claim that was just created. If this is
    /// set, the objects that `dependencies.rs` names are read from the API server, and the plan is made again, before the write.
    pub needs_live_read: bool,
    /// Published on the claim and on the PV, once the write, if there is one, has landed.
    pub claim_notes: Vec<Note>,
    pub volume_notes: Vec<Note>,
    /// All that is wrong with the claim, new or not.
    pub problems: Vec<Note>,
    /// When to plan again even if nothing changes.
    pub again: Option<Duration>,
    /// The claim and the PV that the plan is about.
    pub claim: Option<Target>,
    pub volume: Option<Target>,
}

impl Plan {
    fn of(write: Write) -> Self {
        Self { write: Some(write), ..Self::default() }
    }

    fn after_live_read(write: Write) -> Self {
        Self { needs_live_read: true, ..Self::of(write) }
    }

    /// Each Event, with the object that it is about.
    pub fn events(&self) -> impl Iterator<Item = (&Target, &Note)> {
        let on_claim = self.claim.iter().cycle().zip(&self.claim_notes);
        on_claim.chain(self.volume.iter().cycle().zip(&self.volume_notes))
    }

    fn with_events(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.claim_notes.extend(notes);
        self
    }

    /// Makes the claim's annotation list exactly `problems`, with one Event for each that is new. The `other`
    /// annotation goes into the same write.
    fn report(claim: &Claim, problems: Vec<Note>, other: Option<(&'static str, Option<String>)>) -> Self {
        let lines: Vec<_> = problems.iter().map(problem::line).collect();
        let mut annotations =
            vec![(names::PROBLEM, (!lines.is_empty()).then(|| text::shorten(&lines.join("\n"), LONGEST_TEXT)))];
        annotations.extend(other);
        let known = claim.annotation(names::PROBLEM).unwrap_or_default();
        let new = problems.iter().filter(|problem| !known.lines().any(|line| line == problem::line(problem)));
        let plan = Self::annotate(claim, annotations).with_events(new.cloned());
        Self { problems, ..plan }
    }

    /// Sets annotations on the claim, unless it has them or has no room for them. `None` removes one.
    fn annotate(claim: &Claim, mut annotations: Vec<(&'static str, Option<String>)>) -> Self {
        annotations.retain(|(name, value)| claim.annotation(name) != value.as_deref());
        let size = |name: &str, value: Option<&str>| value.map_or(0, |value| name.len() + value.len());
        let needed: usize = annotations.iter().map(|(name, value)| size(name, value.as_deref())).sum();
        let freed: usize = annotations.iter().map(|(name, _)| size(name, claim.annotation(name))).sum();
        if annotations.is_empty() || needed > claim.annotation_space + freed {
            return Self::default();
        }
        Self::of(Write::UpdateClaim(claim.target(), ClaimChange::Annotate(annotations)))
    }
}

const REFUSED: &str = " was refused by the API server:";

/// The part of a message that identifies the problem. An admission policy may word its refusal differently each time,
/// and every retry would then write a new annotation and Event. So the API server's own words are left out.
pub fn topic(problem: &Note) -> &str {
    let end = problem.message.find(REFUSED).map_or(problem.message.len(), |start| start + REFUSED.len());
    &problem.message[..end]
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
    /// What its class offers, or that class's mistake. `None` if the claim's annotations name its export.
    class: Option<&'a Result<Offer, String>>,
}

/// A PV that this service or the Go provisioner made ("ours"), or that an administrator marked as reclaimable.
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

impl<'a> Planner<'a> {
    fn for_claim(self, claim: &'a Claim) -> Option<ClaimPlanner<'a>> {
        let namespace = self.state.namespaces.get(claim.namespace())?;
        Some(ClaimPlanner { planner: self, claim, namespace, class: self.state.offer_to(claim) })
    }

    pub fn plan_claim(self, key: &str) -> Plan {
        let Some(claim) = self.state.claims.get(key) else { return Plan::default() };
        if let Some(cause) = self.state.namespaces.unreadable(claim.namespace()) {
            return self.plan_unreadable_namespace(claim, cause);
        }
        let Some(for_claim) = self.for_claim(claim) else { return Plan::default() };
        if for_claim.depends_on_unreadable() || self.state.waits_for_move(claim) {
            return Plan::default();
        }
        let mut plan = match for_claim.own_volume() {
            Some(volume) if claim.phase == Phase::Bound && claim.volume.is_some() => for_claim.reconcile_bound(volume),
            Some(volume) => for_claim.wake(volume),
            None if claim.deleting => Plan::default(),
            None => for_claim.find_volume(),
        };
        if let (Some(Write::UpdateClaim(..)), Some(wait)) = (&plan.write, for_claim.wait_for_kubernetes()) {
            return Plan { again: Some(wait), ..Plan::default() };
        }
        // The claim names a PV that the cache lacks, or does not show as this claim's. The PV watch may just be
        // behind, and we would warn about a claim that is fine. So the PV is read live first.
        plan.needs_live_read |= plan.write.is_some() && claim.volume.is_some() && for_claim.own_volume().is_none();
        plan.claim = Some(claim.target());
        if let Some(Write::UpdateVolume(volume, _)) = &plan.write {
            plan.volume = Some(volume.clone());
        }
        plan
    }

    /// Whether the claim is bound to an export that its namespace may no longer have.
    pub fn has_lost_grant(self, key: &str) -> bool {
        let claim = self.state.claims.get(key).filter(|claim| claim.phase == Phase::Bound);
        let for_claim = claim.and_then(|claim| self.for_claim(claim));
        for_claim.and_then(|for_claim| for_claim.missing_grant(for_claim.own_volume()?.ours()?)).is_some()
    }

    /// Whether a claim is checked against the policies at all.
    fn policies_count(self) -> bool {
        self.limits.policy != PolicyMode::Auto || self.state.policies.iter().next().is_some()
    }

    /// Why any tenant may claim any export that the nodes can reach, if that is so.
    pub fn why_unprotected(self) -> Option<String> {
        if self.limits.policy == PolicyMode::Audit {
            return Some("--policy=audit refuses no claim".into());
        }
        if !self.policies_count() {
            return Some("--policy=auto is set, and no NfsExportPolicy exists".into());
        }
        let mut policies = self.state.policies.iter();
        let (name, _) = policies.find(|(_, policy)| policy.grant.as_ref().is_ok_and(Grant::is_open))?;
        Some(format!("the NfsExportPolicy {name} grants every server to every namespace"))
    }

    fn plan_unreadable_namespace(self, claim: &Claim, cause: &Unreadable) -> Plan {
        let asks_for_export = request::is_enabled(claim) != Ok(false) || self.state.offer_to(claim).is_some();
        if claim.phase == Phase::Bound || !asks_for_export {
            return Plan::default();
        }
        let problem = Reason::CreatePVFailed.because(format!("The namespace must be corrected first: its {cause}."));
        Plan { claim: Some(claim.target()), ..Plan::report(claim, vec![problem], None) }
    }

    /// Tells the tenant that the API server refused the PV, unless the claim has changed since it was planned.
    pub fn plan_refusal(self, planned: &Target, volume: &NewVolume, cause: &str) -> Plan {
        let Some(claim) = self.state.claims.get(&planned.key).filter(|claim| claim.version == planned.version) else {
            return Plan::default();
        };
        let export = text::shorten(&volume.export.location(), 200);
        let problem = Reason::CreatePVFailed.because(format!("The PV for {export}{REFUSED} {cause}"));
        if claim.annotation(names::PROBLEM).is_some_and(|known| known.contains(topic(&problem))) {
            return Plan { claim: Some(claim.target()), problems: vec![problem], ..Plan::default() };
        }
        Plan { claim: Some(claim.target()), ..Plan::report(claim, vec![problem], None) }
    }

    /// Announces that Kubernetes has filled in the name of our PV. The Go provisioner did that itself.
    pub fn announcement(self, key: &str) -> Option<(Target, Note)> {
        let claim = self.state.claims.get(key)?;
        let volume = self.state.volumes.get(claim.volume.as_ref()?)?;
        let is_own = volume.owner.as_ref()?.uid == claim.uid && volume.managed.as_ref()?.source.is_some();
        let note = Note::normal("VolumeNameUpdated", format!("volumeName is now {}.", volume.name));
        is_own.then(|| (claim.target(), note))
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

    /// Kubernetes writes the provisioner's name on a new claim of any class. If our refusal lands first, that write
    /// fails, and the tenant gets a Warning "Error saving claim" that leads nowhere. So ours waits for it, but not for
    /// long, as it never comes if the class does not exist or waits for a pod.
    fn wait_for_kubernetes(self) -> Option<Duration> {
        const PATIENCE: Duration = Duration::from_secs(5);
        let age = Duration::from_secs(self.planner.now.abs_diff(self.claim.creation_order.0));
        (self.claim.awaits_provisioner && age < PATIENCE && !self.waits_for_consumer())
            .then(|| PATIENCE.saturating_sub(age))
    }

    fn routes(self) -> &'a Routes {
        &self.planner.state.moves.routes
    }

    fn report(self, problems: impl IntoIterator<Item = Note>) -> Plan {
        Plan::report(self.claim, problems.into_iter().collect(), None)
    }
}
