//! The container that stands in for the fixer where the node agent does the work, and what the agent is to do.

use std::ops::RangeInclusive;

use fixer::{Job, Modes, OnNode};
use serde_json::Value;

use super::{
    PodVolume,
    confinement::Confinement,
    expression::is_known_on_node,
    users::id,
    write::{Fixer, Waiter},
};
use crate::{model::initializer::Ownership, state::Facts};

/// The user of our image.
const NOBODY: u32 = 65532;

impl PodVolume<'_, '_> {
    /// Turns `in_container`, the root container that the pod would have got, into a waiter and the agent's job.
    pub(super) fn waiter(
        self,
        in_container: Fixer,
        (ownership, modes): (&Ownership, Modes),
        confinement: Confinement,
        facts: &mut Facts,
    ) -> Fixer {
        // The pod gets a waiter even if the agent will do nothing, so that `onError: Fail` can hold it.
        let nothing = |fixer| Fixer { job: Job::default(), outlook: Vec::new(), warnings: Vec::new(), ..fixer };
        let knows = |variable: &Value| is_known_on_node(&variable["valueFrom"]);
        let (mut fixer, withheld) = if let Some(why) = self.label_out_of_range(facts) {
            (nothing(in_container), Some(why))
        } else if in_container.variables.iter().all(knows) {
            (in_container, None)
        } else {
            let on_node = Self { on_node: true, ..self };
            let why = on_node.places(false).ok().and_then(|places| places.unknown).unwrap_or_default();
            let rest = on_node.fixer(ownership, modes, confinement, facts).unwrap_or_else(|_| nothing(in_container));
            (rest, Some(format!("one place is not prepared: {why}")))
        };
        if let Some(why) = &withheld {
            fixer.warnings.retain(|warning| warning != why);
            fixer.warnings.insert(0, why.clone());
        }
        fixer.job.on_node = Some(OnNode { takes_private_data: ownership.take_private_data, ..OnNode::default() });

        // The waiter needs no particular user. It takes the application's, which the pod's SCC and the cluster's
        // policies are known to allow. Failing that it inherits the pod's, unless that is root: `runAsNonRoot` would
        // then keep it from starting.
        let mut users = self.ranked_mounts().into_iter().filter_map(|used| self.process(used).served);
        let user = users.find(|user| user.uid.is_some_and(|uid| uid != 0));
        let would_be_root = id(self.pod.spec.security_context.run_as_user) == Some(0);
        let waiter = Waiter {
            timeout: self.options.agent.node_agent_timeout,
            uid: user.and_then(|user| user.uid).or(would_be_root.then_some(NOBODY)),
            gid: user.and_then(|user| user.gid),
            names_seccomp_profile: confinement.is_restricted || !confinement.takes_only_defaults(),
            withheld,
        };
        Fixer { waiter: Some(waiter), ..fixer }
    }

    /// OpenShift keeps tenants apart by giving each namespace ids of its own. With an owner label, a tenant could
    /// have the agent hand files to the ids of another.
    fn label_out_of_range(self, facts: &mut Facts) -> Option<String> {
        let ranges = facts.namespace(self.namespace).ok()?.ranges.as_ref()?;
        let is_outside = |which, ranges: &[RangeInclusive<u32>]| {
            let (key, id) = (self.label(which)?.0, self.labelled(which).ok()??);
            (!ranges.iter().any(|range| range.contains(&id))).then(|| {
                format!("the label {key} is {id}, outside the namespace's range on OpenShift: use an id from that")
            })
        };
        is_outside("uid", &ranges.users).or_else(|| is_outside("gid", &ranges.groups))
    }
}
