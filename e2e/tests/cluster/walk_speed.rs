//! `just bench-walk`: a pod's start on 100,000 restored files, on the real kubelet. On a `local` PV, kubelet applies
//! `fsGroup` itself. On a hostPath PV, our init container does. It prints times and asserts none.

use std::{fs, process::Command, time::UNIX_EPOCH};

use e2e::{
    objects::{claim, pod},
    tools::{self, progress},
};
use serde_json::json;

use crate::node::{bind, folder, install_webhook, run, strict_rule};

#[test]
#[ignore = "needs a node: `just bench-walk`"]
fn kubelet_and_the_fixer_on_restored_data() {
    install_webhook();
    // The PV is written by hand, so the rule must say that it is one workload's.
    strict_rule("fixer", json!({"recursive": "Always"}));
    let on_node =
        json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["vm"]}]}]);
    let mut table =
        "\n| Pod created to its first write | Empty | Restored | Next start |\n|---|---|---|---|".to_owned();
    for (name, class, source) in [("kubelet", "", "local"), ("fixer", "local-path", "hostPath")] {
        let path = format!("/var/lib/volumes/walk-{name}");
        folder(&path);
        let affinity = json!({"required": {"nodeSelectorTerms": on_node}});
        bind(&claim(&format!("default/{name}"), class), json!({source: {"path": path}, "nodeAffinity": affinity}));
        // The application makes a file as its first act, and the file's time says when that was.
        let start = |check: &str| {
            let (created, app) = (UNIX_EPOCH.elapsed().unwrap(), pod("default/walk", name));
            assert_eq!(run(app, &format!("touch /data/started && {check} && echo works")).1, "works");
            let started = fs::metadata(format!("{path}/started")).unwrap().modified().unwrap();
            fs::remove_file(format!("{path}/started")).unwrap();
            started.duration_since(UNIX_EPOCH + created).unwrap().as_secs_f64()
        };
        let empty = [(); 5].map(|()| start("true"));
        for number in 0..1000 {
            folder(&format!("{path}/{number}"));
            (0..100).for_each(|file| fs::write(format!("{path}/{number}/{file}"), "").unwrap());
        }
        let times = [(); 5].map(|()| {
            let restore = "chown -R 0:0 . && chmod -R u=rwX,go=rX,g-s . && sync";
            tools::output(Command::new("sh").args(["-c", restore]).current_dir(&path), "").unwrap();
            [(); 2].map(|()| start("echo >>/data/999/99"))
        });
        let medians = [empty, times.map(|[first, _]| first), times.map(|[_, next]| next)].map(|mut times| {
            times.sort_by(f64::total_cmp);
            format!("{:.2} s", times[2])
        });
        table = format!("{table}\n| {name} | {} |", medians.join(" | "));
    }
    progress(&table);
}
