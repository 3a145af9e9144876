//! The parts of a pod that decisions read. Nothing is ever written back from these types.
//!
//! A pod comes to admission before it is validated, so any list and any string in it can fill the whole review.

use std::collections::{HashMap, HashSet};

use common::{
    cluster::object::{Annotations, Object, Unreadable},
    values::{labels::Labels, text},
};
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{
    capped::{Capped, or_default},
    claim::Claim,
    names,
    security::{MOST_GROUPS, Security},
};

/// The annotations that decisions read.
const KEPT: [&str; 6] =
    [names::VPA_UPDATES, names::OPT_OUT, names::SKIPPED, names::MIRROR, names::DEFAULT_CONTAINER, names::SCC];
const MOST_CLAIMS: usize = 256;
const MOST_CONTAINERS: usize = 1000;
/// Of volumes, mounts and devices together. etcd would not take a pod with more.
const MOST_ENTRIES: usize = 100_000;
const MOST_EXPRESSIONS: usize = 500;
/// Only so many `imagePullSecrets` are read. If ours comes later in the list it is added again, which does no harm.
const MOST_PULL_SECRETS: usize = 256;
/// Of one container's `env`, in bytes of JSON.
const LARGEST_ENVIRONMENT: usize = 64 << 10;

#[derive(Debug)]
pub struct Pod {
    /// A pod from a ReplicaSet or a Job has no name yet, only the start of one.
    pub name: String,
    pub labels: Labels,
    pub annotations: Annotations,
    /// Empty if the pod is over a limit.
    pub spec: Spec,
    /// The limit that the pod is over, if any.
    pub too_large: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub volumes: Capped<Volume, MOST_ENTRIES>,
    pub init_containers: Capped<Container, MOST_CONTAINERS>,
    pub containers: Capped<Container, MOST_CONTAINERS>,
    #[serde(deserialize_with = "or_default")]
    pub security_context: Security,
    #[serde(deserialize_with = "or_default")]
    pub resources: Resources,
    pub image_pull_secrets: Capped<Named, MOST_PULL_SECRETS>,
    pub node_name: Option<String>,
    pub service_account_name: Option<String>,
    os: Option<Named>,
    node_selector: Option<NodeSelector>,
}

#[derive(Debug, Deserialize)]
pub struct Named {
    pub name: Option<String>,
}

#[derive(Debug, Deserialize)]
struct NodeSelector {
    #[serde(rename = "kubernetes.io/os")]
    os: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    #[serde(deserialize_with = "name")]
    pub name: String,
    pub persistent_volume_claim: Option<ClaimSource>,
    pub ephemeral: Option<Ephemeral>,
    /// A source that kubelet never mounts in the place of a PV.
    #[serde(rename = "emptyDir", alias = "secret", alias = "configMap", alias = "projected", alias = "downwardAPI")]
    kubelets_own: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSource {
    #[serde(deserialize_with = "name")]
    pub claim_name: String,
    #[serde(deserialize_with = "or_default")]
    pub read_only: bool,
}

fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    String::deserialize(deserializer).map(|name| text::name(&name))
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ephemeral {
    volume_claim_template: Option<Box<RawValue>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    #[serde(deserialize_with = "name")]
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub volume_mounts: Vec<Mount>,
    #[serde(deserialize_with = "or_default")]
    pub volume_devices: Vec<Mount>,
    #[serde(deserialize_with = "or_default")]
    pub security_context: Security,
    #[serde(deserialize_with = "or_default")]
    pub resources: Resources,
    pub working_dir: Option<Box<str>>,
    restart_policy: Option<Box<str>>,
    env: Option<Box<RawValue>>,
    pub(super) args: Option<Box<RawValue>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    pub name: Box<str>,
    #[serde(default, deserialize_with = "or_default", rename = "mountPath")]
    pub path: Box<str>,
    #[serde(default, deserialize_with = "or_default")]
    pub read_only: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub sub_path: Box<str>,
    #[serde(default, deserialize_with = "or_default")]
    pub sub_path_expr: Box<str>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: Option<String>,
    pub value_from: Option<Value>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Resources {
    requests: Option<Amounts>,
    limits: Option<Amounts>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Amounts {
    cpu: Option<Box<RawValue>>,
    memory: Option<Box<RawValue>>,
    ephemeral_storage: Option<Box<RawValue>>,
}

/// One mount of a volume by one of the pod's own containers.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    pub container: &'a Container,
    pub is_init: bool,
    /// The container's index in `initContainers`. App containers start together, so all have the index after the last.
    pub position: usize,
    pub mount: &'a Mount,
}

/// A pod's lists by name. Looking through them for each volume would take the square of the pod's size.
pub struct Index<'a> {
    /// By volume. The application's containers come first, then its init containers.
    uses: HashMap<&'a str, Vec<Use<'a>>>,
    pub volumes: HashSet<&'a str>,
    pub devices: HashSet<&'a str>,
    pub init_containers: HashMap<&'a str, &'a Container>,
}

impl Pod {
    pub fn read(object: &Object) -> Result<Self, Unreadable> {
        // The admission server has limited the size of the whole.
        let spec: Spec = object.spec_within(usize::MAX)?;
        let labels = object.labels();
        let too_large = spec.excess().or_else(|| labels.as_ref().err().map(Unreadable::to_string));
        Ok(Self {
            name: text::name(name_at_admission(object)),
            labels: labels.unwrap_or_default(),
            annotations: object.annotations(|name| KEPT.contains(&name))?,
            spec: if too_large.is_some() { Spec::default() } else { spec },
            too_large,
        })
    }

