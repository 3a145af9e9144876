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
    with_agent::{AgentsPaused, LOCAL_PATH, agent, confined, nfs_volume_claim},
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
    /// A waiter that the test answers, with no agent and no work to do. This is what kubelet alone takes to show a
    /// pod an answer that comes after its volumes are mounted.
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

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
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
    println!("| Pod created to its first instruction, median of {PODS} | Root container | Agent |\n|---|---|---|");
    for volume in [Volume::HostPath, Volume::OutOfReach, Volume::Local, Volume::Nfs] {
        let both =
            |number| (time_to_start(volume, Way::RootContainer, number), time_to_start(volume, Way::Agent, number));
        let (root, waiter) = (0..PODS).map(both).unzip();
        println!("| {volume:?} | {:.2?} | {:.2?} |", median(root), median(waiter));
    }
    println!("The agent's peak memory, at the end: {}", peak());

    let _paused = AgentsPaused::new();
    for volume in [Volume::Local, Volume::Nfs] {
        let times = (0..PODS).map(|number| time_to_start(volume, Way::Floor, number));
        println!("{volume:?}, with a waiter that is answered at no cost: {:.2?}", median(times.collect()));
    }
}
