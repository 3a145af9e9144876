//! Which pods the API server sends to the webhook, as its MutatingWebhookConfiguration says.

use common::{
    cluster::object::{Object, Trimmed},
    values::labels::{Labels, Selector},
};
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
}

impl Coverage {
    pub fn trim(object: &Object) -> Trimmed<Self> {
        object.fields().map(Some)
    }

    pub fn includes(&self, namespace: &Labels, pod: &Labels) -> bool {
        self.webhooks.iter().any(|hook| hook.namespace_selector.matches(namespace) && hook.object_selector.matches(pod))
    }
}
