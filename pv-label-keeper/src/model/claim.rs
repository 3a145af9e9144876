//! PVCs that wait for a PV. Only `check` reads these: the service watches no PVC.

use common::{
    cluster::{
        kind::Key,
        object::{LARGEST_CLAIM_SPEC, Object},
    },
    values::labels::{Labels, Operator, Selector},
};
use serde::Deserialize;

use super::volume::Volume;

pub struct PendingClaim {
    pub key: Key,
    class: String,
    selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    storage_class_name: String,
    volume_name: String,
    selector: Selector,
}

impl PendingClaim {
    /// `None` once the PVC has a PV.
    pub fn read(object: &Object) -> Option<Self> {
        let ClaimSpec { storage_class_name: class, volume_name, selector } =
            object.spec_within(LARGEST_CLAIM_SPEC).ok()?;
        (volume_name.is_empty() && !object.is_deleting()).then(|| Self { key: object.key(), class, selector })
    }

    /// A PV whose `claimRef` names the PVC counts whatever the class and the selector are, as it does for Kubernetes.
    pub fn can_bind(&self, volume: &Volume) -> bool {
        match &volume.claim {
            _ if volume.deleting || volume.is_taken() => false,
            Some(claim) => *claim.key == *self.key,
            None => *volume.class == self.class && self.selector.matches(&volume.labels),
        }
    }

    /// Whether the selector requires at least one of a record's labels, and rules out none of them. Terms about keys
    /// that the record lacks are ignored: the disk's next PV may get those from the provisioner or from a rule.
    pub fn selects(&self, recorded: &Labels) -> bool {
        let Selector { match_labels, match_expressions } = &self.selector;
        let by_value = match_labels.iter().filter_map(|(key, value)| Some((recorded.get(key)? == value, true)));
        let by_expression = match_expressions.iter().filter(|term| recorded.get(&term.key).is_some());
        let mut terms =
            by_value.chain(by_expression.map(|term| (term.matches(recorded), term.operator != Operator::NotIn)));
        terms.clone().all(|(matches, _)| matches) && terms.any(|(_, asks_for_it)| asks_for_it)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_picks_a_record_by_the_labels_that_the_record_has() {
        let recorded = Labels::from(common::values::labels::Map::from([("use".into(), "db".into())]));
        for (selector, selects) in [
            ("use=db", true),
            ("use", true),
            ("use=db,from-a-rule=yes", true),
            ("use=web", false),
            ("use!=web", false),
            ("use,use!=db", false),
            ("other=1", false),
            ("", false),
        ] {
            let claim =
                PendingClaim { key: "a/b".into(), class: String::new(), selector: Selector::parse(selector).unwrap() };
            assert_eq!(claim.selects(&recorded), selects, "{selector}");
        }
    }
}
