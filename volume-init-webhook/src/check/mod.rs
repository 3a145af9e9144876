//! `check`: whether the install works for the workloads that the cluster has.

mod admission;
mod agent;
mod survey;

use std::process::ExitCode;

use common::{
    check::{self, Arguments, Findings, Install, Problem},
    cluster::{
        api::{Error, Reply},
        kind::POD,
    },
    values::labels::Labels,
};

use self::survey::{Survey, sample_pod};
use crate::{
    model::{
        initializer::INITIALIZER,
        names::{NAME, OPT_OUT},
        pull_secret,
    },
    plan::findings::{FAILED, MISSED},
    state::{Facts, Fetched},
};

const SERVICE: check::Service = check::Service {
    name: NAME,
    rbac: include_str!("../../../manifests/base/volume-init-webhook/rbac.yaml"),
    lease: None,
    kinds_with_ready: &[INITIALIZER],
    other_kinds: &[],
    image_flags: &["fixer-image"],
};

pub fn run(arguments: &Arguments) -> ExitCode {
    check::run(arguments, &SERVICE, async |install, report| {
        let survey = Survey::take(install).await;
        let survey = || survey.as_ref().map_err(Error::clone);
        report.add("the API server reaches and trusts the webhook", webhook(install, survey().ok()).await);
        // Where no rule applies to any PVC, there is no pod to try.
        if !survey().is_ok_and(|survey| survey.found.trials.is_empty()) {
            let admitted = async { admission::check(&install.api, survey()?).await };
            report.add("pods with our init container are admitted", admitted.await);
        }
        report.add("every namespace that needs the pull secret has it", survey().and_then(pull_secrets));
        agent::check(install, survey(), report).await;
        let remedy = "Once the webhook is being called, delete the pod so that it is created again.";
        report.add("no pod was missed", survey().map(|survey| pods(survey, MISSED, remedy)));
        let remedy = "Mend the cause that the message names, and delete the pod so that it is created again.";
        report.add("no init container has failed", survey().map(|survey| pods(survey, FAILED, remedy)));
    })
}

/// Creates a pod annotated `pvkit.dev/volume-init: probe` as a dry run. The webhook answers that with a warning
/// whatever its settings and rules are, so a reply without one shows that it was not called.
async fn webhook(install: &Install, survey: Option<&Survey>) -> Findings {
    // A policy that refuses the probe would hide the result, and is least likely in our own namespace. But the
    // webhook's selectors may exclude that, and then the first namespace that they include is used.
    let own = Some(install.namespace.as_str()).filter(|name| !name.is_empty() && *name != "kube-system");
    let namespace = match survey {
        None => own.unwrap_or("default"),
        Some(Survey { state, .. }) => {
            let mut names = own.into_iter().chain(state.namespaces.iter().map(|(name, _)| &**name));
            let is_covered =
                |name: &&str| Facts::new(state, &Fetched::default()).is_called_for(name, &Labels::default());
            names.find(is_covered).ok_or(Error::Refused("its selectors leave out a pod with no labels".into()))?
        }
    };
    let mut probe = sample_pod(namespace, "pvkit-check", NAME);
    probe["metadata"]["annotations"][OPT_OUT] = "probe".into();
    let was_called = |reply: Reply| reply.warnings.iter().any(|line| line.contains("is being called"));
    install.probe_webhook(POD, &probe, was_called).await
}

fn pull_secrets(survey: &Survey) -> Findings {
    let (options, fetched) = (&survey.options, Fetched::default());
    let (Some(name), Some(image)) = (options.fixer_pull_secret.first(), &options.fixer_image) else {
        return Ok(Vec::new());
    };
    survey.pull_secrets.clone()?;
    let (facts, registry) = (Facts::new(&survey.state, &fetched), pull_secret::registry(image));
    let remedy = format!(
        "kubectl -n NAMESPACE create secret docker-registry {name} --docker-server={registry} --docker-username=USER \
         --docker-password=PASSWORD"
    );
    let lacks_it =
        |namespace: &&String| !options.fixer_pull_secret.iter().any(|name| facts.has_pull_secret(namespace, name));
    let problem = |namespace| {
        Problem::new(format!("the namespace {namespace} has no Secret {name} with a login for {registry}"), &remedy)
    };
    Ok(survey.found.need_our_image.iter().filter(lacks_it).map(problem).collect())
}

fn pods(survey: &Survey, reason: &str, remedy: &str) -> Vec<Problem> {
    let notes = survey.found.warnings.iter().filter(|(_, note)| note.reason == reason);
    notes.map(|(pod, note)| Problem::new(format!("{pod}: {}", note.message), remedy)).collect()
}