    pub fn is_windows(&self) -> bool {
        let Spec { os, node_selector, .. } = &self.spec;
        os.as_ref().is_some_and(|os| os.name.as_deref() == Some("windows"))
            || node_selector.as_ref().is_some_and(|selector| selector.os.as_deref() == Some("windows"))
    }

    pub fn index(&self) -> Index<'_> {
        let Spec { volumes, init_containers, containers, .. } = &self.spec;
        let mut index = Index {
            uses: HashMap::new(),
            volumes: volumes.iter().map(|volume| volume.name.as_str()).collect(),
            devices: HashSet::new(),
            init_containers: init_containers.iter().map(|container| (container.name.as_str(), container)).collect(),
        };
        // Velero's container mounts the volume only to wait for the restore. The files are not meant for its user.
        let inits = (0..).zip(init_containers.iter()).filter(|(_, init)| !init.awaits_restore());
        let last = init_containers.len();
        for (position, container) in containers.iter().map(|container| (last, container)).chain(inits) {
            for mount in &container.volume_mounts {
                let used = Use { container, is_init: position < last, position, mount };
                index.uses.entry(&mount.name).or_default().push(used);
            }
            index.devices.extend(container.volume_devices.iter().map(|device| &*device.name));
        }
        index
    }
}

/// The name that rules saw when the pod was admitted.
///
/// A pod with `generateName` gets its name after admission: up to 58 bytes of that prefix, and five random characters.
/// `check`, the node agent and the search for missed pods judge the stored pod. With its final name, a selector on the
/// name could give them another answer than it gave the webhook, so such a name is cut back to the prefix.
fn name_at_admission<'a>(object: &'a Object) -> &'a str {
    let (name, start) = (object.name(), object.generate_name());
    let ending = name.strip_prefix(&start[..start.floor_char_boundary(58)]).filter(|_| !start.is_empty());
    let is_made_up =
        ending.is_some_and(|end| end.len() == 5 && end.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c)));
    if name.is_empty() || is_made_up { start } else { name }
}

impl<'a> Index<'a> {
    pub fn uses(&self, volume: &str) -> &[Use<'a>] {
        self.uses.get(volume).map_or(&[], Vec::as_slice)
    }
}

impl Spec {
    pub fn claims(&self) -> impl Iterator<Item = &Volume> {
        self.volumes.iter().filter(|volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some())
    }

    pub fn claim(&self, volume: &str) -> Option<&Volume> {
        self.claims().find(|claim| claim.name == volume)
    }

    /// The first limit that the spec is over.
    fn excess(&self) -> Option<String> {
        let containers = || self.containers.iter().chain(self.init_containers.iter());
        let mounts: usize = containers().map(|one| one.volume_mounts.len() + one.volume_devices.len()).sum();
        let all_mounts = containers().flat_map(|container| &container.volume_mounts);
        let expressions = all_mounts.filter(|mount| !mount.sub_path_expr.is_empty()).count();
        let counts = [
            ("claims", self.claims().count(), MOST_CLAIMS),
            ("containers", containers().count(), MOST_CONTAINERS),
            ("volumes and mounts", self.volumes.len() + mounts, MOST_ENTRIES),
            ("subPathExpr mounts", expressions, MOST_EXPRESSIONS),
            ("supplemental groups", self.security_context.supplemental_groups.len(), MOST_GROUPS),
        ];
        let (what, _, most) = counts.into_iter().find(|(_, count, most)| count > most)?;
        Some(format!("it has more than {most} {what}"))
    }
}

impl Volume {
    /// Whether it names storage without a PV, as an inline CSI or NFS volume does.
    pub fn is_inline_storage(&self) -> bool {
        self.persistent_volume_claim.is_none() && self.ephemeral.is_none() && self.kubelets_own.is_none()
    }

    /// The name of its PVC. Kubernetes names that of an ephemeral volume after the pod and the volume.
    pub fn claim_name(&self, pod: &str) -> String {
        let source = self.persistent_volume_claim.as_ref();
        source.map_or_else(|| format!("{pod}-{}", self.name), |source| source.claim_name.clone())
    }
}

impl Ephemeral {
    /// The claim that Kubernetes will make for the volume.
    pub fn claim(&self) -> Result<Claim, Unreadable> {
        Claim::read(&Object::parse(self.volume_claim_template.as_deref().map_or("{}", RawValue::get))?)
    }
}

impl Container {
    /// Velero holds the pod with this container until the volumes' files are back.
    pub fn awaits_restore(&self) -> bool {
        matches!(self.name.as_str(), "restore-wait" | "restic-wait")
    }

    /// Whether it is an init container that keeps running beside the application.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }

    /// The container's `env`. `None` if that is malformed or over `LARGEST_ENVIRONMENT`.
    pub fn variables(&self) -> Option<Vec<Variable>> {
        let text = self.env.as_deref().map_or("[]", RawValue::get);
        serde_json::from_str(Some(text).filter(|text| text.len() <= LARGEST_ENVIRONMENT)?).ok()
    }

    pub fn writes(&self, volume: &str) -> bool {
        self.volume_mounts.iter().any(|mount| *mount.name == *volume && !mount.read_only)
    }
}

impl Resources {
    pub fn is_set(&self) -> bool {
        self.requests.is_some() || self.limits.is_some()
    }

    /// `side` is `requests` or `limits`. What is too long to be a quantity counts as not set.
    pub fn amount(&self, side: &str, name: &str) -> Option<Value> {
        let amounts = if side == "requests" { &self.requests } else { &self.limits }.as_ref()?;
        let amount = match name {
            "cpu" => &amounts.cpu,
            "memory" => &amounts.memory,
            _ => &amounts.ephemeral_storage,
        };
        serde_json::from_str(amount.as_deref().map(RawValue::get).filter(|text| text.len() <= 64)?).ok()
    }
}
