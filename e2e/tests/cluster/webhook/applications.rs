//! Real applications' pods on real folders.

use e2e::objects::With;
use serde_json::json;

use super::{
    disk::{Disk, INITDB, POSTGRES, app, both, container, sub_path, user, with_containers},
    skipped,
};

#[test]
#[ignore = "needs root"]
fn as_root_postgresql_makes_its_data_directory_and_starts_on_it_again() {
    let (mut disk, pod) = (Disk::new("chmod 777 ."), app(both(999, 999), json!({})));
    let refusal = disk.act("999:999", ".", INITDB).unwrap_err();
    assert!(refusal.contains("could not change permissions"), "{refusal}");
    disk.prepare(&pod);
    disk.act("999:999", ".", INITDB).unwrap();

    let exporter = container("exporter", user(65534), json!({}));
    let with_exporter = with_containers(pod.clone(), &[], &[exporter, pod["spec"]["containers"][0].clone()]);
    for (pod, ownership) in [(&pod, json!({})), (&pod, json!({"recursive": "Always"})), (&with_exporter, json!({}))] {
        disk.ownership = ownership;
        assert!(disk.prepare(pod).contains("changed 0"));
        assert!(disk.act("999:999", ".", POSTGRES).unwrap().contains("42"));
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_each_pod_gets_its_own_sub_path_and_nothing_else() {
    let disk = Disk::new("mkdir conf; echo a >conf/app.ini; chmod 644 conf/app.ini; ln -s / escape");
    for uid in [1001, 1002] {
        disk.prepare(&app(user(uid), sub_path(&format!("home/u{uid}"))));
    }
    assert!(disk.can_write("1001:0", "home/u1001") && disk.can_write("1002:0", "home/u1002"));
    assert!(!disk.can_write("1002:0", "home/u1001") && !disk.can_write("1001:0", "home"));

    disk.prepare(&app(both(1001, 5), sub_path("conf/app.ini")));
    assert_eq!(disk.act("1001:0:5", "conf", "echo b >>app.ini; cat app.ini").unwrap(), "a\nb\n");

    let expanding = |field: &str, team: &str| {
        let mut pod = app(user(1003), json!({"subPathExpr": "$(NAME)"}));
        pod["spec"]["containers"][0]["env"] =
            json!([{"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": field}}}]);
        disk.prepare(&pod.with(json!({"metadata": {"annotations": {"team": team}}})))
    };
    expanding("metadata.name", "");
    assert!(disk.can_write("1003:0", "app-0"));
    assert!(expanding("metadata.annotations['team']", "../out").contains("leads out of the volume"));
    assert!(expanding("metadata.annotations['team']", "escape/tmp").contains("through a symlink"));
    disk.prepare(&app(user(1003), sub_path("$(NAME)")));
    assert_eq!(disk.as_root("LC_ALL=C ls .. ."), ".:\n$(NAME)\napp-0\nconf\nescape\nhome\n\n..:\nmessage\nvolume");
    assert_eq!(disk.rights(". conf home"), "0:0 755, 0:0 755, 0:0 755");
}

