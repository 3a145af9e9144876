//! Moving one PV. Its server and path cannot be edited, so it is deleted and created again:
//!
//! 1. The new PV passes a dry run. It is stored in an `NfsVolumeCopy`, with the version of the old one that it was
//!    made from.
//! 2. That version, and no other, is deleted.
//! 3. A finalizer holds a bound PV. The copy is brought up to date, and the finalizers are taken off that version.
//! 4. The new PV is created with its `claimRef`, so that it is never free.
//! 5. The copy is deleted.
//!
//! Each step follows from the PV and the copy alone, so any replica can go on from anywhere.

use std::cmp::Ordering;

use common::cluster::{
    events::Note,
    kind::{Key, Kind, Target, VOLUME},
};
use serde_json::{Value, json};

use super::Planner;
use crate::{
    model::{
        copy::{self, COPY, VolumeCopy},
        export::{Export, Path},
        export_move::MOVE,
        names,
        volume::{Moved, Phase, Volume},
    },
    state::State,
};

const NAME_IS_TAKEN: &str = "another PV has its name. If both came back from a backup, delete the NfsVolumeCopy. \
                             Otherwise delete that PV, or the NfsVolumeCopy to give up";

#[derive(Debug, PartialEq)]
pub enum Step {
    Save(Box<Save>),
    DeleteVolume(Target),
    RemoveFinalizers(Target),
    /// From this copy.
    CreateVolume(Target),
    /// Changes the PV's version, so that no replica can still delete it on the strength of the copy.
    Withdraw(Target),
    /// With the Events that tell of the finished move.
    DeleteCopy(Target, Vec<(Target, Note)>),
    /// Only an administrator can help.
    Stuck(String),
}

/// Stores a copy of one version of a PV.
#[derive(Debug, PartialEq)]
pub struct Save {
    pub volume: Target,
    /// The earlier copy, if there is one.
    pub replaces: Option<Target>,
    claim: String,
    server: String,
    path: String,
    moved: Moved,
}

