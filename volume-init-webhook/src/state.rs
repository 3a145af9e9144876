//! What a decision may know about the objects around a pod, and how to ask for one that it lacks.

use std::{collections::HashMap, sync::Arc};

use common::{
    cluster::{
        cache::Cache,
        kind::{CLAIM, Key, Kind, NAMESPACE},
        lean::{ClaimObject, Metadata},
    },
    values::labels::Labels,
};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;

use crate::model::{
    claim::{CLASS, Claim, Class},
    rules::Rules,
};

pub const WORKSPACE: Kind = Kind::new("tenant.kubesphere.io/v1alpha1", "Workspace", "workspaces");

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
