//! Volumes that have data on them already.

use std::process::Command;

use e2e::{WEBHOOK, objects::With, tools};
use serde_json::{Value, json};

use super::disk::{Disk, INITDB, POSTGRES, app, both, container, sub_path, user, with_containers};

const LABEL: &str = "data.volume.storage.kubesphere.io/uid";

fn labelled(pod: &Value, uid: &str) -> Value {
    pod.clone().with(json!({"metadata": {"labels": {LABEL: uid}}}))
}

/// A PostgreSQL data directory that the user 70 has made, as an archive beside the volume.
fn with_backup() -> Disk {
    let disk = Disk::new("mkdir made; chown 70:70 made");
    disk.act("70:70", "made", INITDB).unwrap();
    disk.as_root("tar -C made -cf ../backup.tar .; rm -r made");
    disk
}

#[test]
#[ignore = "needs root"]
fn as_root_postgresql_starts_on_data_that_root_unpacked_or_an_earlier_uid_left() {
    let mut disk = with_backup();
    let starts = |disk: &Disk, place| disk.act("999:999", place, POSTGRES).is_ok_and(|answer| answer.contains("42"));
    let unpack = |disk: &Disk, place: &str, flag: &str| {
        disk.as_root(&format!(
            "find . -mindepth 1 -delete; chown 0:0 .; chmod 00755 .; mkdir -p {place}; tar -C {place} {flag} -pxf ../backup.tar"
        ))
    };
    let pod = |security| app(security, json!({}));
    let exporter = [pod(json!({}))["spec"]["containers"][0].take(), container("exporter", user(65534), json!({}))];
    let with_exporter = with_containers(pod(both(999, 999)), &[], &exporter);
    // The first advice works, also where the image decides the user.
    let (roots, anothers) =
        ("no other workload has this volume, name the owner", "run as the user 70: naming an owner would lock");
    for (mode, pod, place, flag, advice) in [
        ("ReadWriteOnce", pod(both(999, 999)), ".", "--no-same-owner", roots),
        ("ReadWriteOnce", with_exporter, "pgdata", "--no-same-owner", roots),
        ("ReadWriteMany", pod(user(999)), "pgdata", "--no-same-owner", roots),
        ("ReadWriteOnce", pod(both(999, 999)), "pgdata", "--same-owner", anothers),
        ("ReadWriteOnce", pod(json!({"fsGroup": 999})), ".", "--same-owner", anothers),
        ("ReadWriteMany", pod(user(999)), ".", "--same-owner", anothers),
        ("ReadWriteMany", pod(user(999)), "pgdata", "--same-owner", "Otherwise set recursive: Always in the rule"),
    ] {
        unpack(&disk, place, flag);
        disk.set_access_mode(mode);
        (disk.claim["metadata"]["labels"], disk.ownership) = (json!({}), json!({}));
        let message = disk.prepare(&pod);
        assert!(message.starts_with("cannot tell whether") && message.contains(advice), "{message}");
        assert!(!starts(&disk, place), "{message}");
        if flag == "--same-owner" {
            // A backup pod does as it is told first, and the database keeps its files.
            let backup = disk.prepare(&pod.clone().with(json!({"spec": {"securityContext": {"runAsUser": 70}}})));
            assert!(!backup.contains("pgdata") && disk.act("70:70", place, POSTGRES).is_ok(), "{backup}");
        }
        disk.ownership = json!({"recursive": message.contains("recursive: Always").then_some("Always")});
        disk.name_the_owner(&message, "999");
        let message = disk.prepare(&pod);
        assert!(!message.starts_with("cannot") && starts(&disk, place), "{message}");
    }

    // A rule can say it for all volumes, also for a pod that names no user.
    for (ownership, security) in [(json!({"recursive": "Always"}), both(999, 999)), (json!({"uid": 999}), json!({}))] {
        unpack(&disk, ".", "--no-same-owner");
        (disk.claim["metadata"]["labels"], disk.ownership) = (json!({}), ownership);
        let message = disk.prepare(&pod(security));
        assert!(!message.starts_with("cannot") && starts(&disk, "."), "{message}");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_beside_a_root_container_postgresql_is_told_how_to_own_its_empty_directory() {
    let mut disk = Disk::new("");
    let containers = [container("setup", user(0), json!({})), container("db", json!({}), json!({}))];
    let pod = with_containers(app(both(999, 999), json!({})), &containers[..1], &containers[1..]);
    let message = disk.prepare(&pod);
    assert!(message.starts_with("cannot tell whether the user 999 must own \".\""), "{message}");
    assert!(disk.can_write("999:999", ".") && disk.act("999:999", ".", INITDB).is_err());
    disk.name_the_owner(&message, "");
    disk.prepare(&pod);
    disk.act("999:999", ".", INITDB).unwrap();
}

#[test]
#[ignore = "needs root"]
fn as_root_keys_gain_no_bits_and_change_hands_only_where_the_rule_vouches_for_the_volume() {
    let tree = "mkdir .ssh; touch .ssh/id .ssh/known_hosts notes; chmod 700 .ssh; chmod 600 .ssh/id; chmod 644 .ssh/known_hosts notes";
    for (recursive, expected) in [
        (None, "0:5 2775, 0:0 700, 0:0 600, 0:0 644, 0:5 664"),
        (Some("Never"), "0:5 2775, 0:0 700, 0:0 600, 0:0 644, 0:0 644"),
        (Some("Always"), "0:5 2775, 1001:0 700, 1001:0 600, 1001:0 644, 0:5 664"),
    ] {
        let mut disk = Disk::new(tree);
        disk.ownership = json!({"recursive": recursive});
        let message = disk.prepare(&app(both(1001, 5), json!({})));
        assert_eq!(disk.rights(". .ssh .ssh/id .ssh/known_hosts notes"), expected);
        assert_eq!(message.contains("needs to write \".ssh\", which is 0:0 0700"), recursive.is_none(), "{message}");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_a_group_keeps_its_access_with_and_without_acls() {
    let as_2000 = json!({"runAsUser": 2000, "runAsGroup": 2000});
    let with_fs_group = as_2000.clone().with(json!({"fsGroup": 2000}));
    for (script, security, place, first) in [
        ("chmod 770 .", &as_2000, ".", "1001:0"),
        ("chmod 770 .", &with_fs_group, ".", "1001:0"),
        ("chgrp 4400 .; chmod 2770 .", &with_fs_group, "new", "1001:4400"),
    ] {
        // ramfs has no ACLs.
        for disk in [Disk::new(script), Disk::mounted("mount -t ramfs ramfs volume", script)] {
            let message = disk.prepare(&app(security.clone(), sub_path(place.trim_matches('.'))));
            assert!(disk.can_write(first, place) && disk.can_write("2000:2000", place), "{script}: {message}");
        }
    }
    let disk = Disk::mounted("mount -t ramfs ramfs volume", "touch theirs; chown 7:7 theirs; chmod 664 theirs");
    let message = disk.prepare(&app(with_fs_group, json!({})));
    assert!(message.starts_with("cannot") && message.contains("add 7 to the pod's supplementalGroups"), "{message}");
    assert_eq!(disk.rights("theirs"), "7:7 664");
}

#[test]
#[ignore = "needs root"]
fn as_root_the_group_that_kubelet_adds_for_a_pv_counts() {
    let mut disk = Disk::new("chgrp 4400 .; chmod 2770 .");
    disk.set_access_mode("ReadWriteMany");
    let pod = app(json!({"runAsUser": 1001, "runAsGroup": 1001}), json!({}));
    let message = disk.prepare(&pod);
    assert!(
        message.starts_with("cannot tell") && message.contains("add 4400 to the pod's supplementalGroups"),
        "{message}"
    );
    disk.groups = "0,4400";
    assert_eq!(disk.prepare(&pod), "\".\" stays 0:4400 2770; checked 1 entries, changed 0");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_working_directory_is_writable_and_a_read_only_sub_path_readable() {
    let disk = Disk::new("");
    let mut pod = app(user(1001), json!({"mountPath": "/data"}));
    pod["spec"]["containers"][0]["workingDir"] = "/data/src/shop".into();
    disk.prepare(&pod);
    assert!(disk.can_write("1001:0", "src/shop") && disk.can_write("1001:0", "src"));

    for (security, reader) in [(user(1001), "9:9"), (both(1001, 5), "9:9:5")] {
        let disk = Disk::new("chmod 700 .");
        let web = container("web", user(9), json!({"subPath": "public", "readOnly": true}));
        disk.prepare(&with_containers(app(security, json!({})), &[], &[container("app", json!({}), json!({})), web]));
        disk.act("1001:0", "public", "umask 022; echo hello >index.html").unwrap();
        assert_eq!(disk.act(reader, "public", "cat *").unwrap(), "hello\n");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_a_label_takes_what_the_pod_mounts_and_nothing_from_third_users_of_a_share() {
    let tree =
        "mkdir mine other; touch mine/roots mine/old mine/third other/file; chown 7 mine mine/old; chown 8 mine/third";
    let owners = |disk: &Disk| disk.as_root("stat -c %u . mine mine/roots mine/old mine/third other/file | xargs");
    let pod = labelled(&app(user(1001), sub_path("mine")), "1001");
    for (mode, recursive, expected, is_silent) in [
        ("ReadWriteOnce", None, "0 1001 1001 1001 1001 0", true),
        ("ReadWriteMany", None, "0 1001 1001 1001 8 0", false),
        ("ReadWriteMany", Some("Always"), "0 1001 1001 1001 1001 0", true),
        ("ReadWriteOnce", Some("Never"), "0 1001 0 7 8 0", true),
    ] {
        let mut disk = Disk::new(&format!("umask 022; {tree}"));
        disk.set_access_mode(mode);
        disk.ownership = json!({"recursive": recursive});
        let message = disk.prepare(&pod);
        assert_eq!(owners(&disk), expected, "{mode} {recursive:?}");
        assert_eq!(message.contains("set recursive: Always"), !is_silent, "{message}");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_a_label_for_one_container_leaves_the_data_of_the_other() {
    let disk = Disk::new("mkdir -m 700 a b; touch a/file b/file; chown -R 1000 a; chown -R 999 b");
    let containers = [container("a", user(1000), sub_path("a")), container("b", user(2000), sub_path("b"))];
    let pod = with_containers(app(json!({"fsGroup": 5}), json!({})), &[], &containers);
    assert!(disk.prepare(&pod).contains("volume.storage.kubesphere.io/uid=2000`"));
    assert!(!disk.prepare(&labelled(&pod, "2000")).starts_with("cannot"));
    assert!(disk.can_write("1000:5", "a") && disk.can_write("2000:5", "b"));
}

#[test]
#[ignore = "needs root"]
fn as_root_a_program_keeps_its_capabilities_and_its_set_id_bits() {
    let mut disk = Disk::new("touch ping script sudo wall; chmod 755 ping script; chmod 4755 sudo; chmod 2755 wall");
    // Version 2 of the attribute, with CAP_NET_RAW permitted.
    let capabilities = [0x0200_0000_u32, 1 << 13, 0, 0, 0].map(u32::to_le_bytes).concat();
    let flags = rustix::fs::XattrFlags::empty();
    rustix::fs::setxattr(disk.top().join("ping"), "security.capability", &capabilities, flags).unwrap();
    for recursive in [None, Some("Always")] {
        disk.ownership = json!({"recursive": recursive});
        assert!(!disk.prepare(&app(both(1001, 5), json!({}))).starts_with("cannot"));
        assert_eq!(disk.rights("ping script sudo wall"), "0:0 755, 0:5 775, 0:0 4755, 0:0 2755");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_a_dry_run_changes_nothing_and_says_what_a_real_one_does() {
    let mut disk = Disk::new("umask 022; mkdir old; touch old/a old/b");
    let mut pod = app(both(1001, 5), sub_path("old"));
    pod["spec"]["containers"][0]["volumeMounts"] =
        ["old", "new"].map(|path| json!({"name": "data", "subPath": path})).into();
    disk.ownership = json!({"dryRun": true, "onError": "Fail"});
    let before = disk.rights("$(find)");
    assert_eq!(
        disk.prepare(&pod),
        "dry run, nothing was changed: \"new\" is missing, would be 1001:5 2775; \"old\" is 0:0 0755, would be 0:5 2775; \
          checked 4 entries, would change 4"
    );
    assert_eq!(disk.rights("$(find)"), before);
    disk.ownership = json!({});
    assert_eq!(
        disk.prepare(&pod),
        "\"new\" was missing, is 1001:5 2775; \"old\" was 0:0 0755, is 0:5 2775; checked 4 entries, changed 4"
    );

    let many: Vec<_> = (0..256).map(|number| json!({"name": "data", "subPath": format!("{number:\"<100}")})).collect();
    pod["spec"]["containers"][0]["volumeMounts"] = many.into();
    let message = disk.prepare(&pod);
    assert!(message.len() < 4096 && message.ends_with("more places; checked 256 entries, changed 256"), "{message}");
}

/// With `hostUsers: false`, the pod has 65536 ids, and an id-mapped mount shows it the same numbers as are on the disk.
#[test]
#[ignore = "needs root"]
fn as_root_it_works_in_a_user_namespace_and_names_the_ids_that_it_lacks() {
    let in_user_namespace = r#"mkfifo ../ready ../mapped
        unshare --user sh -c 'echo >../ready; read _ <../mapped; exec "$@"' sh "$@" & read _ <../ready
        for map in uid_map gid_map; do echo 0 0 65536 >/proc/$!/$map; done; echo >../mapped; wait $!"#;
    let run = |disk: &Disk| {
        let mut command = Command::new("sh");
        command.args(["-ec", in_user_namespace, "sh"]).arg(tools::binary(WEBHOOK)).current_dir(disk.top());
        tools::output(command.args(["fix", "--place=1001=.", "--fs-group=5", "--exclusive", "."]), "")
    };
    let disk = Disk::new("umask 022; touch file");
    run(&disk).unwrap();
    assert_eq!(disk.rights(". file"), "0:5 2775, 0:5 664");
    let refusal = run(&Disk::new("chown 100000:100000 .")).unwrap_err();
    assert!(refusal.contains("With hostUsers: false, no owner or group above 65535"), "{refusal}");
}
