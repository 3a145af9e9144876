//! Which PVs a move takes, in which order, and why it leaves the others.

use common::{cluster::kind::Key, values::text};

use crate::{
    model::{
        export::{Export, Path},
        volume::{Phase, ReclaimPolicy, Volume},
    },
    moves::model::{export_move::Route, other_volume::OtherVolume},
    plan::Planner,
};

impl<'a> Planner<'a> {
    /// For a PV that needs the old export: where it will go, or why it will not.
    pub(super) fn prospect(self, volume: &Volume, route: &Route) -> Option<Result<Export, &'static str>> {
        let source = volume.source().filter(|source| route.is_needed_by(source))?;
        let destination = || {
            if source.is_csi {
                return Err("it is a CSI volume, which no move rewrites");
            }
            let path = text::resolve_path(source.path.trim());
            let path = Path::parse(&path).map_err(|_| "its path is not one that a claim could have")?;
            let export = Export { server: route.from.server.clone(), path, read_only: source.read_only };
            let to = route.from.translate(&export, &route.to).ok_or("its path leads above the prefix")?;
            if self.state.volumes.unreadable(&volume.name).is_some() {
                return Err("it cannot be read");
            }
            volume.other.as_ref().map_or(Ok(()), |other| self.check_other(volume, other, route))?;
            if volume.deleting {
                return Err("it is being deleted");
            }
            Path::parse(to.path.as_str()).map(|_| to).map_err(|_| "its new path would be too long")
        };
        Some(destination())
    }

    fn check_other(self, volume: &Volume, other: &OtherVolume, route: &Route) -> Result<(), &'static str> {
        let selector = route.other_volumes.as_ref().ok_or("it is not a PV of this service: set spec.otherVolumes")?;
        if !selector.matches(other.labels.as_ref().ok_or("its labels are too large to read")?) {
            Err("spec.otherVolumes does not select it")
        } else if route.drained_at.is_some_and(|drained| volume.created >= drained) {
            Err("it was made after the move had finished. To move it too, disable the move and enable it again")
        } else if other.has_owner_references {
            Err("it has ownerReferences, and its owner could create it again or clean up after it")
        } else if volume.phase == Phase::Released && volume.policy != ReclaimPolicy::Retain {
            Err("it is Released or Failed and not Retain, so its provisioner could delete the data")
        } else if self.would_be_reclaimed(volume) {
            Err("it is not Retain and its PVC is not bound to it, so its provisioner could delete the data")
        } else {
            Ok(())
        }
    }

    /// nfs-subdir-external-provisioner, like all that use its library, deletes or archives the directory of a PV that
    /// is Released and has the policy Delete. Kubernetes releases a PV whose claim is gone, or was bound to another
    /// PV while this one was away. So a PV that is not ours and not Retain is safe only while its claim is bound to it.
    pub(super) fn would_be_reclaimed(self, volume: &Volume) -> bool {
        let is_reserved_by_uid = volume.owner.as_ref().is_some_and(|owner| !owner.uid.is_empty());
        let is_held = self.state.claim_of(volume).is_some_and(|claim| claim.volume.as_ref() == Some(&volume.name));
        volume.other.is_some() && volume.policy != ReclaimPolicy::Retain && is_reserved_by_uid && !is_held
    }

    /// The enabled move that is to take this PV, and where to.
    pub(super) fn next_move(self, volume: &Volume) -> Option<(&'a Key, Export)> {
        let mut routes = self.state.moves.routes.in_force.iter();
        routes.find_map(|(name, route)| Some((name, self.prospect(volume, route)?.ok()?)))
    }

    /// How many PVs are half moved, or have yet to be taken by an enabled move.
    pub fn count_volumes_to_move(self) -> usize {
        let copies = &self.state.moves.copies;
        let due = self.state.volumes.iter().filter(|(_, volume)| self.next_move(volume).is_some());
        copies.iter().count() + due.filter(|(name, _)| copies.get(name).is_none()).count()
    }

    /// The next PVs of the move `by`, at most `limit`. Those that are half moved come first, and those that have
    /// failed most often come last, so that no PV keeps another waiting.
    pub fn volumes_to_move(self, by: &str, limit: usize) -> Vec<Key> {
        let (moves, volumes) = (&self.state.moves, &self.state.volumes);
        // No PV is begun before the status says `Moving`. From then on, this move wins over a new one that clashes with
        // it (see `Routes::new`), so it cannot be refused with half of its PVs moved.
        let has_begun = moves.all.get(by).is_some_and(|one| one.is_established);
        let is_due = |(name, volume): &(&Key, &std::sync::Arc<Volume>)| {
            moves.copies.get(name).is_none() && self.next_move(volume).is_some_and(|(next, _)| **next == *by)
        };
        let tries = |name: &Key| moves.failures.get(by).and_then(|all| all.get(name)).map_or(0, |last| last.tries);
        let mut due: Vec<_> = self.copies_of(by).collect();
        let mut untried = 0;
        for (name, _) in volumes.iter().take_while(|_| has_begun).filter(is_due) {
            due.push(name);
            untried += usize::from(tries(name) == 0);
            if untried == limit {
                break;
            }
        }
        due.sort_by_key(|name| (!self.is_half_moved(name), tries(name)));
        due.into_iter().take(limit).cloned().collect()
    }

    /// Whether the move must finish another PV before it touches this one. Whatever keeps one deleted PV from being
    /// created again would probably do so for the next, and one more claim would be Lost.
    pub fn must_wait(self, by: &str, name: &str) -> bool {
        !self.is_half_moved(name) && self.copies_of(by).any(|other| self.is_half_moved(other))
    }

    fn copies_of(self, by: &str) -> impl Iterator<Item = &'a Key> {
        self.state.moves.copies.iter().filter(move |(_, copy)| copy.spec.r#move == by).map(|(name, _)| name)
    }

    /// Whether the old PV is being deleted or gone, and the new one does not exist yet.
    pub fn is_half_moved(self, name: &str) -> bool {
        let is_deleting = self.state.volumes.get(name).is_some_and(|volume| volume.deleting);
        self.is_lost(name) || (is_deleting && self.state.moves.copies.get(name).is_some())
    }

    /// Whether the PV exists only in its `NfsVolumeCopy`. Its name may have been taken by another.
    pub fn is_lost(self, name: &str) -> bool {
        self.state.moves.copies.get(name).is_some_and(|copy| {
            self.state.volumes.get(name).is_none_or(|volume| *volume.uid != *copy.spec.uid && volume.arrival.is_none())
        })
    }
}
