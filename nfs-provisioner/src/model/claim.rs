//! A claim, trimmed to what decisions read.

use std::cell::OnceCell;

use common::{
    cluster::{
        kind::{self, CLAIM, Key, Target},
        object::{LARGEST_CLAIM_SPEC, Object, Trimmed},
    },
    values::{
        labels::{Labels, Selector},
        quantity::{Size, Storage},
        text,
    },
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{annotations::ClaimAnnotations, names, spelling};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    storage_class_name: Option<String>,
    volume_name: Option<String>,
    access_modes: Option<Vec<String>>,
    volume_mode: Option<String>,
    volume_attributes_class_name: Option<String>,
    resources: Resources,
    selector: Option<Box<RawValue>>,
    data_source: Option<IgnoredAny>,
    data_source_ref: Option<IgnoredAny>,
}

/// What few claims have. It is boxed, so that it costs the others one word.
#[derive(Debug, Default, PartialEq)]
pub struct Unusual {
    pub attributes_class: Option<String>,
    /// The key of an annotation that is a near miss of one of ours.
    pub misspelt: Option<String>,
    pub has_data_source: bool,
    pub has_beta_options: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Storage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    capacity: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Kubernetes has not bound it yet.
    Waiting,
    Bound,
    Lost,
}

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Claim {
    pub key: Key,
    pub uid: Box<str>,
    pub version: u64,
    /// Orders claims by age. Creation times have whole seconds, so the version first seen settles a tie.
    pub creation_order: (i64, u64),
    pub deleting: bool,
    pub phase: Phase,
    pub class: Box<str>,
    pub volume: Option<Key>,
    pub modes: Modes,
    pub block: bool,
    /// Whether the scheduler has chosen a node for its first pod.
    pub has_consumer: bool,
    /// Whether it has a class and no PV, and Kubernetes has yet to write the provisioner's name on it.
    pub awaits_provisioner: bool,
    /// Whether it is named and labelled as a StatefulSet's claims are, and no tool has applied it.
    is_replica: bool,
    pub unusual: Option<Box<Unusual>>,
    pub request: Size,
    pub capacity: Size,
    /// Kept as JSON, since the parsed selector can take twenty times the memory.
    selector: Option<Box<RawValue>>,
    annotations: ClaimAnnotations,
    /// How many more bytes of annotations the API server would take.
    pub annotation_space: usize,
}

impl Claim {
    pub fn trim(object: &Object) -> Trimmed<Self> {
        let (spec, status): (Spec, Status) = (object.spec_within(LARGEST_CLAIM_SPEC)?, object.status()?);
        let misspelt = OnceCell::new();
        let annotations = object.annotations(|name| {
            if misspelt.get().is_none() && spelling::meant(name).is_some() {
                misspelt.get_or_init(|| name.to_owned());
            }
            ClaimAnnotations::keeps(name)
                || names::OF_KUBERNETES.contains(&name)
                || names::APPLIED_BY_TOOL.contains(&name)
        })?;
        let attributes_class = spec.volume_attributes_class_name.filter(|name| !name.is_empty());
        let unusual = Unusual {
            attributes_class: attributes_class.map(|name| text::name(&name)),
            misspelt: misspelt.into_inner(),
            has_data_source: spec.data_source.is_some() || spec.data_source_ref.is_some(),
            has_beta_options: annotations.get(names::BETA_MOUNT_OPTIONS).is_some_and(|value| !value.trim().is_empty()),
        };
        let phase = match status.phase.as_str() {
            "Lost" => Phase::Lost,
            // Kubernetes itself goes by this annotation. The phase follows a moment later.
            _ if annotations.get(names::BIND_COMPLETED).is_some() => Phase::Bound,
            _ => Phase::Waiting,
        };
        let class = annotations.get(names::BETA_CLASS).or(spec.storage_class_name.as_deref()).unwrap_or_default();
        let volume: Option<Key> = spec.volume_name.filter(|name| !name.is_empty()).map(|name| text::name(&name).into());
        let is_replica = split_ordinal(object.name()).is_some_and(|(stem, _)| stem.contains('-'))
            && names::APPLIED_BY_TOOL.iter().all(|name| annotations.get(name).is_none())
            && object.labels() != Ok(Labels::default());
        Ok(Some(Self {
            key: object.key(),
            uid: object.uid().into(),
            version: object.version(),
            creation_order: (object.created(), object.version()),
            deleting: object.is_deleting(),
            phase,
            class: text::name(class).into(),
            awaits_provisioner: phase == Phase::Waiting
                && !class.is_empty()
                && volume.is_none()
                && annotations.get(names::STORAGE_PROVISIONER).is_none(),
            is_replica,
            volume,
            modes: Modes::new(spec.access_modes),
            block: spec.volume_mode.as_deref() == Some("Block"),
            has_consumer: annotations.get(names::SELECTED_NODE).is_some(),
            unusual: (unusual != Unusual::default()).then(|| Box::new(unusual)),
            request: spec.resources.requests.storage,
            capacity: status.capacity.storage,
            selector: spec.selector.filter(|_| phase != Phase::Bound),
            annotations: ClaimAnnotations::new(&annotations),
            annotation_space: annotations.room(),
        }))
    }

