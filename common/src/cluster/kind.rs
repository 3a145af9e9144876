//! Kinds of objects, and the keys that name one object of a kind.

use std::sync::Arc;

/// `name`, or `namespace/name`.
pub type Key = Arc<str>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

pub const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const VOLUME: Kind = Kind::new("v1", "PersistentVolume", "persistentvolumes");
pub const POD: Kind = Kind::new("v1", "Pod", "pods");
pub const SECRET: Kind = Kind::new("v1", "Secret", "secrets");
pub const DAEMON_SET: Kind = Kind::new("apps/v1", "DaemonSet", "daemonsets");
pub const STORAGE_CLASS: Kind = Kind::new("storage.k8s.io/v1", "StorageClass", "storageclasses");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace", "namespaces");

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { api_version, name, plural }
    }

    pub fn group(self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The path of the object `key`, or of its collection if the name is empty.
    pub fn path(self, key: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let (namespace, name) = split(key);
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        format!("/{root}/{}{scope}/{}/{name}", self.api_version, self.plural).trim_end_matches('/').to_owned()
    }
}

/// The namespace and the name in a key.
pub fn split(key: &str) -> (Option<&str>, &str) {
    key.split_once('/').map_or((None, key), |(namespace, name)| (Some(namespace), name))
}

/// One object as it was when a decision was made. A write is guarded by its UID or version, and an Event names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: Kind,
    pub key: Key,
    pub uid: Box<str>,
    pub version: u64,
}
