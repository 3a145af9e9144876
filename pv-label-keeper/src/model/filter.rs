//! Which labels are worth keeping, and whose they are.

use clap::Args;
use glob::{Pattern, PatternError};

use super::{names::OPT_OUT, reservation::RESERVATION};

/// What deployment, backup and virtualisation tools put on a PV to describe its present user.
const TENANT_LABELS: &str = "app.kubernetes.io/*,applyset.kubernetes.io/*,statefulset.kubernetes.io/*,helm.sh/*,\
    argocd.argoproj.io/*,*.fluxcd.io/*,velero.io/*,*.kasten.io/*,kubevirt.io/*,*.kubevirt.io/*,\
    kubesphere.io/namespace,kubesphere.io/workspace";

#[derive(Args, Clone, Debug, Default)]
pub struct Filter {
    /// The label keys to keep, as a comma list in which * matches anything
    #[arg(long, value_name = "KEYS", default_value = "*", value_parser = required)]
    include_labels: Patterns,
    /// The label keys never to keep, because they describe a tenant and not the disk; a lone comma for none
    #[arg(long, value_name = "KEYS", default_value = TENANT_LABELS, value_parser = patterns)]
    exclude_labels: Patterns,
    /// The field managers whose labels are the local volume provisioner's own. Other provisioners are recognised
    /// by what they write, unless this is a lone comma
    #[arg(long, value_name = "NAMES", default_value = "local-volume-provisioner,local-provisioner", value_parser = patterns)]
    provisioner_managers: Patterns,
    /// The field managers that are never taken for a provisioner or an application, so that their labels are kept
    #[arg(long, value_name = "NAMES", default_value = "kubectl*", value_parser = patterns)]
    administrator_managers: Patterns,
    /// The field managers whose labels always describe a tenant, and are not kept
    #[arg(long, value_name = "NAMES", value_parser = patterns)]
    tenant_managers: Option<Patterns>,
}

#[derive(Clone, Debug, Default)]
struct Patterns(Vec<Pattern>);

impl Patterns {
    fn contain(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(text))
    }
}

fn patterns(list: &str) -> Result<Patterns, PatternError> {
    let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
    items.map(Pattern::new).collect::<Result<_, _>>().map(Patterns)
}

fn required(list: &str) -> Result<Patterns, String> {
    let patterns = patterns(list).map_err(|error| error.to_string())?;
    if patterns.0.is_empty() { Err("expected at least one key".into()) } else { Ok(patterns) }
}

impl Filter {
    /// Whether a choice with this key goes into records and onto PVs. No setting excludes an opt-out or a reservation.
    pub fn keeps(&self, key: &str) -> bool {
        [OPT_OUT, RESERVATION].contains(&key) || (self.include_labels.contain(key) && !self.exclude_labels.contain(key))
    }

    pub fn is_provisioner(&self, manager: &str) -> bool {
        self.provisioner_managers.contain(manager)
    }

    /// An empty list says that no label is any provisioner's.
    pub fn expects_provisioners(&self) -> bool {
        !self.provisioner_managers.0.is_empty()
    }

    pub fn is_administrator(&self, manager: &str) -> bool {
        self.administrator_managers.contain(manager)
    }

    pub fn is_tenant(&self, manager: &str) -> bool {
        self.tenant_managers.as_ref().is_some_and(|managers| managers.contain(manager))
    }
}
