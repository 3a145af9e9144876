//! The YAML on the service's page, as it is written.

use std::fs;

use e2e::{
    NFS,
    client::{name, text},
    cluster::Cluster,
    objects::{CLAIM, claim},
    tools,
};
use serde_json::json;

#[test]
fn the_examples_on_the_page_bind_and_show_what_it_says() {
    let page = fs::read_to_string(tools::repository().join("docs/nfs-provisioner.md")).unwrap();
    let cluster = Cluster::with(NFS, &[]);
    cluster.namespace("shop", &json!({}));
    cluster.apply_examples(&page);
    let _service = cluster.run(NFS, &[]);
    let volume = cluster.bound("shop/data");
    let event = cluster.event(&cluster.get(CLAIM, "shop/data"), "PVCreated");
    assert!(page.contains(&text(&event["message"]).replace(name(&volume), "pvc-UID")), "{event}");

    cluster.create(&claim("shop/plain", "team-share"));
    assert_eq!(cluster.bound("shop/plain")["spec"]["nfs"]["path"], "/exports/shop/plain");
}
