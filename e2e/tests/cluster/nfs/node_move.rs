//! A move on the real NFS mount. The node has one server, so the move is from one of its exports to the other.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use e2e::{
    objects::{MOVE, VOLUME, With, example, export_move, nfs_claim, nfs_volume, pod},
    process::Sandbox,
    tools, within,
};
use serde_json::json;

use crate::node::{SLOW, cluster, install_provisioner, on_nfs_node, run};

const SERVER: &str = "10.244.0.1";
const JOB: &str = "manifests/examples/nfs-move-check.tmpl";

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

    let planned = export_move("moving", (SERVER, "/root_squash/old"), (SERVER, "/no_root_squash/typo"));
    cluster().create(&planned.with(json!({"spec": {"enabled": false}})));
    the_guides_job_cannot_mount_a_wrong_directory();
    cluster().patch(MOVE, "moving", &json!({"spec": {"to": {"pathPrefix": "/no_root_squash/new"}}}));
    the_guides_job_names_the_directories_that_were_not_copied();
    cluster().patch(MOVE, "moving", &json!({"spec": {"enabled": true}}));
    assert_eq!(cluster().move_in_phase("moving", "Complete")["moved"], 1);
    cluster().bound("default/moving");
    assert_eq!(run(reader(), "cat /data/side; echo written >/data/after").1, "new");
    assert_eq!(fs::read_to_string("/var/lib/exports/no_root_squash/new/app/after").unwrap(), "written\n");
}

fn read(file: &str) -> String {
    fs::read_to_string(tools::repository().join(file)).unwrap()
}

fn guides_commands() -> String {
    let guide = read("docs/guides/replace-the-nas.md").replace("to-new-nas", "moving");
    guide.split("```").find(|block| block.contains(JOB)).unwrap().strip_prefix("sh").unwrap().into()
}

/// Only the Job's image and node differ from what a reader runs.
fn run_in_shell(commands: &str) -> String {
    let sandbox = Sandbox::default();
    let on_node = "nodeSelector: {kubernetes.io/hostname: vm}\n      tolerations: [{key: vm, operator: Exists}]\n      containers:";
    sandbox.write(JOB, read(JOB).replace("busybox:1.37", "localhost/busybox:test").replace("containers:", on_node));
    let mut shell = Command::new("bash");
    shell.current_dir(&sandbox.folder).env("HOME", &sandbox.folder).env("KUBECONFIG", &cluster().kubeconfig);
    tools::output(shell.args(["-euo", "pipefail", "-c", commands]), "").unwrap()
}

/// In place of the guide's wait, which would time out, this looks at the Events as the guide then says.
fn the_guides_job_cannot_mount_a_wrong_directory() {
    let commands = guides_commands();
    run_in_shell(commands.split_once("kubectl wait").unwrap().0);
    within(SLOW, "the mount to fail", || {
        let events = run_in_shell("kubectl get events");
        let words = ["FailedMount", "nfs-move-check", r#"volume "new""#];
        if events.lines().any(|line| words.iter().all(|word| line.contains(word))) { Ok(()) } else { Err(events) }
    });
    run_in_shell(commands.lines().last().unwrap());
}

/// Beside the claim's PV, which is copied, there are more PVs than a status lists. They go again at the end.
fn the_guides_job_names_the_directories_that_were_not_copied() {
    let copied = (0..110).map(|number| format!("copied-{number}")).chain(["with space $(x)".into()]);
    let mut paths =
        vec!["/root_squash/old/forgotten".into(), "/x/../root_squash//old/a b/".into(), "/root_squash/older".into()];
    for folder in copied {
        fs::create_dir(format!("/var/lib/exports/no_root_squash/new/{folder}")).unwrap();
        paths.push(format!("/root_squash/old/{folder}"));
    }
    for (number, path) in paths.iter().enumerate() {
        let volume = nfs_volume(&format!("unmoved-{number}"), "unmoved");
        cluster().create(&volume.with(json!({"spec": {"nfs": {"server": SERVER, "path": path}}})));
    }

    let printed = run_in_shell(&guides_commands());
    for words in [
        "unmoved-0: /no_root_squash/new/forgotten/ is missing",
        "unmoved-1: /no_root_squash/new/a b/ is missing",
        "2 of 114 directories are missing",
    ] {
        assert!(printed.contains(words), "{printed}");
    }
    for number in 0..paths.len() {
        cluster().call("DELETE", &VOLUME.path(&format!("unmoved-{number}")), &json!({})).unwrap();
    }
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn kubelet_creates_a_directory_for_each_replica_in_one_share_under_root_squash() {
    install_provisioner();
    let share = "/var/lib/exports/root_squash/replicas";
    fs::create_dir(share).unwrap();
    fs::set_permissions(share, fs::Permissions::from_mode(0o777)).unwrap();
    let export = [("nfs-server", SERVER), ("nfs-path", "/root_squash/replicas"), ("mount-options", "nfsvers=4.1")];
    cluster().create(&nfs_claim("default/replicas", &export).with(json!({"spec": {"accessModes": ["ReadWriteMany"]}})));
    cluster().bound("default/replicas");

    let mut replica = on_nfs_node(pod("default/web-1", "replicas")).with(json!({"spec": {"securityContext": null}}));
    replica["spec"]["containers"] = example("nfs-replicas")["spec"]["template"]["spec"]["containers"].take();
    replica["spec"]["containers"][0]["image"] = "localhost/busybox:test".into();
    assert_eq!(run(replica, "hostname >/data/owner").1, "");
    assert_eq!(fs::read_to_string(format!("{share}/web-1/owner")).unwrap(), "web-1\n");
}
