//! The commands and the YAML of docs/pv-label-keeper.md do what the page says.

use e2e::{
    KEEPER,
    client::{name, text},
    cluster::Cluster,
    guide::Guide,
    local::{claim_ref, labels, local_class, local_volume},
    objects::{CLAIM, POD, pod},
    tools, until,
};
use serde_json::json;

#[test]
fn the_examples_of_the_page_work() {
    let page = std::fs::read_to_string(tools::repository().join("docs/pv-label-keeper.md")).unwrap();
    let cluster = Cluster::with(KEEPER, &[]);
    let _keeper = cluster.run(KEEPER, &[]);
    cluster.create(&local_class());
    cluster.node("node01", &json!({"pool": "db"}));
    cluster.namespace("db", &json!({}));
    let [pinned, recorded, fast] = ["ssd1", "ssd2", "nvme0"].map(|disk| local_volume("node01", disk));
    cluster.provision(&pinned);
    let mut commands = Guide::open_page(&cluster, KEEPER);
    commands.follow(&cluster);
    commands.finish();
    cluster.catch_up();
    cluster.let_kubernetes_catch_up();
    cluster.apply_examples(&page);
    cluster.create(&pod("db/app", "data"));
    assert_eq!(name(&cluster.bound("db/data")), name(&pinned));

    let admitted = |disk| cluster.dry_run(disk).map(|volume| (labels(&volume), claim_ref(&volume))).unwrap();
    until("the record", || admitted(&recorded), |found| *found == (json!({"use": "logs"}), "db/logs".into()));
    until("the rule", || admitted(&fast).0, |found| *found == json!({"media": "nvme", "node": "node01"}));

    cluster.delete(POD, "db/app");
    cluster.delete(CLAIM, "db/data");
    let again = cluster.recreate(&pinned);
    assert_eq!((labels(&again), claim_ref(&again)), (json!({"use": "postgres"}), "db/data".into()));
    let record = cluster.records(&pinned).remove(0);
    for line in page.split_once("```text\n").unwrap().1.lines().take_while(|line| *line != "```") {
        let (reason, message) = line.split_once(' ').unwrap();
        let event = cluster.event(&again, reason);
        assert_eq!(text(&event["message"]), message.trim().replace("node01-HASH", name(&record)));
    }
}
