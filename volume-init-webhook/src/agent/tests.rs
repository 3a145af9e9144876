//! The agent's decisions, without a cluster.

use std::{fs, os::unix::fs::symlink, path::Path};

use common::cluster::object::from_value;
use e2e::objects::With;
use serde_json::{Value, json};

use super::{
    pending::{self, Pending},
    reach::{self, Location, Mount},
};
use crate::model::{binding::BoundVolume, pod::Pod};

fn waiter(volume: &str) -> Value {
    json!({"name": format!("ownership-vol-{volume}"), "args": ["wait", format!("--volume={volume}"), "--timeout=3s"]})
}

/// Its volumes `a` and `again` are one PVC, and `b` is another. `status` is that of the waiter for `a`.
fn pod(init_containers: &Value, status: Value, annotation: &Value) -> Value {
    let volumes = [("a", "one"), ("b", "two"), ("again", "one")]
        .map(|(name, claim)| json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}));
    let annotations = json!({"pvkit.dev/volume-init-status": annotation.to_string()});
    json!({
        "metadata": {"namespace": "n", "name": "p", "uid": "1", "annotations": annotations},
        "spec": {"initContainers": init_containers, "volumes": volumes},
        "status": {"initContainerStatuses": [status.with(json!({"name": "ownership-vol-a"}))]},
    })
}

fn answered(uid: &str, state: &str, restart_count: u32) -> Value {
    json!({"podUID": uid, "volumes": {"a": {"state": state, "message": "", "restartCount": restart_count}}})
}

#[test]
fn a_pods_request_is_that_of_its_first_waiter_without_an_answer() {
    let (one, two) = (json!([waiter("a")]), json!([waiter("a"), waiter("b")]));
    let after_restore = json!([{"name": "restore-wait"}, waiter("a")]);
    let fixer = json!([{"name": "ownership-vol-a", "args": ["fix", "--volume=a"]}]);
    let failure = json!({"terminated": {"exitCode": 1}});
    let (new, running) = (json!({"state": {"waiting": {}}}), json!({"state": {"running": {}}}));
    let (ended, failed) = (json!({"state": {"terminated": {"exitCode": 0}}}), json!({"state": failure}));
    let backing_off = json!({"state": {"waiting": {}}, "lastState": failure, "restartCount": 1});
    let restarted = json!({"state": {"running": {}}, "lastState": failure, "restartCount": 2});
    let none = Value::Null;
    for (containers, status, annotation, expected) in [
        (&one, &new, &none, "a 0 early"),
        (&one, &running, &none, "a 0 early started"),
        (&one, &ended, &none, ""),
        (&fixer, &running, &none, ""),
        (&after_restore, &new, &none, "a 0"),
        (&after_restore, &running, &none, "a 0 started"),
        // An agent that died in a walk, and a pod that was cloned.
        (&one, &running, &answered("1", "Working", 0), "a 0 early started"),
        (&one, &running, &answered("2", "Succeeded", 0), "a 0 early started"),
        (&one, &running, &json!({"podUID": "1", "volumes": 7}), "a 0 early started"),
        // A success holds for every later run, as after a reboot. A failure holds for one.
        (&one, &restarted, &answered("1", "Succeeded", 0), ""),
        (&one, &running, &answered("1", "Failed", 0), ""),
        (&one, &failed, &answered("1", "Failed", 0), "a 1 old-failure"),
        (&one, &backing_off, &none, "a 2"),
        (&one, &restarted, &answered("1", "Failed", 1), "a 2 started old-failure"),
        (&two, &new, &answered("1", "Succeeded", 0), "b 0 early"),
        (&two, &running, &answered("1", "Succeeded", 0), "b 0 early started"),
    ] {
        let pod = pod(containers, status.clone(), annotation);
        let shown =
            from_value(&pod, Pending::trim).unwrap().map(|Pending { request, has_started, has_old_failure }| {
                let marks =
                    [(request.may_start_early, " early"), (has_started, " started"), (has_old_failure, " old-failure")];
                let marks: String = marks.into_iter().filter_map(|(is_so, word)| is_so.then_some(word)).collect();
                format!("{} {}{marks}", request.volume, request.restart_count)
            });
        assert_eq!(shown.unwrap_or_default(), expected, "{pod}");
    }
}

