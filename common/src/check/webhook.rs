//! Whether the API server reaches and trusts a service's webhook.

use serde_json::Value;

use super::{
    install::{Install, items},
    report::{Findings, Problem},
};
use crate::{
    admission::CONFIGURATION,
    cluster::{
        api::{Error, Reply},
        kind::Kind,
    },
};

impl Install {
    /// Creates `probe` as a dry run. `was_called` finds in the result what only the webhook can have put there.
    pub async fn probe_webhook(&self, kind: Kind, probe: &Value, was_called: impl Fn(Reply) -> bool) -> Findings {
        let message = match self.api.dry_run(kind, probe).await.map(was_called) {
            Ok(true) => return Ok(Vec::new()),
            // With `failurePolicy: Ignore`, the API server tells only its own log why the call failed.
            Ok(false) => format!("a {} was admitted without the webhook, in a dry run", kind.name),
            Err(Error::Failed(message)) if message.contains("failed calling webhook") => message,
            Err(error) => return Err(error),
        };
        let remedy = self.configuration_fault().await.unwrap_or_else(|| {
            "See that a pod is ready, that the control plane may connect to its admission port, and that caBundle holds \
             the CA of its certificate. A pod that is reached but not trusted counts HandshakeFailed in its metrics."
                .into()
        });
        Ok(vec![Problem::new(message, remedy)])
    }

    /// The remedy, if the MutatingWebhookConfiguration is missing or has no `caBundle` and the caller may read it.
    async fn configuration_fault(&self) -> Option<String> {
        let name = self.setting("webhook-configuration").ok()?.unwrap_or(self.name.into());
        let Some(reply) = self.api.get(CONFIGURATION, &name).await.ok()? else {
            return Some(format!("The MutatingWebhookConfiguration {name} does not exist. Apply the manifests again."));
        };
        let configuration = reply.json().ok()?;
        let lacks_ca = items(&configuration["webhooks"]).iter().any(|hook| hook["clientConfig"]["caBundle"].is_null());
        lacks_ca.then(|| {
            format!(
                "The MutatingWebhookConfiguration {name} has no caBundle, so the API server trusts no certificate. Read \
                 the log of the service, or of cert-manager if that issues the certificate."
            )
        })
    }
}
