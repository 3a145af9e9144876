//! The container that stands in for the fixer where the node agent does the work, and what the agent is to do.

use std::{ops::RangeInclusive, time::Duration};

use fixer::{Modes, OnNode};
use serde_json::Value;

use super::{
    PodVolume, Task, confinement::Confinement, exemption, expression::is_known_on_node, template_claim, write::Waiter,
};
use crate::{
    model::{
        initializer::Ownership,
        pod::Pod,
        rules::{Action, Rule},
        security::id,
    },
    state::Facts,
};

/// The user of our image.
const NOBODY: u32 = 65532;

/// What the node agent is to do for the pod's `volume`, or why nothing. It needs none of the webhook's settings:
/// whether the pod gets a waiter, and from which image, was settled at admission.
pub fn task_for_the_agent(
    pod: &Pod,
    namespace: &str,
    volume: &str,
    rules: &[&Rule],
    facts: &mut Facts,
) -> Result<Task, String> {
    let volume = pod.spec.claim(volume).filter(|_| exemption(pod).is_none()).ok_or(NO_RULE)?;
    let (index, template) = (&pod.index(), template_claim(volume, facts));
    let this = PodVolume { pod, index, namespace, volume, template: template.as_ref(), on_node: false };
    let rule = rules.iter().find(|rule| this.test(rule, facts).is_ok()).ok_or(NO_RULE)?;
    let Action::Fix { ownership, modes } = &rule.action else { return Err(NO_RULE.into()) };
    let task = this.check_writable(facts).and_then(|()| this.task_on_node(ownership, *modes, facts));
    task.map_err(|why| format!("the rule {} is skipped: {why}", rule.name))
}

pub const NO_RULE: &str = "no ownership rule applies to it now. `volume-init-webhook explain` shows why";

impl PodVolume<'_, '_> {
    /// What the root container would do, less what the agent must not or cannot. Even if nothing is left, that is a
    /// task, so that the pod gets a waiter and `onError: Fail` can hold it.
    pub(super) fn task_on_node(self, ownership: &Ownership, modes: Modes, facts: &mut Facts) -> Result<Task, String> {
        let mut task = self.task(ownership, modes, facts)?;
        let knows = |variable: &Value| is_known_on_node(&variable["valueFrom"]);
        if let Some(why) = self.owner_out_of_range(ownership, facts) {
            task = Task { withheld: Some(why), ..Task::default() };
        } else if !task.variables.iter().all(knows) {
            let on_node = Self { on_node: true, ..self };
            let why = on_node.places(false).ok().and_then(|places| places.unknown).unwrap_or_default();
            task = on_node.task(ownership, modes, facts).unwrap_or_default();
            task.withheld = Some(format!("one place is not prepared: {why}"));
        }
        if let Some(why) = &task.withheld {
            task.warnings.retain(|warning| warning != why);
            task.warnings.insert(0, why.clone());
        }
        task.job.on_node = Some(OnNode { takes_private_data: ownership.take_private_data, ..OnNode::default() });
        Ok(task)
    }

    /// The waiter needs no particular user. It takes the application's, which the pod's SCC and the cluster's policies
    /// are known to allow. Failing that it inherits the pod's, unless that is root: `runAsNonRoot` would then keep it
    /// from starting.
    pub(super) fn waiter(self, timeout: Duration, confinement: Confinement) -> Waiter {
        let mut users = self.ranked_mounts().into_iter().filter_map(|used| self.process(used).served);
        let user = users.find(|user| user.uid.is_some_and(|uid| uid != 0));
        let would_be_root = id(self.pod.spec.security_context.run_as_user) == Some(0);
        Waiter {
            timeout,
            uid: user.and_then(|user| user.uid).or(would_be_root.then_some(NOBODY)),
            gid: user.and_then(|user| user.gid),
            names_seccomp_profile: confinement.is_restricted || !confinement.takes_only_defaults(),
        }
    }

    /// OpenShift keeps tenants apart by giving each namespace ids of its own. With a named owner, a tenant could have
    /// the agent hand files to the ids of another.
    fn owner_out_of_range(self, ownership: &Ownership, facts: &mut Facts) -> Option<String> {
        let ranges = facts.namespace(self.namespace).ok()?.ranges.as_ref()?;
        let mut is_outside = |which, by_rule, ranges: &[RangeInclusive<u32>]| {
            let (source, id) = self.named_id(which, by_rule, facts).ok()??;
            (!ranges.iter().any(|range| range.contains(&id)))
                .then(|| format!("{source} is {id}, outside the namespace's range on OpenShift: use an id from that"))
        };
        is_outside("uid", ownership.uid, &ranges.users).or_else(|| is_outside("gid", ownership.gid, &ranges.groups))
    }
}
