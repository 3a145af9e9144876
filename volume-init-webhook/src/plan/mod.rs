//! Decides what each volume of a pod gets. It sees no client and no clock.

mod matching;
mod ownership;
mod template;
#[cfg(test)]
mod tests;
mod write;

use clap::{Args, ValueEnum};
use common::values::{labels::Labels, text};
pub use matching::Miss;

use self::write::{ContainerKind, InitContainer};
use crate::{
    model::{
        claim::Claim,
        pod::{Pod, Volume},
        rules::{Action, Rule},
    },
    state::Facts,
};

const OPT_OUT: &str = "pvkit.dev/volume-init";
const MIRROR: &str = "kubernetes.io/config.mirror";
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
/// Where a volume is mounted when it must not cover anything in the image.
const OWN_ROOT: &str = "/pvkit";
/// The work for one pod grows with the square of this, and other reviews wait meanwhile.
const MOST_CLAIMS: usize = 256;

#[derive(Args, Clone, Debug)]
pub struct Options {
    /// The image of the built-in container: this program's own [default: none, so ownership rules are skipped]
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    pub fixer_image: Option<String>,
    /// The Pod Security level that the API server enforces in a namespace with no label for it
    #[arg(long, value_name = "LEVEL", default_value = "privileged", ignore_case = true)]
    pub default_pod_security: Level,
}

fn image(value: &str) -> Result<String, &'static str> {
    (!value.is_empty() && !value.contains(char::is_whitespace))
        .then(|| value.to_owned())
        .ok_or("expected an image name")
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
    pub exempt: Option<&'static str>,
    /// One for each volume that has a claim.
    pub verdicts: Vec<Verdict<'a>>,
}

#[derive(Debug)]
pub struct Verdict<'a> {
    pub volume: &'a str,
    /// The rules that came first and did not match.
    pub misses: Vec<(&'a Rule, Miss<'a>)>,
    pub outcome: Outcome<'a>,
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
    labels: &'c Labels,
    namespace: &'c str,
    volume: &'a Volume,
    /// The claim that an ephemeral volume will have.
    template: Option<&'c Claim>,
    options: &'c Options,
}

/// `rules` are those of the enabled Initializers, in order.
pub fn decide<'a>(
    pod: &'a Pod,
    namespace: &str,
    rules: &[&'a Rule],
    facts: &mut Facts,
    options: &Options,
) -> Decision<'a> {
    if pod.annotation(OPT_OUT).and_then(text::boolean) == Some(false) {
        return Decision { exempt: Some("it is annotated pvkit.dev/volume-init: \"false\""), ..Decision::default() };
    }
    if pod.annotation(MIRROR).is_some() {
        return Decision { exempt: Some("it is a mirror pod"), ..Decision::default() };
    }
    let volumes = pod.spec.volumes.iter().filter(|v| v.persistent_volume_claim.is_some() || v.ephemeral.is_some());
    if volumes.clone().count() > MOST_CLAIMS {
        return Decision { exempt: Some("it has more than 256 claims"), ..Decision::default() };
    }
    let labels = &pod.metadata.labels.clone().into();
    let mut taken: Vec<_> = pod.spec.containers.iter().map(|container| container.name.clone()).collect();
    let mut verdicts = Vec::new();
    for volume in volumes {
        let template = volume.ephemeral.as_ref().map(|ephemeral| {
            let claim = Claim::from(ephemeral.volume_claim_template.clone());
            Claim { class: claim.class.clone().or_else(|| facts.default_class().map(Box::from)), ..claim }
        });
        let pod_volume = PodVolume { pod, labels, namespace, volume, template: template.as_ref(), options };
        let verdict = pod_volume.judge(rules, facts, &taken);
        match &verdict.outcome {
            Outcome::Present(name) => taken.push(name.clone()),
            Outcome::Inject(_, container) => taken.push(container.name.clone()),
            _ => {}
        }
        verdicts.push(verdict);
    }
    Decision { exempt: None, verdicts }
}

