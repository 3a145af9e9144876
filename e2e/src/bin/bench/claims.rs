//! Claim created to Bound. The baseline is a client that creates the reserved PV itself, with no service running.

use std::{thread::sleep, time::Instant};

use e2e::{
    NFS, RUNTIME,
    client::Client,
    objects::{CLAIM, POLICY, With, claim, example, nfs_claim, nfs_volume, object},
};
use serde_json::json;

use crate::{
    measure::{self, Arrivals, PAUSE, at_once, create, median, milliseconds, ratio},
    scale::rest,
};

#[derive(Clone, Copy, PartialEq)]
enum Way {
    ByHand,
    Annotated,
    ByClass,
}

async fn ask(client: &Client, number: u32, way: Way) {
    let (name, key) = (format!("c{number}"), format!("default/c{number}"));
    if way == Way::ByHand {
        let claim = create(client, &claim(&key, "nfs-static")).await;
        let reserved = json!({"namespace": "default", "name": name, "uid": claim["metadata"]["uid"]});
        create(client, &nfs_volume(&name, "nfs-static").with(json!({"spec": {"claimRef": reserved}}))).await;
    } else if way == Way::ByClass {
        create(client, &claim(&key, "team-share")).await;
    } else {
        create(client, &nfs_claim(&key, &[])).await;
    }
}

fn bound(client: &Client) -> Arrivals {
    Arrivals::new(client, CLAIM, |claim| claim["status"]["phase"] == "Bound")
}

pub fn run() {
    let cluster = measure::cluster(NFS, &[]);
    cluster.create(&example("nfs-policy"));
    cluster.create(
        &example("nfs-class").with(json!({"parameters": {"path": "/{namespace}/{claim}", "namespaceSelector": null}})),
    );
    let (arrivals, mut times) = (bound(&cluster), [Vec::new(), Vec::new(), Vec::new()]);
    // Short rounds in turn, so that all sides meet the same number of PVs and the same noise.
    for (round, way) in (0..30).zip([Way::ByHand, Way::Annotated, Way::ByClass].into_iter().cycle()) {
        let _service = (way != Way::ByHand).then(|| cluster.run(NFS, &[]));
        for number in round * 20..(round + 1) * 20 {
            sleep(PAUSE);
            let start = Instant::now();
            RUNTIME.block_on(ask(&cluster, number, way));
            times[way as usize].push(milliseconds(arrivals.after(1) - start));
        }
    }
    drop((arrivals, cluster));
    let [baseline, ours, by_class] = times.map(median);
    ratio("Claim to Bound, one at a time", "ms", baseline, ours, 1.3);
    ratio("Claim of a class to Bound, one at a time", "ms", baseline, by_class, 1.3);

    let burst = |way: Way| {
        let cluster = measure::cluster(NFS, &[]);
        cluster.create(&example("nfs-policy"));
        let _service = (way != Way::ByHand).then(|| cluster.run(NFS, &[]));
        let (arrivals, start) = (bound(&cluster), Instant::now());
        at_once(0..1000, async |number| ask(&cluster, number, way).await);
        (arrivals.after(1000) - start).as_secs_f64()
    };
    let (baseline, ours) = (0..3).map(|_| (burst(Way::ByHand), burst(Way::Annotated))).unzip();
    ratio("Claim to Bound, 1,000 at once", "s", median(baseline), median(ours), 1.5);
}

/// The service's CPU time for a new claim, with a policy for each of 100 and of 1,000 namespaces.
pub fn policies() {
    const CLAIMS: u32 = 200;
    let cost = |policies: u32| {
        let cluster = measure::cluster(NFS, &[]);
        at_once(0..policies, async |number| {
            let namespace = if number == 0 { "default".into() } else { format!("n{number}") };
            let spec = json!({
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "exports": [{"server": "nas.example.com", "path": format!("/exports/{namespace}/*")}],
            });
            create(&cluster, &object(POLICY, &namespace, spec)).await
        });
        let (service, arrivals) = (cluster.run(NFS, &[]), bound(&cluster));
        let start = rest(&service);
        for number in 0..CLAIMS {
            RUNTIME.block_on(ask(&cluster, number, Way::Annotated));
            arrivals.after(1);
        }
        (rest(&service) - start) * 1000.0 / f64::from(CLAIMS)
    };
    ratio("CPU for a new PVC, with 100 and with 1,000 policies", "ms", cost(100), cost(1000), 1.25);
}
