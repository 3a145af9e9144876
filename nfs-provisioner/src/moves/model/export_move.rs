//! `NfsExportMove`: a directory, and all below it, is now on another server or under another path.

use common::{
    cluster::{
        condition::{self, Condition, Reported},
        kind::Kind,
        object::{self, Object, Trimmed},
    },
    values::{
        labels::Selector,
        text::{self, quote},
    },
};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::export::{Export, Path, Server, Source};

pub const MOVE: Kind = Kind::new("pvkit.dev/v1alpha1", "NfsExportMove", "nfsexportmoves");

/// No move would lead from the earlier `to`, so its PVs would stay there. Turning the move round is the way back.
#[cfg_attr(not(test), expect(dead_code, reason = "only the CRD has it, which a test writes"))]
const TO_STAYS: &str = "self.spec.to == oldSelf.spec.to || !has(oldSelf.status) || !has(oldSelf.status.moved) \
    || (oldSelf.status.moved == 0 && oldSelf.status.phase != 'Moving') \
    || (self.spec.from.server == oldSelf.spec.to.server && self.spec.from.pathPrefix == oldSelf.spec.to.pathPrefix)";
#[cfg_attr(not(test), expect(dead_code, reason = "only the CRD has it, which a test writes"))]
const WHY_TO_STAYS: &str = "spec.to cannot change, as PVs have moved there. To correct it, keep this move and add one \
    like it, from this spec.to to the right directory. If one of the two lies inside the other, swap from and to, and \
    create the move again once the PVs are back. Either takes every PV there, so preview it with enabled: false.";

/// Points PVs at a new server or path.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, KubeSchema, Serialize)]
#[kube(group = "pvkit.dev", version = "v1alpha1", kind = "NfsExportMove", status = "Status")]
#[kube(doc = "Points PVs, and claims that name the old export, at a new server or path. It copies no data.")]
#[kube(printcolumn = r#"{"name":"From","type":"string","jsonPath":".spec.from.server"}"#)]
#[kube(printcolumn = r#"{"name":"To","type":"string","jsonPath":".spec.to.server"}"#)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Moved","type":"integer","jsonPath":".status.moved"}"#)]
#[kube(printcolumn = r#"{"name":"Remaining","type":"integer","jsonPath":".status.remaining"}"#)]
#[kube(printcolumn = r#"{"name":"Skipped","type":"integer","jsonPath":".status.skipped"}"#)]
#[kube(printcolumn = r#"{"name":"Pods","type":"integer","jsonPath":".status.podCount"}"#)]
#[kube(printcolumn = r#"{"name":"Others","type":"integer","jsonPath":".status.otherUserCount"}"#)]
#[kube(printcolumn = r#"{"name":"Problem","type":"string","jsonPath":".status.conditions[0].message"}"#)]
#[kube(validation = Rule::new(TO_STAYS).message(WHY_TO_STAYS))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    from: DirectorySpec,
    to: DirectorySpec,
    /// Also move the NFS PVs with these labels that nfs-provisioner did not make. {} takes all. Without it, none.
    other_volumes: Option<Selector>,
    /// Until this is true, nothing changes and the status shows what would.
    #[serde(default)]
    enabled: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct DirectorySpec {
    /// A host name or an IP address. Names are compared, never resolved.
    server: String,
    /// This directory and all below it.
    path_prefix: String,
}

/// Each list shows its first 100 entries. A Refused move has no counts.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Vec<Condition>,
    pub phase: Phase,
    /// How many PVs came to their present export by this move.
    pub moved: usize,
    /// How many PVs are still to move.
    pub remaining: usize,
    /// Those that are still to move.
    pub volumes: Vec<Planned>,
    /// How many PVs name the old export and are not moved.
    pub skipped: usize,
    /// Those PVs, each with the reason.
    pub skipped_volumes: Vec<String>,
    pub pod_count: usize,
    /// The pods that use the old export, as NAMESPACE/NAME. After the move, each needs a restart.
    pub pods: Vec<String>,
    /// How many pods with an inline volume, and classes of other provisioners, name the old export.
    pub other_user_count: usize,
    /// Those, each with the reason.
    pub other_users: Vec<String>,
    /// How many of the remaining PVs have failed to move. They are tried again.
    pub stalled: usize,
    /// Those PVs, each with the cause.
    pub stalled_volumes: Vec<String>,
    /// How many of the moved and remaining PVs are applied by Argo CD, Flux or Helm, which must be paused.
    pub tracked: usize,
    /// Those PVs, each with its tool and application.
    pub tracked_volumes: Vec<String>,
    /// How many earlier moves, policies, classes and PVCs name the old export, and so rely on this move.
    pub dependent_count: usize,
    /// Those. Change them before you delete the move.
    pub dependents: Vec<String>,
    /// How many PVs that this move does not concern name each NFS server, except the new one.
    pub other_servers: Vec<String>,
    /// When this spec first had nothing remaining. otherVolumes leaves the PVs that were made since.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub drained_at: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum Phase {
    #[default]
    Preview,
    Refused,
    Moving,
    RestartPods,
    OldExportInUse,
    Complete,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct Planned {
    pub name: String,
    pub claim: String,
    pub to: String,
}

