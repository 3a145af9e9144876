//! A cache of small values, one for each watched object, and indexes over it.

use educe::Educe;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    kind::Key,
    object::{Seen, Unreadable},
};

/// What a cache is told, by its watch or by a call that the service made.
pub enum Update<V> {
    ListBegins,
    Listed(Seen<V>),
    /// The list showed the cluster at this version.
    ListEnds {
        version: u64,
    },
    Changed(Seen<V>),
    /// With the object's last state.
    Deleted(Seen<V>),
    /// The reply to a read or a write.
    Replied(Seen<V>),
    /// A read found no such object.
    Missing(Key),
}

impl<V> Update<V> {
    pub fn seen_mut(&mut self) -> Option<&mut Seen<V>> {
        match self {
            Self::Listed(seen) | Self::Changed(seen) | Self::Deleted(seen) | Self::Replied(seen) => Some(seen),
            Self::ListBegins | Self::ListEnds { .. } | Self::Missing(_) => None,
        }
    }
}

pub struct Change<V> {
    pub key: Key,
    pub old: Option<Arc<V>>,
    pub new: Option<Arc<V>>,
    /// The object has turned unreadable, or readable again.
    pub readability_changed: bool,
}

impl<V: PartialEq> Change<V> {
    /// Whether anything that decisions read has changed.
    pub fn is_relevant(&self) -> bool {
        self.old != self.new || self.readability_changed
    }
}

impl<V> Change<V> {
    /// The value before and the value after, where they exist.
    pub fn both(&self) -> impl Iterator<Item = &Arc<V>> {
        self.old.iter().chain(&self.new)
    }

    /// By how much this moves the number of objects that pass `counts`: 1, 0 or -1.
    pub fn difference(&self, counts: impl Fn(&V) -> bool) -> i64 {
        i64::from(self.new.as_deref().is_some_and(&counts)) - i64::from(self.old.as_deref().is_some_and(&counts))
    }
}

struct Entry<V> {
    /// The last value that could be read.
    value: Option<Arc<V>>,
    version: u64,
    /// The value of `Cache::list` when this entry was last stored. If that has moved on when a list ends, the list did
    /// not have the object.
    list: u32,
}

/// Holds one copy of each value, also while the kind is listed again.
///
/// An object that cannot be read is not gone: it keeps the value that it had, if any. Ask [`Cache::unreadable`]
/// before acting on a value, or on the lack of one.
#[derive(Educe)]
#[educe(Default(bound(false)))]
pub struct Cache<V> {
    entries: BTreeMap<Key, Entry<V>>,
    unreadable: BTreeMap<Key, Unreadable>,
    list: u32,
    /// The resourceVersion up to which the watch has reported every change, or `None` during a list.
    watched: Option<u64>,
}

impl<V> Cache<V> {
    pub fn get(&self, key: &str) -> Option<&Arc<V>> {
        self.entries.get(key)?.value.as_ref()
    }

    pub fn version(&self, key: &str) -> Option<u64> {
        self.entries.get(key).map(|entry| entry.version)
    }

    pub fn unreadable(&self, key: &str) -> Option<&Unreadable> {
        self.unreadable.get(key)
    }

    /// The objects that exist and have no value, so that [`Cache::iter`] leaves them out.
    pub fn never_read(&self) -> impl Iterator<Item = (&Key, &Unreadable)> {
        self.unreadable.iter().filter(|(key, _)| self.get(key).is_none())
    }

