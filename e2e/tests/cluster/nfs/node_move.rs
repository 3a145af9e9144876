//! A move on the real NFS mount. The node has one server, so the move is from one of its exports to the other.

use std::fs;

use e2e::objects::{With, export_move, nfs_claim, pod};
use serde_json::json;

use crate::node::{cluster, install_provisioner, on_nfs_node, run};

const SERVER: &str = "10.244.0.1";

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn after_a_move_the_same_claim_mounts_the_new_export() {
    install_provisioner();
    for (folder, side) in [("root_squash/old", "old"), ("no_root_squash/new", "new")] {
        fs::create_dir_all(format!("/var/lib/exports/{folder}/app")).unwrap();
        fs::write(format!("/var/lib/exports/{folder}/app/side"), side).unwrap();
    }
    let export = [("nfs-server", SERVER), ("nfs-path", "/root_squash/old/app"), ("mount-options", "nfsvers=4.1")];
    cluster().create(&nfs_claim("default/moving", &export));
    cluster().bound("default/moving");
    let reader = || on_nfs_node(pod("default/moving", "moving")).with(json!({"spec": {"securityContext": null}}));
    assert_eq!(run(reader(), "cat /data/side").1, "old");

    cluster().create(&export_move("moving", (SERVER, "/root_squash/old"), (SERVER, "/no_root_squash/new")));
    assert_eq!(cluster().move_in_phase("moving", "Complete")["moved"], 1);
    cluster().bound("default/moving");
    assert_eq!(run(reader(), "cat /data/side; echo written >/data/after").1, "new");
    assert_eq!(fs::read_to_string("/var/lib/exports/no_root_squash/new/app/after").unwrap(), "written\n");
}
