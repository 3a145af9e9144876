//! Decides what each volume of a pod gets. It sees no client and no clock.

mod confinement;
mod expression;
pub mod findings;
mod matching;
mod ownership;
mod places;
mod pull_secret;
mod resources;
mod template;
#[cfg(test)]
mod tests;
mod users;
mod waiter;
mod write;

use std::{collections::HashSet, time::Duration};

use clap::{Parser, ValueEnum};
use common::{cluster::object::Unreadable, serve::settings, values::text};
use fixer::Modes;
use serde_json::Value;

use self::{
    confinement::Confinement,
    write::{ContainerKind, Fixer, InitContainer},
};
pub use self::{
    matching::Miss,
    ownership::Task,
    waiter::{NO_RULE, task_for_the_agent},
};
use crate::{
    model::{
        claim::Claim,
        initializer::{OnError, Ownership},
        names::{INFIX, MIRROR, OPT_OUT, OWNER_LABELS},
        pod::{Index, Pod, Use, Volume},
        rules::{Action, Rule},
    },
    state::{Facts, Lack},
};

/// Where a volume is mounted when it must not cover anything in the image.
const OWN_ROOT: &str = "/pvkit";
/// How much of a container's name is kept before a dash and eight digits of a digest. A name can have 63 bytes.
const LONGEST_STEM: usize = 54;
/// In bytes of JSON, for one pod. etcd takes 1.5 MiB, and a pod that outgrew that would be refused.
const LARGEST_ADDITION: usize = 512 << 10;

#[derive(Clone, Debug, Parser)]
pub struct Options {
    /// The image of the built-in container: this program's own [default: none, so ownership rules are skipped]
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    pub fixer_image: Option<String>,
    /// Pull secrets for that image, with commas; a pod whose namespace has none of them gets no built-in container
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = secret_name)]
    pub fixer_pull_secret: Vec<String>,
    /// The Pod Security level that the API server enforces in a namespace with no label for it
    #[arg(long, value_name = "LEVEL", default_value = "privileged", ignore_case = true)]
    pub default_pod_security: Level,
    /// When the node agent prepares a volume, in place of a root container; its component sets fallback
    #[arg(long, value_name = "WHEN", default_value = "off", ignore_case = true)]
    pub node_agent: AgentUse,
    /// For how long a pod waits for a node agent that is silent
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = settings::period)]
    pub node_agent_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum AgentUse {
    Off,
    // Where root is forbidden.
    Fallback,
    Always,
}

fn image(value: &str) -> Result<String, &'static str> {
    (!value.is_empty() && !value.contains(char::is_whitespace))
        .then(|| value.to_owned())
        .ok_or("expected an image name")
}

fn secret_name(value: &str) -> Result<String, &'static str> {
    text::is_dns_subdomain(value.trim()).then(|| value.trim().to_owned()).ok_or("expected the name of a Secret")
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Level {
    Privileged,
    Baseline,
    Restricted,
}

#[derive(Debug, Default)]
pub struct Decision<'a> {
    /// Why the whole pod is left alone, if it is.
    pub exempt: Option<&'a str>,
    /// One for each volume that has a claim.
    pub verdicts: Vec<Verdict<'a>>,
}

#[derive(Debug)]
pub struct Verdict<'a> {
    pub volume: &'a str,
    /// The rules that came first and did not match.
    pub misses: Vec<(&'a Rule, Miss<'a>)>,
    pub outcome: Outcome<'a>,
    /// What an `ownership` rule takes here, even if it is skipped for lack of that.
    pub needs: Needs,
    /// New resources for the init container that the pod has already.
    resize: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub our_image: bool,
    pub node_agent: bool,
}

#[derive(Debug)]
pub enum Outcome<'a> {
    NoMatch,
    /// The pod has this init container already.
    Present(String),
    Inject(&'a Rule, InitContainer),
    Skip(&'a Rule, String),
}

/// One volume of one pod.
#[derive(Clone, Copy)]
struct PodVolume<'a, 'c> {
    pod: &'a Pod,
    index: &'c Index<'a>,
    namespace: &'c str,
    volume: &'a Volume,
    /// The claim that an ephemeral volume will have.
    template: Option<&'c Result<Claim, Unreadable>>,
    /// The subPaths are being worked out for the node agent. Unlike a container, it cannot get a variable from a
    /// ConfigMap, a Secret or the pod's status.
    on_node: bool,
}

/// `rules` are those of the enabled Initializers, in order.
pub fn decide<'a>(
    pod: &'a Pod,
    namespace: &str,
    rules: &[&'a Rule],
    facts: &mut Facts,
    options: &Options,
) -> Decision<'a> {
    if let Some(why) = exemption(pod) {
        return Decision { exempt: Some(why), ..Decision::default() };
    }
    let index = &pod.index();
    let mut taken: HashSet<_> = pod.spec.containers.iter().map(|container| container.name.clone()).collect();
    let (mut verdicts, mut added) = (Vec::new(), 0);
    for volume in pod.spec.claims() {
        let template = template_claim(volume, facts);
        let pod_volume = PodVolume { pod, index, namespace, volume, template: template.as_ref(), on_node: false };
        let mut verdict = pod_volume.judge(rules, facts, options, &taken);
        if let Outcome::Inject(rule, container) = &verdict.outcome {
            added += container.object().to_string().len();
            if added > LARGEST_ADDITION {
                verdict.outcome = Outcome::Skip(rule, "the pod's init containers would be over 512 KiB".into());
            }
        }
        taken.extend(verdict.container_name().map(String::from));
        verdicts.push(verdict);
    }
    Decision { exempt: None, verdicts }
}

