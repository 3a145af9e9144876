//! The pull secrets that a pod needs for our image.

use super::{Options, PodVolume};
use crate::{
    model::{initializer::OnError, pull_secret, rules::Action},
    state::Facts,
};

impl PodVolume<'_, '_> {
    /// The names to add to the pod's `imagePullSecrets`, or why the pod gets no container.
    ///
    /// A pod whose init container cannot be pulled never starts, even if its volume needs no change. So where the
    /// namespace has no login for our image, the pod is left as it is, unless the rule wants it held on failure.
    pub(super) fn pull_secrets(self, action: &Action, facts: &Facts, options: &Options) -> Result<Vec<String>, String> {
        let (Action::Fix { ownership, .. }, Some(image)) = (action, &options.fixer_image) else {
            return Ok(Vec::new());
        };
        let names = &options.fixer_pull_secret;
        let usable: Vec<_> = names.iter().filter(|name| facts.has_pull_secret(self.namespace, name)).cloned().collect();
        // A dry run must never keep a pod from starting.
        let may_hold = ownership.on_error == OnError::Fail && !ownership.dry_run;
        match names.first() {
            Some(name) if usable.is_empty() && !may_hold => Err(format!(
                "the namespace has no pull secret {name} with a login for {}: create it, then the pod again",
                pull_secret::registry(image)
            )),
            // kubelet tries again, so such a pod starts as soon as somebody creates the Secret.
            _ if usable.is_empty() => Ok(names.clone()),
            _ => Ok(usable),
        }
    }
}