#[test]
fn the_names_of_one_pvc_are_answered_together_unless_another_container_comes_between() {
    for (containers, expected) in [
        (json!([waiter("a"), waiter("b"), waiter("again")]), "a again"),
        (json!([waiter("a"), {"name": "seed"}, waiter("again")]), "a"),
    ] {
        let pod = pod(&containers, json!({}), &Value::Null);
        let found = from_value(&pod, |object| pending::unanswered(object, &Pod::read(object)?)).unwrap();
        assert_eq!(found.iter().map(|pending| &*pending.request.volume).collect::<Vec<_>>().join(" "), expected);
    }
}

fn volume(spec: &Value) -> BoundVolume {
    from_value(&json!({"spec": spec}), BoundVolume::read).unwrap()
}

fn on(node: &str, path: &str) -> Value {
    let host = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    json!({"hostPath": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}}})
}

#[test]
fn a_volume_is_found_where_kubelet_has_mounted_it_or_else_at_its_own_path() {
    let mounts = r"1 0 0:1 / / rw - overlay overlay rw
2 1 8:1 /opt /host/opt rw master:1 - ext4 /dev/sda1 rw
3 2 0:7 / /host/opt/my\040nas rw - nfs4 nas:/exports rw
4 1 8:1 /k /host/k/pods rw - ext4 /dev/sda1 rw
5 4 8:2 / /host/k/pods/1/volumes/kubernetes.io~local-volume/device rw - ext4 /dev/sdb rw
6 4 8:3 / /host/k/pods/1/volumes/kubernetes.io~csi/migrated/mount rw - ext4 /dev/sdc rw
7 4 0:8 / /host/k/pods/1/volumes/kubernetes.io~nfs/share rw - nfs4 nas:/exports/a rw
8 4 0:9 / /host/k/pods/1/volumes/kubernetes.io~csi/smb/mount rw - cifs //files/a rw
9 4 0:8 / /host/k/pods/2/volumes/kubernetes.io~nfs/neighbours rw - nfs4 nas:/exports/b rw
10 4 0:10 / /host/k/pods/1/volumes/kubernetes.io~secret/share rw - tmpfs tmpfs rw
11 4 0:11 / /host/k/pods/1/volumes/kubernetes.io~empty-dir/migrated rw - tmpfs tmpfs rw
12 4 0:12 / /host/k/pods/1/volumes/kubernetes.io~csi/device/mount rw - tmpfs tmpfs rw";
    let nfs = json!({"nfs": {"server": "nas", "path": "/exports"}});
    // The mounts 10 to 12 are inline volumes of the pod that have the name of a PV.
    for (name, spec, expected) in [
        ("share", json!({"hostPath": {"path": "/opt/a"}}), "/opt/a on 8:1"),
        ("pv", json!({"hostPath": {"path": "/opt//a/"}}), "/opt/a on 8:1"),
        ("pv", json!({"hostPath": {"path": "/opt/my nas/a"}}), "/opt/my nas/a on the network's nas"),
        ("pv", json!({"local": {"path": "/opt/a"}}), "/opt/a on 8:1"),
        (
            "device",
            json!({"local": {"path": "/dev/sdb"}}),
            "/k/pods/1/volumes/kubernetes.io~local-volume/device on 8:2",
        ),
        (
            "migrated",
            json!({"awsElasticBlockStore": {}}),
            "/k/pods/1/volumes/kubernetes.io~csi/migrated/mount on the network's 8:3",
        ),
        ("share", nfs.clone(), "/k/pods/1/volumes/kubernetes.io~nfs/share on the network's nas"),
        ("smb", json!({"csi": {}}), "/k/pods/1/volumes/kubernetes.io~csi/smb/mount on the network's files"),
        ("neighbours", nfs, "--kubelet-root"),
        ("pv", json!({"local": {"path": "/dev/sdb"}}), "--kubelet-root"),
        ("pv", json!({"hostPath": {"path": "/optional"}}), "is not mounted in the node agent"),
        ("pv", json!({"hostPath": {"path": "/"}}), "is not mounted in the node agent"),
    ] {
        let found = reach::locate(
            mounts.lines().filter_map(Mount::parse),
            Path::new("/host"),
            "/k/pods/1",
            (name, &volume(&spec)),
        );
        match found {
            Ok(Location { path, server, is_on_network, .. }) => {
                assert_eq!(
                    format!("{path} on {}{server}", if is_on_network { "the network's " } else { "" }),
                    expected
                );
            }
            Err(why) => assert!(why.contains(expected), "{spec}: {why}"),
        }
    }
}