impl<'a: 'c, 'c> PodVolume<'a, 'c> {
    fn judge(self, rules: &[&'a Rule], facts: &mut Facts, taken: &[String]) -> Verdict<'a> {
        let mut verdict = Verdict { volume: &self.volume.name, misses: Vec::new(), outcome: Outcome::NoMatch };
        let present = |name: &String| self.pod.spec.init_containers.iter().find(|container| container.name == *name);
        // On a second call another rule may match, as the claim may have appeared since the first.
        let mut names = rules.iter().map(|rule| self.name(rule, taken));
        if let Some(name) = names.find(|name| present(name).is_some_and(|container| container.writes(verdict.volume))) {
            return Verdict { outcome: Outcome::Present(name), ..verdict };
        }
        for rule in rules {
            if let Err(miss) = self.test(rule, facts) {
                verdict.misses.push((rule, miss));
                continue;
            }
            let name = self.name(rule, taken);
            verdict.outcome = match present(&name).is_none().then(|| self.container(rule, &name, facts)) {
                None => Outcome::Present(name),
                Some(Ok(container)) => Outcome::Inject(rule, container),
                Some(Err(why)) => Outcome::Skip(rule, why),
            };
            break;
        }
        verdict
    }

    /// `<template>-vol-<volume>`, or if that is invalid or in use, as much of it as fits before a digest.
    fn name(self, rule: &Rule, taken: &[String]) -> String {
        let (stem, volume) = (rule.action.stem(), &self.volume.name);
        let plain = format!("{stem}-vol-{volume}");
        let mut name = plain.clone();
        while !text::is_dns_label(&name) || taken.contains(&name) {
            let letters = plain.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
            let start: String = letters.skip_while(|c| *c == '-').take(54).collect();
            name = format!("{start}-{}", &text::digest(&[stem, volume, &name])[..8]);
        }
        name
    }

    fn claim<'f: 'c>(self, facts: &mut Facts<'f>) -> Option<&'c Claim> {
        self.template.or_else(|| facts.claim(self.namespace, &self.volume.persistent_volume_claim.as_ref()?.claim_name))
    }

    fn container(self, rule: &Rule, name: &str, facts: &mut Facts) -> Result<InitContainer, String> {
        self.check_writable(facts)?;
        let level = facts.namespace(self.namespace).and_then(|labels| labels.get(ENFORCE));
        // The API server, too, takes a level that it does not know for the strictest.
        let restricted = level.map_or(self.options.default_pod_security == Level::Restricted, |level| {
            !matches!(level, "privileged" | "baseline")
        });
        let forbidden =
            || "its container runs as root, which the namespace's Pod Security level restricted forbids".into();
        let kind = match &rule.action {
            Action::Template { container, root } => {
                let (container, is_root) = self.instantiate(container, root)?;
                if restricted && is_root {
                    return Err(forbidden());
                }
                if restricted && !template::is_confined(&container) {
                    return Err(
                        "under Pod Security restricted, its container must drop ALL and forbid privilege escalation"
                            .into(),
                    );
                }
                ContainerKind::Own(container)
            }
            Action::Fix { ownership, directory_mode, file_mode } => {
                let fixer = self.fixer(ownership, *directory_mode, *file_mode)?;
                if restricted {
                    return Err(forbidden());
                }
                ContainerKind::Fixer(fixer)
            }
            Action::Dangling(name) => return Err(format!("it has no container {name}")),
        };
        Ok(InitContainer { name: name.to_owned(), kind })
    }

    fn check_writable(self, facts: &mut Facts) -> Result<(), &'static str> {
        let name = &self.volume.name;
        let is_mounted = self.pod.own_containers().any(|container| container.mounts(name).next().is_some());
        if self.pod.is_windows() {
            return Err("the pod runs on Windows");
        }
        if self.volume.persistent_volume_claim.as_ref().is_some_and(|source| source.read_only) {
            return Err("the volume is read-only");
        }
        if is_mounted && !self.pod.own_containers().any(|container| container.writes(name)) {
            return Err("every mount of the volume is read-only");
        }
        let is_device = self.pod.own_containers().flat_map(|c| &c.volume_devices).any(|device| device.name == *name);
        if is_device {
            return Err("it is a Block volume");
        }
        match self.claim(facts) {
            Some(claim) if claim.block => Err("it is a Block volume"),
            Some(claim) if claim.read_only => Err("the claim is read-only"),
            _ => Ok(()),
        }
    }

    /// The pod's `uid` or `gid` label for this volume. An empty one for the volume cancels the general one.
    fn label(self, which: &str) -> Option<(String, &'c str)> {
        let general = format!("volume.storage.kubesphere.io/{which}");
        let keys = [format!("{}.{general}", self.volume.name), general];
        keys.into_iter().find_map(|key| self.labels.get(&key).map(|value| (key, value))).filter(|(_, v)| !v.is_empty())
    }
}

/// kubelet expands `$(NAME)` in arguments and variables, and turns `$$` back into `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}
