//! The selectors of a matcher.

use std::fmt::Debug;

use common::values::{
    labels::{Labels, Requirement},
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a selector sees of an object. What the object lacks is empty.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub provisioner: &'a str,
    pub labels: &'a Labels,
}

impl<'a> Target<'a> {
    pub fn new(name: &'a str, labels: &'a Labels) -> Self {
        Self { name, namespace: "", provisioner: "", labels }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Field {
    Name,
    Namespace,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ClassField {
    Name,
    Namespace,
    Provisioner,
}

impl From<Field> for ClassField {
    fn from(field: Field) -> Self {
        match field {
            Field::Name => Self::Name,
            Field::Namespace => Self::Namespace,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector<Key = Field> {
    field_selector: Option<Vec<FieldRequirement<Key>>>,
    #[serde(default)]
    label_selector: Vec<Requirement>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
struct FieldRequirement<Key> {
    key: Key,
    operator: FieldOperator,
    /// A value that ends in * matches by prefix.
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
enum FieldOperator {
    In,
    NotIn,
}

/// The first requirement that an object fails. It is put into words only for `explain`.
#[derive(Debug)]
pub enum Failure<'a> {
    Field { key: ClassField, negated: bool, values: &'a [String], found: String },
    Label { requirement: &'a Requirement, found: Option<String> },
}

impl std::fmt::Display for Failure<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Field { key, negated, values, found } => {
                let (key, operator) = (format!("{key:?}").to_lowercase(), if *negated { "NotIn" } else { "In" });
                write!(formatter, "fieldSelector {key} {operator} {values:?} fails: it is {found:?}")
            }
            Self::Label { requirement: Requirement { key, operator, values }, found } => {
                let values = if values.is_empty() { String::new() } else { format!(" {values:?}") };
                let found = found.as_ref().map_or_else(|| "absent".into(), |value| format!("{value:?}"));
                write!(formatter, "labelSelector {key} {operator:?}{values} fails: it is {found}")
            }
        }
    }
}

impl<Key: Copy + Into<ClassField>> Selector<Key> {
    pub fn check(&self) -> Result<(), String> {
        self.label_selector.iter().try_for_each(Requirement::check)
    }

    pub fn test(&self, target: Target) -> Result<(), Failure<'_>> {
        for FieldRequirement { key, operator, values } in self.field_selector.iter().flatten() {
            let (key, negated) = ((*key).into(), *operator == FieldOperator::NotIn);
            let found = match key {
                ClassField::Name => target.name,
                ClassField::Namespace => target.namespace,
                ClassField::Provisioner => target.provisioner,
            };
            let fits =
                |value: &String| value.strip_suffix('*').map_or(value == found, |start| found.starts_with(start));
            if values.iter().any(fits) == negated {
                return Err(Failure::Field { key, negated, values, found: found.into() });
            }
        }
        match self.label_selector.iter().find(|requirement| !requirement.matches(target.labels)) {
            Some(requirement) => {
                Err(Failure::Label { requirement, found: target.labels.get(&requirement.key).map(text::name) })
            }
            None => Ok(()),
        }
    }
}