/// As `decide`, for a pod that the API server has not sent to the webhook, and perhaps would not.
pub fn decide_if_called<'a>(
    pod: &'a Pod,
    namespace: &str,
    rules: &[&'a Rule],
    facts: &mut Facts,
    options: &Options,
) -> Decision<'a> {
    if !facts.is_called_for(namespace, &pod.labels) {
        let exempt = Some("the selectors of the MutatingWebhookConfiguration leave it out");
        return Decision { exempt, ..Decision::default() };
    }
    decide(pod, namespace, rules, facts, options)
}

/// Why the whole pod is left alone, if it is.
fn exemption(pod: &Pod) -> Option<&str> {
    if pod.annotations.get(OPT_OUT).and_then(text::boolean) == Some(false) {
        return Some("it is annotated pvkit.dev/volume-init: \"false\"");
    }
    pod.annotations.get(MIRROR).map(|_| "it is a mirror pod").or(pod.too_large.as_deref())
}

/// The claim that Kubernetes will make for the volume, if that is an ephemeral one.
fn template_claim(volume: &Volume, facts: &Facts) -> Option<Result<Claim, Unreadable>> {
    let mut template = volume.ephemeral.as_ref()?.claim();
    if let Ok(Claim { class: class @ None, .. }) = &mut template {
        *class = facts.default_class().map(Box::from);
    }
    Some(template)
}

