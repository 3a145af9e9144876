//! `nfs-provisioner check`.

use std::process::ExitCode;

use common::{
    check::{self, Arguments},
    cluster::{
        kind::{CLAIM, NAMESPACE, STORAGE_CLASS, VOLUME},
        sources::load,
    },
};
use k8s_openapi::jiff::Timestamp;

use super::sources;
use crate::{
    model::policy::POLICY,
    moves::model::{copy::COPY, export_move::MOVE},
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
        let loaded = load(&install.api, &sources(), &[POLICY, STORAGE_CLASS], &mut state).await;
        let limits = loaded.and_then(|()| install.settings());
        let planner = limits.clone().map(|limits| Planner { state: &state, limits, now });
        report.add("exports are granted, and not to everybody", planner.clone().map(Planner::check_policies));
        report.add("every StorageClass is valid", planner.map(Planner::invalid_classes));

        // The PVCs come before the PVs, so that a PVC which is bound meanwhile is not taken for one without a PV.
        let loaded = load(&install.api, &sources(), &[MOVE, NAMESPACE, CLAIM, COPY, VOLUME], &mut state).await;
        let limits = loaded.and(limits);
        let planner = limits.map(|limits| Planner { state: &state, limits, now });
        report.add("no PVC is refused", planner.clone().map(Planner::refused_claims));
        report.add("every bound PVC has a grant", planner.clone().map(Planner::claims_without_grant));
        report.add("no move has left a PV half way", planner.map(Planner::half_moved_volumes));
    })
}
