//! Labels and label selectors, as strict as the API server's own.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::text::{self, quote};

pub type Map = BTreeMap<String, String>;

/// Labels as a cache holds them, in one string. A map costs over 500 bytes however few they are, and 100 more for each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    /// Each key followed by its value, in the order of the keys.
    text: Box<str>,
    /// For each label: where its key starts, where its value starts, and where that ends.
    places: Box<[[usize; 3]]>,
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.places.binary_search_by_key(&key, |place| self.at(place).0).ok()?;
        Some(self.at(&self.places[index]).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.places.iter().map(|place| self.at(place))
    }

    pub fn to_map(&self) -> Map {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// The bytes of memory that they take.
    pub fn size(&self) -> usize {
        self.text.len() + size_of_val(&*self.places)
    }

    fn at(&self, &[key, value, end]: &[usize; 3]) -> (&str, &str) {
        (&self.text[key..value], &self.text[value..end])
    }
}

impl From<Map> for Labels {
    fn from(map: Map) -> Self {
        let mut text = String::with_capacity(map.iter().map(|(key, value)| key.len() + value.len()).sum());
        let mut places = Vec::with_capacity(map.len());
        for (key, value) in &map {
            let start = text.len();
            text.push_str(key);
            text.push_str(value);
            places.push([start, start + key.len(), text.len()]);
        }
        Self { text: text.into(), places: places.into() }
    }
}

/// Says why no object can have this label.
pub fn check(key: &str, value: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if !prefix.is_none_or(text::is_dns_subdomain) || !is_word(name) {
        return Err(format!("{} is not a valid label key", quote(key)));
    }
    if !value.is_empty() && !is_word(value) {
        return Err(format!("{} is not a valid value for the label {key}", quote(value)));
    }
    Ok(())
}

fn is_word(word: &str) -> bool {
    let edge = |letter: char| letter.is_ascii_alphanumeric();
    word.len() <= 63
        && word.starts_with(edge)
        && word.ends_with(edge)
        && word.chars().all(|letter| edge(letter) || "-_.".contains(letter))
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: Map,
    pub match_expressions: Vec<Requirement>,
}

impl Selector {
    /// Reads a selector as `kubectl -l` takes it, except for `<` and `>`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut in_list = false;
        let terms = text.split(|letter| {
            in_list = (in_list || letter == '(') && letter != ')';
            letter == ',' && !in_list
        });
        let terms = terms.filter(|_| !text.trim().is_empty()).map(|term| Requirement::parse(term.trim()));
        Ok(Self { match_labels: Map::new(), match_expressions: terms.collect::<Result<_, _>>()? })
    }

    pub fn check(&self) -> Result<(), String> {
        self.match_labels.iter().try_for_each(|(key, value)| check(key, value))?;
        self.match_expressions.iter().try_for_each(Requirement::check)
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Requirement {
    fn parse(term: &str) -> Result<Self, String> {
        let (key, operator, values) = if let Some((start, list)) = term.split_once('(') {
            match (&start.split_whitespace().collect::<Vec<_>>()[..], list.strip_suffix(')')) {
                (&[key, "in"], Some(list)) => (key, Operator::In, list.split(',').collect()),
                (&[key, "notin"], Some(list)) => (key, Operator::NotIn, list.split(',').collect()),
                _ => return Err(format!("{} is neither KEY in (VALUES) nor KEY notin (VALUES)", quote(term))),
            }
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Operator::NotIn, vec![value])
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            (key, Operator::In, vec![value])
        } else if let Some(key) = term.strip_prefix('!') {
            (key, Operator::DoesNotExist, Vec::new())
        } else {
            (term, Operator::Exists, Vec::new())
        };
        let values = values.into_iter().map(|value| value.trim().to_owned()).collect();
        let requirement = Self { key: key.trim().to_owned(), operator, values };
        requirement.check().map(|()| requirement)
    }

    pub fn check(&self) -> Result<(), String> {
        let Self { key, operator, values } = self;
        check(key, "")?;
        match (operator, values.is_empty()) {
            (Operator::In | Operator::NotIn, true) => Err(format!("{operator:?} on {key} needs values")),
            (Operator::Exists | Operator::DoesNotExist, false) => Err(format!("{operator:?} on {key} takes no values")),
            _ => values.iter().try_for_each(|value| check(key, value)),
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = self.values.iter().any(|listed| value == Some(listed));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Operator::*, *};

    fn requirement(key: &str, operator: Operator, values: &[&str]) -> Requirement {
        Requirement { key: key.into(), operator, values: values.iter().map(|value| (*value).into()).collect() }
    }

    #[test]
    fn requirements_match_as_in_kubernetes() {
        let labels =
            Labels::from(Map::from([("0".into(), "b".into()), ("a".into(), "1".into()), ("c".into(), "ä".into())]));
        for (requirement, matches) in [
            (requirement("a", In, &["1", "2"]), true),
            (requirement("b", In, &[""]), false),
            (requirement("a", NotIn, &["1"]), false),
            (requirement("b", NotIn, &["1"]), true),
            (requirement("a", Exists, &[]), true),
            (requirement("a", DoesNotExist, &[]), false),
        ] {
            assert_eq!(requirement.matches(&labels), matches, "{requirement:?}");
        }
    }

    #[test]
    fn a_selector_is_read_as_kubectl_reads_it() {
        let labels = Labels::from(Map::from([("a".into(), "1".into()), ("x.io/b".into(), String::new())]));
        for (text, expected) in [
            (" ", Ok(true)),
            ("a=1, x.io/b == ,!c,a", Ok(true)),
            ("a in (2, 1),c notin(1),c!=1", Ok(true)),
            ("a=1,c", Ok(false)),
            ("a != 1", Ok(false)),
            ("a notin (1,2)", Ok(false)),
            ("!a", Ok(false)),
            ("a=1,", Err("label key")),
            ("a: 1", Err("label key")),
            ("a=1=2", Err("valid value")),
            ("a in (1", Err("neither")),
            ("a is (1)", Err("neither")),
        ] {
            match (Selector::parse(text), expected) {
                (Err(cause), Err(words)) => assert!(cause.contains(words), "{text}: {cause}"),
                (found, _) => assert_eq!(found.map(|found| found.matches(&labels)).ok(), expected.ok(), "{text}"),
            }
        }
    }

    #[test]
    fn a_requirement_that_kubernetes_refuses_is_refused() {
        for (requirement, cause) in [
            (requirement("a", NotIn, &[]), "needs values"),
            (requirement("a", Exists, &["1"]), "takes no values"),
            (requirement("a/b/c", Exists, &[]), "label key"),
            (requirement("a", In, &["x y"]), "valid value"),
        ] {
            assert!(requirement.check().unwrap_err().contains(cause), "{requirement:?}");
        }
    }
}
