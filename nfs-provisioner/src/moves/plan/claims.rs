//! What a claim's plan must know about moves before it writes.

use common::cluster::kind::{Key, Kind};

use crate::{
    model::{claim::Claim, export::Export, request},
    moves::model::{copy::COPY, export_move::MOVE},
    plan::Planner,
};

impl Planner<'_> {
    /// What to read from the API server before a write for this claim. A list costs as much as the write itself, and
    /// finished moves are kept for years, so a list is asked for only if it could change the plan.
    pub fn dependencies_on_moves(self, claim: &Claim) -> Vec<(Kind, Key)> {
        let moves = &self.state.moves;
        // A name that looks free may be that of a PV which another replica is moving.
        let mut dependencies: Vec<_> = claim.named().map(|name| (COPY, name.into())).into_iter().collect();
        // The watch of PVs can show that a Released PV is gone before the watch of copies shows why. The claim would
        // then get a new PV in place of its old one.
        if moves.departures != moves.departures_explained && moves.exist() {
            dependencies.push((COPY, Key::default()));
        }
        // A move that was just enabled, reversed or deleted changes where a claim for the old export goes. It also
        // changes whether a claim for the new export inherits a grant, which matters only if it has none of its own.
        let routes = || moves.all.iter().filter_map(|(_, one)| one.route.as_ref().ok());
        let is_affected = |export: Export| {
            routes().any(|route| route.from.contains(&export))
                || (routes().any(|route| route.to.contains(&export)) && !self.has_own_grant(claim, &export))
        };
        if self.exports_at_stake(claim).any(is_affected) {
            dependencies.push((MOVE, Key::default()));
        }
        dependencies
    }

    fn has_own_grant(self, claim: &Claim, export: &Export) -> bool {
        let Some(namespace) = self.state.namespaces.get(claim.namespace()) else { return false };
        let mut grants = self.state.policies.iter().filter_map(|(_, policy)| policy.grant.as_ref().ok());
        grants.any(|grant| grant.allows(claim.namespace(), &namespace.labels, export))
    }

    /// The exports that the claim asks for, and those of the PVs that it has, had or names.
    fn exports_at_stake(self, claim: &Claim) -> impl Iterator<Item = Export> {
        let offer = self.state.classes.get(&claim.class).and_then(|class| class.offer.as_ref()?.as_ref().ok());
        let asked = [offer.and_then(|offer| offer.export_for(claim).ok()), request::export(claim).ok()];
        let named = claim.named().and_then(|name| self.state.volumes.get(name)).map(AsRef::as_ref);
        let held = self.state.volumes_of(&claim.key).chain(named).filter_map(|volume| volume.source()?.export().ok());
        asked.into_iter().flatten().chain(held)
    }
}
