//! `just bench-agent`: what the node agent costs, on the real kubelet.

use std::{
    fs,
    os::unix::fs::chown,
    thread::sleep,
    time::{Duration, SystemTime},
};

use e2e::{
    client::{key, text},
    local::local_volume,
    objects::{EVENT, POD, With, claim},
    until,
};
use serde_json::{Value, json};

use crate::node::{
    bind, bind_to_host_path, cluster, folder, install_webhook, on_nfs_node,
    with_agent::{LOCAL_PATH, agent, confined, nfs_volume_claim},
};

const PODS: u32 = 9;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Volume {
    HostPath,
    OutOfReach,
    /// kubelet mounts it, so the agent takes the same steps as for NFS, but on a real CPU.
    Local,
    Nfs,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    RootContainer,
    Agent,
    /// A waiter that the agent ignores and the test answers, with no work to do. This is what kubelet alone takes to
    /// show a pod an answer that comes after its volumes are mounted.
    Floor,
}

/// A pod on a new PVC, and the directory of its volume.
fn pod_on(volume: Volume, way: Way, number: u32) -> (Value, String) {
    let namespace = if way == Way::RootContainer { "default" } else { "strict" };
    let name = format!("{volume:?}-{way:?}-{number}").to_lowercase();
    let pod = confined(&name).with(json!({"metadata": {"namespace": namespace}}));
    if volume == Volume::Nfs {
        return (on_nfs_node(pod), nfs_volume_claim(namespace, &name));
    }
    let path = format!("{}/{name}", if volume == Volume::HostPath { LOCAL_PATH } else { "/var/lib/volumes" });
    folder(&path);
    let claim = claim(&format!("{namespace}/{name}"), "local-path");
    if volume != Volume::Local {
        bind_to_host_path(&claim, &path);
        return (pod, path);
    }
    bind(&claim, json!({"local": {"path": path}, "nodeAffinity": local_volume("node", "")["spec"]["nodeAffinity"]}));
    (pod, path)
}

/// The pod with its waiter, under a name by which the agent does not know it.
fn hidden_from_the_agent(pod: Value) -> Value {
    let mut spec = cluster().wait_for_injection(&pod)["spec"].take();
    spec["initContainers"][0]["name"] = "waiter".into();
    pod.with(json!({"metadata": {"annotations": {"pvkit.dev/volume-init": "false"}}, "spec": spec}))
}

/// Answers once kubelet has mounted the volumes and turns to the waiter's image.
fn answer(pod: &Value) {
    let uid = text(&pod["metadata"]["uid"]);
    let pulled = format!("fieldSelector=involvedObject.uid={uid},reason=Pulled");
    until("the waiter's image", || cluster().list(EVENT, "strict/", &pulled), |events| !events.is_empty());
    let status = json!({"podUID": uid, "volumes": {"data": {"state": "Succeeded", "message": "", "restartCount": 0}}});
    cluster().annotate(POD, &key(pod), "pvkit.dev/volume-init-status", status.to_string());
}

/// From the pod's creation to its first instruction.
fn time_to_start(volume: Volume, way: Way, number: u32) -> Duration {
    let (mut pod, directory) = pod_on(volume, way, number);
    if way == Way::Floor || volume == Volume::OutOfReach {
        chown(&directory, Some(1001), None).unwrap();
    }
    pod["spec"]["containers"][0]["command"] = json!(["touch", "/data/started"]);
    if way == Way::Floor {
        pod = hidden_from_the_agent(pod);
    }
    // kubelet looks at its containers once a second. The last pod ended at such a look, so without this, every pod
    // would start at the same point of that second.
    sleep(Duration::from_secs(1) * number / PODS);
    let start = SystemTime::now();
    let pod = cluster().create(&pod.with(json!({"spec": {"restartPolicy": "Never"}})));
    if way == Way::Floor {
        answer(&pod);
    }
    cluster().wait_for_phase(POD, &key(&pod), "Succeeded");
    cluster().delete(POD, &key(&pod));
    fs::metadata(format!("{directory}/started")).unwrap().modified().unwrap().duration_since(start).unwrap()
}

/// The median, and the range.
fn summary(mut times: Vec<Duration>) -> String {
    times.sort();
    let [least, median, most] = [0, times.len() / 2, times.len() - 1].map(|index| times[index].as_secs_f64());
    format!("{median:.2} s ({least:.1} to {most:.1})")
}

#[test]
#[ignore = "a benchmark on a node: `just bench-agent`"]
fn a_pod_with_the_agent_and_with_the_root_container() {
    install_webhook();
    let peak = || {
        let status = fs::read_to_string(format!("/proc/{}/status", agent().as_raw_pid())).unwrap();
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().to_owned()
    };
    println!("The agent's peak memory, idle: {}", peak());
    println!("| Pod created to its first instruction, {PODS} pods | Root container | Agent | Answered at no cost |");
    println!("|---|---|---|---|");
    for volume in [Volume::HostPath, Volume::OutOfReach, Volume::Local, Volume::Nfs] {
        // The ways take turns, as the machine's speed drifts by more than they differ.
        let round = |number| [Way::RootContainer, Way::Agent, Way::Floor].map(|way| time_to_start(volume, way, number));
        let rounds: Vec<_> = (0..PODS).map(round).collect();
        let columns = [0, 1, 2].map(|way| summary(rounds.iter().map(|round| round[way]).collect()));
        println!("| {volume:?} | {} |", columns.join(" | "));
    }
    println!("The agent's peak memory, at the end: {}", peak());
}