#[test]
fn the_component_for_kubelet_is_advised_only_where_it_is_missing_and_would_help() {
    let nfs = volume(&json!({"nfs": {"server": "nas", "path": "/exports"}}));
    for (mounted, kubelet_root, expected) in [
        ("/opt", "/var/lib/kubelet", "add the component node-agent-kubelet"),
        ("/var/lib/kubelet/pods", "/var/lib/kubelet", "--kubelet-root"),
        ("/var/lib/kubelet/pods", "/var/lib/k0s/kubelet", "mount the directory pods"),
    ] {
        let mount = Mount::parse(&format!("2 1 8:1 / /host{mounted} rw - ext4 /dev/sda1 rw"));
        let found =
            reach::locate(mount.into_iter(), Path::new("/host"), &format!("{kubelet_root}/pods/1"), ("pv", &nfs));
        assert!(found.as_ref().is_err_and(|why| why.contains(expected)), "{mounted}, {kubelet_root}: {found:?}");
    }
}

#[test]
fn only_a_host_path_that_is_plainly_on_this_node_is_prepared_before_kubelet_has_accepted_it() {
    let specs =
        [on("here", "/a"), json!({"hostPath": {"path": "/a"}}), on("there", "/a"), json!({"local": {"path": "/a"}})];
    assert_eq!(specs.map(|spec| volume(&spec).is_plainly_on("here")), [true, true, false, false]);
}

#[test]
fn a_pv_lies_inside_another_only_on_the_same_node_or_server() {
    let nfs = |server, path| json!({"nfs": {"server": server, "path": path}});
    let csi = json!({"csi": {"volumeAttributes": {"server": "nas", "share": "/a", "subdir": "b"}}});
    for (outer, inner, expected) in [
        (on("here", "/a"), on("here", "/a/b/c/"), Some("b/c")),
        (on("here", "/a"), json!({"local": {"path": "/a/b"}}), Some("b")),
        (on("here", "/a"), on("there", "/a/b"), None),
        (on("here", "/a"), on("here", "/ab"), None),
        (on("here", "/a"), on("here", "/a/"), None),
        (on("here", "/a"), nfs("here", "/a/b"), None),
        (nfs("NAS", "/"), nfs("nas", "/a"), Some("a")),
        (nfs("nas", "/a"), nfs("other", "/a/b"), None),
        (nfs("nas", "/a"), csi, Some("b")),
    ] {
        let [from, to] = [&outer, &inner].map(|spec| volume(spec).source().unwrap());
        assert_eq!(from.path_to(&to), expected.map(Path::new), "{inner} in {outer}");
    }
}

/// `/dev` stands for `/host`, since `/dev/shm` is a mount that anybody may write.
#[test]
fn only_real_directories_are_opened() {
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    fs::create_dir(directory.path().join("volume")).unwrap();
    symlink("volume", directory.path().join("link")).unwrap();
    let inside = |rest| format!("/{}/{rest}", directory.path().strip_prefix("/dev").unwrap().display());
    for (path, is_mount_point, refusal) in [
        (inside("volume/"), false, ""),
        ("/shm".into(), true, ""),
        (inside("volume"), true, "no longer mounted"),
        (inside("link"), false, "a symlink"),
        (inside("link/."), false, "a symlink"),
        ("/null".into(), false, "a device"),
        (inside("volume/../volume"), false, "\"..\""),
        (inside("missing"), false, "No such file"),
    ] {
        let result =
            reach::open(Path::new("/dev"), &Location { path: path.clone(), is_mount_point, ..Location::default() });
        let said = result.err().unwrap_or_default();
        assert!(said.contains(refusal) && said.is_empty() == refusal.is_empty(), "{path}: {said}");
    }
}
