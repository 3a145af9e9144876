//! Pod creation. The baseline is the same pod with its init container, in `kube-system`, which the webhook skips.

use std::time::Instant;

use e2e::{
    WEBHOOK,
    objects::{With, claim, init_containers, pod},
};
use serde_json::{Value, json};

use crate::measure::{self, amount, at_once, create, median, milliseconds, ratio};

pub fn run() {
    let cluster = measure::cluster(WEBHOOK, &[]);
    cluster.use_local_path();
    let webhook = cluster.run(WEBHOOK, &[]);
    let plain = |key: String| pod(&key, "data").with(json!({"spec": {"schedulerName": "none"}}));
    let mut fixer = cluster.wait_for_injection(&plain("default/probe".into()))["spec"]["initContainers"].take();
    fixer[0]["volumeMounts"].as_array_mut().unwrap().truncate(1);
    let ours = |number: u32| plain(format!("default/p{number}"));
    let by_hand =
        |number: u32| plain(format!("kube-system/p{number}")).with(json!({"spec": {"initContainers": fixer}}));

    let calls = || webhook.metric("pvkit_api_calls_total");
    let time = |pod: Value| {
        std::thread::sleep(measure::PAUSE / 3);
        let start = Instant::now();
        cluster.create(&pod);
        milliseconds(start.elapsed())
    };
    time(ours(9999));
    let calls_before = calls();
    let (baseline, through) = (0..500).map(|number| (time(by_hand(number)), time(ours(number)))).unzip();
    ratio("Pod create", "ms", median(baseline), median(through), 1.6);

    let server_cpu = || cluster.api_server_cpu();
    let before = server_cpu();
    at_once(1000..2000, async |number| create(&cluster, &by_hand(number)).await);
    let (server, before) = (server_cpu() - before, webhook.cpu());
    let pods = at_once(1000..2000, async |number| create(&cluster, &ours(number)).await);
    ratio("CPU for 1,000 pods, 50 at a time: API server and webhook", "s", server, webhook.cpu() - before, 0.2);
    let missed = pods.iter().map(|pod| f64::from(init_containers(pod).is_empty())).sum();
    amount("Of those, pods without their init container", "", missed, 0.0);
    amount("API calls for all these pods", "", i32::try_from(calls() - calls_before).unwrap().into(), 0.0);

    // As many claims, and as many places in each, as the limits allow.
    let volume = |number| json!({"name": format!("v{number}"), "persistentVolumeClaim": {"claimName": "data"}});
    let mount = |number| json!({"name": format!("v{}", number % 256), "subPath": format!("p{}", number / 256)});
    let mut largest = plain("default/largest".into());
    largest["spec"]["volumes"] = (0..256).map(volume).collect();
    largest["spec"]["initContainers"] =
        json!([{"name": "i", "volumeMounts": (0..256 * 255).map(mount).collect::<Value>()}]);
    let before = webhook.cpu();
    cluster.review(&webhook, &cluster.bundle(WEBHOOK), &largest);
    amount(
        "CPU for the review of a pod with 65,000 `subPath` mounts",
        " ms",
        (webhook.cpu() - before) * 1000.0,
        1000.0,
    );
}

/// The webhook's memory beside 10,000 claims and 10,000 pods, every tenth of which it has missed.
pub fn watching() {
    let cluster = measure::cluster(WEBHOOK, &[]);
    cluster.use_local_path();
    let add = async |number: u32| {
        create(&cluster, &claim(&format!("default/c{number}"), "local-path")).await;
        let pod = pod(&format!("default/p{number}"), &format!("c{number}"));
        create(&cluster, &pod.with(json!({"spec": {"schedulerName": "none"}}))).await;
    };
    let first = cluster.run(WEBHOOK, &[]);
    cluster.wait_for_injection(&pod("default/probe", "data"));
    at_once(0..9000, add);
    let growing = first.peak_memory();
    drop(first);
    at_once(9000..10_000, add);

    let webhook = cluster.run(WEBHOOK, &[]);
    let start = Instant::now();
    let told = || webhook.metric("pvkit_outcomes_total{reason=\"VolumeInitMissed\"");
    e2e::until("every missed pod to be told", told, |told| *told == 1000);
    amount("From the webhook's return until 1,000 missed pods are told", " s", start.elapsed().as_secs_f64(), 30.0);
    amount(
        "volume-init-webhook: peak memory with 10,000 pods and claims",
        " MB",
        growing.max(webhook.peak_memory()),
        48.0,
    );
}
