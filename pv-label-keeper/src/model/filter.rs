//! Which labels are worth keeping, and whose they are.

use clap::Args;
use glob::{Pattern, PatternError};

/// What deployment, backup and virtualisation tools put on a PV to describe its present user.
const TENANT_LABELS: &str = "app.kubernetes.io/*,applyset.kubernetes.io/*,statefulset.kubernetes.io/*,helm.sh/*,\
    argocd.argoproj.io/*,*.fluxcd.io/*,velero.io/*,*.kasten.io/*,kubevirt.io/*,*.kubevirt.io/*,\
    kubesphere.io/namespace,kubesphere.io/workspace";

#[derive(Args, Clone, Debug)]
pub struct Filter {
    /// The label keys to keep, as a comma list in which * matches anything
    #[arg(long, value_name = "KEYS", default_value = "*", value_parser = required)]
    include_labels: Patterns,
    /// The label keys never to keep, because they describe a tenant and not the disk; a lone comma for none
    #[arg(long, value_name = "KEYS", default_value = TENANT_LABELS, value_parser = patterns)]
    exclude_labels: Patterns,
    /// The field managers whose labels are the local volume provisioner's own
    #[arg(long, value_name = "NAMES", default_value = "local-volume-provisioner,local-provisioner", value_parser = patterns)]
    provisioner_managers: Patterns,
}

#[derive(Clone, Debug)]
struct Patterns(Vec<Pattern>);

impl Patterns {
    fn contain(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(text))
    }
}

fn patterns(list: &str) -> Result<Patterns, PatternError> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(Pattern::new)
        .collect::<Result<_, _>>()
        .map(Patterns)
}

fn required(list: &str) -> Result<Patterns, String> {
    let patterns = patterns(list).map_err(|error| error.to_string())?;
    if patterns.0.is_empty() { Err("expected at least one key".into()) } else { Ok(patterns) }
}

impl Filter {
    pub fn keeps(&self, key: &str) -> bool {
        key == crate::model::names::OPT_OUT || (self.include_labels.contain(key) && !self.exclude_labels.contain(key))
    }

    pub fn is_provisioner(&self, manager: &str) -> bool {
        self.provisioner_managers.contain(manager)
    }
}
