//! What Pod Security and OpenShift would let a further container of the pod do.

use super::{Level, PodVolume};
use crate::{
    model::names::{ENFORCE, SCC},
    state::{Facts, Lack},
};

/// What OpenShift gives a pod whose ServiceAccount has no other.
const DEFAULT_SCC: &str = "restricted-v2";

#[derive(Clone, Copy, Debug)]
pub struct Confinement<'a> {
    pub is_restricted: bool,
    /// On OpenShift, the security context constraint that admits the pod, and whether it allows root.
    scc: Option<(&'a str, bool)>,
}

impl Confinement<'_> {
    pub fn forbids_root(self) -> Option<String> {
        let judge = match self.scc {
            _ if self.is_restricted => "the namespace's Pod Security level restricted".to_owned(),
            Some((scc, false)) => format!("OpenShift's SCC {}", common::values::text::name(scc)),
            _ => return None,
        };
        Some(format!("its container runs as root, which {judge} forbids"))
    }

    /// An SCC such as `anyuid` allows root, but no added capability and no choice of seccomp profile.
    pub fn takes_only_defaults(self) -> bool {
        self.scc.is_some_and(|(scc, _)| scc != "privileged")
    }
}

impl<'a> PodVolume<'a, '_> {
    /// `default` is the Pod Security level of a namespace that names none.
    pub(super) fn confinement(self, facts: &mut Facts, default: Level) -> Result<Confinement<'a>, String> {
        let namespace = match facts.namespace(self.namespace) {
            Ok(namespace) => Some(namespace),
            Err(Lack::Absent) => None,
            Err(Lack::Unreadable(cause)) => return Err(format!("the namespace cannot be read: {cause}")),
        };
        let is_restricted = match namespace.and_then(|namespace| namespace.labels.get(ENFORCE)) {
            // The API server, too, takes a level that it does not know for the strictest.
            Some(level) => !matches!(level, "privileged" | "baseline"),
            None => default == Level::Restricted,
        };
        let scc = self.pod.annotations.get(SCC).unwrap_or(DEFAULT_SCC);
        let has_sccs = namespace.is_some_and(|namespace| namespace.ranges.is_some());
        Ok(Confinement { is_restricted, scc: has_sccs.then(|| (scc, self.scc_allows_root(scc))) })
    }

    /// OpenShift's own SCCs are known by name. Any other is judged by the pod that it admitted: an SCC that forbids
    /// root gives every container a user or `runAsNonRoot`, so a container that may be root shows that root is allowed.
    fn scc_allows_root(self, scc: &str) -> bool {
        if scc.starts_with("restricted") || scc.starts_with("nonroot") {
            return false;
        }
        let pod = &self.pod.spec.security_context;
        let mut own = self.pod.spec.containers.iter().map(|container| &container.security_context);
        scc.contains("anyuid")
            || scc == "privileged"
            || own.any(|own| match own.run_as_user.or(pod.run_as_user) {
                Some(uid) => uid == 0,
                None => own.run_as_non_root.or(pod.run_as_non_root) != Some(true),
            })
    }
}
