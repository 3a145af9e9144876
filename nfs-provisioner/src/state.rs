//! The caches, their indexes, and who must be looked at again when something changes.

use std::sync::Arc;

use common::{
    cluster::{
        cache::{
            Cache, Change, Index, {self},
        },
        kind::Key,
        lean::{ClaimObject, Metadata},
        watch::Event,
    },
    values::{labels::Labels, text},
};
use kube::core::DynamicObject;

use crate::model::{
    claim::{Claim, Phase},
    export::Export,
    names,
    policy::ExportPolicy,
    request,
    volume::{Volume, VolumeObject},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    Claim(Key),
    /// Say that Kubernetes has filled in the volumeName of this claim.
    Announce(Key),
    Volume(Key),
    Policy(Key),
    /// Say so if no policy protects the exports.
    Protection,
}

#[derive(Debug, PartialEq)]
pub struct Namespace {
    pub uid: Box<str>,
    pub created: i64,
    pub labels: Labels,
}

impl From<Metadata> for Namespace {
    fn from(Metadata { metadata, .. }: Metadata) -> Self {
        let created = cache::created(&metadata);
        Self { uid: metadata.uid.unwrap_or_default().into(), created, labels: metadata.labels.into() }
    }
}

/// How an object came to be seen.
pub enum Seen<K> {
    Watch(Event<K>),
    Reply(K),
    Missing(Key),
}

impl<K: kube::Resource> Seen<K> {
    fn object(&self) -> Option<&K> {
        match self {
            Self::Watch(Event::Apply(object) | Event::InitApply(object) | Event::Delete(object))
            | Self::Reply(object) => Some(object),
            _ => None,
        }
    }

    fn store<V>(self, cache: &mut Cache<V>, trim: impl FnOnce(K) -> V) -> Vec<Change<V>> {
        let trim = |object| Some(trim(object));
        match self {
            Self::Watch(event) => cache.apply(event, trim),
            Self::Reply(object) => cache.learn(object, trim).into_iter().collect(),
            Self::Missing(key) => cache.forget(&key).into_iter().collect(),
        }
    }
}

#[derive(Default)]
pub struct State {
    pub claims: Cache<Claim>,
    pub volumes: Cache<Volume>,
    pub namespaces: Cache<Namespace>,
    pub policies: Cache<ExportPolicy>,
    /// PVs by the claim in their `claimRef`.
    by_owner: Index,
    /// Our Released PVs by the namespace they came from.
    released: Index,
    /// Claims by the name of the PV they have or wait for.
    by_volume: Index,
    /// Claims by their namespace and export.
    by_export: Index,
    /// Claims that have a problem, by namespace.
    troubled: Index,
    pub claims_waiting: i64,
    pub volumes_released: i64,
    /// What the changes so far call for. The controller empties it into the queue.
    pub work: Vec<Work>,
}

impl State {
    pub fn volumes_of(&self, claim: &str) -> impl Iterator<Item = &Volume> {
        self.by_owner.get(claim).filter_map(|name| self.volumes.get(name).map(Arc::as_ref))
    }

    pub fn claims_for(&self, volume: &str) -> impl Iterator<Item = &Claim> {
        self.by_volume.get(volume).filter_map(|key| self.claims.get(key).map(Arc::as_ref))
    }

    pub fn claims_using(&self, namespace: &str, export: &Export) -> impl Iterator<Item = &Claim> {
        self.by_export.get(&export_term(namespace, export)).filter_map(|key| self.claims.get(key).map(Arc::as_ref))
    }

    pub fn has_released(&self, namespace: &str, count: usize) -> bool {
        self.released.get(namespace).take(count).count() == count
    }

