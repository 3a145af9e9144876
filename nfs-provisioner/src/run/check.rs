//! `nfs-provisioner check`.

use std::process::ExitCode;

use common::{
    check::{self, Arguments, Install},
    cluster::{
        api,
        kind::{CLAIM, NAMESPACE, STORAGE_CLASS, VOLUME},
        query::Query,
    },
};
use k8s_openapi::jiff::Timestamp;

use crate::{
    model::{
        claim::Claim,
        class::Class,
        namespace::Namespace,
        policy::{ExportPolicy, POLICY},
        volume::Volume,
    },
    moves::model::{
        copy::{COPY, VolumeCopy},
        export_move::{ExportMove, MOVE},
    },
    plan::Planner,
    state::State,
};

pub fn run(arguments: &Arguments, lease: &'static str) -> ExitCode {
    // A move that is stalled or refused is not Ready, so the shared checks find it.
    let service = check::Service {
        name: "nfs-provisioner",
        rbac: include_str!("../../../manifests/base/nfs-provisioner/rbac.yaml"),
        lease: Some(lease),
        kinds_with_ready: &[POLICY, MOVE],
        other_kinds: &[COPY],
        image_flags: &[],
    };
    check::run(arguments, &service, async |install, report| {
        let mut state = State::default();
        let now = Timestamp::now().as_second();
        let limits = read_grants(install, &mut state).await.and_then(|()| install.settings());
        let planner = limits.clone().map(|limits| Planner { state: &state, limits, now });
        report.add("exports are granted, and not to everybody", planner.clone().map(Planner::check_policies));
        report.add("every StorageClass is valid", planner.map(Planner::invalid_classes));

        let limits = read_volumes(install, &mut state).await.and(limits);
        let planner = limits.map(|limits| Planner { state: &state, limits, now });
        report.add("no PVC is refused", planner.clone().map(Planner::refused_claims));
        report.add("every bound PVC has a grant", planner.clone().map(Planner::claims_without_grant));
        report.add("no move has left a PV half way", planner.map(Planner::half_moved_volumes));
    })
}

async fn read_grants(Install { api, .. }: &Install, state: &mut State) -> api::Result<()> {
    Query::all(POLICY).load(api, ExportPolicy::trim, |update| state.see_policy(update)).await?;
    Query::all(STORAGE_CLASS).load(api, Class::trim, |update| state.see_class(update)).await
}

/// The PVCs come before the PVs, so that a PVC which is bound meanwhile is not taken for one without a PV.
async fn read_volumes(Install { api, .. }: &Install, state: &mut State) -> api::Result<()> {
    Query::all(MOVE).load(api, ExportMove::trim, |update| state.see_move(update)).await?;
    Query::metadata(NAMESPACE).load(api, Namespace::trim, |update| state.see_namespace(update)).await?;
    Query::all(CLAIM).load(api, Claim::trim, |update| state.see_claim(update)).await?;
    Query::all(COPY).load(api, VolumeCopy::trim, |update| state.see_copy(update)).await?;
    Query::all(VOLUME).load(api, Volume::trim, |update| state.see_volume(update)).await
}
