//! An object as it comes off the wire, of which each service parses only the parts that it needs.
//!
//! The API server accepts much that no client expects: any time or nesting in `managedFields`, 40,000 labels, a list
//! of half a million empty strings. So a part stays text until it is asked for, and its size is checked first.

use std::fmt;

use derive_more::Display;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::OwnerReference, jiff::Timestamp};
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::kind::{Key, Kind, Target};
use crate::values::{
    labels::{Labels, Map},
    text,
};

/// Limits in bytes of JSON. Parsed, a part can take twenty times as much.
const LARGEST_LABELS: usize = 64 << 10;
const LARGEST_PART: usize = 512 << 10;
/// Any tenant may write claims, and a real one's spec has a few hundred bytes.
pub const LARGEST_CLAIM_SPEC: usize = 16 << 10;

/// Why an object cannot be used, in words for its owner.
#[derive(Clone, Debug, Display, PartialEq, Eq)]
pub struct Unreadable(pub String);

impl std::error::Error for Unreadable {}

/// What a service makes of an object. `None` is for one that does not concern it.
pub type Trimmed<V> = Result<Option<V>, Unreadable>;

/// One version of one object, trimmed.
pub struct Seen<V> {
    pub target: Target,
    pub value: Trimmed<V>,
}

pub struct Object<'a> {
    text: &'a str,
    metadata: Metadata<'a>,
    spec: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Parts<'a> {
    #[serde(borrow)]
    metadata: Option<Metadata<'a>>,
    spec: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    name: Option<String>,
    generate_name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<String>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
    annotations: Option<&'a RawValue>,
    managed_fields: Option<&'a RawValue>,
    finalizers: Option<&'a RawValue>,
    owner_references: Option<&'a RawValue>,
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Unreadable> {
        let Parts { metadata, spec, status } =
            serde_json::from_str(text).map_err(|error| malformed("metadata", &error))?;
        Ok(Self { text, metadata: metadata.unwrap_or_default(), spec, status })
    }

    pub fn seen<V>(&self, kind: Kind, trim: impl FnOnce(&Self) -> Trimmed<V>) -> Seen<V> {
        Seen { target: self.target(kind), value: trim(self) }
    }

    pub fn target(&self, kind: Kind) -> Target {
        Target { kind, key: self.key(), uid: self.uid().into(), version: self.version() }
    }

    pub fn key(&self) -> Key {
        match &self.metadata.namespace {
            Some(namespace) => format!("{namespace}/{}", self.name()).into(),
            None => self.name().into(),
        }
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn generate_name(&self) -> &str {
        self.metadata.generate_name.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// The resourceVersion. Versions of one kind rise with every write, unless etcd is restored.
    pub fn version(&self) -> u64 {
        self.metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    /// In seconds since 1970.
    pub fn created(&self) -> i64 {
        self.metadata.creation_timestamp.as_deref().and_then(seconds).unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn labels(&self) -> Result<Labels, Unreadable> {
        part::<Map>("metadata.labels", self.metadata.labels, LARGEST_LABELS).map(Labels::from)
    }

    /// The annotations whose names are `wanted`. The others take no memory.
    pub fn annotations(&self, wanted: impl Fn(&str) -> bool) -> Result<Annotations, Unreadable> {
        let Some(raw) = self.metadata.annotations else { return Ok(Annotations::default()) };
        let mut json = serde_json::Deserializer::from_str(raw.get());
        json.deserialize_map(Pick(wanted))
            .map_err(|error| malformed(&field_at_fault::<Map>("metadata.annotations", raw.get()), &error))
    }

    pub fn finalizers(&self) -> Result<Vec<String>, Unreadable> {
        part("metadata.finalizers", self.metadata.finalizers, LARGEST_PART)
    }

    pub fn owners(&self) -> Result<Vec<OwnerReference>, Unreadable> {
        part("metadata.ownerReferences", self.metadata.owner_references, LARGEST_PART)
    }

    /// No label has been set or changed since this time. A removal leaves no trace in `managedFields`.
    pub fn labelled_since(&self) -> i64 {
        self.metadata.labels.and_then(|_| self.written(Part::Labels)).unwrap_or_default()
    }

    pub fn managed_fields<T: Default + Deserialize<'a>>(&self) -> Result<T, Unreadable> {
        part("metadata.managedFields", self.metadata.managed_fields, LARGEST_PART)
    }

    /// An upper bound on when `part` was last written, in seconds since 1970. `managedFields` has only the time of each
    /// manager's last write of any field, so the real time may be earlier.
    pub fn written(&self, part: Part) -> Option<i64> {
        let managers: Vec<Manager> = self.managed_fields().ok()?;
        let has_part = |manager: &&Manager| match part {
            Part::Spec => manager.fields_v1.spec.is_some(),
            Part::Labels => manager.fields_v1.metadata.labels.is_some(),
        };
        managers.iter().filter(has_part).filter_map(|manager| seconds(manager.time.as_deref()?)).max()
    }

    pub fn spec<T: Default + Deserialize<'a>>(&self) -> Result<T, Unreadable> {
        self.spec_within(LARGEST_PART)
    }

    pub fn spec_within<T: Default + Deserialize<'a>>(&self, bytes: usize) -> Result<T, Unreadable> {
        part("spec", self.spec, bytes)
    }

    pub fn status<T: Default + Deserialize<'a>>(&self) -> Result<T, Unreadable> {
        part("status", self.status, LARGEST_PART)
    }

    /// For a kind that has its fields beside `metadata`, as a StorageClass does. `T` names those that it needs.
    pub fn fields<T: Deserialize<'a>>(&self) -> Result<T, Unreadable> {
        serde_json::from_str(self.text).map_err(|error| malformed("a field", &error))
    }
}

