//! A namespace, trimmed to what decisions read.

use common::{
    cluster::object::{Object, Unreadable},
    values::labels::Labels,
};

use super::names::UID_RANGE;

#[derive(Debug)]
pub struct Namespace {
    pub labels: Labels,
    pub labelled_since: i64,
    /// Whether OpenShift's security context constraints (SCCs) judge its pods.
    pub has_sccs: bool,
}

impl Namespace {
    pub fn read(object: &Object) -> Result<Self, Unreadable> {
        let annotations = object.annotations(|name| name == UID_RANGE)?;
        Ok(Self {
            labels: object.labels()?,
            labelled_since: object.labelled_since(),
            has_sccs: annotations.get(UID_RANGE).is_some(),
        })
    }
}
