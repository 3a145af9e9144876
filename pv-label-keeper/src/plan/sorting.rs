//! Sorts a PV's labels by whose they are: a person's, a rule's or the provisioner's.

use common::values::labels::Map;

use crate::model::{
    filter::Filter,
    record::{
        Record, {self},
    },
    volume::{Choices, Marker, OPT_OUT, Volume},
};

pub(super) struct SortedLabels<'a> {
    pub volume: &'a Volume,
    /// What people had chosen when the PV and its record last agreed.
    pub base: Choices,
    /// What the PV shows of their choices now.
    pub chosen: Choices,
    /// The labels that rules set and that nobody has touched since.
    pub ruled: Map,
    /// The rule that gave each of those.
    pub sources: Map,
    pub provided: Map,
    /// The marker, if it was written for this PV and not copied from another.
    pub marker: Option<Marker>,
}

impl<'a> SortedLabels<'a> {
    pub fn new(volume: &'a Volume, record: Option<&Record>, filter: &Filter) -> Self {
        let found = volume.marker();
        // Also in a copy, a label that came from a rule is that rule's.
        let mut ruled = found.as_ref().map(|marker| marker.rules.clone()).unwrap_or_default();
        let mut provided = found.as_ref().map(|marker| marker.provided.clone()).unwrap_or_default();
        let sources = found.as_ref().map(|marker| marker.sources.clone()).unwrap_or_default();
        let marker = found.filter(|marker| *marker.uid == *volume.uid || marker.uid.is_empty());
        let mut base = base(volume, marker.as_ref(), record);
        base.retain(|key, _| filter.keeps(key));

        let was_chosen = |key: &str, value: &str| base.get(key).is_some_and(|chosen| chosen.as_deref() == Some(value));
        let was_set = |key: &str, value: &str| {
            let kept = marker.as_ref().and_then(|marker| marker.kept.get(key));
            kept.is_some_and(|kept| kept.as_deref() == Some(value))
        };
        // A label that admission overrode still counts as the provisioner's in managedFields.
        let fresh = volume.provisioned.iter().filter_map(|key| Some((key, volume.labels.get(key)?)));
        provided
            .extend(fresh.filter(|(key, value)| !was_set(key, value)).map(|(key, value)| (key.clone(), value.into())));

        let is_given =
            |key: &str, value: &str| [&ruled, &provided].iter().any(|map| map.get(key).is_some_and(|v| v == value));
        let own = volume.labels.iter().filter(|(key, value)| was_chosen(key, value) || !is_given(key, value));
        let mut chosen: Choices = own.map(|(key, value)| (key.to_owned(), Some(value.to_owned()))).collect();
        let expected = marker.iter().filter(|marker| is_trusted(volume, marker)).flat_map(|marker| {
            // A person's own value hides the rule's. Removing that value asks for the rule's again.
            marker.rules.keys().filter(|key| !base.contains_key(*key)).chain(marker.provided.keys())
        });
        let unwanted = base.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key);
        chosen.extend(
            expected.chain(unwanted).filter(|key| volume.labels.get(key).is_none()).map(|key| (key.clone(), None)),
        );
        chosen.retain(|key, _| filter.keeps(key) && key != OPT_OUT);
        if volume.is_opted_out() {
            chosen = Choices::from([record::opt_out()]);
        }
        ruled.retain(|key, value| volume.labels.get(key) == Some(value) && !chosen.contains_key(key));
        Self { volume, base, chosen, ruled, sources, provided, marker }
    }

    pub fn is_changed(&self) -> bool {
        self.chosen != self.base
    }
}

/// A marker without a UID that a client wrote is a copy. A label that the copy lacks was not removed from it.
fn is_trusted(volume: &Volume, marker: &Marker) -> bool {
    !(marker.uid.is_empty() && volume.marker_is_owned)
}

fn base(volume: &Volume, marker: Option<&Marker>, record: Option<&Record>) -> Choices {
    let seen = record.and_then(|record| record.status.seen.as_ref()).filter(|seen| *seen.uid == *volume.uid);
    // Against another record than its own, or none, all the PV's labels are news. Admission's never are: its
    // answer may have been stale.
    let marker =
        marker.filter(|marker| marker.uid.is_empty() || record.is_some_and(|record| *record.uid == *marker.record));
    match (marker, seen) {
        (Some(marker), seen) if seen.is_none_or(|seen| marker.after >= seen.version) => {
            let counts = |key: &String| is_trusted(volume, marker) || volume.labels.get(key).is_some();
            marker.kept.clone().into_iter().filter(|(key, _)| counts(key)).collect()
        }
        (_, seen) => seen.and_then(|seen| serde_json::from_str(&seen.labels).ok()).unwrap_or_default(),
    }
}