pub struct ExportMove {
    pub route: Result<Route, String>,
    pub enabled: bool,
    /// Whether its status shows that the present generation of its spec was enabled and accepted.
    pub is_established: bool,
    pub created: i64,
    pub reported: Reported,
}

impl ExportMove {
    #[expect(clippy::unnecessary_wraps, reason = "a watch takes this form")]
    pub fn trim(object: &Object) -> Trimmed<Self> {
        let (spec, reported) = condition::read::<Spec>(object, MOVE);
        let enabled = spec.as_ref().is_ok_and(|spec| spec.enabled);
        let status = &reported.status;
        let is_established = status["conditions"][0]["observedGeneration"] == reported.generation
            && [Phase::Preview, Phase::Refused].iter().all(|phase| status["phase"] != json!(phase));
        let drained_at = status["drainedAt"].as_str().filter(|_| is_established).and_then(object::seconds);
        let route = spec.and_then(|Spec { from, to, other_volumes, .. }| {
            other_volumes.iter().try_for_each(Selector::check).map_err(|cause| format!("otherVolumes: {cause}."))?;
            Ok(Route { from: from.read("from")?, to: to.read("to")?, other_volumes, drained_at })
        });
        Ok(Some(Self { route, enabled, is_established, created: object.created(), reported }))
    }
}

impl DirectorySpec {
    fn read(&self, side: &str) -> Result<Directory, String> {
        let Self { server, path_prefix: path } = self;
        Ok(Directory {
            server: Server::parse(server)
                .map_err(|_| format!("{side}.server: {} is not a host name or IP address.", quote(server)))?,
            prefix: Path::fill(path, &[]).map_err(|flaw| format!("{side}.pathPrefix: {} {}", quote(path), flaw.1))?,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub from: Directory,
    pub to: Directory,
    pub other_volumes: Option<Selector>,
    /// `status.drainedAt`, in seconds since 1970.
    pub drained_at: Option<i64>,
}

impl Route {
    /// Whether `source` stops working, wholly or in part, once the old export is gone.
    pub fn is_needed_by(&self, source: &Source) -> bool {
        self.touches(&self.from, source)
    }

    /// Whether `source` is at the new export.
    pub fn ends_at(&self, source: &Source) -> bool {
        self.touches(&self.to, source)
    }

    fn touches(&self, directory: &Directory, source: &Source) -> bool {
        // A CSI driver's `share` need not be the path that an `nfs` volume would give. Comparing the two could miss a
        // volume, so if the move goes to another server, every CSI volume of the server counts.
        let any_path = source.is_csi && self.from.server != self.to.server;
        // `/x/../old` ends in `/old`, and `/old/../x` passes through it.
        let paths = || [text::resolve_path, text::clean_path].map(|clean| clean(source.path.trim()));
        source.names(&directory.server) && (any_path || paths().iter().any(|path| directory.overlaps_path(path)))
    }
}

/// A directory on a server, and all below it.
#[derive(Clone, Debug, PartialEq)]
pub struct Directory {
    pub server: Server,
    pub prefix: Path,
}

impl Directory {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.server == other.server && self.overlaps_path(other.prefix.as_str())
    }

    pub fn contains(&self, export: &Export) -> bool {
        self.server == export.server && text::is_within(export.path.as_str(), self.prefix.as_str())
    }

    fn overlaps_path(&self, path: &str) -> bool {
        text::is_within(path, self.prefix.as_str()) || text::is_within(self.prefix.as_str(), path)
    }

    /// Where an export of this directory lies in the `other`. `None` if it is not in this directory.
    pub fn translate(&self, export: &Export, other: &Self) -> Option<Export> {
        if export.server != self.server {
            return None;
        }
        let path = export.path.rebase(&self.prefix, &other.prefix)?;
        Some(Export { server: other.server.clone(), path, read_only: export.read_only })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checked_in_crd_matches_the_types() {
        e2e::crd::check::<super::NfsExportMove>("nfs-provisioner/crd-move.yaml").unwrap();
    }
}