#[derive(Clone, Copy)]
pub enum Part {
    Spec,
    Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manager {
    time: Option<String>,
    fields_v1: ManagedParts,
}

#[derive(Default, Deserialize)]
struct ManagedParts {
    #[serde(rename = "f:spec")]
    spec: Option<IgnoredAny>,
    #[serde(default, rename = "f:metadata")]
    metadata: ManagedMetadata,
}

#[derive(Default, Deserialize)]
struct ManagedMetadata {
    #[serde(rename = "f:labels")]
    labels: Option<IgnoredAny>,
}

/// Trims an object that comes from a file, just as one from the API server.
pub fn from_value<V>(value: &Value, trim: impl FnOnce(&Object) -> Result<V, Unreadable>) -> Result<V, Unreadable> {
    trim(&Object::parse(&value.to_string())?)
}

/// An RFC 3339 time in seconds since 1970, unless it is beyond any calendar.
pub fn seconds(time: &str) -> Option<i64> {
    time.parse().ok().map(Timestamp::as_second)
}

fn part<'a, T: Default + Deserialize<'a>>(
    name: &str,
    raw: Option<&'a RawValue>,
    limit: usize,
) -> Result<T, Unreadable> {
    let Some(text) = raw.map(RawValue::get) else { return Ok(T::default()) };
    if text.len() > limit {
        let (size, limit) = (text.len().div_ceil(1024), limit / 1024);
        return Err(Unreadable(format!("{name} has {size} KiB, and the limit is {limit} KiB")));
    }
    serde_json::from_str(text).map_err(|error| malformed(&field_at_fault::<T>(name, text), &error))
}

/// The path of the value that cannot be parsed. Keeping track of it is slow, so only a second attempt does.
fn field_at_fault<'a, T: Deserialize<'a>>(part: &str, text: &'a str) -> String {
    match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text)) {
        Err(error) if error.path().iter().len() > 0 => {
            let path = text::shorten(&error.path().to_string(), 200);
            format!("{part}{}{path}", if path.starts_with('[') { "" } else { "." })
        }
        _ => part.into(),
    }
}

/// Leaves out serde's line and column: they refer to a piece of JSON that the reader of the message never sees.
fn malformed(name: &str, error: &serde_json::Error) -> Unreadable {
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
    Unreadable(format!("{name} is unreadable: {}", text::shorten(cause, 300)))
}

#[derive(Debug, Default)]
pub struct Annotations {
    wanted: Map,
    /// Of all the object's annotations, as the API server counts it.
    size: usize,
}

impl Annotations {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.wanted.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.wanted.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Whether the object has none at all.
    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// How many more bytes of names and values the API server would take.
    pub fn room(&self) -> usize {
        (256_usize << 10).saturating_sub(self.size)
    }
}

struct Pick<F>(F);

impl<'de, F: Fn(&str) -> bool> Visitor<'de> for Pick<F> {
    type Value = Annotations;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Annotations, A::Error> {
        let mut annotations = Annotations::default();
        while let Some((name, value)) = entries.next_entry::<String, String>()? {
            annotations.size += name.len() + value.len();
            if self.0(&name) {
                annotations.wanted.insert(name, value);
            }
        }
        Ok(annotations)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_nobody_asks_for_cannot_fail() {
        let nested = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
        let text = format!(
            r#"{{"metadata": {{"name": "a", "creationTimestamp": "9999-12-31T23:59:59Z",
                "managedFields": [{{"\ud800": {nested}}}]}}, "status": 1e999}}"#
        );
        let object = Object::parse(&text).unwrap();
        assert_eq!((object.name(), object.created(), object.labels()), ("a", 0, Ok(Labels::default())));
        assert!(object.managed_fields::<Value>().unwrap_err().0.starts_with("metadata.managedFields"));
    }

    #[test]
    fn a_part_over_its_limit_is_refused_with_the_limit() {
        let labels: Value = (0..40_000).map(|number| (format!("k{number}"), "")).collect();
        let text = json!({"metadata": {"labels": labels}, "spec": "x".repeat(2000)}).to_string();
        let object = Object::parse(&text).unwrap();
        assert_eq!(object.labels().unwrap_err().0, "metadata.labels has 458 KiB, and the limit is 64 KiB");
        assert_eq!(object.spec_within::<String>(1024).unwrap_err().0, "spec has 2 KiB, and the limit is 1 KiB");
    }

    #[test]
    fn a_bad_value_is_named_by_its_field() {
        let metadata = json!({"labels": {"uid": 1001}, "annotations": {"a": "", "b": false}});
        let text = json!({"metadata": metadata, "spec": {"ports": [1, "2"]}}).to_string();
        let object = Object::parse(&text).unwrap();
        for (error, start) in [
            (object.labels().unwrap_err(), "metadata.labels.uid is unreadable: invalid type: integer"),
            (object.annotations(|_| false).unwrap_err(), "metadata.annotations.b is"),
            (object.spec::<std::collections::HashMap<String, Vec<u8>>>().unwrap_err(), "spec.ports[1] is"),
            (object.spec::<String>().unwrap_err(), "spec is"),
        ] {
            assert!(error.0.starts_with(start), "{error}");
        }
    }

    #[test]
    fn annotations_that_are_not_wanted_only_take_up_room() {
        let text = json!({"metadata": {"annotations": {"a": "1", "b": "<<"}}}).to_string();
        let annotations = Object::parse(&text).unwrap().annotations(|name| name == "a").unwrap();
        assert_eq!((annotations.get("a"), annotations.get("b"), annotations.room()), (Some("1"), None, 262_139));
    }
}
