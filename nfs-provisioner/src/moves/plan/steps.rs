//! Moving one PV. Its server and path cannot be edited, so it is deleted and created again:
//!
//! 1. The new PV passes a dry run. It is stored in an `NfsVolumeCopy`, with the version of the old one that it was
//!    made from.
//! 2. That version, and no other, is deleted. The garbage collector sets free what it owned, and deletes none of it.
//! 3. A finalizer holds a bound PV. The copy is brought up to date, and the finalizers are taken off that version.
//! 4. The new PV is created with its `claimRef`, so that it is never free.
//! 5. If others owned fields of the old PV, the new one gets its `managedFields`, which no create can set.
//! 6. The copy is deleted.
//!
//! Each step follows from the PV and the copy alone, so any replica can go on from anywhere.

use std::cmp::Ordering;

use common::cluster::{
    events::Note,
    kind::{CLAIM, Key, Kind, Target},
    object::Object,
};
use serde_json::{Value, json};

use crate::{
    model::{
        claim::Claim,
        export::Export,
        names,
        volume::{Phase, ReclaimPolicy, Volume},
    },
    moves::model::{
        arrival::Moved,
        copy::{self, VolumeCopy},
        export_move::MOVE,
    },
    plan::{
        Planner,
        write::{VolumeChange, Write},
    },
};

const USUAL_MANAGERS: [&str; 2] = ["nfs-provisioner", "kube-controller-manager"];
const NAME_IS_TAKEN: &str = "another PV has its name. If Argo CD or Flux created that, pause them. If it is Bound to \
                             the same PVC, delete the NfsVolumeCopy. Otherwise set it to Retain and delete it";

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Needs the whole PV, which no cache holds.
    Save(Box<Save>),
    /// With the Events to publish once it has landed.
    Write(Write, Vec<(Target, Note)>),
    /// For the garbage collector to be done with this PV.
    Wait(Target),
    /// Only an administrator can help.
    Stuck(String),
}

/// Stores a copy of one version of a PV.
#[derive(Debug, PartialEq)]
pub struct Save {
    pub volume: Target,
    /// The earlier copy, if there is one.
    replaces: Option<Target>,
    /// Without its `volume`.
    spec: copy::Spec,
    moved: Moved,
}

