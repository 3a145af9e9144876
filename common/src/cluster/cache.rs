//! A cache of small values, one for each watched object, and indexes over it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::{Resource, core::ObjectMeta, runtime::watcher::Event};

use super::kind::Key;

pub fn key(meta: &ObjectMeta) -> Key {
    let name = meta.name.as_deref().unwrap_or_default();
    meta.namespace.as_ref().map_or_else(|| name.into(), |namespace| format!("{namespace}/{name}").into())
}

/// The resourceVersion. Versions of one kind rise with every write.
pub fn version(meta: &ObjectMeta) -> u64 {
    meta.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
}

/// The creation time, in seconds since 1970.
pub fn created(meta: &ObjectMeta) -> i64 {
    meta.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second())
}

pub struct Change<V> {
    pub key: Key,
    pub old: Option<Arc<V>>,
    pub new: Option<Arc<V>>,
}

impl<V> Change<V> {
    /// The value before and the value after, where they exist.
    pub fn both(&self) -> impl Iterator<Item = &Arc<V>> {
        self.old.iter().chain(&self.new)
    }
}

struct Entry<V> {
    value: Arc<V>,
    version: u64,
    /// The list during which this entry was last confirmed.
    list: u32,
}

/// Holds one copy of each value, also while the kind is listed again.
pub struct Cache<V> {
    entries: BTreeMap<Key, Entry<V>>,
    list: u32,
    /// The newest version that the watch has delivered.
    watched: u64,
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), list: 0, watched: 0 }
    }
}

impl<V> Cache<V> {
    pub fn get(&self, key: &str) -> Option<&Arc<V>> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    pub fn version(&self, key: &str) -> Option<u64> {
        self.entries.get(key).map(|entry| entry.version)
    }

    /// In the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Arc<V>)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.value))
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = (&Key, &Arc<V>)> + use<'_, V> {
        // "0" follows "/" in ASCII.
        let range = Key::from(format!("{namespace}/"))..Key::from(format!("{namespace}0"));
        self.entries.range(range).map(|(key, entry)| (key, &entry.value))
    }

    /// Takes in a watch event. `trim` keeps what decisions read, or returns `None` for an object of no interest.
    pub fn apply<K: Resource>(&mut self, event: Event<K>, trim: impl FnOnce(K) -> Option<V>) -> Vec<Change<V>> {
        let deleted = matches!(event, Event::Delete(_));
        match event {
            Event::Init => {
                self.list += 1;
                self.watched = 0;
                Vec::new()
            }
            Event::InitApply(object) => self.put(object, trim).into_iter().collect(),
            // A list reports no deletions: what it did not confirm is gone.
            Event::InitDone => {
                let gone = self.entries.extract_if(.., |_, entry| entry.list != self.list);
                gone.map(|(key, entry)| Change { key, old: Some(entry.value), new: None }).collect()
            }
            Event::Apply(object) | Event::Delete(object) => {
                let key = key(object.meta());
                self.watched = version(object.meta());
                if self.version(&key).is_some_and(|known| known > self.watched) {
                    return Vec::new();
                }
                let last = self.put(object, trim);
                last.into_iter().chain(deleted.then(|| self.forget(&key)).flatten()).collect()
            }
        }
    }

    /// Takes in the reply to a read or a write, unless the watch has brought that version or a later one.
    pub fn learn<K: Resource>(&mut self, object: K, trim: impl FnOnce(K) -> Option<V>) -> Option<Change<V>> {
        let known = self.version(&key(object.meta())).unwrap_or_default().max(self.watched);
        (version(object.meta()) > known).then(|| self.put(object, trim)).flatten()
    }

    pub fn forget(&mut self, key: &str) -> Option<Change<V>> {
        self.entries.remove_entry(key).map(|(key, entry)| Change { key, old: Some(entry.value), new: None })
    }

    fn put<K: Resource>(&mut self, object: K, trim: impl FnOnce(K) -> Option<V>) -> Option<Change<V>> {
        let (key, version) = (key(object.meta()), version(object.meta()));
        let Some(value) = trim(object).map(Arc::new) else { return self.forget(&key) };
        let key = self.entries.get_key_value(&key).map_or(key, |(shared, _)| shared.clone());
        let old = self.entries.insert(key.clone(), Entry { value: value.clone(), version, list: self.list });
        Some(Change { key, old: old.map(|entry| entry.value), new: Some(value) })
    }
}

/// Finds keys by something other than their name, without a scan.
#[derive(Default)]
pub struct Index(BTreeSet<(Key, Key)>);

impl Index {
    pub fn get(&self, term: &str) -> impl Iterator<Item = &Key> + use<'_> {
        let term = Key::from(term);
        self.0.range((term.clone(), Key::default())..).take_while(move |(found, _)| *found == term).map(|(_, key)| key)
    }

    /// Files a changed value under its present terms. Returns whether they changed.
    pub fn update<V, I: IntoIterator<Item = Key>>(&mut self, change: &Change<V>, terms: impl Fn(&V) -> I) -> bool {
        let [old, new] =
            [&change.old, &change.new].map(|value| value.iter().flat_map(|value| terms(value)).collect::<Vec<_>>());
        for term in &old {
            self.0.remove(&(term.clone(), change.key.clone()));
        }
        self.0.extend(new.iter().map(|term| (term.clone(), change.key.clone())));
        old != new
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Namespace;

    use super::*;

    fn object(name: &str, version: u64) -> Namespace {
        let metadata =
            ObjectMeta { name: Some(name.into()), resource_version: Some(version.to_string()), ..Default::default() };
        Namespace { metadata, ..Default::default() }
    }

    fn feed(cache: &mut Cache<()>, events: impl IntoIterator<Item = Event<Namespace>>) -> Vec<Change<()>> {
        events.into_iter().flat_map(|event| cache.apply(event, |_| Some(()))).collect()
    }

    #[test]
    fn a_second_list_reports_what_vanished() {
        let mut cache = Cache::default();
        feed(&mut cache, [Event::Apply(object("a", 1)), Event::Apply(object("b", 2))]);
        let changes = feed(&mut cache, [Event::Init, Event::InitApply(object("b", 2)), Event::InitDone]);
        let gone: Vec<_> = changes.iter().filter(|change| change.new.is_none()).map(|change| &*change.key).collect();
        assert_eq!(gone, ["a"]);
        assert_eq!(cache.version("b"), Some(2));
    }

    #[test]
    fn a_slow_watch_does_not_undo_a_reply() {
        let mut cache = Cache::default();
        cache.learn(object("a", 5), |_| Some(()));
        feed(&mut cache, [Event::Apply(object("a", 3)), Event::Delete(object("a", 4))]);
        assert_eq!(cache.version("a"), Some(5));
    }

    #[test]
    fn a_slow_reply_does_not_bring_back_a_deleted_object() {
        let mut cache = Cache::default();
        feed(&mut cache, [Event::Apply(object("a", 3)), Event::Delete(object("a", 4))]);
        cache.learn(object("a", 3), |_| Some(()));
        assert_eq!(cache.version("a"), None);
    }

    #[test]
    fn an_index_follows_a_value_and_matches_whole_terms() {
        let mut index = Index::default();
        let change = |old: Option<&'static str>, new: &'static str| Change {
            key: "key".into(),
            old: old.map(Arc::new),
            new: Some(Arc::new(new)),
        };
        index.update(&change(None, "a"), |term| [Key::from(*term)]);
        assert!(index.update(&change(Some("a"), "ab"), |term| [Key::from(*term)]));
        assert_eq!((index.get("a").count(), index.get("ab").count()), (0, 1));
    }
}
