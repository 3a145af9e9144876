//! Whether another admission policy refuses a pod because of our init container.

use common::{
    check::{Findings, Problem},
    cluster::{
        api::{self, Api, Error},
        kind::POD,
    },
    values::text,
};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::survey::{Survey, Trial};

const NAMESPACES_AT_ONCE: usize = 8;
const REMEDY: &str = "Let that policy allow the init container, or take the namespace out of the Initializer. If it \
                      forbids root, use the node agent, and give the webhook --node-agent=always.";

pub async fn check(api: &Api, survey: &Survey) -> Findings {
    let namespaces = &survey.found.trials;
    let answers = stream::iter(namespaces.values()).map(|trials| try_all(api, trials)).buffered(NAMESPACES_AT_ONCE);
    let answers: Vec<_> = answers.collect().await;
    let unknown: Vec<_> = answers.iter().filter_map(|answer| answer.as_ref().err().cloned()).collect();
    let problems: Vec<_> = answers.into_iter().flatten().flatten().collect();
    match unknown.first() {
        Some(why) if problems.is_empty() => Err(Error::Refused(format!(
            "in {} of {} namespaces, the dry run also fails without it, as for {why}",
            unknown.len(),
            namespaces.len()
        ))),
        _ => Ok(problems),
    }
}

/// The problem, if a pod is refused only with our container. The error says why that cannot be told: the pod is refused
/// in any case, or the caller may not create pods there.
async fn try_all(api: &Api, trials: &[Trial]) -> Result<Option<Problem>, String> {
    let (mut is_admitted, mut unknown) = (false, String::new());
    for Trial { title, with, without } in trials {
        let Err(error) = dry_run(api, with).await else {
            is_admitted = true;
            continue;
        };
        // The API server's message names the policy or the webhook that refused.
        if matches!(error, Error::Refused(_)) && dry_run(api, without).await.is_ok() {
            let message = format!("{title} is refused only with our init container: {error}");
            return Ok(Some(Problem::new(message, REMEDY)));
        }
        unknown = format!("{title}: {}", text::shorten(&error.to_string(), 300));
    }
    if is_admitted { Ok(None) } else { Err(unknown) }
}

async fn dry_run(api: &Api, pod: &Value) -> api::Result<()> {
    match api.check_create(POD, pod).await {
        // A running workload may fill its quota, so that one more pod does not fit. Quota is checked after all policies.
        Err(Error::Refused(message)) if message.contains("exceeded quota") => Ok(()),
        other => other,
    }
}
