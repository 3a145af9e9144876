//! A claim, trimmed to what decisions read.

use common::{
    cluster::{
        cache::{self},
        kind,
        kind::{CLAIM, Key, Target},
        lean::ClaimObject,
    },
    values::{labels::Selector, quantity::Size},
};

use super::annotations::ClaimAnnotations;
use crate::model::names;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Kubernetes has not bound it yet.
    Waiting,
    Bound,
    Lost,
}

#[derive(Debug)]
pub struct Claim {
    pub key: Key,
    pub uid: Box<str>,
    pub version: u64,
    /// Orders claims by age. Creation times have whole seconds, so the version first seen settles a tie.
    pub birth: (i64, u64),
    pub deleting: bool,
    pub phase: Phase,
    pub class: Box<str>,
    pub volume: Option<Key>,
    pub modes: Modes,
    pub block: bool,
    pub has_attributes_class: bool,
    pub request: Size,
    pub capacity: Size,
    pub selector: Option<Box<Selector>>,
    annotations: ClaimAnnotations,
}

impl Claim {
    pub fn new(claim: ClaimObject, before: Option<&Self>) -> Self {
        let ClaimObject { mut metadata, spec, status, .. } = claim;
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let mut annotations = metadata.annotations.take().unwrap_or_default();
        let (key, version) = (cache::key(&metadata), cache::version(&metadata));
        let uid: Box<str> = metadata.uid.take().unwrap_or_default().into();
        let phase = match status.phase.as_deref() {
            Some("Lost") => Phase::Lost,
            // Kubernetes itself goes by this annotation. The phase follows a moment later.
            _ if annotations.contains_key(names::BIND_COMPLETED) => Phase::Bound,
            _ => Phase::Waiting,
        };
        let selector = spec.selector.filter(|_| phase != Phase::Bound);
        Self {
            birth: before.filter(|before| before.uid == uid).map_or((cache::created(&metadata), version), |b| b.birth),
            deleting: metadata.deletion_timestamp.is_some(),
            class: annotations.remove(names::BETA_CLASS).or(spec.storage_class_name).unwrap_or_default().into(),
            volume: spec.volume_name.filter(|name| !name.is_empty()).map(Key::from),
            modes: Modes::new(spec.access_modes),
            block: spec.volume_mode.as_deref() == Some("Block"),
            has_attributes_class: spec.volume_attributes_class_name.is_some_and(|name| !name.is_empty()),
            request: Size::of(spec.resources.and_then(|resources| resources.requests)),
            capacity: Size::of(status.capacity),
            selector: selector.and_then(|selector| serde_json::from_value(serde_json::json!(selector)).ok()),
            annotations: ClaimAnnotations::new(&annotations),
            key,
            uid,
            version,
            phase,
        }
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
