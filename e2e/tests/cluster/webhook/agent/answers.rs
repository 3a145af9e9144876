//! The agent's word reaches the pod, whatever it is.

use e2e::objects::Kind;
use rustix::{
    fs::{FlockOperation, fcntl_lock},
    process::Signal,
};

use super::{super::disk::Disk, *};

fn fail() -> Value {
    json!({"onError": "Fail"})
}

#[test]
#[ignore = "needs root"]
fn as_root_the_pod_hears_what_the_root_container_would_say_whatever_its_top_directory_allows() {
    let node = Node::start(fail(), "1m");
    node.volume("default/closed", "chmod 700 .");
    let mut pod = app("closed");
    pod["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = "app".into();
    let said = node.run(pod.clone()).unwrap();
    let in_container = Disk::new("chmod 700 .");
    pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] = "data".into();
    assert_eq!(said, in_container.prepare(&pod));
    assert_eq!(node.rights("/volumes/closed", ". app"), in_container.rights(". app"));
    assert!(node.rights("/volumes/closed", "app").starts_with("1001:1001"));

    node.set_rule(json!({"recursive": "Always", "onError": "Fail"}));
    node.volume("default/locked", "seq 1000 | xargs touch");
    let neighbour = fs::File::open(node.path("/volumes/locked")).unwrap();
    fcntl_lock(&neighbour, FlockOperation::LockShared).unwrap();
    node.run(app("locked")).unwrap();
    assert_eq!(node.shell("/volumes/locked", "find . ! -group 1001"), "");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_refusal_holds_the_pod_with_its_reason_and_the_next_run_tries_again() {
    let node = Node::start(fail(), "1h");
    node.shell("/elsewhere/far", "");
    node.bind(&claim("default/far", "local-path"), json!({"spec": {"hostPath": {"path": "/elsewhere/far"}}}));
    let far = node.create(app("far"));
    assert_holds(node.start_waiter(&far, 0).end(), "\"/elsewhere/far\" is not mounted in the node agent");
    assert!(text(&node.cluster.event(&far, "VolumeOutOfReach")["message"]).contains("/elsewhere/far"));

    node.report(&far, json!({"state": {"terminated": {"exitCode": 1}}}));
    node.cluster.wait(POD, "default/far", "lose the old failure", |pod| !annotation(pod).contains("Failed"));
    node.shell("/elsewhere", "mount --bind . .");
    node.start_waiter(&far, 1).end().unwrap();
    assert_eq!(node.rights("/elsewhere/far", "."), "1001:1001 2775");
    node.agent.wait_for_outcome("VolumePrepared");
    let status = node.cluster.get(POD, "default/far")["metadata"]["annotations"]["pvkit.dev/volume-init-status"].take();
    assert!(text(&status).contains("Succeeded"), "{status}");

    node.volume("default/configured", "");
    let mut configured = app("configured");
    let container = &mut configured["spec"]["containers"][0];
    container["env"] = json!([
        {"name": "SHARD", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "shard"}}},
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    ]);
    container["volumeMounts"] = json!([
        {"name": "data", "mountPath": "/data"},
        {"name": "data", "mountPath": "/shard", "subPathExpr": "$(SHARD)"},
        {"name": "data", "mountPath": "/own", "subPathExpr": "$(POD)"},
    ]);
    let configured = node.create(configured);
    assert!(super::super::skipped(&configured).contains("the node agent cannot read \"SHARD\""), "{configured}");
    assert_holds(node.start_waiter(&configured, 0).end(), "the node agent cannot read \"SHARD\"");
    assert_eq!(node.rights("/volumes/configured", ". configured"), "1001:1001 2775, 1001:1001 2775");

    // The agent learns of the pod only once it is bound to the node.
    node.volume("default/orphan", "");
    let orphan = node.cluster.create(&app("orphan").with(json!({"spec": {"schedulerName": "the-test"}})));
    node.cluster.delete(INITIALIZER, "local-path-ownership");
    let binding = json!({"metadata": {"name": "orphan"}, "target": {"name": "node"}});
    node.cluster.call("POST", &format!("{}/binding", POD.path("default/orphan")), &binding).unwrap();
    assert_holds(node.start_waiter(&orphan, 0).end(), "no ownership rule applies");
    assert_eq!(node.cluster.event(&orphan, "VolumeNotPrepared")["type"], "Warning");
    assert_eq!(node.rights("/volumes/orphan", "."), "0:0 755");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_right_that_the_agent_lacks_is_named_to_the_pod_unless_it_returns_before_the_waiter_runs() {
    const ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles");
    let mut node = Node::start(fail(), "1h");
    let all = node.cluster.get(ROLE, "volume-init-agent")["rules"].take();
    let fewer = all.as_array().unwrap().iter().filter(|rule| rule["resources"] != json!(["initializers"]));
    let may_list = |node: &Node| node.token.call("GET", &INITIALIZER.path(""), &Value::Null).is_ok();
    node.cluster.patch(ROLE, "volume-init-agent", &json!({"rules": fewer.collect::<Vec<_>>()}));
    until("the right to go", || may_list(&node), |may| !may);

    let later = node.create(renamed(app("probe"), 2));
    node.agent.wait_for_log("cannot start early");
    assert_holds(node.run(app("probe")), "cannot list resource \"initializers\"");
    node.cluster.patch(ROLE, "volume-init-agent", &json!({"rules": all}));
    until("the right to return", || may_list(&node), |may| *may);
    node.start_waiter(&later, 0).end().unwrap();
}

