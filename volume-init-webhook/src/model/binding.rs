//! A PVC and its PV, trimmed to what says where the volume's files are.

use std::path::{Path, PathBuf};

use common::{
    cluster::{
        claim_ref::ClaimRef,
        object::{Object, Unreadable},
    },
    values::text,
};
use k8s_openapi::api::core::v1::{
    CSIPersistentVolumeSource, HostPathVolumeSource, LocalVolumeSource, NFSVolumeSource, NodeSelectorTerm,
    VolumeNodeAffinity,
};
use serde::Deserialize;

/// An annotation of a PV. kubelet adds the gid in it to the supplemental groups of every pod that mounts the PV.
const GROUP: &str = "pv.beta.kubernetes.io/gid";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BoundVolume {
    #[serde(skip)]
    pub group: Option<u32>,
    pub claim_ref: Option<ClaimRef>,
    host_path: Option<HostPathVolumeSource>,
    local: Option<LocalVolumeSource>,
    nfs: Option<NFSVolumeSource>,
    csi: Option<CSIPersistentVolumeSource>,
    node_affinity: Option<VolumeNodeAffinity>,
}

/// The directory that a PV stands for.
#[derive(Debug, PartialEq)]
pub struct Source {
    host: Host,
    path: PathBuf,
}

#[derive(Debug, PartialEq)]
enum Host {
    NfsServer(String),
    /// The nodes that the PV's node affinity names. `None` if it has none, or selects by anything but names.
    Nodes(Option<Vec<String>>),
}

impl BoundVolume {
    pub fn read(object: &Object) -> Result<Self, Unreadable> {
        let group = object.annotations(|name| name == GROUP)?.get(GROUP).and_then(|gid| gid.parse().ok());
        Ok(Self { group, ..object.spec()? })
    }

    /// The path on the node that the PV names. That of a `local` PV may be a block device.
    pub fn node_path(&self) -> Option<&str> {
        self.host_path.as_ref().map(|source| &*source.path).or(self.local.as_ref().map(|source| &*source.path))
    }

    /// Whether kubelet mounts it below its directory for the pod, as it does with all but `hostPath`.
    pub fn is_mounted_by_kubelet(&self) -> bool {
        self.host_path.is_none()
    }

    /// Whether the directory of this kubelet volume plugin, such as `kubernetes.io~csi`, can hold the PV's mount.
    ///
    /// kubelet mounts a PV under the PV's name, and an inline volume under the name that the pod gives it. A pod's
    /// Secret volume can thus have the name of its PV. The agent would prepare that, and let the pod start with the PV
    /// as it was. So the name alone is not enough.
    pub fn can_be_mounted_by(&self, plugin: &str) -> bool {
        let plugin = plugin.strip_prefix("kubernetes.io~").unwrap_or(plugin);
        match self {
            Self { host_path: Some(_), .. } => false,
            Self { local: Some(_), .. } => plugin == "local-volume",
            Self { nfs: Some(_), .. } => plugin == "nfs",
            Self { csi: Some(_), .. } => plugin == "csi",
            // Another in-tree type has its own plugin, or has been migrated to CSI.
            _ => !["empty-dir", "secret", "configmap", "projected", "downward-api", "nfs"].contains(&plugin),
        }
    }

    /// Whether this is a `hostPath` PV whose node affinity, if it has one, names this node. Only then may the agent
    /// start before kubelet has accepted the pod: kubelet neither mounts such a volume nor applies `fsGroup` to it.
    ///
    /// With `spec.nodeName`, a tenant can put a pod on any node. The path of another node's PV may hold somebody else's
    /// data there, and an early start would change it before kubelet refuses the pod.
    pub fn is_plainly_on(&self, node: &str) -> bool {
        self.host_path.is_some()
            && self.terms().is_none_or(|terms| terms.iter().filter_map(named_nodes).flatten().any(|name| name == node))
    }

    /// `None` for a volume that is no directory of something larger, such as a cloud disk.
    pub fn source(&self) -> Option<Source> {
        let export = |server: &str, path: &str| Source {
            host: Host::NfsServer(server.to_lowercase()),
            path: text::clean_path(path).into(),
        };
        if let Some(NFSVolumeSource { server, path, .. }) = &self.nfs {
            return Some(export(server, path));
        }
        if let Some(csi) = &self.csi {
            // As csi-driver-nfs names an export.
            let get = |name| csi.volume_attributes.as_ref()?.get(name).map(String::as_str);
            let below = get("subdir").or(get("subDir")).unwrap_or_default();
            return Some(export(get("server")?, &format!("{}/{below}", get("share")?)));
        }
        let nodes = self.terms().and_then(|terms| terms.iter().map(named_nodes).collect::<Option<Vec<_>>>());
        Some(Source {
            host: Host::Nodes(nodes.map(|nodes| nodes.concat())),
            path: text::clean_path(self.node_path()?).into(),
        })
    }

    fn terms(&self) -> Option<&[NodeSelectorTerm]> {
        Some(&self.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms)
    }
}

/// The nodes of a term that does nothing but name them.
fn named_nodes(term: &NodeSelectorTerm) -> Option<&[String]> {
    let requirements: Vec<_> = term.match_expressions.iter().chain(&term.match_fields).flatten().collect();
    let [only] = requirements[..] else { return None };
    let is_by_name = only.operator == "In" && ["kubernetes.io/hostname", "metadata.name"].contains(&only.key.as_str());
    only.values.as_deref().filter(|_| is_by_name)
}

impl Source {
    /// The path from this directory to `other`, if that lies strictly below it.
    pub fn path_to<'a>(&self, other: &'a Self) -> Option<&'a Path> {
        let may_share_a_host = match (&self.host, &other.host) {
            (Host::Nodes(Some(ours)), Host::Nodes(Some(theirs))) => ours.iter().any(|node| theirs.contains(node)),
            (Host::Nodes(_), Host::Nodes(_)) => true,
            (ours, theirs) => ours == theirs,
        };
        other.path.strip_prefix(&self.path).ok().filter(|rest| may_share_a_host && !rest.as_os_str().is_empty())
    }
}
