//! Reports each object of a watched kind that cannot be read, once, and counts them.

use std::collections::HashMap;

use super::{
    cache::Update,
    events::{Events, Note},
    kind::{Key, Kind},
    object::Seen,
};
use crate::serve::metrics::{self, Gauge};

pub(super) struct UnreadableObjects {
    /// The UID of each, and whether the present list has shown that it still exists.
    known: HashMap<Key, (Box<str>, bool)>,
    count: Gauge,
    events: Events,
}

impl UnreadableObjects {
    pub fn new(kind: Kind, events: Events) -> Self {
        Self { known: HashMap::new(), count: metrics::objects_unreadable(kind.name), events }
    }

    pub fn note<V>(&mut self, update: &Update<V>) {
        match update {
            Update::ListBegins => self.known.values_mut().for_each(|(_, is_listed)| *is_listed = false),
            Update::ListEnds { .. } => self.known.retain(|_, (_, is_listed)| *is_listed),
            Update::Listed(Seen { target, value: Err(cause) })
            | Update::Changed(Seen { target, value: Err(cause) }) => {
                let before = self.known.insert(target.key.clone(), (target.uid.clone(), true));
                if before.is_none_or(|(uid, _)| uid != target.uid) {
                    let message = format!("This {} is passed over until it is corrected: {cause}.", target.kind.name);
                    self.events.publish(target.clone(), Note::warning("ObjectUnreadable", message), 0);
                }
            }
            Update::Listed(seen) | Update::Changed(seen) | Update::Deleted(seen) => {
                self.known.remove(&seen.target.key);
            }
            Update::Replied(_) | Update::Missing(_) => {}
        }
        self.count.set(self.known.len().try_into().unwrap_or(i64::MAX));
    }
}