#[test]
#[ignore = "needs root"]
fn as_root_work_outlasts_the_time_out_but_an_agent_that_dies_is_noticed() {
    let mut node = Node::start(fail(), "4s");
    node.volume("default/quick", "");
    let server = node.hang("/volumes/nas", "nas");
    node.bind(&claim("default/slow", "local-path"), json!({"spec": {"hostPath": {"path": "/volumes/nas/slow"}}}));
    let (slow, quick) = (node.create(app("slow")), node.create(app("quick")));
    let first_answer = node.start_waiter(&quick, 0).end().unwrap();

    // Five heartbeats take longer than the time-out.
    let mut waiter = node.start_waiter(&slow, 0);
    assert_eq!(waiter.follow(5), None);
    node.agent.signal(Signal::KILL);
    assert_holds(waiter.end(), "the node agent began, and has been silent for 4s");

    // As after a reboot, or once pvkit is uninstalled.
    assert_eq!(node.start_waiter(&quick, 1).end(), Ok(first_answer));
    let original = node.cluster.get(POD, "default/quick");
    let copy = json!({"metadata": {"annotations": original["metadata"]["annotations"]}, "spec": original["spec"]});
    let copy = node.create(renamed(app("quick"), 2).with(copy));
    assert_eq!(copy["spec"], original["spec"]);
    assert_holds(node.start_waiter(&copy, 0).end(), "no node agent answered within 4s");

    drop(server);
    node.restart_agent();
    node.start_waiter(&copy, 1).end().unwrap();
    assert_holds(node.start_waiter(&slow, 0).end(), "cannot be opened");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_volume_is_found_where_kubelet_mounts_it_and_its_group_counts() {
    let node = Node::start(fail(), "1m");
    let host = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node"]});
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}});
    for (name, source, mount) in [
        ("device", json!({"local": {"path": "/dev/sdz"}, "nodeAffinity": affinity}), "local-volume/default-device"),
        ("migrated", json!({"awsElasticBlockStore": {"volumeID": "vol-1"}}), "csi/default-migrated/mount"),
    ] {
        node.bind(&claim(&format!("default/{name}"), "local-path"), json!({"spec": source}));
        let pod = node.create(app(name));
        let directory = format!("/var/lib/kubelet/pods/{}", text(&pod["metadata"]["uid"]));
        let top = format!("{directory}/volumes/kubernetes.io~{mount}");
        node.shell(&top, "mount -t tmpfs -o mode=755 disk .");
        // The pod's status says nothing yet.
        node.shell(&format!("{directory}/containers/ownership-vol-data"), "");
        node.cluster.wait(POD, &key(&pod), "be answered", |pod| annotation(pod).contains("Succeeded"));
        assert_eq!(node.rights(&top, "."), "1001:1001 2775");
    }

    node.shell("/volumes/team", "chown 0:4400 .; chmod 2770 .");
    let metadata = json!({"annotations": {"pv.beta.kubernetes.io/gid": "4400"}});
    let fields = json!({"metadata": metadata, "spec": {"hostPath": {"path": "/volumes/team"}}});
    node.bind(&claim("default/team", "local-path"), fields);
    let said = node.run(app("team")).unwrap();
    assert!(!said.contains("cannot"), "{said}");
    assert_eq!(node.rights("/volumes/team", "."), "0:4400 2770");
}
