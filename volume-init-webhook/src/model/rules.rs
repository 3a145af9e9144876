//! An Initializer with its names resolved: the rules that work, and what is wrong with the others.

use common::{
    cluster::{
        condition::{self, Reported},
        object::{Object, Part},
    },
    values::{
        quantity::Size,
        text::{quote, resolve_path},
    },
};
use fixer::{Modes, modes};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Map, Value};

use super::initializer::INITIALIZER;
use crate::model::{
    initializer::{self, Matcher, Ownership, Resources, Spec},
    names::BUILT_IN,
    security,
    selector::Selector,
};

#[derive(Debug)]
pub struct Rules {
    pub enabled: bool,
    pub usable: Vec<Rule>,
    pub problems: Vec<String>,
    pub reported: Reported,
}

/// The rules of those Initializers that are enabled, in order.
pub fn enabled<'a>(initializers: impl Iterator<Item = &'a Rules>) -> Vec<&'a Rule> {
    initializers.filter(|rules| rules.enabled).flat_map(|rules| &rules.usable).collect()
}

#[derive(Debug)]
pub struct Rule {
    /// `<Initializer>/<matcher>`.
    pub name: String,
    pub matcher: Matcher,
    pub action: Action,
    /// Its Initializer's spec has not changed after this time, in seconds since 1970. `i64::MAX` if that is not known.
    /// A pod counts as missed only if it was created later.
    pub since: i64,
}

#[derive(Debug)]
pub enum Action {
    Template { container: Map<String, Value>, root: String },
    Fix { ownership: Ownership, modes: Modes },
}

impl Action {
    /// What its containers' names start with.
    pub fn stem(&self) -> &str {
        match self {
            Self::Template { container, .. } => name(container),
            Self::Fix { .. } => BUILT_IN,
        }
    }
}

fn name(container: &Map<String, Value>) -> &str {
    container.get("name").and_then(Value::as_str).unwrap_or_default()
}

impl Rules {
    pub fn new(object: &Object) -> Self {
        let initializer = object.name();
        let (spec, reported) = condition::read::<Spec>(object, INITIALIZER);
        let mut problems: Vec<_> = spec.as_ref().err().cloned().into_iter().collect();
        let spec = spec.unwrap_or_default();
        let since =
            if object.generation() == 1 { object.created() } else { object.written(Part::Spec).unwrap_or(i64::MAX) };
        let mut rules = Vec::new();
        for (index, rule) in spec.pvc_initializers.iter().enumerate() {
            match matcher(&spec, rule).and_then(|matcher| Ok((matcher.clone(), action(&spec, rule)?))) {
                Ok((matcher, action)) => {
                    rules.push(Rule { name: format!("{initializer}/{}", matcher.name), matcher, action, since });
                }
                Err(cause) => problems.push(format!("pvcInitializers[{index}]: {cause}")),
            }
        }
        Self { enabled: spec.enabled, usable: rules, problems, reported }
    }
}

fn matcher<'a>(spec: &'a Spec, rule: &initializer::PvcInitializer) -> Result<&'a Matcher, String> {
    let name = &rule.pvc_matcher_name;
    let matcher = spec.pvc_matchers.iter().find(|matcher| matcher.name == *name);
    let matcher = matcher.ok_or_else(|| format!("pvcMatchers has no {}", quote(name)))?;
    let mut plain = [&matcher.pvc, &matcher.pod, &matcher.namespace, &matcher.workspace].into_iter().flatten();
    let checked = plain.try_for_each(Selector::check).and(matcher.storage_class.iter().try_for_each(Selector::check));
    checked.map(|()| matcher).map_err(|cause| format!("in the matcher {}, {cause}", quote(name)))
}

fn action(spec: &Spec, rule: &initializer::PvcInitializer) -> Result<Action, String> {
    match (&rule.init_container_name, &rule.ownership) {
        (Some(wanted), None) => {
            let container = spec.init_containers.iter().find(|container| name(container) == wanted);
            let container = container.ok_or_else(|| format!("initContainers has no {}", quote(wanted)))?;
            if container.get("image").and_then(Value::as_str).is_none_or(|image| image.trim().is_empty()) {
                return Err(format!("the container {} has no image", quote(wanted)));
            }
            Ok(Action::Template { container: container.clone(), root: resolve_path(&rule.mount_path_root) })
        }
        (None, Some(ownership)) => {
            if let Some(name) = ownership.exclude.iter().flatten().find(|name| fixer::parse_name(name).is_err()) {
                return Err(format!("exclude takes names, and {} is a path", quote(name)));
            }
            if let Some(id) = ownership.uid.iter().chain(&ownership.gid).find(|id| security::id(Some(**id)).is_none()) {
                return Err(format!("uid and gid take a number from 0 to 2147483647, not {id}"));
            }
            ownership.resources.iter().try_for_each(check_resources)?;
            let modes = Modes {
                directory_mode: mode("directoryMode", ownership.directory_mode.as_ref(), modes::parse_directory_mode)?,
                file_mode: mode("fileMode", ownership.file_mode.as_ref(), modes::parse_file_mode)?,
            };
            Ok(Action::Fix { ownership: ownership.clone(), modes })
        }
        _ => Err("give exactly one of ownership and initContainerName".into()),
    }
}

pub const RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// Refuses an unknown resource name, and a request above its limit. With either, the API server would refuse every pod
/// that gets the container.
fn check_resources(Resources { requests, limits }: &Resources) -> Result<(), String> {
    if let Some(name) = requests.keys().chain(limits.keys()).find(|name| !RESOURCES.contains(&name.as_str())) {
        return Err(format!("resources takes {}, not {}", RESOURCES.join(", "), quote(name)));
    }
    let is_over = |(name, request): &(&String, &Value)| limits.get(*name).is_some_and(|limit| exceeds(request, limit));
    requests.iter().find(is_over).map_or(Ok(()), |(name, _)| Err(format!("the request for {name} is above its limit")))
}

/// Compares two quantities, each of which may be a string or a number.
pub fn exceeds(one: &Value, other: &Value) -> bool {
    let size = |amount: &Value| Size(amount.to_string().trim_matches('"').into());
    size(one).exceeds(&size(other))
}

/// Reads a mode. A number is taken as its value, as for `defaultMode`: YAML reads 0775 as 509. One above 511 is
/// refused. It is most likely 775 without its zero, which as a decimal number would give very different rights.
fn mode(
    field: &str,
    mode: Option<&IntOrString>,
    parse: fn(&str) -> Result<u32, String>,
) -> Result<Option<u32>, String> {
    match mode {
        None => Ok(None),
        Some(IntOrString::Int(value @ 0..=0o777)) => Ok(Some(value.unsigned_abs())),
        Some(IntOrString::Int(value)) => Err(format!("{field} {value} is ambiguous: write it in octal and in quotes")),
        Some(IntOrString::String(text)) => {
            parse(text).map(Some).map_err(|cause| format!("{field} {}: {cause}", quote(text)))
        }
    }
}
