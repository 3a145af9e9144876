//! `pv-label-keeper check`.

use std::process::ExitCode;

use common::{
    admission::{Admission, CONFIGURATION},
    check::{self, Arguments, Findings, Install, Problem},
    cluster::{
        api::{self, DryRun, Error},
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
        record::RECORD,
        rule::RULE,
    },
    plan::Planner,
    state::State,
};

const SERVICE: check::Service = check::Service {
    name: NAME,
    lease: Some(NAME),
    kinds_with_ready: &[RULE],
    other_kinds: &[RECORD],
    image_flags: &[],
};

pub fn check(arguments: &Arguments) -> ExitCode {
    check::run(arguments, &SERVICE, async |install, report| {
        report.add("the API server reaches and trusts the webhook", webhook(install).await);
        // No check depends on the installed filter, and the caller may be unable to read it from the Deployment.
        let (filter, mut state) = (Filter::default(), State::default());
        let loaded = sources::load(&install.api, &super::sources(filter.clone()), &[RECORD, VOLUME], &mut state).await;
        let planner = loaded.map(|()| Planner { state: &state, filter: &filter });
        report.add("every VolumeLabelRecord is valid", planner.clone().map(Planner::invalid_records));
        report
            .add("no PVC has a disk that is reserved for another", planner.clone().map(Planner::blocked_reservations));
        report.add("no PVC has missed its reserved disk", planner.clone().map(Planner::claims_bound_elsewhere));
        let waiting = async { Ok(planner?.waiting_for_absent_disks(&pending_claims(install).await?)) };
        report.add("no PVC waits for an absent disk", waiting.await);
    })
}

/// Creates a PV with `pvkit.dev/reserved-for` as a dry run. The webhook gives such a PV a `claimRef` whatever the
/// settings and rules are, so a reply without one shows that it was not called.
async fn webhook(install: &Install) -> Findings {
    if install.settings().is_ok_and(|admission: Admission| !admission.is_requested()) {
        return switched_off(install).await;
    }
    let host = json!({"key": HOSTNAME, "operator": "In", "values": ["pvkit-check"]});
    let probe = json!({
        "metadata": {"generateName": "pvkit-check-", "annotations": {RESERVED_FOR: "pvkit/check"}},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "local": {"path": "/pvkit-check"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}},
        },
    });
    install.probe_webhook(VOLUME, &probe, |DryRun { object, .. }| object["spec"]["claimRef"]["name"] == "check").await
}

/// `kubectl apply` removes no objects, so the configuration can outlive the port. The API server then calls a webhook
/// that is not there, and with `failurePolicy: Fail` no local PV can be created.
async fn switched_off(install: &Install) -> Findings {
    let name = install.setting("webhook-configuration")?.unwrap_or(NAME.into());
    if install.api.get(CONFIGURATION, &name).await?.is_none() {
        return Err(Error::Refused("it is switched off, so a waiting PVC can take a reserved disk".into()));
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
