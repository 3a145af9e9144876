use e2e::{
    KEEPER,
    client::name,
    cluster::Cluster,
    local::{local_class, local_volume},
    objects::{CLAIM, POD, VOLUME, With, example, pod},
};
use serde_json::{Value, json};

/// A scheduler that is not woken leaves the pod waiting in more than half of them. The benchmark plays twenty.
const ROUNDS: i64 = 8;

#[test]
fn a_pinned_pod_lands_on_its_disk_after_every_reclaim_but_not_without_the_keeper() {
    let cluster = Cluster::with(KEEPER, &[]);
    cluster.create(&local_class());
    for node in ["node01", "node02", "node03"] {
        cluster.node(node, &json!({}));
        for disk in ["a", "b", "c"] {
            cluster.provision(&local_volume(node, disk));
        }
    }
    let disk = local_volume("node01", "b");
    let start = || -> Value {
        cluster.create(&example("pinned-claim").with(json!({"metadata": {"namespace": "default"}})));
        cluster.create(&pod("default/app", "pinned"))
    };
    let land_and_reclaim = || {
        cluster.wait(POD, "default/app", "be scheduled", |pod| pod["spec"]["nodeName"] == "node01");
        assert_eq!(name(&cluster.bound("default/pinned")), name(&disk));
        cluster.delete(POD, "default/app");
        cluster.delete(CLAIM, "default/pinned");
        cluster.wait_for_phase(VOLUME, name(&disk), "Released");
        cluster.delete(VOLUME, name(&disk));
    };

    cluster.label(VOLUME, name(&disk), &json!({"node": "node01"}));
    start();
    land_and_reclaim();
    cluster.provision(&disk);
    start();
    cluster.wait_until_stuck("default/app");
    assert_eq!(cluster.get(CLAIM, "default/pinned")["status"]["phase"], "Pending");

    cluster.label(VOLUME, name(&disk), &json!({"node": "node01"}));
    let keeper = cluster.run(KEEPER, &[]);
    land_and_reclaim();

    // The pod is already waiting when its disk comes back. Unless it is woken, it waits for five minutes.
    let before = keeper.metric(r#"pvkit_outcomes_total{reason="SchedulerWoken""#);
    for _ in 0..ROUNDS {
        start();
        cluster.wait_until_stuck("default/app");
        cluster.provision(&disk);
        land_and_reclaim();
    }
    let wakes = keeper.metric(r#"pvkit_outcomes_total{reason="SchedulerWoken""#) - before;
    assert!(wakes <= ROUNDS, "{wakes} writes to wake the scheduler");
}
