//! A pod that uses claims or names an NFS server. Pods are watched only to tell which of them a move concerns.

use common::{
    cluster::{
        kind::Key,
        object::{Object, Trimmed},
    },
    values::text,
};
use k8s_openapi::api::core::v1::{PersistentVolumeClaimVolumeSource, PodCondition};
use serde::{Deserialize, de::IgnoredAny};

use crate::model::export::{Csi, Source};

/// More than any real pod has. A tenant must not be able to fill our memory.
const MOST_VOLUMES: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<PersistentVolumeClaimVolumeSource>,
    ephemeral: Option<IgnoredAny>,
    nfs: Option<Source>,
    csi: Option<Csi>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<PodCondition>,
}

#[derive(PartialEq)]
pub struct Pod {
    pub claims: Box<[Key]>,
    /// The exports of its inline volumes.
    pub inline: Box<[Source]>,
    /// When it got its node, in seconds since 1970. It has mounted nothing before that.
    pub scheduled: Option<i64>,
}

impl Pod {
    pub fn trim(object: &Object) -> Trimmed<Self> {
        let (spec, status): (Spec, Status) = (object.spec()?, object.status()?);
        let inline = |volume: &Volume| {
            let source = volume.nfs.clone().or_else(|| Source::of_csi(&volume.csi.as_ref()?.volume_attributes))?;
            // The start of a path is enough to tell under which prefix it lies.
            let (server, path) = (text::shorten(&source.server, 1024), text::shorten(&source.path, 2048));
            Some(Source { server: server.into(), path: path.into(), ..source })
        };
        let inline: Box<[Source]> = spec.volumes.iter().filter_map(inline).take(MOST_VOLUMES).collect();
        let claim = |volume: Volume| {
            let ephemeral = volume.ephemeral.map(|_| format!("{}-{}", object.name(), volume.name));
            let name = volume.persistent_volume_claim.map(|claim| claim.claim_name).or(ephemeral)?;
            Some(format!("{}/{}", object.namespace(), text::name(&name)).into())
        };
        let claims: Box<[Key]> = spec.volumes.into_iter().filter_map(claim).take(MOST_VOLUMES).collect();
        if (claims.is_empty() && inline.is_empty()) || ["Succeeded", "Failed"].contains(&status.phase.as_str()) {
            return Ok(None);
        }
        let condition = status.conditions.iter().find(|condition| condition.type_ == "PodScheduled");
        let time = condition.and_then(|condition| Some(condition.last_transition_time.as_ref()?.0.as_second()));
        let scheduled = (!spec.node_name.is_empty()).then(|| time.unwrap_or(object.created()));
        Ok(Some(Self { claims, inline, scheduled }))
    }
}
