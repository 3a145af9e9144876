//! How long `SERVICE check` takes with 10,000 PVCs and pods in 100 namespaces. `CLAIMS=200` makes a quick trial.

use std::time::Instant;

use e2e::{
    SERVICES, WEBHOOK,
    local::local_volume,
    objects::{CLAIM, RECORD, With, claim, example, nfs_claim, object, pod},
    tools::progress,
};
use serde_json::json;

use crate::measure::{self, Arrivals, amount, at_once, create};

const NAMESPACES: u32 = 100;

pub fn run() {
    let size = std::env::var("CLAIMS").map_or(10_000, |size| size.parse().unwrap());
    let cluster = measure::cluster("all", &[]);
    cluster.create(&example("nfs-policy"));
    let every_pvc = json!({"spec": {"pvcMatchers": [{"name": "local-path"}]}});
    cluster.create(&example("local-path-ownership").with(every_pvc));
    let _services = SERVICES.map(|service| {
        cluster.make_ready(service);
        cluster.run(service, if service == WEBHOOK { &[] } else { &["--leader-elect"] })
    });
    cluster.wait_for_injection(&pod("default/probe", "data"));
    for number in 0..NAMESPACES {
        cluster.namespace(&format!("team-{number}"), &json!({}));
    }

    progress(&format!("Growing to {size} PVCs and pods"));
    let key = |name: &str, number: u32| format!("team-{}/{name}-{number}", number % NAMESPACES);
    let bound = Arrivals::new(&cluster, CLAIM, |claim| claim["status"]["phase"] == "Bound");
    at_once(0..size, async |number| {
        // With a volumeName, Kubernetes does not search all PVs for each claim. The gate keeps the scheduler idle.
        let (key, volume) = (key("data", number), json!({"spec": {"volumeName": format!("pvc-{number:036}")}}));
        create(&cluster, &nfs_claim(&key, &[]).with(volume)).await;
        let gate = json!({"spec": {"schedulingGates": [{"name": "bench"}]}});
        create(&cluster, &pod(&key, &format!("data-{number}")).with(gate)).await;
    });
    bound.after(size);
    // A tenth as many disks, of which a tenth is absent and has a PVC that waits for it.
    at_once(0..size / 10, async |number| {
        let labels = json!({"slot": number.to_string()});
        let spec = json!({"node": "node01", "path": format!("/mnt/disks/{number}"), "labels": labels});
        create(&cluster, &object(RECORD, &format!("disk-{number}"), spec)).await;
        let waiting =
            claim(&key("pinned", number), "local").with(json!({"spec": {"selector": {"matchLabels": labels}}}));
        create(&cluster, &if number % 10 == 0 { waiting } else { local_volume("node01", &number.to_string()) }).await;
    });
    cluster.catch_up();

    for service in SERVICES {
        let start = Instant::now();
        let (_, printed) = cluster.run_check(service, &[]);
        let seconds = start.elapsed().as_secs_f64();
        assert!(printed.ends_with(" 0 not checked\n") && !printed.contains("--api-timeout"), "{printed}");
        progress(printed.lines().last().unwrap());
        amount(&format!("{service} check, with {size} PVCs and pods"), " s", seconds, 10.0);
    }
}
