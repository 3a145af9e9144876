//! No number of pods, and no volume, lets one tenant use up the agent.

use e2e::proxy::Proxy;

use super::*;

/// The agent's 32 MB, less what a release build takes at rest. A debug build starts higher.
const MOST_GROWTH: f64 = 22.0;

#[test]
#[ignore = "needs root"]
fn as_root_pods_that_mount_one_pvc_under_200_names_cost_one_job_at_a_time() {
    let node = Node::start(json!({"recursive": "Always", "onError": "Fail"}), "15s");
    node.cluster.namespace("greedy", &json!({}));
    node.volume("greedy/many", "seq 1000 | xargs touch");
    node.volume("default/modest", "");
    let names = || (0..200).map(|number| format!("v{number}"));
    let mut many = pod("greedy/many", "many");
    many["spec"]["volumes"] =
        names().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": "many"}})).collect();
    many["spec"]["containers"][0]["volumeMounts"] =
        names().map(|name| json!({"name": name, "mountPath": format!("/{name}")})).collect();
    let many = node.cluster.dry_run(&many).unwrap()["spec"].take();
    assert_eq!(many["initContainers"].as_array().unwrap().len(), 200);

    // All pods are there before the agent sees the first.
    let at_rest = node.agent.peak_memory();
    node.agent.signal(rustix::process::Signal::STOP);
    let pods: Vec<_> =
        (0..24).map(|number| key(&node.create(object(POD, &format!("greedy/{number}"), many.clone())))).collect();
    node.agent.signal(rustix::process::Signal::CONT);
    node.run(app("modest")).unwrap();
    let mut most_threads = 0;
    for pod in pods {
        let answers = || {
            most_threads = node.threads().max(most_threads);
            annotation(&node.cluster.get(POD, &pod)).matches("Succeeded").count()
        };
        until("200 answers", answers, |count| *count == 200);
    }
    let growth = node.agent.peak_memory() - at_rest;
    assert!(most_threads <= 10 && growth < MOST_GROWTH, "{most_threads} threads, and {growth} MB more");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_server_that_hangs_keeps_few_threads_and_holds_up_no_other() {
    let node = Node::start(json!({"onError": "Fail"}), "15s");
    let (server, at_rest) = (node.hang("/volumes/nas", "nas"), node.agent.peak_memory());
    let on_server = |key: &str| {
        let path = format!("/volumes/nas/{key}");
        node.bind(&claim(key, "local-path"), json!({"spec": {"hostPath": {"path": path}}}));
    };
    let assert_served = |namespace: &str, name: &str| {
        node.volume(&format!("{namespace}/{name}"), "");
        node.run(pod(&format!("{namespace}/{name}"), name)).unwrap();
    };
    let wait_for_threads = |count| until("the threads", || node.threads(), |threads| *threads == count);

    on_server("default/hung");
    for number in 0..100 {
        let pod = node.create(renamed(app("hung"), number));
        wait_for_threads(2);
        node.cluster.delete(POD, &key(&pod));
    }
    assert_served("default", "first");
    wait_for_threads(2);

    // On one server, a namespace gets four jobs and all together twelve. Its volumes elsewhere are still served.
    for (namespace, threads) in [("a", 6), ("b", 10), ("c", 13), ("d", 13), ("e", 13), ("f", 13)] {
        node.cluster.namespace(namespace, &json!({}));
        for number in 0..5 {
            let key = format!("{namespace}/hung-{number}");
            on_server(&key);
            node.create(pod(&key, &format!("hung-{number}")));
        }
        wait_for_threads(threads);
        assert_served("default", &format!("after-{namespace}"));
        assert_served(namespace, &format!("healthy-{namespace}"));
        wait_for_threads(threads);
    }
    assert!(node.agent.peak_memory() - at_rest < MOST_GROWTH);
    drop(server);
    wait_for_threads(1);
}

#[test]
#[ignore = "needs root"]
fn as_root_network_volumes_that_hang_hold_up_neither_the_nodes_own_disk_nor_a_refusal() {
    let node = Node::start(json!({"onError": "Fail"}), "1m");
    let mut servers = Vec::new();
    for namespace in ["a", "b", "c", "d"] {
        node.cluster.namespace(namespace, &json!({}));
        for number in 0..6 {
            let (key, path) = (format!("{namespace}/hung-{number}"), format!("/volumes/{namespace}-{number}"));
            servers.push(node.hang(&path, &format!("{namespace}-{number}")));
            node.bind(&claim(&key, "local-path"), json!({"spec": {"hostPath": {"path": format!("{path}/data")}}}));
            node.create(pod(&key, &format!("hung-{number}")));
        }
    }
    until("a thread for each permit of the network", || node.threads(), |threads| *threads == 1 + 16);
    node.volume("a/on-disk", "");
    node.run(pod("a/on-disk", "on-disk")).unwrap();

    // Its PVC is locked by a thread that hangs, and its namespace has no permit left.
    let unwanted = node.cluster.dry_run(&pod("a/unwanted", "hung-0")).unwrap()["spec"].take();
    node.cluster.delete(INITIALIZER, "local-path-ownership");
    assert_holds(node.run(object(POD, "a/unwanted", unwanted)), "no ownership rule applies");
}

#[test]
#[ignore = "needs root"]
fn as_root_waiters_hear_from_an_agent_whose_reads_all_wait() {
    let mut node = Node::start(json!({"onError": "Fail"}), "1m");
    let proxy = Proxy::to(&node.cluster, node.token.raw.clone());
    node.agent = launch(&node.cluster, &proxy.kubeconfig, &["--api-timeout=10m"]);
    let pause = proxy.pause_before("GET persistentvolumeclaims");
    let pods: Vec<_> = (0..110).map(|number| node.create(renamed(app("probe"), number))).collect();
    pause.reached();
    for pod in &pods {
        node.report(pod, json!({"state": {"running": {}}}));
    }
    let all_say = |state: &str| {
        let count =
            || node.cluster.list(POD, "default/", "").iter().filter(|pod| annotation(pod).contains(state)).count();
        until(state, count, |count| *count == pods.len());
    };
    all_say("Working");
    drop(pause);
    all_say("Succeeded");
}