impl Planner<'_> {
    /// What must be read from the API server before this step, beside the PV and its copy.
    pub fn dependency_of_step(self, name: &str, step: &Step) -> Option<(Kind, Key)> {
        match step {
            // The cache may still show a move that was just disabled or deleted. Once the PV is deleted, it must be
            // created again whatever becomes of the move, so this is the last moment to find out.
            Step::Write(Write::DeleteOnlyVolume(_), _) => Some((MOVE, Key::default())),
            // For a PV that is not ours, `recreate` chooses the reclaim policy by whether the claim still exists.
            Step::Write(Write::RecreateVolume(_), _) => {
                let volume = self.state.moves.copies.get(name).and_then(|copy| stored_volume(copy))?;
                Some((CLAIM, volume.other.and(volume.owner)?.claim))
            }
            _ => None,
        }
    }

    /// `None` if there is nothing to do, or to do yet.
    pub fn plan_step(self, name: &str) -> Option<Step> {
        let volume = self.state.volumes.get(name);
        let Some(copy) = self.state.moves.copies.get(name) else {
            let (by, to) = self.next_move(volume?)?;
            return Some(self.save(volume?, None, by, to.server.to_string(), to.path.as_str().into()));
        };
        if let Some(cause) = self.state.volumes.unreadable(name) {
            return Some(Step::Stuck(format!("its {cause}")));
        }
        let Some(volume) = volume else { return Some(self.recreate(copy)) };
        let (spec, write) = (&copy.spec, |write| Some(Step::Write(write, Vec::new())));
        let update = |change| write(Write::update_volume(volume.target(), change));
        let is_wanted = |(_, to): (_, Export)| to.server.to_string() == spec.server && to.path.as_str() == spec.path;
        match volume.version.cmp(&spec.version) {
            // The cached PV is older than the version that was copied. The watch will bring that one.
            Ordering::Less if *volume.uid == *spec.uid => None,
            // Another object has the name, and a lower resourceVersion than the PV that it would have replaced. The
            // copy must come from a backup or another cluster, so this is not the PV that was created from it.
            Ordering::Less => Some(Step::Stuck(NAME_IS_TAKEN.into())),
            _ if *volume.uid != *spec.uid => Some(self.finish(volume, copy)),
            // If this finalizer came off early, the garbage collector would delete what the PV owns.
            _ if volume.is_orphaning() => Some(Step::Wait(volume.target())),
            // Kubernetes takes its own finalizer off a PV that is not bound, so this one is about to go.
            _ if volume.deleting && volume.phase != Phase::Bound && volume.finalizers.is_empty() => None,
            Ordering::Equal if volume.deleting => update(VolumeChange::RemoveFinalizers),
            // The deletion gave the PV a new version, and it may have been edited too. The copy is updated before the
            // finalizers come off, so that no edit is lost.
            Ordering::Greater if volume.deleting => {
                Some(self.save(volume, Some(copy), &spec.r#move, spec.server.clone(), spec.path.clone()))
            }
            // The PV has changed since it was copied. A delete with the copy's version as its precondition now fails on
            // every replica, so the copy can go, and this PV starts again at step 1.
            Ordering::Greater => write(Write::Delete(copy.target.clone())),
            Ordering::Equal if self.next_move(volume).is_some_and(is_wanted) => {
                write(Write::DeleteOnlyVolume(volume.target()))
            }
            // The move was called off. Another replica may not know yet, and could delete the PV just after we have
            // deleted its copy. So the PV gets a new version first, which fails that replica's precondition.
            Ordering::Equal => update(VolumeChange::Touch(volume.version)),
        }
    }

    fn save(self, volume: &Volume, earlier: Option<&VolumeCopy>, by: &str, server: String, path: String) -> Step {
        let owner = volume.owner.as_ref();
        // Just after a re-claim, the phase still reads Released although the PV has a claim.
        let is_released = volume.phase == Phase::Released && self.state.claim_of(volume).is_none();
        let from = volume.source().cloned();
        // Only the latest time that the PV left an export counts, so moving back and forth does not grow the list.
        let earlier_hops = volume.arrival.iter().flat_map(|arrival| arrival.hops()).filter(|hop| hop.from != from);
        let moved = Moved {
            by: by.into(),
            created: volume.created,
            claim: owner.map(|owner| owner.uid.clone()).unwrap_or_default(),
            released: volume.since.filter(|_| is_released),
            earlier: earlier_hops.cloned().collect(),
            from,
        };
        let claim = owner.map(|owner| owner.claim.to_string()).unwrap_or_default();
        let (uid, version) = (volume.uid.to_string(), volume.version);
        let spec = copy::Spec { r#move: by.into(), claim, uid, version, server, path, volume: String::new() };
        let replaces = earlier.map(|copy| copy.target.clone());
        Step::Save(Box::new(Save { volume: volume.target(), replaces, spec, moved }))
    }

    /// Another object has the PV's name. It is the new PV, unless somebody took the name in between.
    fn finish(self, volume: &Volume, copy: &VolumeCopy) -> Step {
        let copy::Spec { r#move: by, server, path, .. } = &copy.spec;
        let Some(arrival) = &volume.arrival else { return Step::Stuck(NAME_IS_TAKEN.into()) };
        if arrival.lacks_managers {
            let stored: Value = serde_json::from_str(&copy.spec.volume).unwrap_or_default();
            let managers = stored["metadata"]["managedFields"].clone();
            return Step::Write(Write::RestoreManagers(volume.target(), managers), Vec::new());
        }
        let message = format!(
            "The PV {} is now {server}:{path}, by the NfsExportMove {by}. Running pods keep their old mount until \
             they are created again.",
            volume.name
        );
        let subjects = self.state.claim_of(volume).map(Claim::target).into_iter().chain([volume.target()]);
        let events = subjects.map(|subject| (subject, Note::normal("PVMoved", &message)));
        Step::Write(Write::Delete(copy.target.clone()), events.collect())
    }

    fn recreate(self, copy: &VolumeCopy) -> Step {
        let Some(volume) = stored_volume(copy).filter(|volume| volume.name == copy.target.key) else {
            return Step::Stuck("its NfsVolumeCopy does not hold a PV of that name".into());
        };
        let mut new: Value = serde_json::from_str(&copy.spec.volume).unwrap_or_default();
        // Kubernetes tells the owner of a Lost claim that the data is lost, and they may well delete the claim and
        // create it again. The new PV would be Released at once, and its provisioner would delete data that is fine.
        // A deleted claim stays Terminating while a pod uses it, and would release the PV when that pod ends.
        let is_terminating = self.state.claim_of(&volume).is_some_and(|claim| claim.deleting);
        if self.would_be_reclaimed(&volume) || (volume.other.is_some() && is_terminating) {
            new["spec"]["persistentVolumeReclaimPolicy"] = json!(ReclaimPolicy::Retain);
        }
        Step::Write(Write::RecreateVolume(new), Vec::new())
    }
}

pub(super) fn stored_volume(copy: &VolumeCopy) -> Option<Volume> {
    Volume::trim(&Object::parse(&copy.spec.volume).ok()?).ok()?
}

impl Save {
    /// `old` is the whole PV, so that fields we do not know are kept too.
    pub fn new_volume(&self, old: &Value) -> Value {
        let mut new = json!({"apiVersion": "v1", "kind": "PersistentVolume", "spec": old["spec"]});
        for field in ["name", "labels", "annotations", "finalizers", "ownerReferences"] {
            if let Some(value) = old["metadata"].get(field) {
                new["metadata"][field] = value.clone();
            }
        }
        new["metadata"]["annotations"][names::MOVED] = json!(self.moved).to_string().into();
        // Nothing applies a manifest to a PV that only we and Kubernetes have written, so that one is spared the write.
        let managers = &old["metadata"]["managedFields"];
        let is_unusual = |entry: &Value| USUAL_MANAGERS.iter().all(|usual| entry["manager"] != *usual);
        if managers.as_array().is_some_and(|entries| entries.iter().any(is_unusual)) {
            new["metadata"]["managedFields"] = managers.clone();
            new["metadata"]["annotations"][names::MOVING] = "true".into();
        }
        new["spec"]["nfs"]["server"] = json!(self.spec.server);
        new["spec"]["nfs"]["path"] = json!(self.spec.path);
        new
    }

    /// The write that stores the `new` PV.
    pub fn into_write(self, new: &Value) -> Write {
        let spec = Box::new(copy::Spec { volume: new.to_string(), ..self.spec });
        match self.replaces {
            Some(earlier) => Write::UpdateCopy(earlier, spec),
            None => Write::CreateCopy(self.volume.key, spec),
        }
    }
}