    /// Whether the claim's selector, if it has one, takes a PV with these labels.
    pub fn selects(&self, labels: &Labels) -> bool {
        let Some(selector) = &self.selector else { return true };
        serde_json::from_str::<Selector>(selector.get()).is_ok_and(|selector| selector.matches(labels))
    }

    pub fn attributes_class(&self) -> Option<&str> {
        self.unusual.as_ref()?.attributes_class.as_deref()
    }

    /// What a path's placeholders stand for.
    pub fn placeholders(&self) -> Vec<(&'static str, &str)> {
        let mut values = vec![("namespace", self.namespace()), ("claim", self.name())];
        values.extend(split_ordinal(self.name()).map(|(_, ordinal)| ("ordinal", ordinal)));
        values
    }

    /// For a claim of a StatefulSet: `TEMPLATE-STATEFULSET`, which the claims of all its replicas share.
    pub fn template(&self) -> Option<&str> {
        split_ordinal(self.name()).filter(|_| self.is_replica).map(|(stem, _)| stem)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name)
    }

    pub fn target(&self) -> Target {
        Target { kind: CLAIM, key: self.key.clone(), uid: self.uid.clone(), version: self.version }
    }

    /// An annotation without surrounding white space, unless that leaves nothing.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.annotation(name).map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn namespace(&self) -> &str {
        kind::split(&self.key).0.unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        kind::split(&self.key).1
    }

    /// The PV that the claim asks for by name.
    pub fn named(&self) -> Option<&str> {
        self.volume.as_deref().or_else(|| self.value(names::PV_NAME))
    }

    pub fn default_volume(&self) -> String {
        format!("pvc-{}", self.uid)
    }
}

fn split_ordinal(name: &str) -> Option<(&str, &str)> {
    name.rsplit_once('-').filter(|(_, last)| last.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A set of access modes, with one bit for each of `NAMES`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Modes(u8);

impl Modes {
    const NAMES: [&str; 4] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"];

    pub fn new(names: Option<Vec<String>>) -> Self {
        let bits = names.into_iter().flatten().filter_map(|name| Self::NAMES.iter().position(|known| *known == name));
        Self(bits.fold(0, |set, bit| set | 1 << bit))
    }

    pub fn names(self) -> Vec<&'static str> {
        (0..).zip(Self::NAMES).filter(|(bit, _)| self.0 & 1 << bit != 0).map(|(_, name)| name).collect()
    }

    pub fn covers(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether the claim expects to be the only writer.
    pub fn is_exclusive(self) -> bool {
        let has = |name| self.names().contains(&name);
        (has("ReadWriteOnce") || has("ReadWriteOncePod")) && !has("ReadWriteMany")
    }
}
