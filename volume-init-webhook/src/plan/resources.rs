//! The built-in container's requests and limits.
//!
//! A pod reserves the larger of its init and app containers' requests for all its life, also after it was shrunk in
//! place. So ours asks for little, wherever that keeps the pod's QoS class and cannot get the pod refused.

use serde_json::{Value, json};

use super::PodVolume;
use crate::{
    model::{
        initializer::Ownership,
        names::VPA_UPDATES,
        pod::Resources,
        rules::{Action, RESOURCES, Rule, exceeds},
    },
    state::Facts,
};

const SIDES: [&str; 2] = ["requests", "limits"];
/// For each of `RESOURCES`: what to request, and what to request where that must also be the limit. A small CPU limit
/// slows the walk.
const LITTLE: [(&str, Option<&str>); 3] = [("10m", Some("500m")), ("16Mi", Some("64Mi")), ("1Mi", None)];

#[derive(Clone, Copy, PartialEq)]
enum Qos {
    BestEffort,
    Burstable,
    Guaranteed,
}

impl<'a: 'c, 'c> PodVolume<'a, 'c> {
    /// `None` if no container writes the volume.
    pub(super) fn resources(self, ownership: &Ownership, facts: &Facts) -> Option<Value> {
        let writer = &self.ranked_mounts().into_iter().find(|used| !used.mount.read_only)?.container.resources;
        // Beside pod-level resources, a larger amount than the pod's own would make the pod invalid.
        let rule = json!(ownership.resources.as_ref().filter(|_| !self.pod.spec.resources.is_set()));
        let (qos, must_copy) = (self.qos(), facts.refuses_small_requests(self.namespace));
        let mut resources = json!({});
        for (name, (little, little_limit)) in RESOURCES.into_iter().zip(LITTLE) {
            let [rules_request, rules_limit] = SIDES.map(|side| rule[side].get(name).cloned());
            let [request, limit] = SIDES.map(|side| writer.amount(side, name));
            let amounts = match (qos, little_limit) {
                _ if rules_request.is_some() => [rules_request, rules_limit],
                // A copy passes every quota and LimitRange that the pod passes.
                _ if must_copy => [request, limit],
                (Qos::BestEffort, Some(_)) => [None, None],
                (Qos::Guaranteed, Some(little_limit)) => {
                    let both = least(rules_limit.unwrap_or(little_limit.into()), limit.as_ref());
                    [Some(both.clone()), Some(both)]
                }
                _ => {
                    let limit = rules_limit.or(limit);
                    let small = least(least(little.into(), request.as_ref()), limit.as_ref());
                    // A limit without a request would be requested in full.
                    [(request.is_some() || limit.is_some()).then_some(small), limit]
                }
            };
            for (side, amount) in SIDES.into_iter().zip(amounts) {
                if let Some(amount) = amount {
                    resources[side][name] = amount;
                }
            }
        }
        Some(resources)
    }

    /// The class that our container must keep. With pod-level resources no container has a say, which leaves ours as
    /// free as in a Burstable pod.
    fn qos(self) -> Qos {
        let spec = &self.pod.spec;
        let amounts =
            |resources: &Resources| ["cpu", "memory"].map(|name| SIDES.map(|side| resources.amount(side, name)));
        let containers = spec.containers.iter().chain(spec.init_containers.iter());
        let all: Vec<_> = containers.flat_map(|container| amounts(&container.resources)).collect();
        let is_fixed = |[request, limit]: &[Option<Value>; 2]| {
            limit.as_ref().is_some_and(|limit| request.as_ref().is_none_or(|request| !exceeds(limit, request)))
        };
        if all.iter().flatten().all(Option::is_none) {
            return Qos::BestEffort;
        }
        if all.iter().all(is_fixed) && !spec.resources.is_set() { Qos::Guaranteed } else { Qos::Burstable }
    }

    /// The Vertical Pod Autoscaler's webhook comes after ours, and changes only app containers. What ours has taken
    /// from those may then be too much. The API server calls us again for such a pod, and this brings it up to date.
    pub(super) fn resize(self, container: &str, rules: &[&'a Rule], facts: &mut Facts) -> Option<Value> {
        self.pod.annotations.get(VPA_UPDATES)?;
        let rule = rules.iter().find(|rule| self.test(rule, facts).is_ok())?;
        let Action::Fix { ownership, .. } = &rule.action else { return None };
        let present =
            self.index.init_containers.get(container).filter(|_| container.starts_with(rule.action.stem()))?;
        // The patch replaces all of `resources`. A LimitRange may have added defaults since the first call, so start
        // from what the container has now.
        let mut before = json!({});
        for (side, name) in SIDES.into_iter().flat_map(|side| RESOURCES.map(|name| (side, name))) {
            if let Some(amount) = present.resources.amount(side, name) {
                before[side][name] = amount;
            }
        }
        let mut resources = before.clone();
        json_patch::merge(&mut resources, &self.resources(ownership, facts)?);
        (resources != before).then_some(resources)
    }
}

fn least(amount: Value, other: Option<&Value>) -> Value {
    other.filter(|other| exceeds(&amount, other)).cloned().unwrap_or(amount)
}
