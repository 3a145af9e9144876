//! Which pods the API server sends to the webhook, as its MutatingWebhookConfiguration says.

use common::{
    cluster::object::{Object, Trimmed},
    values::labels::{Labels, Selector},
};
use k8s_openapi::api::admissionregistration::v1::MatchCondition;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Coverage {
    webhooks: Vec<Hook>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hook {
    namespace_selector: Selector,
    object_selector: Selector,
    match_conditions: Vec<MatchCondition>,
}

/// The names of the `matchConditions` that pvkit ships. They keep from the webhook only pods that need nothing from it.
const OWN_CONDITIONS: [&str; 2] = ["has-a-claim", "is-not-served"];

impl Coverage {
    pub fn trim(object: &Object) -> Trimmed<Self> {
        object.fields().map(Some)
    }

    /// Whether the selectors alone say which pods the webhook gets. An administrator's own `matchConditions` are CEL
    /// and may look at who made the request, so a stored pod does not show whether they excluded it.
    pub fn is_known(&self) -> bool {
        let mut conditions = self.webhooks.iter().flat_map(|hook| &hook.match_conditions);
        conditions.all(|condition| OWN_CONDITIONS.contains(&condition.name.as_str()))
    }

    pub fn includes(&self, namespace: &Labels, pod: &Labels) -> bool {
        self.webhooks.iter().any(|hook| hook.namespace_selector.matches(namespace) && hook.object_selector.matches(pod))
    }
}
