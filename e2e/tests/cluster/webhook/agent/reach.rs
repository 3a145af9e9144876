//! The agent changes a volume only if it is sure which one it is, and that it may.

use e2e::objects::CONFIGURATION;

use super::*;

/// Plays kubelet, which mounts a CSI volume for the pod under this name. Returns the place.
fn mount_csi(node: &Node, kubelet_root: &str, pod: &Value, name: &str) -> String {
    let top = format!("{kubelet_root}/pods/{}/volumes/kubernetes.io~csi/{name}/mount", text(&pod["metadata"]["uid"]));
    node.shell(&top, "mount -t tmpfs -o mode=755 disk .");
    top
}

fn with_csi_volume() -> Node {
    let node = Node::start(json!({"onError": "Fail"}), "1m");
    let csi = json!({"driver": "disk.example.com", "volumeHandle": "1"});
    node.bind(&claim("default/disk", "local-path"), json!({"spec": {"csi": csi}}));
    node
}

#[test]
#[ignore = "needs root"]
fn as_root_an_inline_volume_with_the_name_of_the_pv_is_not_changed_in_its_place() {
    let node = with_csi_volume();
    let run = |number, source: Value| {
        let mut pod = renamed(app("disk"), number);
        pod["spec"]["volumes"].as_array_mut().unwrap().push(source.with(json!({"name": "default-disk"})));
        let pod = node.create(pod);
        let top = mount_csi(&node, "/var/lib/kubelet", &pod, "default-disk");
        (node.start_waiter(&pod, 0).end(), node.rights(&top, "."))
    };
    let (said, rights) = run(1, json!({"csi": {"driver": "inline.example.com"}}));
    assert_holds(said, "rename the inline volume");
    assert_eq!(rights, "0:0 755");
    // kubelet keeps a ConfigMap elsewhere, so the mount is the PV's.
    assert_eq!(run(2, json!({"configMap": {"name": "settings"}})).1, "1001:1001 2775");
}

#[test]
#[ignore = "needs root"]
fn as_root_where_kubelet_lives_elsewhere_the_advice_is_the_flag_and_it_works() {
    let mut node = with_csi_volume();
    let pod = node.create(app("disk"));
    node.shell("/var/lib/k0s/kubelet/pods", "mount --bind . .");
    let top = mount_csi(&node, "/var/lib/k0s/kubelet", &pod, "default-disk");
    let said = node.start_waiter(&pod, 0).end().unwrap_err();
    assert!(said.contains("--kubelet-root") && !said.contains("component"), "{said}");

    node.agent = launch(&node.cluster, &node.token.kubeconfig, &["--kubelet-root=/var/lib/k0s/kubelet"]);
    node.report(&pod, json!({"state": {"running": {}}, "restartCount": 1}));
    node.cluster.wait(POD, &key(&pod), "be answered", |pod| annotation(pod).contains("Succeeded"));
    assert_eq!(node.rights(&top, "."), "1001:1001 2775");
}

#[test]
#[ignore = "needs root"]
fn as_root_nothing_is_served_until_the_webhooks_configuration_can_be_read() {
    let node = Node::start(json!({"onError": "Fail"}), "1m");
    let admitted = node.cluster.dry_run(&app("probe")).unwrap()["spec"].take();
    let configuration = node.cluster.get(CONFIGURATION, WEBHOOK);
    node.cluster.delete(CONFIGURATION, WEBHOOK);
    let said = node.run(object(POD, "default/first", admitted.clone()));
    assert_holds(said, "the MutatingWebhookConfiguration volume-init-webhook is missing or unreadable");
    assert_eq!(node.rights("/volumes/probe", "."), "0:0 755");

    node.cluster.create(&configuration.with(json!({"metadata": {"resourceVersion": null}})));
    node.run(object(POD, "default/second", admitted)).unwrap();
    assert_eq!(node.rights("/volumes/probe", "."), "1001:1001 2775");
}
