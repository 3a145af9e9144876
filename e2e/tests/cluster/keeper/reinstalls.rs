//! A StatefulSet without a selector, on reserved Retain disks, in a class that has spare ones.

use e2e::{
    KEEPER,
    client::{name, text},
    cluster::Cluster,
    local::{RESERVED_FOR, claim_ref, local_class, retained},
    objects::{CLAIM, Kind, NAMESPACE, POD, VOLUME, With, claim, object, pod},
    proxy::Proxy,
    tools, until,
};
use serde_json::{Value, json};

use super::{own_disk, shared};

const BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

/// Its namespace, node and StorageClass all have one name.
struct Database<'a> {
    cluster: &'a Cluster,
    name: &'static str,
    /// The disk of each replica.
    disks: [Value; 2],
}

impl<'a> Database<'a> {
    fn new(cluster: &'a Cluster, test: &'static str) -> Self {
        cluster.namespace(test, &json!({}));
        cluster.node(test, &json!({}));
        cluster.create(&local_class().with(json!({"metadata": {"name": test}})));
        let disks = ["0", "1"].map(|replica| cluster.provision(&retained(own_disk(test, replica))));
        let database = Self { cluster, name: test, disks };
        for (replica, disk) in database.disks.iter().enumerate() {
            cluster.provision(&database.spare(replica));
            cluster.annotate(VOLUME, name(disk), RESERVED_FOR, database.claim(replica));
        }
        database.wait_until_ready();
        database
    }

    fn spare(&self, replica: usize) -> Value {
        own_disk(self.name, &format!("spare{replica}"))
    }

    fn claim(&self, replica: usize) -> String {
        format!("{}/data-db-{replica}", self.name)
    }

    /// Returns the PV that each replica got.
    fn install(&self) -> [String; 2] {
        let labels = json!({"app": "db"});
        let template = json!({"metadata": {"labels": labels}, "spec": pod("db", "")["spec"].take().with(json!({"volumes": null}))});
        let spec = json!({
            "replicas": 2, "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels},
            "template": template, "volumeClaimTemplates": [claim("data", self.name)],
        });
        let set = object(Kind::new("apps/v1", "StatefulSet", "statefulsets"), &format!("{}/db", self.name), spec);
        self.cluster.kubectl(&["apply", "-f", "-"], &set.to_string()).unwrap();
        [0, 1].map(|replica| {
            let is_scheduled = |pod: &Value| pod["spec"]["nodeName"].is_string();
            self.cluster.wait(POD, &format!("{}/db-{replica}", self.name), "be scheduled", is_scheduled);
            name(&self.cluster.bound(&self.claim(replica))).to_owned()
        })
    }

    fn uninstall(&self) {
        // No kubelet confirms that a pod has ended.
        for words in ["statefulset db --cascade=orphan", "pods --all --force", "pvc --all"] {
            let words: Vec<_> = ["-n", self.name, "delete"].into_iter().chain(words.split(' ')).collect();
            self.cluster.kubectl(&words, "").unwrap();
        }
    }

    fn wait_until_ready(&self) {
        for (replica, disk) in self.disks.iter().enumerate() {
            self.cluster.wait_for_reservation(disk, &self.claim(replica));
            self.cluster.wait_for_phase(VOLUME, name(disk), "Available");
        }
        self.cluster.let_kubernetes_catch_up();
    }

    fn own_volumes(&self) -> [String; 2] {
        self.disks.each_ref().map(|disk| name(disk).to_owned())
    }
}

#[test]
fn a_reinstall_gets_its_disks_back_also_in_a_namespace_that_was_made_again() {
    let (cluster, database) = (shared(), Database::new(shared(), "reinstall"));
    for is_new_namespace in [false, false, true] {
        assert_eq!(database.install(), database.own_volumes());
        database.uninstall();
        if is_new_namespace {
            cluster.delete(NAMESPACE, "reinstall");
            cluster.namespace("reinstall", &json!({}));
        }
        database.wait_until_ready();
    }
    assert_eq!(database.install(), database.own_volumes());
    let told = |event: &Value| text(&event["message"]).ends_with("reinstall/data-db-0 again, with its data.");
    until("the Event", || cluster.events(&database.disks[0], "DiskReserved"), |events| events.iter().any(told));
}