    pub fn see_claim(&mut self, seen: Seen<ClaimObject>) {
        let before = seen.object().and_then(|claim| self.claims.get(&cache::key(&claim.metadata)).cloned());
        for change in seen.store(&mut self.claims, |claim| Claim::new(claim, before.as_deref())) {
            self.claims_waiting +=
                difference(&change, |claim| claim.phase != Phase::Bound && request::is_enabled(claim) != Ok(false));
            self.by_export.update(&change, |claim| {
                let export = (request::is_enabled(claim) == Ok(true)).then(|| request::export(claim).ok());
                export.flatten().map(|export| export_term(claim.namespace(), &export))
            });
            self.troubled.update(&change, |claim| claim.annotation(names::PROBLEM).map(|_| claim.namespace().into()));
            if self.by_volume.update(&change, awaited) {
                let names = change.old.iter().flat_map(|claim| awaited(claim));
                self.work.extend(names.flat_map(|name| self.by_volume.get(&name)).cloned().map(Work::Claim));
            }
            if let (Some(old), Some(new)) = (&change.old, &change.new)
                && old.uid == new.uid
                && old.volume.is_none()
                && new.volume.is_some()
            {
                self.work.push(Work::Announce(change.key.clone()));
            }
            self.work.extend(self.by_owner.get(&change.key).cloned().map(Work::Volume));
            self.work.push(Work::Claim(change.key));
        }
    }

    pub fn see_volume(&mut self, seen: Seen<VolumeObject>) {
        for change in seen.store(&mut self.volumes, Volume::from) {
            self.by_owner.update(&change, |volume| volume.owner.as_ref().map(|owner| owner.claim.clone()));
            self.released.update(&change, |volume| volume.released_from().map(Key::from));
            let released = difference(&change, |volume| volume.released_from().is_some());
            self.volumes_released += released;
            if let Some(namespace) = change.old.as_ref().and_then(|old| old.released_from()).filter(|_| released < 0) {
                self.work.extend(self.troubled.get(namespace).cloned().map(Work::Claim));
            }
            let owners = change.both().filter_map(|volume| Some(&volume.owner.as_ref()?.claim));
            self.work.extend(owners.chain(self.by_volume.get(&change.key)).cloned().map(Work::Claim));
            if change.new.is_some_and(|volume| volume.managed.is_some()) {
                self.work.push(Work::Volume(change.key));
            }
        }
    }

    pub fn see_namespace(&mut self, seen: Seen<Metadata>) {
        for change in seen.store(&mut self.namespaces, Namespace::from) {
            if change.old != change.new {
                self.work.extend(self.claims.in_namespace(&change.key).map(|(key, _)| Work::Claim(key.clone())));
            }
        }
    }

    pub fn see_policy(&mut self, event: Event<DynamicObject>) {
        if matches!(event, Event::InitDone) {
            self.work.push(Work::Protection);
        }
        for change in Seen::Watch(event).store(&mut self.policies, ExportPolicy::from) {
            // A write of its status changes no grant.
            if change.old.as_ref().map(|old| &old.grant) != change.new.as_ref().map(|new| &new.grant) {
                self.work.extend(self.claims.iter().map(|(key, _)| Work::Claim(key.clone())));
                self.work.push(Work::Protection);
            }
            self.work.push(Work::Policy(change.key));
        }
    }
}

/// The PV names that a claim has a stake in. Any provisioner would give it the default name.
fn awaited(claim: &Claim) -> Vec<Key> {
    if let Some(name) = &claim.volume {
        return vec![name.clone()];
    }
    let chosen = claim.named().filter(|_| request::is_enabled(claim) == Ok(true));
    chosen.map(Key::from).into_iter().chain([claim.default_volume().into()]).collect()
}

fn export_term(namespace: &str, export: &Export) -> Key {
    text::digest(&[namespace, &export.location()]).into()
}

fn difference<V>(change: &Change<V>, counts: impl Fn(&V) -> bool) -> i64 {
    let count = |value: &Option<Arc<V>>| i64::from(value.as_deref().is_some_and(&counts));
    count(&change.new) - count(&change.old)
}
