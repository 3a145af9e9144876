//! The objects that a plan depends on, beside the one that it writes. They are read from the API server before the
//! write. An empty key stands for all objects of the kind.

use std::collections::BTreeSet;

use common::cluster::kind::{CLAIM, Key, Kind, NAMESPACE, STORAGE_CLASS, VOLUME};

use super::{ClaimPlanner, Planner};
use crate::{
    model::{export::Export, policy::POLICY, request, work::Work},
    moves::model::{copy::COPY, export_move::MOVE},
};

/// Up to so many policies are confirmed by one list, which claims that arrive together share.
const FEW_POLICIES: usize = 16;

impl Planner<'_> {
    pub fn dependencies(self, work: &Work) -> Option<BTreeSet<(Kind, Key)>> {
        match work {
            Work::Claim(key) => Some(self.for_claim(self.state.claims.get(key)?)?.dependencies()),
            Work::Volume(name) => Some([(CLAIM, self.state.volumes.get(name)?.owner.as_ref()?.claim.clone())].into()),
            _ => None,
        }
    }
}

impl ClaimPlanner<'_> {
    /// An object that cannot be parsed is missing from the cache, or outdated there. Taking it for deleted could
    /// delete a live claim's PV, so nothing is planned. The object has its own Warning, and is queued when it changes.
    pub(super) fn depends_on_unreadable(self) -> bool {
        let state = self.planner.state;
        state.claims.unreadable(&self.claim.key).is_some()
            || self.volumes().any(|name| state.volumes.unreadable(&name).is_some())
    }

    /// The names of the PVs that the claim has, had or names.
    fn volumes(self) -> impl Iterator<Item = Key> {
        let reserved = self.planner.state.volumes_of(&self.claim.key);
        reserved.map(|volume| volume.name.clone()).chain(self.claim.volume.clone())
    }

    fn dependencies(self) -> BTreeSet<(Kind, Key)> {
        let (claim, exports) = (self.claim, self.exports_at_stake());
        let mut all = BTreeSet::from([(CLAIM, claim.key.clone()), (NAMESPACE, claim.namespace().into())]);
        all.extend(self.volumes().chain(self.volumes_of_rivals()).map(|name| (VOLUME, name)));
        if self.class.is_some() {
            all.insert((STORAGE_CLASS, Key::from(&*claim.class)));
        } else if self.planner.state.policies.iter().nth(FEW_POLICIES).is_none() {
            all.insert((POLICY, Key::default()));
        } else {
            // Only a policy that grants the export can have withdrawn the grant.
            for name in exports.iter().flat_map(|export| self.routes().names(export)) {
                all.extend(self.granting(&name).map(|(policy, _)| (POLICY, policy.clone())));
            }
        }
        all.extend(self.dependencies_on_moves(&exports));
        all
    }

    /// A list costs as much as the write itself, and a finished move may be kept for years, so a list is asked for
    /// only if it could change the plan.
    fn dependencies_on_moves(self, exports: &[Export]) -> Vec<(Kind, Key)> {
        let moves = &self.planner.state.moves;
        // A name that looks free may be that of a PV which another replica is moving.
        let mut dependencies: Vec<_> = self.claim.named().map(|name| (COPY, name.into())).into_iter().collect();
        // The watch of PVs can show that a Released PV is gone before the watch of copies shows why. The claim would
        // then get a new PV in place of its old one.
        if moves.departures != moves.departures_explained && moves.exist() {
            dependencies.push((COPY, Key::default()));
        }
        // A move that was just enabled, reversed or deleted changes where a claim for the old export goes. It also
        // changes whether a claim for the new export inherits a grant, which matters only if it has none of its own.
        let is_affected = |export: &Export| {
            moves.valid().any(|(_, route)| {
                route.from.contains(export) || (route.to.contains(export) && self.granting(export).next().is_none())
            })
        };
        if exports.iter().any(is_affected) {
            dependencies.push((MOVE, Key::default()));
        }
        dependencies
    }

    /// The exports that the claim asks for, and those of the PVs that it has, had or names.
    fn exports_at_stake(self) -> Vec<Export> {
        let (claim, state) = (self.claim, self.planner.state);
        let offered = self.offer().ok().flatten().and_then(|offer| offer.export_for(claim).ok());
        let named = claim.named().and_then(|name| state.volumes.get(name)).map(AsRef::as_ref);
        let held = state.volumes_of(&claim.key).chain(named).filter_map(|volume| volume.source()?.export().ok());
        offered.into_iter().chain(request::export(claim).ok()).chain(held).collect()
    }
}
