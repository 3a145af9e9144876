//! How a PV shows that a move has created it again.

use common::cluster::object::Annotations;
use serde::{Deserialize, Serialize};

use crate::model::{export::Source, names::MOVING};

/// The annotation `pvkit.dev/moved`. A PV that is created again gets new timestamps. That would restart its
/// `retain-for`, and a namespace that was deleted and created again would seem old enough to re-claim it. So this keeps
/// the times of the first object, in seconds since 1970.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Moved {
    /// The name of the move.
    pub by: Box<str>,
    pub created: i64,
    /// The UID in the `claimRef` at the time.
    pub claim: Box<str>,
    /// When that claim released the PV, if it had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released: Option<i64>,
    /// The export that the PV had before. Release 0.2.0 did not store it.
    pub from: Option<Source>,
    /// The moves before this one, the oldest first. A pod that has run since then still mounts what they left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Hop>,
}

/// One move of one PV.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Hop {
    pub by: Box<str>,
    pub from: Option<Source>,
    /// When the PV was created again.
    pub at: i64,
}

/// What a cached PV keeps of [`Moved`], beside the times that replace its own.
#[derive(Debug, PartialEq)]
pub struct Arrival {
    /// The move that created this object.
    pub last: Hop,
    pub earlier: Vec<Hop>,
    /// Whether the `claimRef` still has the UID that it had when the PV moved.
    pub has_same_claim: bool,
    /// Whether it has yet to get the old object's `managedFields`.
    pub lacks_managers: bool,
}

impl Arrival {
    pub fn new(
        Moved { by, from, earlier, .. }: Moved,
        at: i64,
        has_same_claim: bool,
        annotations: &Annotations,
    ) -> Self {
        Self { last: Hop { by, from, at }, earlier, has_same_claim, lacks_managers: annotations.get(MOVING).is_some() }
    }

    /// The moves that the PV has made, the oldest first.
    pub fn hops(&self) -> impl Iterator<Item = &Hop> {
        self.earlier.iter().chain([&self.last])
    }
}
