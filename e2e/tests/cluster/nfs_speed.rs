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

    let chown = "/usr/bin/chown -R ID:ID /data";
    let fix = "/volume-init-webhook fix --uid=ID --gid=ID --recursive=always /data";
    let commands = [chown, &format!("{fix} --workers=1"), fix];
    // Each command gets a pod, and so a mount, of its own: the client's caches start empty.
    let time = |command: &str, id: u32| {
        let script = format!("/bin/busybox time -f %e {}", command.replace("ID", &id.to_string()));
        let (_, output) = run(pod.clone(), &script);
        let last = fs::metadata(format!("{root}/{}/{}", FOLDERS - 1, FILES - 1)).unwrap();
        assert_eq!(last.uid(), id, "{output}");
        output.lines().last().unwrap().parse::<f64>().expect(&output)
    };
    let median = |mut times: [f64; 3]| {
        times.sort_by(f64::total_cmp);
        format!("{:.2} s", times[1])
    };
    let wrong = commands.map(|command| median([1, 2, 3].map(|id| time(command, id))));
    let right = commands.map(|command| median([3, 3, 3].map(|id| time(command, id))));
    progress(&format!(
        "\n| {} files | `chown -R` | Fixer, one worker | Fixer |\n|---|---|---|---|\n\
         | Every file wrong | {} |\n| Already right | {} |",
        FOLDERS * FILES,
        wrong.join(" | "),
        right.join(" | ")
    ));
}
