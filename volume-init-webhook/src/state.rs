//! The caches, and what a decision may know about the objects around a pod.

use std::collections::{BTreeSet, HashMap};

use common::{
    cluster::{
        cache::{Cache, Update},
        kind::{CLAIM, Key, Kind, NAMESPACE},
        object::{Object, Unreadable},
    },
    values::labels::Labels,
};
use derive_more::Display;

use crate::model::{
    claim::{CLASS, Claim, Class},
    coverage::Coverage,
    namespace::Namespace,
    rules::{self, Rule, Rules},
};

pub const WORKSPACE: Kind = Kind::new("tenant.kubesphere.io/v1alpha1", "Workspace", "workspaces");

#[derive(Default)]
pub struct State {
    pub initializers: Cache<Rules>,
    /// The Initializers whose status may be out of date. The webhook takes them from here into its queue.
    pub changed_initializers: Vec<Key>,
    pub claims: Cache<Claim>,
    pub classes: Cache<Class>,
    pub namespaces: Cache<Namespace>,
    pub workspaces: Cache<Labels>,
    /// The LimitRanges that refuse small requests.
    pub floors: Cache<()>,
    /// Holds at most one entry: that of our MutatingWebhookConfiguration.
    pub coverage: Cache<Coverage>,
    /// For each name in `--fixer-pull-secret`, the Secrets that have a login for our image.
    pub pull_secrets: HashMap<String, Cache<()>>,
}

impl State {
    pub fn see_initializer(&mut self, update: Update<Rules>) {
        self.changed_initializers.extend(self.initializers.apply(update).into_iter().map(|change| change.key));
    }

    pub fn rules(&self) -> Vec<&Rule> {
        rules::enabled(self.initializers.iter().map(|(_, rules)| &**rules))
    }
}

/// An object that a decision looked for and did not find.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted(pub Kind, pub String);

/// Why a decision cannot have an object.
#[derive(Clone, Debug, Display)]
pub enum Lack {
    #[display("does not exist")]
    Absent,
    #[display("cannot be read: {_0}")]
    Unreadable(Unreadable),
}

type Found<V> = HashMap<Key, Result<V, Unreadable>>;

/// Objects from outside the caches: fetched for one review, or read from files.
#[derive(Default)]
pub struct Fetched {
    claims: Found<Claim>,
    classes: Found<Class>,
    namespaces: Found<Namespace>,
    workspaces: Found<Labels>,
    /// What the cluster has been asked for, whether or not it had it.
    pub asked: BTreeSet<Wanted>,
}

impl Fetched {
    /// Adds a PVC, a StorageClass, a namespace or a Workspace, unless one with that key is known. If it cannot be read,
    /// the cause is stored in its place and also returned.
    pub fn add(&mut self, kind: Kind, key: &str, object: &Object) -> Result<(), Unreadable> {
        fn put<V>(found: &mut Found<V>, key: &str, value: Result<V, Unreadable>) -> Result<(), Unreadable> {
            found.entry(key.into()).or_insert(value).as_ref().map(drop).map_err(Unreadable::clone)
        }
        match kind {
            CLAIM => put(&mut self.claims, key, Claim::read(object)),
            CLASS => put(&mut self.classes, key, Class::read(object)),
            NAMESPACE => put(&mut self.namespaces, key, Namespace::read(object)),
            _ => put(&mut self.workspaces, key, object.labels()),
        }
    }
}

/// The objects that one decision may read. It makes no API call: it notes in `wanted` what it did not find, so that the
/// caller can fetch that and decide again (see `load/fetch.rs`).
pub struct Facts<'a> {
    state: &'a State,
    fetched: &'a Fetched,
    pub wanted: BTreeSet<Wanted>,
}

impl<'a> Facts<'a> {
    pub fn new(state: &'a State, fetched: &'a Fetched) -> Self {
        Self { state, fetched, wanted: BTreeSet::new() }
    }

    fn find<V>(&mut self, kind: Kind, key: &str, cache: &'a Cache<V>, fetched: &'a Found<V>) -> Result<&'a V, Lack> {
        match (fetched.get(key), cache.unreadable(key), cache.get(key)) {
            (Some(Ok(value)), ..) => Ok(value),
            (Some(Err(cause)), ..) | (None, Some(cause), _) => Err(Lack::Unreadable(cause.clone())),
            (None, None, Some(value)) => Ok(value),
            (None, None, None) => {
                self.wanted.insert(Wanted(kind, key.to_owned()));
                Err(Lack::Absent)
            }
        }
    }

    pub fn claim(&mut self, namespace: &str, name: &str) -> Result<&'a Claim, Lack> {
        self.find(CLAIM, &format!("{namespace}/{name}"), &self.state.claims, &self.fetched.claims)
    }

    pub fn class(&mut self, name: &str) -> Result<&'a Class, Lack> {
        self.find(CLASS, name, &self.state.classes, &self.fetched.classes)
    }

    pub fn namespace(&mut self, name: &str) -> Result<&'a Namespace, Lack> {
        self.find(NAMESPACE, name, &self.state.namespaces, &self.fetched.namespaces)
    }

    pub fn workspace(&mut self, name: &str) -> Result<&'a Labels, Lack> {
        self.find(WORKSPACE, name, &self.state.workspaces, &self.fetched.workspaces)
    }

    /// Whether the API server sends such a pod to the webhook, as far as its configuration is known.
    pub fn is_called_for(&mut self, namespace: &str, pod: &Labels) -> bool {
        let Ok(namespace) = self.namespace(namespace) else { return true };
        self.state.coverage.iter().all(|(_, coverage)| coverage.includes(&namespace.labels, pod))
    }

    pub fn refuses_small_requests(&self, namespace: &str) -> bool {
        self.state.floors.keys_in(namespace).any(|key| self.state.floors.get(key).is_some())
    }

    pub fn has_pull_secret(&self, namespace: &str, name: &str) -> bool {
        self.state.pull_secrets.get(name).is_some_and(|secrets| secrets.get(&format!("{namespace}/{name}")).is_some())
    }

    /// The class that Kubernetes will give a new claim that names none: the newest default, then the first by name.
    pub fn default_class(&self) -> Option<&'a str> {
        let fetched = self.fetched.classes.iter().filter_map(|(name, class)| Some((name, class.as_ref().ok()?)));
        let classes = fetched.chain(self.state.classes.iter().map(|(name, class)| (name, &**class)));
        let defaults = classes.filter_map(|(name, class)| Some((std::cmp::Reverse(class.default_since?), &**name)));
        defaults.min().map(|(_, name)| name)
    }
}