    /// In the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Arc<V>)> {
        self.entries.iter().filter_map(|(key, entry)| Some((key, entry.value.as_ref()?)))
    }

    pub fn keys_in(&self, namespace: &str) -> impl Iterator<Item = &Key> + use<'_, V> {
        // "0" follows "/" in ASCII, so this range holds exactly the keys that start with `namespace/`.
        let range = Key::from(format!("{namespace}/"))..Key::from(format!("{namespace}0"));
        self.entries.range(range).map(|(key, _)| key)
    }

    pub fn apply(&mut self, update: Update<V>) -> Vec<Change<V>> {
        match update {
            Update::ListBegins => {
                self.list += 1;
                self.watched = None;
                Vec::new()
            }
            // A listed object is stored even if its resourceVersion is lower than the cached one. That happens after a
            // restore of etcd, and the cache would otherwise keep a state that no longer exists.
            Update::Listed(seen) => self.put(seen).into_iter().collect(),
            // A list reports no deletions: what it did not confirm is gone.
            Update::ListEnds { version } => {
                self.watched = Some(version);
                let gone = self.entries.iter().filter(|(_, entry)| entry.list != self.list);
                let gone: Vec<_> = gone.map(|(key, _)| key.clone()).collect();
                gone.iter().filter_map(|key| self.forget(key)).collect()
            }
            Update::Changed(seen) => self.apply_event(seen, false),
            Update::Deleted(seen) => self.apply_event(seen, true),
            Update::Replied(seen) => self.apply_reply(seen).into_iter().collect(),
            Update::Missing(key) => self.forget(&key).into_iter().collect(),
        }
    }

    fn apply_event(&mut self, seen: Seen<V>, is_deleted: bool) -> Vec<Change<V>> {
        let (key, version) = (seen.target.key.clone(), seen.target.version);
        self.watched = Some(version);
        // The reply to our own write has stored a newer version, which this event must not undo.
        if self.version(&key).is_some_and(|known| known > version) {
            return Vec::new();
        }
        let mut changes: Vec<_> = self.put(seen).into_iter().collect();
        if is_deleted {
            changes.extend(self.forget(&key));
        }
        changes
    }

    /// A reply can arrive after the watch has reported its object deleted. Storing it would put the object back,
    /// and no later event would take it out. So a reply is stored only if it is newer than all that the watch has
    /// reported, and never during a list, when the watch's position is not known.
    fn apply_reply(&mut self, seen: Seen<V>) -> Option<Change<V>> {
        let known = self.watched?.max(self.version(&seen.target.key).unwrap_or_default());
        if seen.target.version > known { self.put(seen) } else { None }
    }

    fn forget(&mut self, key: &str) -> Option<Change<V>> {
        let readability_changed = self.unreadable.remove(key).is_some();
        let (key, entry) = self.entries.remove_entry(key)?;
        Some(Change { key, old: entry.value, new: None, readability_changed })
    }

    fn put(&mut self, Seen { target, value }: Seen<V>) -> Option<Change<V>> {
        // Indexes hold the key too, and share the one that is here.
        let key = self.entries.get_key_value(&target.key).map_or(target.key, |(shared, _)| shared.clone());
        let old = self.get(&key).cloned();
        let readability_changed = self.unreadable.contains_key(&key) != value.is_err();
        let new = match value {
            Ok(None) => return self.forget(&key),
            Ok(Some(value)) => {
                self.unreadable.remove(&key);
                Some(Arc::new(value))
            }
            Err(cause) => {
                self.unreadable.insert(key.clone(), cause);
                old.clone()
            }
        };
        self.entries.insert(key.clone(), Entry { value: new.clone(), version: target.version, list: self.list });
        Some(Change { key, old, new, readability_changed })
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
    use super::{Update::*, *};
    use crate::cluster::kind::{NAMESPACE, Target};

    fn seen(name: &str, version: u64) -> Seen<u64> {
        Seen {
            target: Target { kind: NAMESPACE, key: name.into(), uid: name.into(), version },
            value: Ok(Some(version)),
        }
    }

    /// The cache after an empty list and `updates`, and the keys that were reported as gone.
    fn feed(updates: impl IntoIterator<Item = Update<u64>>) -> (Cache<u64>, Vec<Key>) {
        let mut cache = Cache::default();
        let updates = [ListBegins, ListEnds { version: 0 }].into_iter().chain(updates);
        let changes: Vec<_> = updates.flat_map(|update| cache.apply(update)).collect();
        let gone = changes.into_iter().filter(|change| change.old.is_some() && change.new.is_none());
        (cache, gone.map(|change| change.key).collect())
    }

    #[test]
    fn a_second_list_reports_what_vanished_and_may_go_back_in_time() {
        let (cache, gone) = feed([
            Changed(seen("a", 8)),
            Changed(seen("b", 9)),
            ListBegins,
            Listed(seen("b", 2)),
            ListEnds { version: 3 },
        ]);
        assert_eq!((gone, cache.version("b")), (vec!["a".into()], Some(2)));
    }

    #[test]
    fn a_slow_watch_does_not_undo_a_reply() {
        let (cache, _) = feed([Replied(seen("a", 5)), Changed(seen("a", 3)), Deleted(seen("a", 4))]);
        assert_eq!(cache.version("a"), Some(5));
    }

    #[test]
    fn a_slow_reply_does_not_bring_back_a_deleted_object() {
        let late = || Replied(seen("a", 3));
        for updates in [
            [Changed(seen("a", 3)), Deleted(seen("a", 4)), late()],
            [ListBegins, late(), ListEnds { version: 4 }],
            [ListBegins, ListEnds { version: 4 }, late()],
        ] {
            assert_eq!(feed(updates).0.version("a"), None);
        }
    }

    #[test]
    fn an_unreadable_object_is_not_taken_for_deleted() {
        let unreadable = |name| Seen { value: Err(Unreadable("why".into())), ..seen(name, 2) };
        let (mut cache, gone) = feed([
            Changed(seen("a", 1)),
            ListBegins,
            Listed(unreadable("a")),
            Listed(unreadable("b")),
            ListEnds { version: 2 },
        ]);
        assert_eq!((gone.len(), cache.get("a"), cache.get("b")), (0, Some(&Arc::new(1)), None));
        assert!(cache.unreadable("a").is_some() && cache.unreadable("b").is_some());

        cache.apply(Changed(seen("a", 3)));
        cache.apply(Deleted(unreadable("b")));
        assert_eq!((cache.unreadable("a"), cache.unreadable("b")), (None, None));
    }

    #[test]
    fn an_index_follows_a_value_and_matches_whole_terms() {
        let mut index = Index::default();
        let change = |old: Option<&'static str>, new: &'static str| Change {
            key: "key".into(),
            old: old.map(Arc::new),
            new: Some(Arc::new(new)),
            readability_changed: false,
        };
        index.update(&change(None, "a"), |term| [Key::from(*term)]);
        assert!(index.update(&change(Some("a"), "ab"), |term| [Key::from(*term)]));
        assert_eq!((index.get("a").count(), index.get("ab").count()), (0, 1));
    }
}
