//! A tenant's namespace, trimmed to what decisions read.

use common::{
    cluster::object::{Object, Trimmed},
    values::labels::Labels,
};

#[derive(Debug, PartialEq)]
pub struct Namespace {
    pub uid: Box<str>,
    pub created: i64,
    pub labels: Labels,
}

impl Namespace {
    pub fn trim(object: &Object) -> Trimmed<Self> {
        Ok(Some(Self { uid: object.uid().into(), created: object.created(), labels: object.labels()? }))
    }
}
