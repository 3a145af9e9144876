//! Memory and CPU with no objects, and with 1,000 and 10,000 each of claims, NFS PVs and labelled local PVs.

use std::time::Duration;

use e2e::{
    KEEPER, NFS, SERVICES,
    client::name,
    cluster::Cluster,
    local::local_volume,
    objects::{CLAIM, RECORD, VOLUME, With, annotation, nfs_claim},
    proxy::Proxy,
    service::Running,
    tools::progress,
    within,
};
use serde_json::json;

use crate::measure::{self, Arrivals, amount, at_once, create, ratio};

const CHANGES: u32 = 200;

fn disk(number: u32) -> serde_json::Value {
    let labels = json!({"node": format!("node{}", number / 10), "slot": number.to_string()});
    local_volume(&format!("node{}", number / 10), &number.to_string())
        .with(json!({"metadata": {"name": format!("local-{number}"), "labels": labels}}))
}

/// The services themselves make the NFS PVs and the records.
fn grow(cluster: &Cluster, from: u32, to: u32) -> [Running; 2] {
    progress(&format!("Growing to {to} claims and disks"));
    let bound = Arrivals::new(cluster, CLAIM, |claim| claim["status"]["phase"] == "Bound");
    let recorded = Arrivals::new(cluster, RECORD, |_| true);
    let services = [NFS, KEEPER].map(|service| cluster.run(service, &[]));
    at_once(from..to, async |number| {
        // With a volumeName, Kubernetes does not search all PVs for each claim.
        let claim = nfs_claim(
            &format!("default/data-{number}"),
            &[("mount-options", "nfsvers=4.1,hard"), ("reclaim-policy", "Retain")],
        );
        create(cluster, &claim.with(json!({"spec": {"volumeName": format!("pvc-{number:036}")}}))).await;
        create(cluster, &disk(number)).await;
    });
    bound.after(to);
    recorded.after(to);
    services
}

/// Waits until the service has used next to no CPU for a second.
fn rest(service: &Running) -> f64 {
    within(Duration::from_mins(5), "the service to rest", || {
        let before = service.cpu();
        std::thread::sleep(Duration::from_secs(1));
        Some(service.cpu()).filter(|after| after - before < 0.002).ok_or(before)
    })
}

/// CPU seconds to start, CPU milliseconds for one changed object, and peak megabytes after a second list.
fn observe(cluster: &Cluster, service: &str, round: u32) -> [f64; 3] {
    let proxy = Proxy::start(cluster, service);
    let launch = || cluster.launch(service, &proxy.kubeconfig, &[]).ready();
    let mut starts: Vec<_> = (0..4).map(|_| rest(&launch())).collect();
    let running = launch();
    let start = rest(&running);
    starts.push(start);
    for number in 0..CHANGES {
        if service == KEEPER {
            cluster.label(VOLUME, name(&disk(number)), &json!({"round": round.to_string()}));
        } else {
            let options = format!("timeo={round}{}", service.len());
            cluster.annotate(CLAIM, &format!("default/data-{number}"), &annotation("mount-options"), options);
        }
        std::thread::sleep(measure::PAUSE / 3);
    }
    let change = (rest(&running) - start) * 1000.0 / f64::from(CHANGES);
    proxy.end_watches(true);
    rest(&running);
    assert!(running.log().contains("listing again"));
    [measure::median(starts), change, running.peak_memory()]
}

pub fn run() {
    let cluster = measure::cluster("all", &[]);
    for service in SERVICES {
        let running = cluster.run(service, &[]);
        rest(&running);
        amount(&format!("{service}: peak memory, idle"), " MB", running.peak_memory(), 15.0);
    }
    drop(grow(&cluster, 0, 1000));
    let small = SERVICES.map(|service| observe(&cluster, service, 1));
    for (service, running) in [NFS, KEEPER].into_iter().zip(grow(&cluster, 1000, 10_000)) {
        amount(&format!("{service}: peak memory while growing to 10,000"), " MB", running.peak_memory(), 40.0);
    }
    for (service, small) in SERVICES.into_iter().zip(small) {
        let large = observe(&cluster, service, 2);
        amount(&format!("{service}: peak memory at 10,000, after a relist"), " MB", large[2], 40.0);
        ratio(&format!("{service}: peak memory, 1,000 and 10,000"), "MB", small[2], large[2], 10.0);
        ratio(&format!("{service}: CPU to start, 1,000 and 10,000"), "s", small[0], large[0], 10.0);
        ratio(&format!("{service}: CPU for one change, 1,000 and 10,000"), "ms", small[1], large[1], 1.25);
    }
}
