//! Every write that the provisioner can make, and its form on the wire.

use common::{
    cluster::{
        claim_ref,
        kind::{Key, Target},
    },
    values::{patch, quantity::Size},
};
use serde_json::{Value, json};

use super::volume_settings::VolumeSettings;
use crate::{
    model::{
        claim::Modes,
        export::Export,
        names,
        volume::{Applied, Owner, Previous, ReclaimPolicy},
    },
    moves::model::copy::{self, NfsVolumeCopy},
};

#[derive(Debug, PartialEq)]
pub enum Write {
    CreateVolume(Box<NewVolume>),
    UpdateVolume(Target, Box<VolumeChange>),
    UpdateClaim(Target, ClaimChange),
    /// Of a PV or an `NfsVolumeCopy`.
    Delete(Target),
    /// Creates the `NfsVolumeCopy` of this name.
    CreateCopy(Key, Box<copy::Spec>),
    UpdateCopy(Target, Box<copy::Spec>),
    /// Creates the PV that an `NfsVolumeCopy` holds.
    RecreateVolume(Value),
    /// Deletes a PV and nothing that it owns.
    DeleteOnlyVolume(Target),
    /// Gives a PV these `managedFields`.
    RestoreManagers(Target, Value),
}

#[derive(Debug, PartialEq)]
pub struct NewVolume {
    pub name: Key,
    pub export: Export,
    /// With the claim's UID, and with its volumeName left alone, Kubernetes binds the two at once.
    pub owner: Owner,
    pub class: Box<str>,
    pub modes: Modes,
    pub capacity: Size,
    pub settings: VolumeSettings,
}

#[derive(Debug, PartialEq)]
pub enum VolumeChange {
    /// Retain in place of Recycle.
    StopRecycling,
    /// A reclaimable PV is bound in the namespace with this UID.
    RecordTenant(Box<str>),
    /// The bound claim's edits, and its new size if it has grown.
    Edit {
        settings: VolumeSettings,
        capacity: Option<Size>,
    },
    /// A Released PV passes to a new claim.
    Swap {
        owner: Owner,
        settings: VolumeSettings,
        previous: Previous,
    },
    UndoSwap(Previous),
    RemoveFinalizers,
    /// Gives the PV a new resourceVersion, by writing its present one into an annotation that nothing reads there.
    Touch(u64),
}

