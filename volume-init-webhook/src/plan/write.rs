//! A decision as a JSON patch that only adds, and as warnings.

use common::{admission::Mutation, values::text};
use serde_json::{Value, json};

use super::{Decision, Miss, Outcome, Verdict};
use crate::model::pod::{Container, Pod};

const SKIPPED: &str = "pvkit.dev/volume-init-skipped";
const LONGEST_NOTE: usize = 2048;
/// The API server's limit on all the annotations of one object.
const ANNOTATION_SPACE: usize = 256 << 10;

impl Verdict<'_> {
    /// Why a rule that would, or might, have applied did not.
    fn warnings(&self) -> impl Iterator<Item = String> {
        let undecided = self.misses.iter().find(|(_, miss)| matches!(miss, Miss::Absent(..)));
        let skipped = if let Outcome::Skip(rule, why) = &self.outcome { Some((rule, why.clone())) } else { None };
        let reasons = undecided.map(|(rule, miss)| (rule, miss.to_string())).into_iter().chain(skipped);
        reasons.map(|(rule, why)| format!("volume {}: skipped {}: {why}", self.volume, rule.name))
    }
}

impl Decision<'_> {
    pub fn mutation(&self, pod: &Pod) -> Mutation {
        let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
        let containers = self.verdicts.iter().filter_map(|verdict| match &verdict.outcome {
            Outcome::Inject(_, container) => Some(container.clone()),
            _ => None,
        });
        let containers: Vec<_> = containers.collect();
        // A second call knows less about the volumes that the first one served, so the first one's note stands.
        let is_repeat =
            containers.is_empty() && self.verdicts.iter().any(|verdict| matches!(verdict.outcome, Outcome::Present(_)));
        let is_moot = containers.is_empty() && self.verdicts.iter().all(|verdict| verdict.warnings().next().is_none());
        let existing = &pod.spec.init_containers;
        let mut patch = Vec::new();
        if existing.is_empty() && !containers.is_empty() {
            patch.push(add("/spec/initContainers", containers.into()));
        } else {
            let first = existing.iter().rposition(Container::awaits_restore).map_or(0, |last| last + 1);
            patch.extend(
                (first..).zip(containers).map(|(at, container)| add(&format!("/spec/initContainers/{at}"), container)),
            );
        }

        let warnings: Vec<_> = self.verdicts.iter().flat_map(Verdict::warnings).collect();
        let note = text::shorten(&warnings.join("; "), LONGEST_NOTE);
        let annotations = pod.metadata.annotations.as_ref();
        let used: usize = annotations.into_iter().flatten().map(|(name, value)| name.len() + value.len()).sum();
        let is_news = pod.annotation(SKIPPED).map_or(!note.is_empty(), |known| known != note && !is_repeat && !is_moot);
        if is_news && used + SKIPPED.len() + note.len() <= ANNOTATION_SPACE {
            patch.push(match annotations {
                Some(_) => add(&format!("/metadata/annotations/{}", SKIPPED.replace('/', "~1")), note.into()),
                None => add("/metadata/annotations", json!({SKIPPED: note})),
            });
        }
        Mutation { patch, warnings }
    }
}
