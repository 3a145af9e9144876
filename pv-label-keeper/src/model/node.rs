//! A node, of which rules read only the labels.

use common::{
    cluster::{
        kind::Kind,
        object::{Object, Trimmed},
    },
    values::labels::Labels,
};

use super::names::HOSTNAME;

pub const NODE: Kind = Kind::new("v1", "Node", "nodes");

/// A node without a hostname label goes by its name.
pub fn trim(object: &Object) -> Trimmed<Labels> {
    let mut labels = object.labels()?.to_map();
    labels.entry(HOSTNAME.into()).or_insert_with(|| object.name().into());
    Ok(Some(labels.into()))
}
