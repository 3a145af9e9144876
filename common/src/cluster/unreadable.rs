//! Reports each object of a watched kind that cannot be read, and counts them.

use std::collections::HashMap;

use super::{
    cache::Update,
    events::{Events, Note},
    kind::{Key, Kind, Target},
    object::Seen,
};
use crate::serve::metrics::{self, Gauge};

pub(super) struct UnreadableObjects {
    known: HashMap<Key, Known>,
    count: Gauge,
    events: Events,
}

struct Known {
    target: Target,
    warning: Note,
    /// False from the start of a list until that has shown the object.
    is_listed: bool,
}

impl UnreadableObjects {
    pub fn new(kind: Kind, events: Events) -> Self {
        Self { known: HashMap::new(), count: metrics::of_kind(&metrics::UNREADABLE, kind.name), events }
    }

    pub fn renew_warnings(&self) {
        for Known { target, warning, .. } in self.known.values() {
            self.events.publish_lasting(target.clone(), warning.clone(), "");
        }
    }

    pub fn note<V>(&mut self, update: &Update<V>) {
        match update {
            Update::ListBegins => self.known.values_mut().for_each(|known| known.is_listed = false),
            Update::ListEnds { .. } => self.known.retain(|_, known| known.is_listed),
            Update::Listed(Seen { target, value: Err(cause) })
            | Update::Changed(Seen { target, value: Err(cause) }) => {
                let message = format!("This {} is passed over until it is corrected: {cause}.", target.kind.name);
                let warning = Note::warning("ObjectUnreadable", message);
                self.events.publish_lasting(target.clone(), warning.clone(), "");
                self.known.insert(target.key.clone(), Known { target: target.clone(), warning, is_listed: true });
            }
            Update::Listed(seen) | Update::Changed(seen) | Update::Deleted(seen) => {
                self.known.remove(&seen.target.key);
            }
            Update::Replied(_) | Update::Missing(_) => {}
        }
        self.count.set(self.known.len().try_into().unwrap_or(i64::MAX));
    }
}
