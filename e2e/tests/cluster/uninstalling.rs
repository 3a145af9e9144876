//! No way of uninstalling that the manual gives leaves a PVC without the PV that a move has in hand.

use std::thread;

use e2e::{
    NFS,
    client::{key, text},
    cluster::Cluster,
    objects::{COPY, DEPLOYMENT, POD, VOLUME, export_move, nfs_claim},
    proxy::{Pause, Proxy},
    service::Running,
    until,
};
use serde_json::{Value, json};

const NAMESPACE: &str = "--namespace=nfs-provisioner-system";

/// Puts the Deployment's pod on a node, where it stays until the test, as kubelet, ends it.
fn schedule(cluster: &Cluster) -> String {
    let pod = until("the pod", || cluster.list(POD, "", ""), |pods| pods.len() == 1).remove(0);
    let binding = json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": "node"}});
    cluster.call("POST", &format!("{}/binding", POD.path(&key(&pod))), &binding).unwrap();
    key(&pod)
}

fn start_pod(cluster: &Cluster) -> (String, Running, Proxy) {
    cluster.wait_for_crds();
    // The scheduler leaves this node alone, as it lacks the label of the pod's nodeSelector.
    cluster.node("node", &json!({}));
    let proxy = Proxy::start(cluster, NFS);
    (schedule(cluster), cluster.launch(NFS, &proxy.kubeconfig, &["--api-timeout=10m"]).ready(), proxy)
}

/// Returns once the move has deleted the PV of `default/data`, and is about to create it again.
fn move_half_way<'a>(cluster: &Cluster, proxy: &'a Proxy) -> Pause<'a> {
    cluster.grant_any_export();
    cluster.create(&nfs_claim("default/data", &[("nfs-server", "old.test"), ("pv-name", "data")]));
    cluster.bound("default/data");
    let pause = proxy.pause_before("POST persistentvolumes");
    cluster.create(&export_move("move", ("old.test", "/"), ("new.test", "/")));
    pause.reached();
    assert_eq!(cluster.get(VOLUME, "data"), Value::Null);
    pause
}

fn wait_for_deletion(cluster: &Cluster, pod: &str) {
    cluster.wait(POD, pod, "be told to stop", |pod| pod["metadata"]["deletionTimestamp"].is_string());
}

fn end_pod(cluster: &Cluster, pod: &str, service: Running) {
    drop(service);
    cluster.call("DELETE", &POD.path(pod), &json!({"gracePeriodSeconds": 0})).unwrap();
}

fn wait_for_the_move(cluster: &Cluster) {
    assert_eq!(text(&cluster.bound("default/data")["spec"]["nfs"]["server"]), "new.test");
    cluster.wait(COPY, "data", "be gone", Value::is_null);
}

fn has_rights(cluster: &Cluster) -> bool {
    cluster.kubectl(&["get", "clusterrolebindings", "-o", "name"], "").unwrap().contains(NFS)
}

#[test]
fn helm_leaves_the_provisioner_its_rights_to_finish_the_pv() {
    for major in [3, 4] {
        let cluster = Cluster::start();
        let helm = |arguments: &[&str]| cluster.helm_version(major, &[arguments, &[NAMESPACE]].concat()).unwrap();
        helm(&["install", "pvkit", "manifests/chart", "--create-namespace", "--set=nfs-provisioner.enabled=true"]);
        let (pod, service, proxy) = start_pod(&cluster);
        let pause = move_half_way(&cluster, &proxy);
        helm(&["uninstall", "pvkit"]);
        wait_for_deletion(&cluster, &pod);
        drop(pause);
        wait_for_the_move(&cluster);
        end_pod(&cluster, &pod, service);
        if major == 4 {
            cluster.script("undeploy nfs-provisioner").unwrap();
            assert!(!has_rights(&cluster));
        }
    }
}

#[test]
fn undeploy_notices_a_pv_that_helm_left_half_moved_and_may_come_before_helm() {
    let cluster = Cluster::start();
    let helm = |arguments: &[&str]| cluster.helm(&[arguments, &[NAMESPACE]].concat()).unwrap();
    let install = ["install", "pvkit", "manifests/chart", "--create-namespace", "--set=nfs-provisioner.enabled=true"];
    helm(&install);
    let (pod, service, proxy) = start_pod(&cluster);
    let _never_answered = move_half_way(&cluster, &proxy);
    helm(&["uninstall", "pvkit"]);
    wait_for_deletion(&cluster, &pod);
    end_pod(&cluster, &pod, service);
    let refusal = cluster.script("undeploy all").unwrap_err();
    assert!(refusal.contains("in the middle of moving a PV. Install it again"), "{refusal}");

    helm(&install);
    let service = cluster.run(NFS, &[]);
    wait_for_the_move(&cluster);
    drop(service);
    cluster.script("undeploy all").unwrap();
    helm(&["uninstall", "pvkit"]);
    assert!(!has_rights(&cluster));
}

#[test]
fn undeploy_waits_for_the_pod_and_starts_it_again_if_it_has_not_finished_the_pv() {
    let cluster = Cluster::with(NFS, &[]);
    let undeploy_while = |pod: &str, meanwhile: Box<dyn FnOnce() + '_>| {
        thread::scope(|scope| {
            let script = scope.spawn(|| cluster.script("undeploy nfs-provisioner"));
            wait_for_deletion(&cluster, pod);
            meanwhile();
            script.join().unwrap()
        })
    };
    let (pod, service, proxy) = start_pod(&cluster);
    let _never_answered = move_half_way(&cluster, &proxy);
    let refusal = undeploy_while(&pod, Box::new(|| end_pod(&cluster, &pod, service))).unwrap_err();
    assert!(refusal.contains("in the middle of moving a PV"), "{refusal}");
    assert_eq!(cluster.get(DEPLOYMENT, "nfs-provisioner-system/nfs-provisioner")["spec"]["replicas"], 1);

    // The next pod finishes the PV only after it was told to stop.
    let pod = schedule(&cluster);
    let finish = || {
        let service = cluster.run(NFS, &[]);
        wait_for_the_move(&cluster);
        end_pod(&cluster, &pod, service);
    };
    undeploy_while(&pod, Box::new(finish)).unwrap();
    assert!(!has_rights(&cluster));
}
