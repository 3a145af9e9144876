//! The results of the checks, as text and as JSON.

use std::fmt;

use serde::Serialize;

use crate::cluster::api::{self, Error};

/// The text shows this many problems for each remedy. The JSON has them all.
const MOST_SHOWN: usize = 10;

/// What one check found. [`Error::Refused`] means that it could not be made, as when the caller lacks a right.
pub type Findings = api::Result<Vec<Problem>>;

#[derive(Debug, PartialEq, Serialize)]
pub struct Problem {
    /// Names the object.
    pub message: String,
    /// Problems with the same remedy are printed together.
    pub remedy: String,
}

impl Problem {
    pub fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { message: message.into(), remedy: remedy.into() }
    }
}

#[derive(Serialize)]
pub struct Report {
    service: &'static str,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "camelCase")]
enum Outcome {
    Passed,
    Failed { problems: Vec<Problem> },
    NotChecked { reason: String },
}

impl Report {
    pub(super) fn new(service: &'static str) -> Self {
        Self { service, checks: Vec::new() }
    }

    /// `name` says what is true when the check passes.
    pub fn add(&mut self, name: &str, findings: Findings) {
        let outcome = match findings {
            Ok(problems) if problems.is_empty() => Outcome::Passed,
            Ok(problems) => Outcome::Failed { problems },
            Err(Error::Refused(reason)) => Outcome::NotChecked { reason },
            Err(error) => {
                let remedy = "Check again. If the API server is only slow, raise --api-timeout.";
                Outcome::Failed { problems: vec![Problem::new(error.to_string(), remedy)] }
            }
        };
        self.checks.push(Check { name: name.into(), outcome });
    }

    /// 1 if a check has failed, and otherwise 3 if one could not be made. 2 is for wrong arguments.
    pub(super) fn exit_status(&self) -> u8 {
        match self.counts() {
            [_, 0, 0] => 0,
            [_, 0, _] => 3,
            _ => 1,
        }
    }

    /// How many checks have passed, have failed, and were not made.
    fn counts(&self) -> [usize; 3] {
        let count = |counts: fn(&Outcome) -> bool| self.checks.iter().filter(|check| counts(&check.outcome)).count();
        let passed = count(|outcome| matches!(outcome, Outcome::Passed));
        let failed = count(|outcome| matches!(outcome, Outcome::Failed { .. }));
        [passed, failed, self.checks.len() - passed - failed]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Check { name, outcome } in &self.checks {
            match outcome {
                Outcome::Passed => line(out, "ok", name)?,
                Outcome::NotChecked { reason } => line(out, "not checked", &format!("{name}: {reason}"))?,
                Outcome::Failed { problems } => {
                    line(out, "FAILED", name)?;
                    list(out, problems)?;
                }
            }
        }
        let [passed, failed, unchecked] = self.counts();
        write!(out, "{}: {passed} ok, {failed} failed, {unchecked} not checked", self.service)
    }
}

fn list(out: &mut fmt::Formatter, problems: &[Problem]) -> fmt::Result {
    let mut problems: Vec<_> = problems.iter().collect();
    problems.sort_by_key(|problem| &problem.remedy);
    for alike in problems.chunk_by(|one, other| one.remedy == other.remedy) {
        for problem in alike.iter().take(MOST_SHOWN) {
            line(out, "", &format!("- {}", problem.message))?;
        }
        if alike.len() > MOST_SHOWN {
            line(out, "", &format!("- and {} more, which -o json lists", alike.len() - MOST_SHOWN))?;
        }
        line(out, "", &format!("Remedy: {}", alike[0].remedy))?;
    }
    Ok(())
}

/// A message can hold a tenant's text. A line break or an escape sequence in it could fake a line of the report.
fn line(out: &mut fmt::Formatter, result: &str, text: &str) -> fmt::Result {
    writeln!(out, "{result:12}{}", text.replace(char::is_control, " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_and_a_message_stays_on_its_line() {
        let mut report = Report::new("service");
        report.add("first", Ok(Vec::new()));
        assert_eq!(report.exit_status(), 0);
        report.add("second", Err(Error::Refused("no right".into())));
        assert_eq!(report.exit_status(), 3);
        let mut problems: Vec<_> = (0..12).map(|_| Problem::new("same", "b")).collect();
        problems.insert(5, Problem::new("one\n\x1b[2Kok", "a"));
        report.add("third", Ok(problems));
        assert_eq!(report.exit_status(), 1);

        let text = report.to_string();
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        let start =
            ["ok          first", "not checked second: no right", "FAILED      third", "- one  [2Kok", "Remedy: a"];
        let end = ["- and 2 more, which -o json lists", "Remedy: b", "service: 1 ok, 1 failed, 1 not checked"];
        assert_eq!(lines, [&start[..], &["- same"; 10], &end].concat());
    }
}
