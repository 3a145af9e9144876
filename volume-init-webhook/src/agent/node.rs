//! What the tasks of all pods share: the agent's settings, its limits, and what it knows of PVs.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
};

use clap::Parser;
use common::{
    cluster::{cache::Cache, connection::Cluster},
    lock,
    serve::settings::Common,
};

use super::{
    limits::{Limits, PerKey},
    worker::Finished,
};
use crate::model::{
    binding::{BoundVolume, Source},
    names::{AGENT, HOST_ROOT, KUBELET_ROOT, NAME},
};

#[derive(Clone, Parser)]
pub struct Arguments {
    /// The node that it runs on
    #[arg(long, value_name = "NAME")]
    pub node_name: String,
    /// Where the node's directories are mounted: its /X at DIRECTORY/X
    #[arg(long, value_name = "DIRECTORY", default_value = HOST_ROOT)]
    pub host_root: PathBuf,
    /// kubelet's directory on the node
    #[arg(long, value_name = "DIRECTORY", default_value = KUBELET_ROOT)]
    pub kubelet_root: String,
    /// The MutatingWebhookConfiguration whose selectors also hold for the agent
    #[arg(long, value_name = "NAME", default_value = NAME)]
    pub webhook_configuration: String,
    /// The ValidatingAdmissionPolicy, and its binding, without which the agent does not start
    #[arg(long, value_name = "NAME", default_value = AGENT)]
    pub admission_policy: String,
    #[command(flatten)]
    pub common: Common,
}

pub struct Node {
    pub cluster: Cluster,
    pub settings: Arguments,
    pub limits: Limits,
    /// A lock for each PVC, so that one job at a time works on it. It guards the outcomes that the next job may reuse.
    pub claims: PerKey<tokio::sync::Mutex<Finished>>,
    /// The directory of every PV in the cluster that is a directory of a node or of an NFS server.
    pub sources: Mutex<Cache<Source>>,
}

impl Node {
    /// kubelet's directory for a pod, on the node.
    pub fn pod_directory(&self, pod_uid: &str) -> String {
        common::values::text::clean_path(&format!("{}/pods/{pod_uid}", self.settings.kubelet_root))
    }

    /// Where the agent sees a path of the node.
    pub fn mounted(&self, path: &str) -> PathBuf {
        self.settings.host_root.join(path.trim_start_matches('/'))
    }

    /// The directories of the PVs that lie inside this one, from its top directory.
    pub fn volumes_inside(&self, volume: &BoundVolume) -> Vec<PathBuf> {
        let Some(source) = volume.source() else { return Vec::new() };
        lock(&self.sources).iter().filter_map(|(_, other)| source.path_to(other)).map(Path::to_owned).collect()
    }
}
