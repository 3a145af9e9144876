//! File systems that do not do as they are told. A pod that can work gets no alarm, and one that cannot gets a remedy.

use serde_json::json;

use super::disk::{Disk, app, both, user};

#[test]
#[ignore = "needs root"]
fn as_root_a_file_system_that_ignores_chown_is_named_unless_it_is_open() {
    for (mode, expected) in [
        ("770", "cannot change \".\": the file system accepts a new owner or mode and keeps the old one"),
        ("777", "\".\" stays 0:0 0777; checked 1 entries, changed 0"),
    ] {
        let mount = format!("mkdir -m {mode} real; bindfs --chown-ignore --chgrp-ignore --chmod-ignore real volume");
        let message = Disk::mounted(&mount, "").prepare(&app(both(1001, 5), json!({})));
        assert!(message.starts_with(expected) && message.contains("changed 0"), "{message}");
    }
    // It may be a server's, so the claim alone does not make it the pod's own.
    let disk = Disk::mounted("mkdir real; bindfs real volume", "touch theirs; chmod 644 theirs");
    assert!(disk.prepare(&app(both(1001, 5), json!({}))).contains("needs to write \"theirs\""));
    assert_eq!(disk.rights(". theirs"), "0:5 2775, 0:0 644");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_group_keeps_its_rights_where_an_acl_can_be_read_but_not_set() {
    let mount = "mkdir real; bindfs --xattr-ro real volume";
    let disk = Disk::mounted(mount, "chmod 770 .");
    assert!(disk.prepare(&app(both(1001, 5), json!({}))).starts_with("\".\" was 0:0 0770, is 1001:0 0770;"));

    let mut disk = Disk::mounted(mount, "touch theirs; chown 7:7 theirs; chmod 664 theirs");
    disk.ownership = json!({"recursive": "Always"});
    let message = disk.prepare(&app(both(1001, 5), json!({})));
    assert!(message.starts_with("cannot tell whether") && message.contains("add 7 to the pod's"), "{message}");
    assert_eq!(disk.rights("theirs"), "7:7 664");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_refused_chown_changes_nothing_and_gives_the_command_to_run_on_the_server() {
    for (script, ownership) in [("", json!({})), ("umask 077; mkdir a; touch a/b", json!({"uid": 1001}))] {
        let mut disk = Disk::new(script);
        (disk.refuses, disk.ownership) = ("CHOWN", ownership);
        let (before, pod) = (disk.rights("$(find)"), app(both(1001, 5), json!({})));
        let message = disk.prepare(&pod);
        assert!(message.starts_with("cannot change the owner of") && message.contains("root squash"), "{message}");
        assert_eq!(disk.rights("$(find)"), before);
        disk.as_root(message.split('`').nth(1).unwrap());
        assert!(!disk.prepare(&pod).starts_with("cannot"), "{message}");
        disk.act("1001:5", ".", "find . -exec test -w {} ';' -o -print | grep . && exit 1; touch new").unwrap();
    }
    // A tenant's file name is never part of the command.
    let mut disk = Disk::new("chmod 777 .; touch '$(reboot)'; chmod 644 *");
    disk.refuses = "CHOWN";
    assert!(disk.prepare(&app(both(1001, 5), json!({}))).contains("`chown 0:5 PATH && chmod 0664 PATH`"));
}

#[test]
#[ignore = "needs root"]
fn as_root_modes_that_let_the_pod_work_are_no_failure_where_the_server_refuses_owners() {
    for recursive in [None, Some("Always"), Some("OnRootMismatch")] {
        let mut disk = Disk::new(if recursive.is_some() { "touch $(seq 300)" } else { "" });
        (disk.ownership, disk.refuses) =
            (json!({"directoryMode": "0777", "fileMode": "0666", "recursive": recursive, "onError": "Fail"}), "CHOWN");
        let message = disk.prepare(&app(both(1000, 5), json!({})));
        assert!(message.starts_with("\".\" was 0:0 0755, is 0:0 0777"), "{message}");
        assert_eq!(disk.as_root("find . ! -perm -666"), "");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_a_read_only_file_system_is_a_doubt_and_blocks_no_pod() {
    let mut disk = Disk::mounted("mount -t tmpfs tmpfs volume", "mount -o remount,ro .");
    disk.ownership = json!({"onError": "Fail"});
    let message = disk.prepare(&app(user(1001), json!({})));
    assert!(message.starts_with("cannot tell whether") && message.contains("is read-only"), "{message}");
}
