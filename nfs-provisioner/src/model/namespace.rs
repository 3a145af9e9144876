//! A tenant's namespace, trimmed to what decisions read.

use common::{
    cluster::object::{Object, Trimmed},
    values::labels::{Labels, Operator, Selector},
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

/// The namespace that a selector names, if it can select no other.
pub fn only_one(selector: &Selector) -> Option<&str> {
    const NAME: &str = "kubernetes.io/metadata.name";
    let mut terms = selector.match_expressions.iter();
    let term = terms.find(|term| term.key == NAME && term.operator == Operator::In && term.values.len() == 1);
    selector.match_labels.get(NAME).or(term.map(|term| &term.values[0])).map(String::as_str)
}
