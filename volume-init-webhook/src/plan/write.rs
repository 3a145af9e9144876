//! What a decision adds to a pod, and its form on the wire: a JSON patch that only adds.

use std::{collections::BTreeSet, time::Duration};

use common::values::{patch, text};
use serde_json::{Value, json};

use super::{Decision, Miss, OWN_ROOT, Outcome, Task, Verdict};
use crate::model::{
    expansion::literal,
    initializer::OnError,
    names::{AGENT_STATUS, SKIPPED, STATUS_VOLUME},
    pod::{Container, Pod},
};

const LONGEST_NOTE: usize = 2048;
/// The capabilities that container runtimes give root, less the four that the fixer uses.
const UNUSED_DEFAULTS: [&str; 10] = [
    "AUDIT_WRITE",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "NET_RAW",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

impl Verdict<'_> {
    /// The name of the init container that the volume has or gets.
    pub fn container_name(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Present(name) => Some(name),
            Outcome::Inject(_, container) => Some(&container.name),
            Outcome::NoMatch | Outcome::Skip(..) => None,
        }
    }

    /// Why a rule that would, or might, have applied did not, or did only in part.
    fn warnings(&self) -> impl Iterator<Item = String> {
        let undecided = self.misses.iter().find(|(_, miss)| matches!(miss, Miss::Lacking(..)));
        let skipped = if let Outcome::Skip(rule, why) = &self.outcome { Some((rule, why.clone())) } else { None };
        let reasons = undecided.map(|(rule, miss)| (rule, miss.to_string())).into_iter().chain(skipped);
        let in_part = self.fixer().and_then(|fixer| fixer.task.warnings.first()).cloned();
        let all = reasons.map(|(rule, why)| format!("skipped {}: {why}", rule.name)).chain(in_part);
        all.map(|warning| format!("volume {}: {warning}", self.volume))
    }

    pub fn fixer(&self) -> Option<&Fixer> {
        match &self.outcome {
            Outcome::Inject(_, container) => container.fixer(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct InitContainer {
    pub name: String,
    pub kind: ContainerKind,
    /// What the pod's `imagePullSecrets` must hold for its image.
    pub pull_secrets: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum ContainerKind {
    Fixer(Box<Fixer>),
    /// An administrator's own. It stays JSON, so that fields newer than our types reach the pod.
    Own(Value),
}

/// The built-in container.
#[derive(Clone, Debug)]
pub struct Fixer {
    pub image: String,
    pub task: Task,
    pub on_error: OnError,
    pub volume: String,
    /// The key of its PVC. That of an ephemeral volume has no name yet.
    pub claim: Option<String>,
    /// It must make do with the capabilities and the seccomp profile that every container gets.
    pub takes_only_defaults: bool,
    pub resources: Value,
    /// If set, the pod gets this in place of the fixer, and the node agent does the job.
    pub waiter: Option<Waiter>,
}

#[derive(Clone, Debug)]
pub struct Waiter {
    pub timeout: Duration,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub names_seccomp_profile: bool,
}

#[derive(Debug)]
pub struct Write {
    pub containers: Vec<InitContainer>,
    /// New resources for init containers that the pod has already, each with its name.
    pub resizes: Vec<(String, Value)>,
    /// The new value of the annotation that lists the skips.
    pub note: Option<String>,
    /// For the client that creates the pod.
    pub warnings: Vec<String>,
}

impl Decision<'_> {
    pub fn write(&self, pod: &Pod) -> Write {
        let containers = self.verdicts.iter().filter_map(|verdict| match &verdict.outcome {
            Outcome::Inject(_, container) => Some(container.clone()),
            _ => None,
        });
        let containers: Vec<_> = containers.collect();
        let mut warnings: Vec<_> = self.verdicts.iter().flat_map(Verdict::warnings).collect();
        if let Some(limit) = pod.too_large.as_deref().filter(|limit| self.exempt == Some(limit)) {
            warnings.push(format!("no volume of this pod is prepared: {limit}"));
        }
        let note = text::shorten(&warnings.join("; "), LONGEST_NOTE);

        let is_news = match pod.annotations.get(SKIPPED) {
            None => !note.is_empty(),
            Some(known) if !containers.is_empty() => known != note,
            // This may be the API server's second call for the same pod. Volumes that got their container in the first
            // are not judged again, so their warnings are missing now. The first note must not be replaced by this
            // shorter one.
            Some(known) => {
                let is_repeat = self.verdicts.iter().any(|verdict| matches!(verdict.outcome, Outcome::Present(_)));
                known != note && !note.is_empty() && !is_repeat
            }
        };
        // The API server refuses a pod with over 256 KiB of annotations, so the note is left out if it does not fit.
        let fits = SKIPPED.len() + note.len() <= pod.annotations.room();
        let resizes = self.verdicts.iter().filter_map(|one| Some((one.container_name()?.into(), one.resize.clone()?)));
        Write { containers, resizes: resizes.collect(), note: (is_news && fits).then_some(note), warnings }
    }
}

impl Write {
    pub fn operations(&self, pod: &Pod) -> Vec<Value> {
        let mut operations = Vec::new();
        let existing = &pod.spec.init_containers;
        // These come first, as new containers move the others down the list.
        for (container, resources) in &self.resizes {
            let index = existing.iter().position(|init| init.name == *container);
            operations
                .extend(index.map(|index| patch::add(&format!("/spec/initContainers/{index}/resources"), resources)));
        }
        if existing.is_empty() && !self.containers.is_empty() {
            operations.push(patch::add("/spec/initContainers", json!([])));
        }
        // Ours go first, so that the pod's own init containers can write, but after Velero's has put the files back.
        let first = existing.iter().rposition(Container::awaits_restore).map_or(0, |last| last + 1);
        for (index, container) in (first..).zip(&self.containers) {
            operations.push(patch::add(&format!("/spec/initContainers/{index}"), container.object()));
        }
        let own = &pod.spec.image_pull_secrets;
        let mut secrets: BTreeSet<_> = self.containers.iter().flat_map(|container| &container.pull_secrets).collect();
        secrets.retain(|name| !own.iter().any(|secret| secret.name.as_ref() == Some(name)));
        if own.is_empty() && !secrets.is_empty() {
            operations.push(patch::add("/spec/imagePullSecrets", json!([])));
        }
        operations.extend(secrets.iter().map(|name| patch::add("/spec/imagePullSecrets/-", json!({"name": name}))));
        // A pod that is copied from another, or comes for the second time, has the volume already.
        let has_waiter = self.containers.iter().filter_map(InitContainer::fixer).any(|fixer| fixer.waiter.is_some());
        if has_waiter && !pod.spec.volumes.iter().any(|volume| volume.name == STATUS_VOLUME) {
            let field = json!({"fieldPath": format!("metadata.annotations['{AGENT_STATUS}']")});
            let source = json!({"items": [{"path": "status", "fieldRef": field}]});
            operations.push(patch::add("/spec/volumes/-", json!({"name": STATUS_VOLUME, "downwardAPI": source})));
        }
        if let Some(note) = &self.note {
            if pod.annotations.is_empty() {
                operations.push(patch::add("/metadata/annotations", json!({})));
            }
            operations.push(patch::add(&patch::annotation(SKIPPED), note));
        }
        operations
    }
}

impl InitContainer {
    fn fixer(&self) -> Option<&Fixer> {
        if let ContainerKind::Fixer(fixer) = &self.kind { Some(fixer) } else { None }
    }

    pub(super) fn object(&self) -> Value {
        let mut object = match &self.kind {
            ContainerKind::Fixer(fixer) => {
                fixer.waiter.as_ref().map_or_else(|| fixer.object(), |waiter| waiter.object(fixer))
            }
            ContainerKind::Own(object) => object.clone(),
        };
        object["name"] = json!(self.name);
        object
    }
}

impl Fixer {
    fn arguments(&self) -> Vec<String> {
        // kubelet expands `$(NAME)` in arguments. Only a place may use that, and its path is escaped already.
        let escape = |word: String| if word.starts_with("--place=") { word } else { literal(&word) };
        let claim = self.claim.as_ref().map(|claim| format!("--claim={claim}"));
        self.command("fix", self.task.job.arguments().into_iter().chain(claim).map(escape), &self.mount_path())
    }

    /// The fixer and the waiter end alike, and each takes one path.
    fn command(&self, name: &str, flags: impl IntoIterator<Item = String>, path: &str) -> Vec<String> {
        let on_error = format!("--on-error={:?}", self.on_error).to_lowercase();
        let ending = [on_error, "--termination-log=/dev/termination-log".into(), literal(path)];
        [name.to_owned()].into_iter().chain(flags).chain(ending).collect()
    }

    fn mount_path(&self) -> String {
        format!("{OWN_ROOT}/{}", self.volume)
    }

    fn object(&self) -> Value {
        // DAC_READ_SEARCH would do for a dry run, but Pod Security `baseline` does not allow it.
        let capabilities: &[_] =
            if self.task.job.dry_run { &["DAC_OVERRIDE"] } else { &["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"] };
        let mut object = json!({
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "args": self.arguments(),
            "volumeMounts": [{"name": self.volume, "mountPath": self.mount_path()}],
            "resources": self.resources,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "runAsUser": 0, "runAsGroup": 0, "runAsNonRoot": false,
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"], "add": capabilities},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        });
        if !self.task.variables.is_empty() {
            object["env"] = json!(self.task.variables);
        }
        if self.takes_only_defaults {
            let only_drop = json!({"capabilities": {"drop": UNUSED_DEFAULTS, "add": null}, "seccompProfile": null});
            json_patch::merge(&mut object["securityContext"], &only_drop);
        }
        object
    }
}

impl Waiter {
    /// It has the fixer's image and resources.
    fn object(&self, fixer: &Fixer) -> Value {
        let mut security = json!({});
        // A merge leaves out what is null.
        json_patch::merge(
            &mut security,
            &json!({
                "runAsUser": self.uid, "runAsGroup": self.gid, "runAsNonRoot": true,
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
                "seccompProfile": self.names_seccomp_profile.then(|| json!({"type": "RuntimeDefault"})),
            }),
        );
        let (volume, timeout) = (literal(&fixer.volume), self.timeout.as_millis());
        let flags = ["--pod=$(POD_UID)".into(), format!("--volume={volume}"), format!("--timeout={timeout}ms")];
        let mut object = fixer.object();
        object["args"] = json!(fixer.command("wait", flags, &format!("{OWN_ROOT}/status")));
        object["volumeMounts"] = json!([{"name": STATUS_VOLUME, "mountPath": OWN_ROOT, "readOnly": true}]);
        object["env"] = json!([{"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}]);
        object["securityContext"] = security;
        object
    }
}
