//! The caches, their indexes, and what must be reconciled when something changes.

use std::sync::Arc;

use common::{
    cluster::{
        cache::{Cache, Change, Index, Update},
        kind::Key,
        object::Seen,
    },
    values::text,
};

use crate::{
    model::{
        annotations::LONGEST_TEXT,
        claim::{Claim, Phase},
        class::{Class, Offer},
        export::Export,
        names,
        namespace::{self, Namespace},
        policy::{ExportPolicy, Grant},
        problem::Reason,
        request,
        volume::Volume,
        work::Work,
    },
    moves::{
        model::{copy::VolumeCopy, export_move::ExportMove, pod::Pod},
        state::Moves,
    },
};

#[derive(Default)]
pub struct State {
    pub claims: Cache<Claim>,
    pub volumes: Cache<Volume>,
    pub namespaces: Cache<Namespace>,
    pub policies: Cache<ExportPolicy>,
    pub classes: Cache<Class>,
    pub moves: Moves,
    /// PVs by the claim in their `claimRef`.
    by_owner: Index,
    /// Our Released PVs by the namespace they came from.
    released: Index,
    /// Claims by the name of the PV they have or wait for.
    by_volume: Index,
    /// Claims by their namespace and export.
    by_export: Index,
    /// Valid policies by the one namespace that they select, or by "" if they may select several.
    by_grantee: Index,
    /// Claims that have a problem, by namespace.
    with_problems: Index,
    /// Claims that wait for another to give up its directory, all under "".
    with_rivals: Index,
    pub claims_waiting: i64,
    pub claims_with_problems: i64,
    pub volumes_released: i64,
    /// What the changes so far call for. The controller empties it into the queue.
    pub work: Vec<Work>,
}

impl State {
    pub fn volumes_of(&self, claim: &str) -> impl Iterator<Item = &Volume> {
        self.by_owner.get(claim).filter_map(|name| self.volumes.get(name).map(Arc::as_ref))
    }

    pub fn claims_for(&self, volume: &str) -> impl Iterator<Item = &Claim> {
        self.by_volume.get(volume).filter_map(|key| self.claims.get(key).map(Arc::as_ref))
    }

