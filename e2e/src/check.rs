//! Runs `SERVICE check`, on an install that looks as it would with a kubelet.

use std::{collections::BTreeMap, process::Command};

use serde_json::{Value, json};

use crate::{
    client::{Client, key, text},
    objects::{DEPLOYMENT, POD},
    tools, until,
};

impl Client {
    /// Plays kubelet's part for a service's Deployment: gives its newest pod this status.
    pub fn set_pod_status(&self, service: &str, status: &Value) {
        let pods = || self.list(POD, "", &format!("labelSelector=app.kubernetes.io/name={service}"));
        let pods = until("the Deployment's pod", pods, |pods| pods.iter().any(is_new));
        let path = POD.path(&key(pods.iter().find(|pod| is_new(pod)).unwrap())) + "/status";
        self.call("PATCH", &path, &json!({"status": status})).unwrap();
    }

    /// Makes the Deployment's newest pod ready, and returns once the rollout is over.
    pub fn make_ready(&self, service: &str) {
        // Without a time the pod would never pass `minReadySeconds`, and the old pod would stay.
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        self.set_pod_status(service, &json!({"phase": "Running", "conditions": [ready]}));
        let deployment = || self.list(DEPLOYMENT, "", &format!("fieldSelector=metadata.name={service}")).remove(0);
        until("the rollout to end", deployment, |found| {
            found["status"]["observedGeneration"] == found["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| found["status"][count] == 1)
        });
    }

    /// Whether the check succeeded, and what it printed.
    pub fn run_check(&self, service: &str, flags: &[&str]) -> (bool, String) {
        let mut command = Command::new(tools::binary(service));
        let output = command.env_clear().env("KUBECONFIG", &self.kubeconfig).arg("check").args(flags).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1 | 3)), "{output:?}");
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// Each check that did not pass, by name: `not checked: REASON`, or a line `MESSAGE => REMEDY` for each problem.
    pub fn check(&self, service: &str, flags: &[&str]) -> BTreeMap<String, String> {
        let (succeeded, printed) = self.run_check(service, &[flags, &["-o", "json"]].concat());
        let report: Value = serde_json::from_str(&printed).expect(&printed);
        let checks = report["checks"].as_array().unwrap();
        assert_eq!(succeeded, checks.iter().all(|check| check["result"] == "passed"), "{printed}");
        let line = |problem: &Value| format!("{} => {}", text(&problem["message"]), text(&problem["remedy"]));
        let describe = |check: &Value| match check["problems"].as_array() {
            Some(problems) => problems.iter().map(line).collect::<Vec<_>>().join("\n"),
            None => format!("not checked: {}", text(&check["reason"])),
        };
        let others = checks.iter().filter(|check| check["result"] != "passed");
        others.map(|check| (text(&check["name"]).to_owned(), describe(check))).collect()
    }

    /// Waits until exactly these checks do not pass. Each is given as a part of its name, and words of its result.
    #[track_caller]
    pub fn check_finds(&self, service: &str, expected: &[(&str, &str)]) {
        let is_expected = |found: &BTreeMap<String, String>| {
            let has = |(name, words): &(&str, &str)| {
                found.iter().any(|(check, result)| check.contains(name) && result.contains(words))
            };
            expected.iter().all(has) && found.keys().all(|check| expected.iter().any(|(name, _)| check.contains(name)))
        };
        until(&format!("check to find {expected:?}"), || self.check(service, &[]), is_expected);
    }
}

fn is_new(pod: &Value) -> bool {
    pod["status"]["phase"] == "Pending" && pod["metadata"]["deletionTimestamp"].is_null()
}