impl<'a: 'c, 'c> PodVolume<'a, 'c> {
    fn judge(self, rules: &[&'a Rule], facts: &mut Facts, options: &Options, taken: &HashSet<String>) -> Verdict<'a> {
        let (volume, needs) = (&self.volume.name, Needs::default());
        let mut verdict = Verdict { volume, misses: Vec::new(), outcome: Outcome::NoMatch, needs, resize: None };
        let present = |name: &String| self.index.init_containers.get(name.as_str());
        // The API server can call us twice for one pod. If the PVC has appeared in between, another rule may match now,
        // and the volume would get a second container. So first look for the container of any rule.
        let mut names = rules.iter().map(|rule| self.name(rule, taken));
        if let Some(name) = names.find(|name| present(name).is_some_and(|container| container.serves(verdict.volume))) {
            return Verdict { resize: self.resize(&name, rules, facts), outcome: Outcome::Present(name), ..verdict };
        }
        for rule in rules {
            if let Err(miss) = self.test(rule, facts) {
                verdict.misses.push((rule, miss));
                continue;
            }
            let name = self.name(rule, taken);
            let container = || self.container(rule, &name, facts, options, &mut verdict.needs);
            verdict.outcome = match present(&name).is_none().then(container) {
                None => Outcome::Present(name),
                Some(Ok(container)) => Outcome::Inject(rule, container),
                Some(Err(why)) => Outcome::Skip(rule, why),
            };
            break;
        }
        verdict
    }

    /// `<template>-vol-<volume>`, or if that is invalid or in use, as much of it as fits before a digest.
    fn name(self, rule: &Rule, taken: &HashSet<String>) -> String {
        let (stem, volume) = (rule.action.stem(), &self.volume.name);
        let plain = format!("{stem}{INFIX}{volume}");
        let mut name = plain.clone();
        while !text::is_dns_label(&name) || taken.contains(&name) {
            let letters = plain.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
            let start: String = letters.skip_while(|c| *c == '-').take(LONGEST_STEM).collect();
            name = format!("{start}-{}", &text::digest(&[stem, volume, &name])[..8]);
        }
        name
    }

    fn claim<'f: 'c>(self, facts: &mut Facts<'f>) -> Result<&'c Claim, Lack> {
        match (self.template, &self.volume.persistent_volume_claim) {
            (Some(template), _) => template.as_ref().map_err(|cause| Lack::Unreadable(cause.clone())),
            (None, Some(source)) => facts.claim(self.namespace, &source.claim_name),
            (None, None) => Err(Lack::Absent),
        }
    }

    /// The mounts through which the pod's own containers can write to the volume.
    fn writable_mounts(self) -> impl Iterator<Item = &'c Use<'a>> {
        self.index.uses(&self.volume.name).iter().filter(|used| !used.mount.read_only)
    }

    fn container(
        self,
        rule: &Rule,
        name: &str,
        facts: &mut Facts,
        options: &Options,
        needs: &mut Needs,
    ) -> Result<InitContainer, String> {
        self.check_writable(facts)?;
        let confinement = self.confinement(facts, options.default_pod_security)?;
        let kind = match &rule.action {
            Action::Template { container, root } => {
                let (container, is_root) = self.instantiate(container, root, facts)?;
                if let Some(why) = confinement.forbids_root().filter(|_| is_root) {
                    return Err(why);
                }
                if confinement.is_restricted && !template::is_confined(&container) {
                    let need = "its container must drop ALL and forbid privilege escalation";
                    return Err(format!("under Pod Security restricted, {need}"));
                }
                ContainerKind::Own(container)
            }
            Action::Fix { ownership, modes } => {
                let fixer = self.fixer(ownership, *modes, confinement, facts, options)?;
                *needs = Needs { our_image: true, node_agent: fixer.waiter.is_some() };
                if let (AgentUse::Off, Some(why)) = (options.node_agent, confinement.forbids_root()) {
                    needs.our_image = false;
                    return Err(format!("{why}: add the component node-agent"));
                }
                ContainerKind::Fixer(Box::new(fixer))
            }
        };
        let pull_secrets = self.pull_secrets(&rule.action, facts, options)?;
        Ok(InitContainer { name: name.to_owned(), kind, pull_secrets })
    }

    /// The built-in container. It is a waiter where root is forbidden, or the settings always want one.
    fn fixer(
        self,
        ownership: &Ownership,
        modes: Modes,
        confinement: Confinement,
        facts: &mut Facts,
        options: &Options,
    ) -> Result<Fixer, String> {
        let waits = options.node_agent == AgentUse::Always || confinement.forbids_root().is_some();
        let claim = self.volume.persistent_volume_claim.as_ref();
        Ok(Fixer {
            task: if waits { self.task_on_node(ownership, modes, facts) } else { self.task(ownership, modes, facts) }?,
            image: options.fixer_image.clone().ok_or("the webhook has no --fixer-image")?,
            // A dry run must never keep a pod from starting.
            on_error: if ownership.dry_run { OnError::Continue } else { ownership.on_error },
            volume: self.volume.name.clone(),
            claim: claim.map(|source| format!("{}/{}", self.namespace, source.claim_name)),
            takes_only_defaults: confinement.takes_only_defaults(),
            resources: self.resources(ownership, facts).unwrap_or_default(),
            waiter: waits.then(|| self.waiter(options.node_agent_timeout, confinement)),
        })
    }

    fn check_writable(self, facts: &mut Facts) -> Result<(), String> {
        let name = self.volume.name.as_str();
        if self.pod.is_windows() {
            return Err("the pod runs on Windows".into());
        }
        if self.volume.persistent_volume_claim.as_ref().is_some_and(|source| source.read_only) {
            return Err("the volume is read-only".into());
        }
        if !self.index.uses(name).is_empty() && self.writable_mounts().next().is_none() {
            return Err("every mount of the volume is read-only".into());
        }
        if self.index.devices.contains(name) {
            return Err("it is a Block volume".into());
        }
        match self.claim(facts) {
            Ok(claim) if claim.block => Err("it is a Block volume".into()),
            Ok(claim) if claim.read_only => Err("the claim is read-only".into()),
            Ok(Claim { class: Some(class), .. })
                if !class.is_empty() && facts.class(class).is_ok_and(|class| class.read_only) =>
            {
                Err("the claim's StorageClass is read-only".into())
            }
            Ok(_) | Err(Lack::Absent) => Ok(()),
            Err(Lack::Unreadable(cause)) => Err(format!("the claim cannot be read: {cause}")),
        }
    }

    /// The `uid` or `gid` label that holds, as the words for it and its value: the pod's for this volume, else the pod's
    /// for all, else the PVC's. One that is empty names nobody, and so cancels those that come after it.
    fn owner_label(self, which: &str, facts: &mut Facts) -> Option<(String, String)> {
        let key = format!("{OWNER_LABELS}{which}");
        let of_pod = |key: &str| Some((format!("the label {key}"), self.pod.labels.get(key)?.to_owned()));
        let of_claim =
            || Some((format!("the PVC's label {key}"), self.claim(facts).ok()?.labels.get(&key)?.to_owned()));
        of_pod(&format!("{}.{key}", self.volume.name)).or_else(|| of_pod(&key)).or_else(of_claim)
    }
}