#[test]
#[ignore = "races the scheduler for minutes: `just test in_100_reinstalls -- --ignored`"]
fn no_replica_gets_a_wrong_disk_in_100_reinstalls_that_wait_for_nothing() {
    let cluster = Cluster::with_resync("15s");
    cluster.install("manifests/overlays/pv-label-keeper");
    let _keeper = cluster.run(KEEPER, &[]);
    let database = Database::new(&cluster, "db");
    database.install();
    for round in 1..=100 {
        database.uninstall();
        assert_eq!(database.install(), database.own_volumes(), "in reinstall {round}");
    }
    tools::progress("0 wrong disks in 100 reinstalls");
}

#[test]
fn a_disk_with_data_is_never_free_and_the_manuals_way_to_an_empty_one_works() {
    let cluster = shared();
    let [kept, wiped, used] = ["kept", "wiped", "used"].map(|test| {
        // Bound before it is reserved, so that Kubernetes counts the claimRef as its own.
        let disk = cluster.provision(&retained(own_disk(test, "a")));
        cluster.wait_for_phase(VOLUME, name(&disk), "Available");
        assert_eq!(
            cluster.bind(&claim(&format!("default/{test}"), test))["metadata"]["annotations"][BY_CONTROLLER],
            "yes"
        );
        cluster.annotate(VOLUME, name(&disk), RESERVED_FOR, format!("default/{}", test.replace("used", "other")))
    });
    cluster.patch(VOLUME, name(&wiped), &json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    for test in ["kept", "wiped", "used"] {
        cluster.delete(CLAIM, &format!("default/{test}"));
    }
    let ready = cluster.wait_for_phase(VOLUME, name(&kept), "Available");
    assert_eq!(ready["metadata"]["annotations"][BY_CONTROLLER], Value::Null);
    cluster.annotate(VOLUME, name(&kept), RESERVED_FOR, Value::Null);
    let released = [&wiped, &used].map(|disk| cluster.wait_for_phase(VOLUME, name(disk), "Released"));
    cluster.catch_up();
    assert_eq!(claim_ref(&cluster.get(VOLUME, name(&kept))), "default/kept");
    for volume in released {
        assert!(cluster.get(VOLUME, name(&volume))["spec"]["claimRef"]["uid"].is_string());
    }

    // The provisioner has wiped the disk.
    cluster.wait_for_reservation(&cluster.recreate(&retained(own_disk("wiped", "a"))), "default/wiped");
}

#[test]
fn a_pvc_that_binds_while_the_pv_still_reads_released_keeps_it() {
    let cluster = Cluster::with(KEEPER, &["no-label-admission"]);
    let manager = Proxy::for_controller_manager(&cluster);
    let keeper = cluster.run(KEEPER, &[]);
    let reserved = json!({"metadata": {"annotations": {RESERVED_FOR: "default/data"}}});
    let disk = cluster.provision(&retained(own_disk("quick", "a")).with(reserved));
    cluster.wait_for_reservation(&disk, "default/data");
    cluster.catch_up();
    cluster.bind(&claim("default/data", "quick"));
    drop(keeper);
    cluster.delete(CLAIM, "default/data");
    cluster.wait_for_phase(VOLUME, name(&disk), "Released");

    // An administrator gives the PV to the next PVC by hand, and Kubernetes has yet to change the phase.
    let next = cluster.create(&claim("default/data", "quick"));
    cluster.event(&next, "ProvisioningFailed");
    let pause = manager.pause_before("PUT persistentvolumes/status");
    let given = cluster.patch(VOLUME, name(&disk), &json!({"spec": {"claimRef": {"uid": next["metadata"]["uid"]}}}));
    let keeper = cluster.run(KEEPER, &[]);
    let has_looked = || keeper.metric("pvkit_work_failing") > 0 || cluster.get(VOLUME, name(&disk)) != given;
    until("the keeper to look at the PV", has_looked, |has_looked| *has_looked);
    assert_eq!(cluster.get(VOLUME, name(&disk)), given);
    drop(pause);
    assert_eq!(name(&cluster.bound("default/data")), name(&disk));
}
