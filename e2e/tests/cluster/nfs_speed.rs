//! `just bench-nfs`: the fixer and GNU chown on the node test's NFS mount. It prints times and asserts none.

use std::{fs, os::unix::fs::MetadataExt};

use e2e::{
    objects::{With, claim, nfs_volume, pod},
    tools::progress,
};
use serde_json::json;

use crate::node::{cluster, on_nfs_node, run};

const FOLDERS: u32 = 10;
const FILES: u32 = 100;

#[test]
#[ignore = "needs a node: `just bench-nfs`"]
fn the_fixer_and_chown_on_an_nfs_mount() {
    let root = "/var/lib/exports/no_root_squash";
    for folder in 0..FOLDERS {
        fs::create_dir(format!("{root}/{folder}")).unwrap();
        for file in 0..FILES {
            fs::write(format!("{root}/{folder}/{file}"), "").unwrap();
        }
    }
    let source = json!({"nfs": {"server": "10.244.0.1", "path": "/no_root_squash"}, "mountOptions": ["nfsvers=4.1"]});
    cluster().create(&nfs_volume("speed", "speed").with(json!({"spec": source})));
    cluster().create(&claim("default/speed", "speed"));
    cluster().bound("default/speed");
    let mut pod = on_nfs_node(pod("default/speed", "speed")).with(json!({"spec": {"securityContext": null}}));
    pod["spec"]["containers"][0]["image"] = "localhost/gnu:test".into();

    progress(&format!("\nSeconds for {} files, each command in a pod of its own:", FOLDERS * FILES));
    let (chown, fix) =
        ("/usr/bin/chown -R ID:ID /data", "/volume-init-webhook fix --uid=ID --gid=ID --recursive=always /data");
    for round in 0..2 {
        for (what, command, id) in [
            ("chown -R", chown, 1),
            ("fix", fix, 2),
            ("chown -R, already right", chown, 2),
            ("fix, already right", fix, 2),
        ] {
            let id = 10 * round + id;
            let (_, output) =
                run(pod.clone(), &format!("/bin/busybox time -f %e {}", command.replace("ID", &id.to_string())));
            assert_eq!(fs::metadata(format!("{root}/0/0")).unwrap().uid(), id, "{output}");
            progress(&format!("  {what}: {}", output.lines().last().unwrap()));
        }
    }
}