#[test]
#[ignore = "needs root"]
fn as_root_the_pods_of_charts_and_operators_can_write_their_places() {
    let top = |security| app(security, json!({}));
    let on_top = |name, security| container(name, security, json!({}));
    let argo = |wait| with_containers(top(json!({})), &[], &[on_top("wait", wait), on_top("main", user(1000))]);
    let prometheus = json!({"runAsUser": 1000, "runAsGroup": 2000, "fsGroup": 2000, "runAsNonRoot": true});
    let chown_only = json!({"runAsUser": 0, "capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}});
    let grafana = top(both(472, 472)).with(json!({"spec": {"initContainers": [on_top("chown-data", chown_only)]}}));
    let mut nextcloud = top(json!({"fsGroup": 33}));
    nextcloud["spec"]["containers"][0]["volumeMounts"] =
        ["root", "html", "data"].map(|path| json!({"name": "data", "subPath": path})).into();
    let gitea = with_containers(
        top(json!({"fsGroup": 1000})),
        &[on_top("init-directories", json!({})), on_top("configure", user(1000))],
        &[container("gitea", json!({}), sub_path("gitea"))],
    );
    let bitnami = json!({"runAsUser": 1001, "runAsGroup": 0, "runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}});
    let label = json!({"metadata": {"labels": {"volume.storage.kubesphere.io/uid": "7"}}});
    for (name, pod, writers, place) in [
        ("Argo", argo(json!({})), &["1000:0"][..], "."),
        ("Argo with a user for wait", argo(user(8737)), &["1000:0"], "."),
        ("Strimzi", top(json!({"fsGroup": 0})), &["1001:1001:0"], "."),
        ("Prometheus", app(prometheus, sub_path("prometheus-db")), &["1000:2000"], "prometheus-db"),
        ("Airflow", top(both(50000, 0)), &["50000:0"], "."),
        ("a uid label", top(user(1000)).with(label), &["7:7"], "."),
        ("Grafana", grafana, &["472:472", "0:0:472"], "."),
        ("Nextcloud", nextcloud, &["33:33"], "data"),
        ("Gitea", gitea, &["1000:1000"], "."),
        (
            "Bitnami",
            with_containers(top(json!({"fsGroup": 1001})), &[], &[on_top("db", bitnami)]),
            &["1001:0:1001"],
            ".",
        ),
        ("Vault", top(json!({"runAsUser": 100, "runAsGroup": 1000, "fsGroup": 1000})), &["100:1000"], "."),
    ] {
        let disk = Disk::new("");
        let message = disk.prepare(&pod);
        for writer in writers {
            assert!(disk.can_write(writer, place), "{name}, as {writer}: {message}");
        }
    }
    assert!(skipped(&Disk::new("").admit(&argo(user(8737)))).contains("set fsGroup"));
}

#[test]
#[ignore = "needs root"]
fn as_root_what_works_without_us_is_untouched() {
    let in_share = json!({"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000, "supplementalGroups": [5555]});
    for (script, security, message) in [
        ("chown 0:5555 .; chmod 2775 .", in_share, "changed 0"),
        ("chown 0:5555 .; chmod 2775 .", both(1000, 1000), "add 5555 to the pod's supplementalGroups"),
        ("touch key; chmod 600 key; chown -R 1000 .", both(1000, 1000), "changed 0"),
        ("mkdir library; chown -R 911:911 .", json!({"supplementalGroups": [44]}), "no container"),
        ("touch theirs; chown -R 2000 .", user(1000), "run as the user 2000"),
    ] {
        let mut disk = Disk::new(script);
        disk.set_access_mode("ReadWriteMany");
        disk.ownership = json!({"onError": "Fail"});
        let before = disk.rights("$(find)");
        let said = disk.prepare(&app(security, json!({})));
        assert!(said.contains(message) && disk.rights("$(find)") == before, "{script}: {said}");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_modes_are_set_without_a_user() {
    let mut disk = Disk::new("");
    disk.ownership = json!({"directoryMode": "0777"});
    disk.prepare(&app(json!({}), json!({})));
    assert_eq!(disk.rights("."), "0:0 777");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_group_that_an_acl_locks_out_gets_its_access_and_nobody_else_gains() {
    let mut disk = Disk::new("touch fresh looks-right masked; chgrp 1001 looks-right");
    for (path, mask) in [(".", 7), ("fresh", 6), ("looks-right", 6), ("masked", 4)] {
        disk.lock_group_out(path, mask);
    }
    // Otherwise it would be private.
    disk.as_root("chmod o+r masked");
    disk.ownership = json!({"recursive": "Always"});
    let pod = app(json!({"fsGroup": 1001}), json!({}));
    disk.prepare(&pod);
    disk.act("5:5:1001", ".", "echo | tee new fresh looks-right masked; rm new").unwrap();
    assert!(disk.prepare(&pod).ends_with("changed 0"));
    let as_named = |file: &str| disk.act("2000:2000", ".", &format!("echo >>{file}")).is_ok();
    assert_eq!((as_named("fresh"), as_named("masked")), (true, false));
}
