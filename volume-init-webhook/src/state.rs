//! What a decision may know about the objects around a pod, and how to ask for one that it lacks.

use std::{collections::HashMap, sync::Arc};

use common::{
    cluster::{
        cache::{
            Cache, {self},
        },
        kind::{CLAIM, Key, Kind, NAMESPACE},
        lean::{ClaimObject, Metadata},
    },
    values::{labels::Labels, text},
};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;

use crate::model::rules::Rules;

pub const CLASS: Kind = Kind::new("storage.k8s.io/v1", "StorageClass", "storageclasses");
pub const WORKSPACE: Kind = Kind::new("tenant.kubesphere.io/v1alpha1", "Workspace", "workspaces");

#[derive(Debug)]
pub struct Claim {
    pub labels: Labels,
    /// `None` if the claim leaves it out.
    pub class: Option<Box<str>>,
    pub block: bool,
    pub read_only: bool,
}

impl From<ClaimObject> for Claim {
    fn from(ClaimObject { metadata, spec, .. }: ClaimObject) -> Self {
        let (spec, mut annotations) = (spec.unwrap_or_default(), metadata.annotations.unwrap_or_default());
        let asked = annotations.get("storage.kubesphere.io/nfs-readonly").and_then(|value| text::boolean(value));
        let modes = spec.access_modes.unwrap_or_default();
        Self {
            labels: metadata.labels.into(),
            class: annotations
                .remove("volume.beta.kubernetes.io/storage-class")
                .or(spec.storage_class_name)
                .map(Box::from),
            block: spec.volume_mode.as_deref() == Some("Block"),
            read_only: asked == Some(true) || (!modes.is_empty() && modes.iter().all(|mode| mode == "ReadOnlyMany")),
        }
    }
}

#[derive(Debug)]
pub struct Class {
    pub labels: Labels,
    pub provisioner: String,
    /// Since when it is a default class, if it is one.
    default_since: Option<i64>,
}

impl From<StorageClass> for Class {
    fn from(StorageClass { metadata, provisioner, .. }: StorageClass) -> Self {
        let marks = ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
        let is_default =
            metadata.annotations.iter().flatten().any(|(key, value)| marks.contains(&key.as_str()) && value == "true");
        Self {
            default_since: is_default.then(|| cache::created(&metadata)),
            labels: metadata.labels.into(),
            provisioner,
        }
    }
}

pub fn labels(object: Metadata) -> Labels {
    object.metadata.labels.into()
}

#[derive(Default)]
pub struct State {
    pub initializers: Cache<Rules>,
    pub claims: Cache<Claim>,
    pub classes: Cache<Class>,
    pub namespaces: Cache<Labels>,
    pub workspaces: Cache<Labels>,
}

/// An object that a decision looked for and did not find.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted(pub Kind, pub String);

/// Objects from outside the caches: fetched for one review, or read from files.
#[derive(Default)]
pub struct Fetched {
    claims: HashMap<Key, Arc<Claim>>,
    classes: HashMap<Key, Arc<Class>>,
    namespaces: HashMap<Key, Arc<Labels>>,
    workspaces: HashMap<Key, Arc<Labels>>,
}

impl Fetched {
    /// Takes in an object of one of the four kinds, unless one with that key is known.
    pub fn add(&mut self, kind: Kind, key: &str, object: Value) -> serde_json::Result<()> {
        fn put<V>(map: &mut HashMap<Key, Arc<V>>, key: &str, value: V) {
            map.entry(key.into()).or_insert_with(|| Arc::new(value));
        }
        match kind {
            CLAIM => put(&mut self.claims, key, serde_json::from_value::<ClaimObject>(object)?.into()),
            CLASS => put(&mut self.classes, key, serde_json::from_value::<StorageClass>(object)?.into()),
            NAMESPACE => put(&mut self.namespaces, key, labels(serde_json::from_value(object)?)),
            _ => put(&mut self.workspaces, key, labels(serde_json::from_value(object)?)),
        }
        Ok(())
    }
}

pub struct Facts<'a> {
    state: &'a State,
    fetched: &'a Fetched,
    pub wanted: Vec<Wanted>,
}

impl<'a> Facts<'a> {
    pub fn new(state: &'a State, fetched: &'a Fetched) -> Self {
        Self { state, fetched, wanted: Vec::new() }
    }

    fn find<V>(
        &mut self,
        kind: Kind,
        key: &str,
        cache: &'a Cache<V>,
        fetched: &'a HashMap<Key, Arc<V>>,
    ) -> Option<&'a V> {
        let found = fetched.get(key).or_else(|| cache.get(key));
        if found.is_none() && !self.wanted.iter().any(|wanted| wanted.0 == kind && wanted.1 == key) {
            self.wanted.push(Wanted(kind, key.to_owned()));
        }
        found.map(Arc::as_ref)
    }

    pub fn claim(&mut self, namespace: &str, name: &str) -> Option<&'a Claim> {
        self.find(CLAIM, &format!("{namespace}/{name}"), &self.state.claims, &self.fetched.claims)
    }

    pub fn class(&mut self, name: &str) -> Option<&'a Class> {
        self.find(CLASS, name, &self.state.classes, &self.fetched.classes)
    }

    pub fn namespace(&mut self, name: &str) -> Option<&'a Labels> {
        self.find(NAMESPACE, name, &self.state.namespaces, &self.fetched.namespaces)
    }

    pub fn workspace(&mut self, name: &str) -> Option<&'a Labels> {
        self.find(WORKSPACE, name, &self.state.workspaces, &self.fetched.workspaces)
    }

    /// The class that Kubernetes will give a new claim that names none: the newest default, then the first by name.
    pub fn default_class(&self) -> Option<&'a str> {
        let classes = self.fetched.classes.iter().chain(self.state.classes.iter());
        let defaults = classes.filter_map(|(name, class)| Some((std::cmp::Reverse(class.default_since?), &**name)));
        defaults.min().map(|(_, name)| name)
    }
}
