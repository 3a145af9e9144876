//! Whole pods on real directories. The plan's container runs as it would in the pod, and the kernel judges the result.
//!
//! [`check`] holds every pod to two rules. No container loses anything. And a pod that works after kubelet's own
//! `fsGroup` works after us too, or gets a message whose advice makes it work.

mod charts;
mod kernel;
mod on_node;
mod random;

use std::{collections::BTreeMap, fs, path::Path};

use clap::Parser;
use fixer::{Job, OnNode, Outcome, Progress, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::kernel::Process;
use super::{Scene, UID};

/// A pod with one claim, in the form of `charts.jsonl`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Workload {
    like: String,
    claims: usize,
    access_modes: Vec<String>,
    security_context: Value,
    /// A container may also have `imageUser`, and `chowns` for what it does as root.
    init_containers: Vec<Value>,
    containers: Vec<Value>,
    /// Those of the PVC.
    labels: BTreeMap<String, String>,
    ownership: BTreeMap<String, Value>,
    by_agent: bool,
}

/// The bits that each container has on each entry that it mounts, and those that it needs.
type Access = BTreeMap<(usize, String), (u32, u32)>;

#[derive(Parser)]
struct Line {
    #[arg(long)]
    claim: String,
    #[command(flatten)]
    job: Job,
}

fn run(job: &Job, top: &Path) -> Outcome {
    fixer::run(job, &fs::File::open(top).unwrap().into(), &Progress::default(), &|_, _, _| {})
}

fn number(value: &Value) -> Option<u32> {
    value.as_u64().map(|number| number.try_into().unwrap())
}

fn sub_path(mount: &Value) -> String {
    mount["subPath"].as_str().or(mount["subPathExpr"].as_str()).unwrap_or(".").replace("$(POD_NAME)", "web-0")
}

fn mounts(container: &Value) -> impl Iterator<Item = &Value> {
    container["volumeMounts"].as_array().unwrap().iter()
}

impl Workload {
    fn all(&self) -> impl Iterator<Item = &Value> {
        self.init_containers.iter().chain(&self.containers)
    }

    fn process(&self, container: &Value) -> Process {
        let (own, pod) = (&container["securityContext"], &self.security_context);
        let id = |field, index: usize| {
            number(&own[field]).or(number(&pod[field])).or(number(&container["imageUser"][index]))
        };
        let list = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let has =
            |name: &str| own["capabilities"].is_null() || list(&own["capabilities"]["add"]).contains(&name.into());
        let mut groups = list(&pod["supplementalGroups"]);
        groups.push(pod["fsGroup"].clone());
        Process {
            uid: id("runAsUser", 0).unwrap_or(0),
            gid: id("runAsGroup", 1).unwrap_or(0),
            groups: groups.iter().filter_map(number).collect(),
            capabilities: ["CHOWN", "DAC_OVERRIDE", "FOWNER"].into_iter().filter(|name| has(name)).collect(),
        }
    }

    /// The injected container's job, or the pod's note.
    fn job(&self) -> Result<Job, String> {
        let named = |containers: &[Value], start: &str| {
            let mut containers = containers.to_vec();
            for (index, container) in containers.iter_mut().enumerate() {
                container["name"] = format!("{start}{index}").into();
                for mount in container["volumeMounts"].as_array_mut().unwrap() {
                    mount["name"] = "data".into();
                }
            }
            containers
        };
        let claim = json!({
            "metadata": {"uid": "1", "labels": self.labels},
            "spec": {"accessModes": self.access_modes, "volumeName": "pvc-1"},
        });
        let mut scene = Scene::new(&json!({"claim": claim, "rule": {"ownership": self.ownership}}));
        let pod = &mut scene.0["pod"];
        pod["spec"]["securityContext"] = self.security_context.clone();
        pod["spec"]["initContainers"] = named(&self.init_containers, "init").into();
        pod["spec"]["containers"] = named(&self.containers, "app").into();
        if scene.container()["name"] != "ownership-vol-data" {
            return Err(scene.admit().1);
        }
        let arguments = scene.arguments().replace("$(PLACE_0)", "web-0");
        let job = Line::parse_from(arguments.split(" --on-error").next().unwrap().split(' ')).job;
        // What the agent withholds has a test of its own.
        let on_node = self.by_agent.then(|| OnNode { takes_private_data: true, ..OnNode::default() });
        Ok(Job { on_node, workers: Some(2), ..job })
    }

