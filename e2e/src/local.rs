//! The part of the local volume provisioner, which is not packaged, and of nodes that have no kubelet.

use serde_json::{Value, json};

use crate::{
    client::{Client, name, text},
    objects::{CLAIM, NODE, POD, RECORD, VOLUME, With, claim, class, object, pod},
    until,
};

pub const MANAGER: &str = "local-volume-provisioner";
pub const RESERVED_FOR: &str = "pvkit.dev/reserved-for";

pub fn local_class() -> Value {
    class("local", "kubernetes.io/no-provisioner").with(json!({"volumeBindingMode": "WaitForFirstConsumer"}))
}

/// The PV that the provisioner makes for a disk of the class `local`, under the name that it would choose.
pub fn local_volume(node: &str, disk: &str) -> Value {
    let fnv = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let name = format!("local-pv-{:x}", format!("{disk}{node}local").bytes().fold(0x811c_9dc5, fnv));
    let host = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    let spec = json!({
        "storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"},
        "persistentVolumeReclaimPolicy": "Delete", "local": {"path": format!("/mnt/disks/{disk}")},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}},
    });
    object(VOLUME, &name, spec)
}

pub fn retained(volume: Value) -> Value {
    volume.with(json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
}

/// The PV with the annotation by which a provisioner knows its own.
pub fn provisioned(volume: &Value, provisioner: &str) -> Value {
    volume.clone().with(json!({"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": provisioner}}}))
}

/// The `namespace/name` in a PV's `claimRef`, or an empty string.
pub fn claim_ref(volume: &Value) -> String {
    let claim = &volume["spec"]["claimRef"];
    if claim.is_null() { String::new() } else { format!("{}/{}", text(&claim["namespace"]), text(&claim["name"])) }
}

/// Whether the keeper has yet to make the write that wakes the scheduler.
pub fn owes_a_wake(volume: &Value) -> bool {
    text(&volume["metadata"]["annotations"]["pvkit.dev/applied-labels"]).contains(r#""wake":true"#)
}

pub fn labels(object: &Value) -> Value {
    object["metadata"].get("labels").cloned().unwrap_or_else(|| json!({}))
}

impl Client {
    pub fn provision(&self, volume: &Value) -> Value {
        self.managing_as(MANAGER).create(&provisioned(volume, MANAGER))
    }

    /// Deletes the PV and creates it again, as the provisioner does after wiping the disk.
    pub fn recreate(&self, volume: &Value) -> Value {
        self.delete(VOLUME, name(volume));
        self.provision(volume)
    }

    /// A Node that the scheduler will use.
    pub fn node(&self, name: &str, labels: &Value) {
        let room = json!({"pods": "100", "cpu": "8", "memory": "8Gi"});
        let status =
            json!({"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]});
        let labels = labels.clone().with(json!({"kubernetes.io/hostname": name}));
        self.create(&object(NODE, name, json!({})).with(json!({"metadata": {"labels": labels}, "status": status})));
        self.patch(NODE, name, &json!({"spec": {"taints": null}}));
    }

    #[track_caller]
    pub fn wait_for_labels(&self, volume: &Value, expected: &Value) -> Value {
        self.wait(VOLUME, name(volume), &format!("have the labels {expected}"), |found| {
            !found.is_null() && labels(found) == *expected
        })
    }

    /// Waits until the PV's annotation and its `claimRef` both name this claim, or none if it is empty.
    #[track_caller]
    pub fn wait_for_reservation(&self, volume: &Value, claim: &str) -> Value {
        self.wait(VOLUME, name(volume), &format!("be reserved for {claim:?}"), |found| {
            !found.is_null()
                && claim_ref(found) == claim
                && text(&found["metadata"]["annotations"][RESERVED_FOR]) == claim
        })
    }

    /// Waits until the scheduler has tried the pod, and found no PV for it.
    #[track_caller]
    pub fn wait_until_stuck(&self, pod: &str) {
        self.wait(POD, pod, "be unschedulable", |pod| {
            text(&pod["status"]["conditions"][0]["message"]).contains("didn't find available persistent volumes")
        });
    }

    /// Creates the PV of a reserved disk `rounds` times, while a pod waits whose PVC of the class `local` has no
    /// selector. Returns how often that PVC took the disk.
    pub fn count_thefts(&self, disk: &Value, rounds: u32) -> u32 {
        let mut thefts = 0;
        // Each round has its own name, or the scheduler would report the last round's failed bind on the new pod.
        for thief in (0..rounds).map(|round| format!("thief-{round}")) {
            let key = format!("default/{thief}");
            self.create(&claim(&key, "local"));
            self.create(&pod(&key, &thief));
            self.wait_until_stuck(&key);
            self.provision(disk);
            // The scheduler's write and the keeper's exclude each other, so the first claimRef decides the race.
            let volume = self.wait(VOLUME, name(disk), "have a claimRef", |volume| !claim_ref(volume).is_empty());
            thefts += u32::from(claim_ref(&volume) == key);
            self.delete(POD, &key);
            self.delete(CLAIM, &key);
            self.delete(VOLUME, name(disk));
        }
        thefts
    }

    /// The records of the disk behind a PV.
    pub fn records(&self, volume: &Value) -> Vec<Value> {
        let node =
            &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"][0];
        let mut records = self.list(RECORD, "", "");
        records.retain(|record| {
            record["spec"]["node"] == *node && record["spec"]["path"] == volume["spec"]["local"]["path"]
        });
        records
    }

    /// Waits until the disk has one record, with these labels and in this state.
    #[track_caller]
    pub fn wait_for_record(&self, volume: &Value, expected: &Value, state: &str) -> Value {
        let good = |found: &Vec<Value>| matches!(&found[..], [one] if one["spec"]["labels"] == *expected && one["status"]["state"] == state);
        until(&format!("a record that is {state} with {expected}"), || self.records(volume), good).remove(0)
    }
}