impl<'a> Planner<'a> {
    /// Those that are half moved, and then those that an enabled move has yet to take.
    pub fn volumes_to_move(self) -> impl Iterator<Item = &'a Key> {
        let State { copies, volumes, routes, .. } = self.state;
        let due = volumes.iter().take_while(|_| !routes.in_force.is_empty());
        let due = due.filter(move |(name, volume)| copies.get(name).is_none() && self.next_move(volume).is_some());
        copies.iter().map(|(name, _)| name).chain(due.map(|(name, _)| name))
    }

    /// What must be read live before each step.
    pub fn premises_of_step(self, name: &Key) -> Vec<(Kind, Key)> {
        let mut premises = vec![(VOLUME, name.clone()), (COPY, name.clone())];
        // Once the PV is being deleted, nothing that happens to the move may stop the rest.
        if self.state.volumes.get(name).is_some_and(|volume| !volume.deleting) {
            premises.push((MOVE, Key::default()));
        }
        premises
    }

    /// `None` if there is nothing to do, or to do yet.
    pub fn plan_step(self, name: &str) -> Option<Step> {
        let volume = self.state.volumes.get(name);
        let Some(copy) = self.state.copies.get(name) else {
            let (by, to) = self.next_move(volume?)?;
            return Some(self.save(volume?, None, by, to.server.to_string(), to.path.as_str().into()));
        };
        if let Some(cause) = self.state.volumes.unreadable(name) {
            return Some(Step::Stuck(format!("its {cause}")));
        }
        let Some(volume) = volume else { return Some(Step::CreateVolume(copy.target.clone())) };
        let spec = &copy.spec;
        match volume.version.cmp(&spec.version) {
            // The copy is newer than what we know of the PV.
            Ordering::Less if *volume.uid == *spec.uid => None,
            // Versions from another cluster say nothing about which object came first.
            Ordering::Less => Some(Step::Stuck(NAME_IS_TAKEN.into())),
            _ if *volume.uid != *spec.uid => Some(self.finish(volume, copy)),
            // Kubernetes takes its own finalizer off a PV that is not bound.
            _ if volume.deleting && volume.phase != Phase::Bound && !volume.has_other_finalizer => None,
            Ordering::Equal if volume.deleting => Some(Step::RemoveFinalizers(volume.target())),
            Ordering::Greater if volume.deleting => {
                Some(self.save(volume, Some(copy), &spec.r#move, spec.server.clone(), spec.path.clone()))
            }
            // The PV has changed, so nobody can delete it by this copy any more. The move starts afresh.
            Ordering::Greater => Some(Step::DeleteCopy(copy.target.clone(), Vec::new())),
            Ordering::Equal => {
                let is_wanted =
                    |(_, to): (_, Export)| to.server.to_string() == spec.server && to.path.as_str() == spec.path;
                let step =
                    if self.next_move(volume).is_some_and(is_wanted) { Step::DeleteVolume } else { Step::Withdraw };
                Some(step(volume.target()))
            }
        }
    }

    /// The move that is to take this PV, and where to.
    fn next_move(self, volume: &Volume) -> Option<(&'a Key, Export)> {
        let (by, to) = self.state.routes.next(&volume.managed.as_ref()?.ours()?.export().ok()?)?;
        self.obstacle(volume, &to).is_none().then_some((by, to))
    }

    /// Why a PV cannot be moved to `to`.
    pub(super) fn obstacle(self, volume: &Volume, to: &Export) -> Option<&'static str> {
        if volume.managed.as_ref().and_then(|managed| managed.ours()).is_none() {
            Some("it is not a PV of this service")
        } else if volume.deleting {
            Some("it is being deleted")
        } else if self.state.volumes.unreadable(&volume.name).is_some() {
            Some("it cannot be read")
        } else {
            Path::parse(to.path.as_str()).err().map(|_| "its new path would be too long")
        }
    }

    fn save(self, volume: &Volume, earlier: Option<&VolumeCopy>, by: &str, server: String, path: String) -> Step {
        let (managed, owner) = (volume.managed.as_ref(), volume.owner.as_ref());
        // Just after a swap the phase still reads Released.
        let is_released = volume.phase == Phase::Released && self.claim_of(volume).is_none();
        let moved = Moved {
            by: by.into(),
            created: managed.map_or(0, |managed| managed.created),
            claim: owner.map(|owner| owner.uid.clone()).unwrap_or_default(),
            released: managed.and_then(|managed| managed.since).filter(|_| is_released),
        };
        let claim = owner.map(|owner| owner.claim.to_string()).unwrap_or_default();
        let replaces = earlier.map(|copy| copy.target.clone());
        Step::Save(Box::new(Save { volume: volume.target(), replaces, claim, server, path, moved }))
    }

    /// Another object has the PV's name. It is the new PV, unless somebody took the name in between.
    fn finish(self, volume: &Volume, copy: &VolumeCopy) -> Step {
        let copy::Spec { r#move: by, server, path, .. } = &copy.spec;
        if volume.managed.as_ref().is_none_or(|managed| managed.arrival.is_none()) {
            return Step::Stuck(NAME_IS_TAKEN.into());
        }
        let message = format!(
            "The PV {} is now {server}:{path}, by the NfsExportMove {by}. Running pods keep their old mount until \
             they are created again.",
            volume.name
        );
        let subjects = self.claim_of(volume).into_iter().chain([volume.target()]);
        Step::DeleteCopy(
            copy.target.clone(),
            subjects.map(|subject| (subject, Note::normal("PVMoved", &message))).collect(),
        )
    }

    fn claim_of(self, volume: &Volume) -> Option<Target> {
        let owner = volume.owner.as_ref()?;
        self.state.claims.get(&owner.claim).filter(|claim| claim.uid == owner.uid).map(|claim| claim.target())
    }
}

impl Save {
    /// `old` is the whole PV, so that fields we do not know are kept too.
    pub fn new_volume(&self, old: &Value) -> Value {
        let Self { server, path, moved, .. } = self;
        let mut new = json!({"apiVersion": "v1", "kind": "PersistentVolume", "spec": old["spec"]});
        for field in ["name", "labels", "annotations", "finalizers", "ownerReferences"] {
            if let Some(value) = old["metadata"].get(field) {
                new["metadata"][field] = value.clone();
            }
        }
        new["metadata"]["annotations"][names::MOVED] = json!(moved).to_string().into();
        new["spec"]["nfs"]["server"] = json!(server);
        new["spec"]["nfs"]["path"] = json!(path);
        new
    }

    /// The copy that holds the `new` PV, or a patch of the earlier one.
    pub fn body(&self, new: &Value) -> Value {
        let Self { volume, replaces, claim, server, path, moved } = self;
        let spec = copy::Spec {
            r#move: moved.by.to_string(),
            claim: claim.clone(),
            uid: volume.uid.to_string(),
            version: volume.version,
            server: server.clone(),
            path: path.clone(),
            volume: new.to_string(),
        };
        let metadata = match replaces {
            Some(earlier) => json!({"resourceVersion": earlier.version.to_string()}),
            None => json!({"name": volume.key}),
        };
        json!({"apiVersion": COPY.api_version, "kind": COPY.name, "metadata": metadata, "spec": spec})
    }
}