    pub fn claims_using(&self, namespace: &str, export: &Export) -> impl Iterator<Item = &Claim> + use<'_> {
        self.by_export.get(&export_term(namespace, export)).filter_map(|key| self.claims.get(key).map(Arc::as_ref))
    }

    /// The valid policies that select this namespace, by name.
    pub fn grants_to(&self, namespace: &str) -> impl Iterator<Item = (&Key, &Grant)> + use<'_> {
        let labels = self.namespaces.get(namespace).map(|namespace| &namespace.labels);
        let names = self.by_grantee.get("").chain(self.by_grantee.get(namespace));
        let grants = names.filter_map(|name| Some((name, self.policies.get(name)?.grant.as_ref().ok()?)));
        grants.filter(move |(_, grant)| labels.is_some_and(|labels| grant.namespaces.matches(labels)))
    }

    /// What the claim's class offers, if that is one of ours which names an export.
    pub fn offer_to(&self, claim: &Claim) -> Option<&Result<Offer, String>> {
        self.classes.get(&claim.class)?.offer.as_ref()
    }

    pub fn has_released(&self, namespace: &str, count: usize) -> bool {
        self.released.get(namespace).take(count).count() == count
    }

    /// The claim that the PV's `claimRef` names by UID, if it still exists.
    pub fn claim_of(&self, volume: &Volume) -> Option<&Claim> {
        let owner = volume.owner.as_ref()?;
        self.claims.get(&owner.claim).map(Arc::as_ref).filter(|claim| claim.uid == owner.uid)
    }

    /// Whether a move has deleted a PV that the claim has, had or names. Until then the PV may be edited, which only makes
    /// the move copy it again.
    pub fn waits_for_move(&self, claim: &Claim) -> bool {
        self.moves.copies.iter().any(|(name, copy)| {
            (*copy.spec.claim == *claim.key || claim.named() == Some(name))
                && self.volumes.get(name).is_none_or(|volume| volume.deleting || *volume.uid != *copy.spec.uid)
        })
    }

    /// Whether the claim was bound, and its PV is gone with no copy to show what it was.
    pub fn lacks_volume(&self, key: &str) -> bool {
        let Some(claim) = self.claims.get(key).filter(|claim| claim.phase != Phase::Waiting) else { return false };
        let Some(name) = &claim.volume else { return false };
        self.moves.copies.get(name).is_none() && self.volumes_of(key).all(|volume| volume.name != *name)
    }

    fn queue_claims(&mut self, wanted: impl Fn(&Claim) -> bool) {
        self.work
            .extend(self.claims.iter().filter(|(_, claim)| wanted(claim)).map(|(key, _)| Work::Claim(key.clone())));
    }

    pub fn see_claim(&mut self, mut update: Update<Claim>) {
        // `creation_order` includes the resourceVersion that was first seen. An edit must not make a claim younger.
        if let Some(Seen { value: Ok(Some(claim)), .. }) = update.seen_mut()
            && let Some(known) = self.claims.get(&claim.key).filter(|known| known.uid == claim.uid)
        {
            claim.creation_order = known.creation_order;
        }
        for change in self.claims.apply(update) {
            let has_problem = |claim: &Claim| claim.annotation(names::PROBLEM).is_some();
            self.claims_with_problems += change.difference(has_problem);
            self.claims_waiting += change.difference(|claim| {
                claim.phase != Phase::Bound && (request::is_enabled(claim) != Ok(false) || has_problem(claim))
            });
            let has_other_export = self.by_export.update(&change, |claim| {
                let export = (request::is_enabled(claim) == Ok(true)).then(|| request::export(claim).ok());
                export.flatten().map(|export| export_term(claim.namespace(), &export))
            });
            self.with_problems.update(&change, |claim| {
                // A claim whose annotations are too full for ours may have a problem too.
                let may_have_one = has_problem(claim) || claim.annotation_space < LONGEST_TEXT;
                may_have_one.then(|| claim.namespace().into())
            });
            self.with_rivals.update(&change, |claim| {
                claim.annotation(names::PROBLEM)?.starts_with(<&str>::from(Reason::ExportShared)).then(Key::default)
            });
            if change.old.is_some() && (change.new.is_none() || has_other_export) {
                self.work.extend(self.with_rivals.get("").cloned().map(Work::Claim));
            }
            if self.by_volume.update(&change, wanted_volumes) {
                // Whether another provisioner's PV may move depends on its claim being bound to it.
                let volumes = self.by_owner.get(&change.key).filter_map(|name| self.volumes.get(name));
                self.work.extend(volumes.flat_map(|volume| self.moves.work_for(volume)));
                let names = change.old.iter().flat_map(|claim| wanted_volumes(claim));
                self.work.extend(names.flat_map(|name| self.by_volume.get(&name)).cloned().map(Work::Claim));
            }
            if let (Some(old), Some(new)) = (&change.old, &change.new)
                && old.uid == new.uid
                && old.volume.is_none()
                && new.volume.is_some()
            {
                self.work.push(Work::Announce(change.key.clone()));
            }
            self.work.extend(self.moves.work_for_claim(&change));
            self.work.extend(self.by_owner.get(&change.key).cloned().map(Work::Volume));
            self.work.push(Work::Claim(change.key));
        }
    }

    pub fn see_volume(&mut self, update: Update<Volume>) {
        // A move may have deleted a PV before this list, which then never shows as a change. So a list counts as one.
        self.moves.departures += u64::from(matches!(update, Update::ListEnds { .. }));
        for change in self.volumes.apply(update) {
            self.by_owner.update(&change, |volume| volume.owner.as_ref().map(|owner| owner.claim.clone()));
            self.released.update(&change, |volume| volume.released_from().map(Key::from));
            let released = change.difference(|volume| volume.released_from().is_some());
            self.volumes_released += released;
            // The namespace has one Released PV fewer, so a claim that was refused for the limit may now pass.
            if let Some(namespace) = change.old.as_ref().and_then(|old| old.released_from()).filter(|_| released < 0) {
                self.work.extend(self.with_problems.get(namespace).cloned().map(Work::Claim));
            }
            let owners = change.both().filter_map(|volume| Some(&volume.owner.as_ref()?.claim));
            self.work.extend(owners.chain(self.by_volume.get(&change.key)).cloned().map(Work::Claim));
            let is_in_use = self.claims_for(&change.key).any(|claim| claim.phase != Phase::Waiting);
            self.moves.see_volume(&change, is_in_use, &mut self.work);
            if change.new.is_some_and(|volume| volume.managed.is_some() || volume.has_malformed_mark) {
                self.work.push(Work::Volume(change.key));
            }
        }
    }

    pub fn see_namespace(&mut self, update: Update<Namespace>) {
        for change in self.namespaces.apply(update) {
            if change.is_relevant() {
                self.work.extend(self.claims.keys_in(&change.key).cloned().map(Work::Claim));
            }
        }
    }

    pub fn see_policy(&mut self, update: Update<ExportPolicy>) {
        if matches!(update, Update::ListEnds { .. }) {
            self.work.push(Work::Configuration);
        }
        for change in self.policies.apply(update) {
            let grantee = |grant: &Grant| namespace::only_one(&grant.namespaces).unwrap_or_default().into();
            self.by_grantee.update(&change, |policy| policy.grant.as_ref().ok().map(grantee));
            // A write of its status changes no grant.
            if change.old.as_ref().map(|old| &old.grant) != change.new.as_ref().map(|new| &new.grant) {
                self.queue_claims(|_| true);
                self.work.extend([Work::Configuration, Work::MoveStatus]);
            }
            self.work.push(Work::Policy(change.key));
        }
    }

    pub fn see_class(&mut self, update: Update<Class>) {
        for change in self.classes.apply(update) {
            if change.old.as_ref().map(|old| &old.offer) != change.new.as_ref().map(|new| &new.offer) {
                self.queue_claims(|claim| *claim.class == *change.key);
            }
            self.work.extend([Work::Class(change.key), Work::Configuration, Work::MoveStatus]);
        }
    }

    pub fn see_move(&mut self, update: Update<ExportMove>) {
        if self.moves.see_move(update, &mut self.work) {
            self.queue_claims(|_| true);
        }
    }

    pub fn see_copy(&mut self, update: Update<VolumeCopy>) {
        for change in self.moves.copies.apply(update) {
            let owners = change.both().map(|copy| Key::from(copy.spec.claim.as_str()));
            self.work.extend(owners.chain(self.by_volume.get(&change.key).cloned()).map(Work::Claim));
            self.work.extend(change.both().map(|copy| Work::Move(copy.spec.r#move.as_str().into())));
            // In a chain of moves, the PV is now the next one's.
            self.work.extend(self.volumes.get(&change.key).into_iter().flat_map(|volume| self.moves.work_for(volume)));
            self.work.extend([Work::Volume(change.key), Work::MoveStatus]);
        }
    }

    pub fn see_pod(&mut self, update: Update<Pod>) {
        let list_ends = matches!(update, Update::ListEnds { .. });
        self.moves.has_listed_pods |= list_ends;
        let changes = self.moves.pods.apply(update);
        let may_be_listed = |pod: &Arc<Pod>| {
            let volumes = pod.claims.iter().flat_map(|claim| self.volumes_of(claim));
            self.moves.may_list(pod, volumes) || pod.claims.iter().any(|claim| self.lacks_volume(claim))
        };
        let mut pods = changes.iter().filter(|change| change.is_relevant()).flat_map(Change::both);
        if list_ends || changes.iter().any(|change| change.readability_changed) || pods.any(may_be_listed) {
            self.work.push(Work::MoveStatus);
        }
    }
}

/// The names of the PVs that a claim has or may get. An unbound claim always counts for `pvc-<UID>`, since any
/// provisioner would give its PV that name.
fn wanted_volumes(claim: &Claim) -> Vec<Key> {
    if let Some(name) = &claim.volume {
        return vec![name.clone()];
    }
    let chosen = claim.named().filter(|_| request::is_enabled(claim) == Ok(true));
    chosen.map(Key::from).into_iter().chain([claim.default_volume().into()]).collect()
}

fn export_term(namespace: &str, export: &Export) -> Key {
    text::digest(&[namespace, &export.location()]).into()
}
