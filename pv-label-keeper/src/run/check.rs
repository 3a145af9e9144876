//! `pv-label-keeper check`.

use std::process::ExitCode;

use common::{
    admission::{Admission, CONFIGURATION},
    check::{self, Arguments, Findings, Install, Problem},
    cluster::{
        api::{self, Reply},
        kind::{CLAIM, VOLUME},
        query::Query,
        sources,
    },
};
use serde_json::json;

use crate::{
    model::{
        claim::PendingClaim,
        filter::Filter,
        names::{HOSTNAME, NAME, RESERVED_FOR},
        node::NODE,
        record::RECORD,
        rule::RULE,
    },
    plan::Planner,
    state::State,
};

const SERVICE: check::Service = check::Service {
    name: NAME,
    rbac: include_str!("../../../manifests/base/pv-label-keeper/rbac.yaml"),
    lease: Some(NAME),
    kinds_with_ready: &[RULE],
    other_kinds: &[RECORD],
    image_flags: &[],
};

pub fn check(arguments: &Arguments) -> ExitCode {
    check::run(arguments, &SERVICE, async |install, report| {
        if install.settings().is_ok_and(|admission: Admission| !admission.is_requested()) {
            report.add("the webhook is switched off, and is not called", switched_off(install).await);
        } else {
            report.add("the API server reaches and trusts the webhook", webhook(install).await);
        }
        // Only the last check depends on the installed filter, which the caller may be unable to read.
        let installed = install.settings::<Filter>();
        let (filter, mut state) = (installed.clone().unwrap_or_default(), State::default());
        let sources = super::sources(filter.clone());
        let loaded = sources::load(&install.api, &sources, &[RECORD, VOLUME], &mut state).await;
        let planner = loaded.clone().map(|()| Planner { state: &state, filter: &filter });
        report.add("every VolumeLabelRecord is valid", planner.clone().map(Planner::invalid_records));
        report
            .add("no PVC has a disk that is reserved for another", planner.clone().map(Planner::blocked_reservations));
        report.add("no PVC has missed its reserved disk", planner.clone().map(Planner::claims_bound_elsewhere));
        let waiting = async { Ok(planner?.waiting_for_absent_disks(&pending_claims(install).await?)) };
        report.add("no PVC waits for an absent disk", waiting.await);

        let loaded = installed.and(loaded).and(sources::load(&install.api, &sources, &[RULE, NODE], &mut state).await);
        let planner = loaded.map(|()| Planner { state: &state, filter: &filter });
        report.add("every local PV and its record are up to date", planner.map(Planner::unwritten_changes));
    })
}

/// Creates a PV with `pvkit.dev/reserved-for` as a dry run. The webhook gives such a PV a `claimRef` whatever the
/// settings and rules are, so a reply without one shows that it was not called.
async fn webhook(install: &Install) -> Findings {
    let host = json!({"key": HOSTNAME, "operator": "In", "values": ["pvkit-check"]});
    let probe = json!({
        "metadata": {"generateName": "pvkit-check-", "annotations": {RESERVED_FOR: "pvkit/check"}},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "local": {"path": "/pvkit-check"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}},
        },
    });
    let was_called = |reply: Reply| reply.json().is_ok_and(|volume| volume["spec"]["claimRef"]["name"] == "check");
    install.probe_webhook(VOLUME, &probe, was_called).await
}

/// `kubectl apply` removes no objects, so the configuration can outlive the port. The API server then calls a webhook
/// that is not there, and with `failurePolicy: Fail` no local PV can be created.
async fn switched_off(install: &Install) -> Findings {
    let name = install.setting("webhook-configuration")?.unwrap_or(NAME.into());
    if install.api.get(CONFIGURATION, &name).await?.is_none() {
        return Ok(Vec::new());
    }
    let message = format!("the keeper has no admission port, but the MutatingWebhookConfiguration {name} exists");
    let remedy = format!(
        "Apply the default manifests again. To do without the webhook: kubectl delete mutatingwebhookconfiguration {name}"
    );
    Ok(vec![Problem::new(message, remedy)])
}

async fn pending_claims(install: &Install) -> api::Result<Vec<PendingClaim>> {
    let mut claims = Vec::new();
    Query::all(CLAIM).for_each(&install.api, |object| claims.extend(PendingClaim::read(object))).await?;
    Ok(claims)
}
