//! The text that `explain` prints.

use std::fmt::{self, Write};

use common::{check::items, values::text};
use serde_json::Value;

use crate::{
    load::workload::Workload,
    plan::{Decision, Outcome, Verdict},
};

#[derive(Default)]
pub struct Report {
    pub text: String,
    workloads: usize,
    /// How many workloads have a volume with each outcome.
    injected: usize,
    present: usize,
    skipped: usize,
}

impl Report {
    pub fn new(remarks: String) -> Self {
        Self { text: remarks, ..Self::default() }
    }

    pub fn add(&mut self, workload: &Workload, decision: &Decision) -> fmt::Result {
        let any = |is: fn(&Outcome) -> bool| usize::from(decision.verdicts.iter().any(|verdict| is(&verdict.outcome)));
        self.workloads += 1;
        self.injected += any(|outcome| matches!(outcome, Outcome::Inject(..)));
        self.present += any(|outcome| matches!(outcome, Outcome::Present(_)));
        self.skipped += any(|outcome| matches!(outcome, Outcome::Skip(..)));

        writeln!(self.text, "{}", workload.title)?;
        if let Some(why) = decision.exempt {
            return writeln!(self.text, "  left alone: {why}");
        }
        if decision.verdicts.is_empty() {
            writeln!(self.text, "  no volume is a PVC")?;
        }
        decision.verdicts.iter().try_for_each(|verdict| self.add_volume(verdict))?;
        for (name, source) in items(&workload.object["spec"]["volumes"]).iter().filter_map(other_volume) {
            writeln!(self.text, "  volume {name} is passed over: its source is {source}, not a PVC")?;
        }
        Ok(())
    }

    fn add_volume(&mut self, verdict: &Verdict) -> fmt::Result {
        let out = &mut self.text;
        writeln!(out, "  volume {}", verdict.volume)?;
        for (rule, miss) in &verdict.misses {
            writeln!(out, "    {} does not match: {miss}", rule.name)?;
        }
        match &verdict.outcome {
            Outcome::NoMatch => writeln!(out, "    no rule applies"),
            Outcome::Present(name) => writeln!(out, "    already has the init container {name}"),
            Outcome::Skip(rule, why) => writeln!(out, "    {} matches, but is skipped: {why}", rule.name),
            Outcome::Inject(rule, container) => {
                let way = if verdict.needs.node_agent { ", which waits for the node agent" } else { "" };
                writeln!(out, "    {} matches: adds the init container {}{way}", rule.name, container.name)
            }
        }?;
        for line in verdict.fixer().into_iter().flat_map(|fixer| fixer.task.outlook.iter().chain(&fixer.task.warnings))
        {
            writeln!(out, "      {line}")?;
        }
        Ok(())
    }

    pub fn add_count(&mut self) -> fmt::Result {
        let Self { text, workloads, injected, present, skipped } = self;
        writeln!(
            text,
            "Workloads with a PVC: {workloads}. Would get an init container: {injected}. Have it already: {present}. \
             Skipped: {skipped}."
        )
    }
}

/// The name and the source of a volume that is no PVC. The token that Kubernetes adds to every pod is left out.
fn other_volume(volume: &Value) -> Option<(String, String)> {
    let name = volume["name"].as_str().filter(|name| !name.starts_with("kube-api-access-"))?;
    let source = volume.as_object()?.keys().find(|key| *key != "name").map_or("emptyDir", String::as_str);
    let is_claim = ["persistentVolumeClaim", "ephemeral"].iter().any(|source| volume.get(source).is_some());
    (!is_claim).then(|| (text::name(name), text::name(source)))
}
