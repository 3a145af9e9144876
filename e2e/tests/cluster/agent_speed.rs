//! `just bench-agent`: what the node agent costs, on the real kubelet.

use std::fs;

use e2e::{
    client::key,
    objects::{POD, With, claim},
};
use serde_json::json;

use crate::node::{
    bind_to_host_path, cluster, folder,
    with_agent::{LOCAL_PATH, agent, confined, install},
};

#[test]
#[ignore = "a benchmark on a node: `just bench-agent`"]
fn a_pod_with_the_agent_and_with_the_root_container() {
    install();
    let status = fs::read_to_string(format!("/proc/{}/status", agent().as_raw_pid())).unwrap();
    println!("Agent, idle: {}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap());
    let time = |number: usize, namespace: &str| {
        let (name, path) = (format!("{namespace}-{number}"), format!("{LOCAL_PATH}/{namespace}-{number}"));
        folder(&path);
        bind_to_host_path(&claim(&format!("{namespace}/{name}"), "local-path"), &path);
        let mut pod =
            confined(&name).with(json!({"metadata": {"namespace": namespace}, "spec": {"restartPolicy": "Never"}}));
        pod["spec"]["containers"][0]["command"] = json!(["touch", "/data/started"]);
        let start = std::time::SystemTime::now();
        let key = key(&cluster().create(&pod));
        cluster().wait_for_phase(POD, &key, "Succeeded");
        cluster().delete(POD, &key);
        fs::metadata(format!("{path}/started")).unwrap().modified().unwrap().duration_since(start).unwrap()
    };
    let (mut root, mut waiter): (Vec<_>, Vec<_>) =
        (0..9).map(|number| (time(number, "default"), time(number, "strict"))).unzip();
    root.sort();
    waiter.sort();
    println!("Pod created to first instruction, medians: root container {:?}, agent {:?}", root[4], waiter[4]);
}