#[derive(Debug, PartialEq)]
pub enum ClaimChange {
    /// `None` removes an annotation.
    Annotate(Vec<(&'static str, Option<String>)>),
    NameVolume(Key),
    /// In the status, which finishes a resize.
    ReportCapacity(Size),
}

impl Write {
    pub fn update_volume(volume: Target, change: VolumeChange) -> Self {
        Self::UpdateVolume(volume, Box::new(change))
    }

    /// The new object, the options of a delete, or a patch that the API server takes only for the version that was planned for.
    pub fn body(&self) -> Value {
        let (target, mut patch) = match self {
            Self::CreateVolume(volume) => return volume.object(),
            Self::Delete(_) => return json!({}),
            Self::DeleteOnlyVolume(_) => return json!({"propagationPolicy": "Orphan"}),
            // Kubernetes is binding this PV, so its version would seldom hold. The annotation can be removed only once.
            Self::RestoreManagers(volume, managers) => {
                return json!([
                    patch::test("/metadata/uid", &volume.uid),
                    patch::remove(&patch::annotation(names::MOVING)),
                    patch::add("/metadata/managedFields", managers),
                ]);
            }
            Self::RecreateVolume(volume) => return volume.clone(),
            Self::CreateCopy(name, spec) => return json!(NfsVolumeCopy::new(name, (**spec).clone())),
            Self::UpdateCopy(target, spec) => (target, json!({"spec": spec})),
            Self::UpdateVolume(target, change) => (target, change.patch()),
            Self::UpdateClaim(target, change) => (target, change.patch()),
        };
        patch["metadata"]["resourceVersion"] = target.version.to_string().into();
        patch
    }
}

impl NewVolume {
    fn object(&self) -> Value {
        let Self { name, export, owner, class, modes, capacity, settings } = self;
        let (mut annotations, mut spec) = annotations_and_spec(settings);
        annotations[names::ENABLED] = "true".into();
        // Without it, Kubernetes marks a released Delete PV as Failed.
        annotations[names::PROVISIONED_BY] = names::PROVISIONER.into();
        if let Value::Object(annotations) = &mut annotations {
            annotations.retain(|_, value| !value.is_null());
        }
        spec["nfs"] =
            json!({"server": export.server.to_string(), "path": export.path.as_str(), "readOnly": export.read_only});
        spec["claimRef"] = claim_ref(owner);
        spec["storageClassName"] = json!(class);
        spec["accessModes"] = json!(modes.names());
        spec["capacity"] = json!({"storage": capacity.0});
        json!({"metadata": {"name": name, "annotations": annotations}, "spec": spec})
    }
}

impl VolumeChange {
    fn patch(&self) -> Value {
        let (annotations, spec) = match self {
            Self::RemoveFinalizers => return json!({"metadata": {"finalizers": null}}),
            Self::Touch(version) => (json!({names::WOKEN: version.to_string()}), json!({})),
            Self::StopRecycling => (json!({}), json!({"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain})),
            Self::RecordTenant(uid) => (json!({names::TENANT: uid, names::PREVIOUS: null}), json!({})),
            Self::Edit { settings, capacity } => {
                let (mut annotations, mut spec) = annotations_and_spec(settings);
                // The claim is bound, so a swap that led here is final.
                annotations[names::PREVIOUS] = Value::Null;
                if let Some(capacity) = capacity {
                    spec["capacity"] = json!({"storage": capacity.0});
                }
                (annotations, spec)
            }
            Self::Swap { owner, settings, previous } => {
                let (mut annotations, mut spec) = annotations_and_spec(settings);
                annotations[names::PREVIOUS] = json!(previous).to_string().into();
                // If the new claim is bound to another PV first, this annotation makes Kubernetes clear the claimRef,
                // and any namespace could bind the PV. Without it, the PV stays reserved.
                annotations[names::BOUND_BY_CONTROLLER] = Value::Null;
                spec["claimRef"] = claim_ref(owner);
                spec["claimRef"]["resourceVersion"] = Value::Null;
                (annotations, spec)
            }
            Self::UndoSwap(previous) => {
                let mut annotations = json!({names::PREVIOUS: null});
                for name in names::TENANCY {
                    annotations[name] = json!(previous.annotations.get(name));
                }
                (annotations, json!({"claimRef": claim_ref(&previous.owner), "mountOptions": previous.mount_options}))
            }
        };
        json!({"metadata": {"annotations": annotations}, "spec": spec})
    }
}

impl ClaimChange {
    fn patch(&self) -> Value {
        match self {
            Self::Annotate(changes) => json!({"metadata": {"annotations": Value::from_iter(changes.clone())}}),
            Self::NameVolume(name) => json!({"spec": {"volumeName": name}}),
            Self::ReportCapacity(capacity) => json!({"status": {"capacity": {"storage": capacity.0}}}),
        }
    }
}

/// Where a PV holds its settings. An annotation that it should not have is null, which a merge patch removes.
fn annotations_and_spec(settings: &VolumeSettings) -> (Value, Value) {
    let applied = (settings.applied != Applied::default()).then(|| json!(settings.applied).to_string());
    let annotations = json!({
        names::TENANT: settings.tenant,
        names::HAND_OVER: settings.hand_over,
        names::RETAIN_FOR: settings.retain_for,
        names::APPLIED: applied,
    });
    (annotations, json!({"persistentVolumeReclaimPolicy": settings.policy, "mountOptions": settings.options}))
}

fn claim_ref(owner: &Owner) -> Value {
    let mut reference = claim_ref::by_name(&owner.claim);
    reference["uid"] = json!(owner.uid);
    reference
}