    /// Returns the termination message, or the pod's note.
    fn prepare(&self, top: &Path) -> Result<String, String> {
        let job = self.job()?;
        // As `fix` and the agent do.
        rustix::process::umask(rustix::fs::Mode::empty());
        let fixer = Process { capabilities: vec!["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"], ..Process::default() };
        let outcome = fixer.run(|| run(&job, top));
        let message = crate::fix::message::describe(&job, Some("a/c"), &outcome);
        assert_ne!(outcome.status(), Status::Failed, "{message}");
        assert_eq!(message.starts_with("cannot tell whether"), outcome.status() != Status::Done, "{message}");
        Ok(message)
    }

    /// Makes the missing subPaths, and lets the pod's own init containers work. Returns whether those succeed.
    fn start(&self, top: &Path) -> bool {
        self.all().all(|container| {
            mounts(container).for_each(|mount| kernel::make_sub_path(top, &sub_path(mount)));
            let chowns = &container["chowns"];
            let paths: Vec<String> = serde_json::from_value(chowns["subPaths"].clone()).unwrap_or(vec![".".into()]);
            chowns.is_null()
                || paths.iter().all(|path| kernel::chown(&self.process(container), &top.join(path), chowns))
        })
    }

    /// A container that only gives files away is judged by whether it can.
    fn access(&self, top: &Path) -> Access {
        let mut access = Access::new();
        for (index, container) in self.all().enumerate().filter(|(_, container)| container["chowns"].is_null()) {
            for mount in mounts(container) {
                let mask = if mount["readOnly"] == true { 0o5 } else { 0o7 };
                for (path, bits, is_directory) in self.process(container).access(&top.join(sub_path(mount))) {
                    let need = mask & if is_directory { 0o7 } else { 0o6 };
                    access.insert((index, format!("{}:{path}", sub_path(mount))), (bits & mask, need));
                }
            }
        }
        access
    }

    /// What some container cannot use. One container may close something to the others, and an owner may make its own
    /// files read-only: kubelet would undo both, and we must not.
    fn lacks(&self, top: &Path) -> Vec<(usize, String)> {
        let uids: Vec<_> = self.all().map(|container| self.process(container).uid).collect();
        // Root that may pass over modes has no need to own anything.
        let is_mighty = |process: &Process| process.uid == 0 && !process.capabilities.is_empty();
        let owners: Vec<_> =
            self.all().map(|one| self.process(one)).filter(|one| !is_mighty(one)).map(|one| one.uid).collect();
        let is_denial_intended = |index: usize, path: &str| {
            let (place, below) = path.split_once(':').unwrap();
            let entry = top.join(place).join(below);
            let mut above = entry.ancestors().take_while(|above| above.starts_with(top.join(place)));
            let is_closed = |(uid, mode): (u32, u32)| owners.contains(&uid) && mode & 0o027 == 0;
            let is_closed_by_another = above.clone().any(|above| {
                let (uid, mode) = kernel::owner_and_mode(above);
                uid != uids[index] && is_closed((uid, mode))
            });
            is_closed_by_another
                || above.any(|above| {
                    let (uid, mode) = kernel::owner_and_mode(above);
                    uid == uids[index] && mode & 0o200 == 0
                })
        };
        let lacking = self.access(top).into_iter().filter(|(_, (bits, need))| bits & need != *need);
        lacking.map(|(key, _)| key).filter(|(index, path)| !is_denial_intended(*index, path)).collect()
    }

