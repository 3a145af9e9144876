//! Whether a rule's matcher matches a volume.

use common::values::labels::Labels;
use derive_more::Display;

use super::PodVolume;
use crate::{
    model::{
        names::WORKSPACE_LABEL,
        rules::Rule,
        selector::{ClassField, Failure, Selector, Target},
    },
    state::{Facts, Lack},
};

#[derive(Debug, Display)]
pub enum Miss<'a> {
    /// This selector's requirement is not met.
    #[display("{_0}.{_1}")]
    Failed(&'static str, Failure<'a>),
    #[display("storageClass fails: the claim has no class")]
    NoClass,
    /// The rule cannot be judged, as this object is missing or unreadable. Holds its kind and its name.
    #[display("the {_0} {_1} {_2}")]
    Lacking(&'static str, String, Lack),
}

fn test<'a, Key: Copy + Into<ClassField>>(
    part: &'static str,
    selector: &'a Selector<Key>,
    target: Target,
) -> Result<(), Miss<'a>> {
    selector.test(target).map_err(|failure| Miss::Failed(part, failure))
}

impl<'a: 'c, 'c> PodVolume<'a, 'c> {
    /// Selectors on the PVC are tested last. Admission waits up to a second for a PVC that does not exist yet, and
    /// should not do so for a rule that fails on the pod or its namespace anyway.
    pub(super) fn test(self, rule: &'a Rule, facts: &mut Facts) -> Result<(), Miss<'a>> {
        let (matcher, namespace) = (&rule.matcher, self.namespace);
        let lacking = |what, name: &str, lack| Miss::Lacking(what, name.to_owned(), lack);
        if let Some(selector) = &matcher.pod {
            test("pod", selector, Target { namespace, ..Target::new(&self.pod.name, &self.pod.labels) })?;
        }
        if let Some(selector) = &matcher.namespace {
            let labels = &facts.namespace(namespace).map_err(|lack| lacking("namespace", namespace, lack))?.labels;
            test("namespace", selector, Target::new(namespace, labels))?;
        }
        if let Some(selector) = &matcher.workspace {
            let labels = &facts.namespace(namespace).map_err(|lack| lacking("namespace", namespace, lack))?.labels;
            let (name, none) = (labels.get(WORKSPACE_LABEL).unwrap_or_default(), Labels::default());
            let labels = if name.is_empty() { Ok(&none) } else { facts.workspace(name) };
            test("workspace", selector, Target::new(name, labels.map_err(|lack| lacking("Workspace", name, lack))?))?;
        }
        if matcher.pvc.is_some() || matcher.storage_class.is_some() {
            let name = self.volume.claim_name(&self.pod.name);
            let claim = self.claim(facts).map_err(|lack| lacking("claim", &name, lack))?;
            if let Some(selector) = &matcher.pvc {
                test("pvc", selector, Target { namespace, ..Target::new(&name, &claim.labels) })?;
            }
            if let Some(selector) = &matcher.storage_class {
                let name = claim.class.as_deref().filter(|name| !name.is_empty()).ok_or(Miss::NoClass)?;
                let class = facts.class(name).map_err(|lack| lacking("StorageClass", name, lack))?;
                let target = Target { provisioner: &class.provisioner, ..Target::new(name, &class.labels) };
                test("storageClass", selector, target)?;
            }
        }
        Ok(())
    }
}
