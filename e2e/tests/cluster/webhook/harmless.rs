//! Set-ups that work without pvkit work with `ownership: {}` too, and show nobody more than before. Where a real
//! program is the judge, it is asked.

use e2e::{cluster::certificate, objects::With};
use serde_json::{Value, json};

use super::disk::{Disk, INITDB, app, both, container, sub_path, user, with_containers};

/// A pod of this user without `fsGroup`, and one with it.
fn pods(uid: u32) -> [Value; 2] {
    [user(uid), both(uid, uid)].map(|security| app(security, json!({})))
}

#[test]
#[ignore = "needs root"]
fn as_root_a_hand_written_pv_with_a_provisioners_class_keeps_the_nodes_files() {
    for pod in pods(1000) {
        let mut disk = Disk::new("umask 022; mkdir bin; touch bin/cron.sh key; chmod 600 key");
        disk.claim["spec"]["volumeName"] = "by-hand".into();
        disk.prepare(&pod);
        assert_eq!(disk.rights("bin bin/cron.sh key"), "0:0 755, 0:0 644, 0:0 600", "rule 4");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_an_application_that_runs_as_root_keeps_its_files_and_its_secrets_from_a_second_pod() {
    for second in pods(65534) {
        // Like Redis with `drop: [ALL]`.
        let disk = Disk::new("chmod 777 .");
        disk.act("0:0", ".", "umask 022; mkdir aof; touch aof/1 dump.rdb; umask 077; echo secret >key").unwrap();
        let message = disk.prepare(&second);
        disk.act("0:0", ".", "echo | tee -a aof/1 aof/2 dump.rdb key").expect("rule 2");
        assert!(disk.act("65534:65534", ".", "cat key").unwrap_err().contains("Permission denied"), "rule 3");
        assert!(message.starts_with("cannot tell whether"), "rule 5: {message}");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_snapshots_and_layers_keep_their_owners() {
    let tree =
        "umask 022; mkdir -p daily/etc daily/home; touch daily/etc/passwd daily/home/notes; chown -R 7:7 daily/home";
    for (job, fields) in pods(1000).into_iter().zip(["%u:%g %a", "%u"]) {
        let disk = Disk::new(tree);
        let list = || disk.as_root(&format!("find . | sort | xargs stat -c '%n {fields}'"));
        let before = list();
        disk.prepare(&job);
        assert_eq!(list(), before, "rules 2 and 3");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_a_root_init_container_pulls_what_it_has_cloned() {
    let origin =
        "git init -q ../origin; git -C ../origin -c user.name=a -c user.email=a@example.com commit -qm a --allow-empty";
    let sync = |disk: &Disk, place: &str| {
        let origin = disk.top().with_file_name("origin");
        disk.as_root(&format!(
            "if test -d {place}/.git; then git -C {place} pull; else git clone {} {place}; fi",
            origin.display()
        ))
    };
    for (mode, security) in [("777", user(101)), ("777", both(101, 101)), ("755", both(101, 101))] {
        for (place, mount) in [(".", json!({})), ("site", json!({})), ("site", sub_path("site"))] {
            let disk = Disk::new(&format!("chmod {mode} .; {origin}"));
            let containers = [container("clone", user(0), json!({})), container("web", json!({}), mount)];
            let pod = with_containers(app(security.clone(), json!({})), &containers[..1], &containers[1..]);
            for _ in 0..2 {
                disk.prepare(&pod);
                sync(&disk, place);
            }
            assert!(sync(&disk, place).contains("up to date"), "rules 1 and 2");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_postgresql_takes_the_key_that_root_keeps_for_its_group() {
    let [_, certificate, key] = certificate("localhost");
    let disk = Disk::new(&format!(
        "mkdir data; chown 999:999 data; echo '{certificate}' >tls.crt; echo '{key}' >tls.key; chmod 644 tls.crt; \
         chown 0:999 tls.key; chmod 640 tls.key"
    ));
    disk.act("999:999", "data", INITDB).unwrap();
    for pod in pods(999) {
        disk.prepare(&pod);
    }
    let settings = "-F -c listen_addresses= -k $PWD -c ssl=on -c ssl_cert_file=../tls.crt -c ssl_key_file=../tls.key";
    let start =
        format!(r#""$PG/pg_ctl" -D . -l log -o "{settings}" start || cat log; "$PG/pg_ctl" -D . -m immediate stop"#);
    assert!(disk.act("999:999", "data", &start).unwrap().contains("server started"), "rule 3");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_web_server_cannot_rewrite_the_code_that_root_installed() {
    let disk = Disk::new("umask 022; touch index.php");
    disk.prepare(&app(user(33), json!({})));
    assert!(disk.act("33:33", ".", "echo >>index.php").is_err() && !disk.can_write("33:33", "."), "rules 2 and 3");
}

#[test]
#[ignore = "needs root"]
fn as_root_sshd_lets_a_user_in_whose_home_is_not_the_groups() {
    let disk = Disk::new("mkdir -m 755 home; chown 1000:1000 home");
    let keys = r#"mkdir -m 700 .ssh; for key in id host; do "$SSH/ssh-keygen" -q -t ed25519 -N '' -f .ssh/$key; done
        cp .ssh/id.pub .ssh/authorized_keys"#;
    disk.act("1000:1000", "home", keys).unwrap();
    // sshd speaks on its standard input, and opens no port.
    let login = r#""$SSH/ssh" -F none -i .ssh/id -o BatchMode=yes -o StrictHostKeyChecking=no \
        -o "ProxyCommand=$SSH/sshd -i -e -f /dev/null -h $PWD/.ssh/host" postgres@localhost echo welcome"#;
    for security in [json!({"fsGroup": 5}), json!({"fsGroup": 5}).with(user(0))] {
        disk.prepare(&app(security, json!({})));
        assert_eq!(disk.act("1000:1000", "home", login).as_deref(), Ok("welcome\n"), "rule 3");
    }
    // What kubelet would have done.
    disk.as_root("chgrp 5 home; chmod g+w home");
    assert!(disk.act("1000:1000", "home", login).unwrap_err().contains("Permission denied"));
}