    /// The workload after it has followed the advice in `message`. No other workload has its volume.
    fn follow(&self, message: &str) -> Self {
        let after = |words: &str| Some(message.split_once(words)?.1.split([' ', '`', '.', ':']).next().unwrap());
        let mut changed = self.clone();
        if let Some(uid) = after("run every container that mounts it as the user ") {
            let containers = changed.init_containers.iter_mut().chain(&mut changed.containers);
            for container in containers.filter(|container| container["chowns"].is_null()) {
                container["securityContext"]["runAsUser"] = uid.parse::<u32>().unwrap().into();
            }
        }
        if message.contains("set recursive: Always") {
            changed.ownership.insert("recursive".into(), "Always".into());
        }
        if let Some(gid) = after(", add ") {
            let groups = &mut changed.security_context["supplementalGroups"];
            *groups =
                groups.as_array().into_iter().flatten().cloned().chain([json!(gid.parse::<u32>().unwrap())]).collect();
        }
        if let Some(uid) = after(&format!("`kubectl -n a label pvc c {UID}=")) {
            // Where no image switches to a user of its own, the reader has only the pod's user to name.
            let images_users = self.all().filter_map(|one| number(&one["imageUser"][0]));
            let mut users = images_users.chain(self.all().map(|one| self.process(one).uid));
            let images_user = users.find(|uid| *uid != 0).unwrap_or_default().to_string();
            changed.labels.insert(UID.into(), if uid == "UID" { images_user } else { uid.into() });
        }
        changed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Works,
    WorksAfterAdvice,
    /// And so it does after kubelet's `fsGroup`.
    Fails,
}

/// `fill` sets a new volume up. `tries` is how many messages it may take until the advice has made the pod work.
fn check(workload: &Workload, fill: &dyn Fn(&Path), tries: usize) -> (Ending, bool) {
    let volume = || {
        let top = kernel::new_volume();
        fill(top.path());
        top
    };
    let (without_us, by_kubelet, by_us) = (volume(), volume(), volume());
    kernel::apply_fs_group(by_kubelet.path(), &workload.security_context);
    let kubelet_works = workload.start(by_kubelet.path()) && workload.lacks(by_kubelet.path()).is_empty();

    let top = by_us.path();
    let message = workload.prepare(top);
    let context = || {
        format!(
            "{}\n{message:?}\nbefore:\n{}after:\n{}",
            json!(workload),
            kernel::list(volume().path()),
            kernel::list(top)
        )
    };
    let (started_without_us, started) = (workload.start(without_us.path()), workload.start(top));
    assert!(started || !started_without_us, "its own init container fails: {}", context());
    let after = workload.access(top);
    for (entry, (bits, _)) in workload.access(without_us.path()).into_iter().filter(|_| started_without_us) {
        assert_eq!(bits & !after[&entry].0, 0, "{entry:?} is lost: {}", context());
    }

    let result = if started && workload.lacks(top).is_empty() {
        Ending::Works
    } else if !kubelet_works {
        // Without `fsGroup`, one container's subPath is not meant for another that mounts the whole volume.
        let claims_success = message.as_ref().is_ok_and(|said| !said.starts_with("cannot "));
        assert!(!claims_success || workload.containers.len() > 1, "success in vain: {}", context());
        Ending::Fails
    } else {
        let said = message.clone().unwrap_or_default();
        assert!(
            said.starts_with("cannot "),
            "success in vain, as {:?} is unusable: {}",
            workload.lacks(top),
            context()
        );
        let started = |top: &Path| {
            fill(top);
            let _ = workload.prepare(top);
            workload.start(top);
        };
        assert_eq!(advice_works(workload, &said, &started, tries), Ok(()), "{}", context());
        Ending::WorksAfterAdvice
    };
    (result, kubelet_works)
}

fn advice_works(workload: &Workload, message: &str, fill: &dyn Fn(&Path), tries: usize) -> Result<(), String> {
    if tries == 0 {
        return Err(format!("no advice has worked, and the last message is {message}"));
    }
    let changed = workload.follow(message);
    let started = |top: &Path| {
        fill(top);
        let message = changed.prepare(top);
        changed.start(top);
        message
    };
    let top = kernel::new_volume();
    let message = started(top.path()).unwrap_or_else(|note| note);
    let lacks = changed.lacks(top.path());
    if lacks.is_empty() {
        return Ok(());
    }
    advice_works(&changed, &message, &|top| drop(started(top)), tries - 1)
        .map_err(|why| format!("{why}; with {:?} {:?} {lacks:?} is unusable", changed.labels, changed.ownership))
}
