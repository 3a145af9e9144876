//! The agent gives a tenant nothing that the tenant could not take.

use e2e::objects::{CLAIM, NAMESPACE};

use super::*;

const OWNER: &str = "volume.storage.kubesphere.io/uid";

fn shared_volume(node: &Node, name: &str, script: &str) {
    let path = format!("/volumes/{name}");
    node.shell(&path, script);
    let claim =
        claim(&format!("default/{name}"), "local-path").with(json!({"spec": {"accessModes": ["ReadWriteMany"]}}));
    node.bind(&claim, json!({"spec": {"hostPath": {"path": path}}}));
}

/// As a provisioner makes and names a PV.
fn own_volume(node: &Node, name: &str, script: &str) {
    let (path, key) = (format!("/volumes/{name}"), format!("default/{name}"));
    node.shell(&path, script);
    let uid = node.cluster.create(&claim(&key, "local-path"))["metadata"]["uid"].take();
    let owner = json!({"namespace": "default", "name": name, "uid": uid});
    let spec = json!({"nfs": null, "hostPath": {"path": path}, "claimRef": owner});
    node.cluster.create(&nfs_volume(&format!("pvc-{}", text(&uid)), "local-path").with(json!({"spec": spec})));
    node.cluster.bound(&key);
}

#[test]
#[ignore = "needs root"]
fn as_root_an_owner_label_must_be_in_the_namespaces_range_on_openshift() {
    let node = Node::start(json!({"recursive": "Always", "onError": "Fail"}), "1m");
    node.cluster.annotate(NAMESPACE, "default", "openshift.io/sa.scc.uid-range", "1000/10");
    let labelled = |claim, uid: &str| app(claim).with(json!({"metadata": {"labels": {OWNER: uid}}}));
    let warning = || node.cluster.dry_run(&labelled("probe", "1010")).unwrap()["metadata"]["annotations"].to_string();
    until("the warning at admission", warning, |warning| warning.contains("outside the namespace's range"));

    shared_volume(&node, "outside", "");
    assert_holds(node.run(labelled("outside", "1010")), "is 1010, outside the namespace's range");
    node.cluster.label(CLAIM, "default/outside", &json!({OWNER: "1011"}));
    assert_holds(
        node.run(renamed(app("outside"), 2)),
        "the PVC's label volume.storage.kubesphere.io/uid is 1011, outside",
    );
    shared_volume(&node, "inside", "");
    node.run(labelled("inside", "1009")).unwrap();
    assert_eq!(node.rights("/volumes", "outside inside"), "0:0 755, 1009:1001 2775");

    shared_volume(&node, "neighbours", "touch secret; chown 2000:2000 secret; chmod 600 secret");
    assert_holds(node.run(labelled("neighbours", "1001")), "ownership.takePrivateData");
    assert_eq!(node.rights("/volumes/neighbours", "secret"), "2000:2000 600");
}

#[test]
#[ignore = "needs root"]
fn as_root_private_data_on_a_shared_volume_and_other_pvs_stay_as_they_are() {
    let node = Node::start(json!({"recursive": "Always", "onError": "Fail"}), "1m");
    let roots_key = "touch key; chmod 600 key";
    shared_volume(&node, "shared", roots_key);
    assert_holds(node.run(app("shared")), "ownership.takePrivateData");
    // The class is a provisioner's, but the PV was not made for this PVC.
    node.volume("default/posing", roots_key);
    assert_holds(node.run(app("posing")), "ownership.takePrivateData");
    own_volume(&node, "own", roots_key);
    node.run(app("own")).unwrap();
    assert_eq!(node.rights("/volumes", "shared/key posing/key"), "0:0 600, 0:0 600");
    assert!(node.rights("/volumes", "own/key").starts_with("1001:"));

    node.shell("/volumes/outer/a/inner", "touch theirs ../ours");
    node.bind(&claim("default/inner", "local-path"), json!({"spec": {"hostPath": {"path": "/volumes/outer/a/inner"}}}));
    node.volume("default/outer", "");
    assert_holds(node.run(app("outer")), "\"a/inner\", which belongs to another PV: add its name to ownership.exclude");
    let mut intruder = renamed(app("outer"), 2);
    intruder["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = "a/inner".into();
    assert_holds(node.run(intruder), "\"a/inner\", which belongs to another PV");
    assert_eq!(node.shell("/volumes/outer", "find . ! -group 1001"), "./a/inner\n./a/inner/theirs");

    node.set_rule(json!({"recursive": "Always", "onError": "Fail", "takePrivateData": true, "exclude": ["inner"]}));
    node.run(renamed(app("outer"), 3)).unwrap();
    node.run(renamed(app("shared"), 2)).unwrap();
    assert!(node.rights("/volumes", "shared/key").starts_with("1001:"));
}
