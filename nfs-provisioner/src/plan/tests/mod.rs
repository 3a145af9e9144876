//! The decisions as tables. Objects are JSON, changed by merge patches.

pub mod bound;
pub mod classes;
mod mistakes;
mod new_claims;
mod released;
mod sharing;
mod suggested;

use common::cluster::{
    cache::Update,
    kind::CLAIM,
    object::{self, Object, Trimmed},
};
use serde_json::{Value, json};

use super::*;
use crate::{
    model::{class::Class, policy::ExportPolicy},
    moves::model::{copy::VolumeCopy, export_move::ExportMove, pod::Pod},
};

pub const NOW: i64 = 1_800_000_000;

pub fn time(seconds_ago: i64) -> String {
    k8s_openapi::jiff::Timestamp::from_second(NOW - seconds_ago).unwrap().to_string()
}

pub trait With {
    fn with(self, patch: Value) -> Value;
    /// Each of `list` is `name=value`, or a bare name to remove. Names need no prefix.
    fn noted(self, list: &str) -> Value;
}

impl With for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn noted(self, list: &str) -> Value {
        let pair = |item: &str| {
            let (name, value) = item.split_once('=').map_or((item, None), |(name, value)| (name, Some(value)));
            let is_inherited = ["nfs-", "reclaim-", "mount-", "pv-"].iter().any(|start| name.starts_with(start));
            (format!("{}/{name}", if is_inherited { "storage.kubesphere.io" } else { "pvkit.dev" }), json!(value))
        };
        self.with(json!({"metadata": {"annotations": list.split(';').filter(|item| !item.is_empty()).map(pair).collect::<Value>()}}))
    }
}

/// The claim `a/data`, for `nas:/e`.
pub fn claim(annotations: &str) -> Value {
    let claim = json!({
        "kind": "PersistentVolumeClaim",
        "metadata": {"namespace": "a", "name": "data", "uid": "new", "resourceVersion": "7", "creationTimestamp": time(5)},
        "spec": {"storageClassName": "nfs-static", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    claim.noted("nfs-static-provision=true;nfs-server=nas;nfs-path=/e").noted(annotations)
}

pub fn plain() -> Value {
    claim("nfs-static-provision;nfs-server;nfs-path")
}

pub fn bound_to(claim: Value, volume: &str) -> Value {
    claim.with(json!({
        "metadata": {"annotations": {names::BIND_COMPLETED: "yes"}},
        "spec": {"volumeName": volume},
        "status": {"phase": "Bound", "capacity": {"storage": "1Gi"}},
    }))
}

/// Our Retain PV `pv`, released a minute ago by an earlier `a/data`.
pub fn volume(annotations: &str) -> Value {
    let volume = json!({
        "kind": "PersistentVolume",
        "metadata": {"name": "pv", "uid": "pv-uid", "resourceVersion": "9", "creationTimestamp": time(500)},
        "spec": {
            "storageClassName": "nfs-static", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1024Mi"},
            "persistentVolumeReclaimPolicy": "Retain", "nfs": {"server": "nas", "path": "/e"},
            "claimRef": {"namespace": "a", "name": "data", "uid": "old"},
        },
        "status": {"phase": "Released", "lastPhaseTransitionTime": time(60)},
    });
    volume.noted("nfs-static-provision=true;namespace-uid=a-uid").noted(annotations)
}

pub fn namespace(seconds_old: i64) -> Value {
    json!({"kind": "Namespace", "metadata": {"name": "a", "uid": "a-uid", "resourceVersion": "99", "creationTimestamp": time(seconds_old)}})
        .with(json!({"metadata": {"labels": {"kubernetes.io/metadata.name": "a"}}}))
}

pub fn policy(name: &str, export: Value, options: &[&str]) -> Value {
    let export = json!({"server": "nas", "pathPrefix": "/e"}).with(export);
    json!({"kind": "NfsExportPolicy", "metadata": {"name": name}, "spec": {"exports": [export], "addMountOptions": options}})
}

pub fn listed<V>(value: &Value, trim: impl FnOnce(&Object) -> Trimmed<V>) -> Update<V> {
    Update::Listed(object::from_value(value, |object| Ok(object.seen(CLAIM, trim))).unwrap())
}

pub struct Scene {
    pub state: State,
    limits: Limits,
}

impl Scene {
    pub fn new(objects: &[Value]) -> Self {
        let mut state = State::default();
        for object in [namespace(1000)].iter().chain(objects) {
            match object["kind"].as_str().unwrap() {
                "Namespace" => state.see_namespace(listed(object, Namespace::trim)),
                "PersistentVolume" => state.see_volume(listed(object, Volume::trim)),
                "PersistentVolumeClaim" => state.see_claim(listed(object, Claim::trim)),
                "StorageClass" => state.see_class(listed(object, Class::trim)),
                "NfsExportMove" => state.see_move(listed(object, ExportMove::trim)),
                "NfsVolumeCopy" => state.see_copy(listed(object, VolumeCopy::trim)),
                "Pod" => state.see_pod(listed(object, Pod::trim)),
                _ => state.see_policy(listed(object, ExportPolicy::trim)),
            }
        }
        Self { state, limits: Limits { policy: PolicyMode::Auto, max_released_per_namespace: 2 } }
    }

    pub fn requiring(mut self) -> Self {
        self.limits.policy = PolicyMode::Require;
        self
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner { state: &self.state, limits: self.limits, now: NOW }
    }

    pub fn claim(&self) -> Plan {
        self.planner().plan_claim("a/data")
    }

    pub fn volume(&self) -> Plan {
        self.planner().plan_volume("pv")
    }
}

impl Plan {
    /// The kind of write, and the reasons of its Events.
    pub fn summary(&self) -> String {
        let write = match &self.write {
            None => "nothing",
            Some(Write::CreateVolume(_)) => "create",
            Some(Write::UpdateVolume(..)) => "patch",
            Some(Write::Delete(_)) => "delete",
            Some(Write::UpdateClaim(_, ClaimChange::ReportCapacity(_))) => "status",
            Some(Write::UpdateClaim(..)) => "tell",
            Some(other) => panic!("only a move makes {other:?}"),
        };
        let notes = if self.claim_notes.is_empty() { &self.volume_notes } else { &self.claim_notes };
        [write].into_iter().chain(notes.iter().map(|note| note.reason)).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn says(&self, summary: &str, words: &str) {
        let mut notes = self.claim_notes.iter().chain(&self.volume_notes);
        assert_eq!(self.summary(), summary, "{self:?}");
        assert!(words.is_empty() || notes.any(|note| note.message.contains(words)), "{words}: {self:?}");
    }

    pub fn body(&self) -> Value {
        self.write.as_ref().unwrap().body()
    }
}
