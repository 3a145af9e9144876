//! The part of the local volume provisioner, which is not packaged, and of nodes that have no kubelet.

use serde_json::{Value, json};

use crate::{
    client::{Client, name},
    objects::{NODE, RECORD, VOLUME, With, class, object},
    until,
};

pub const MANAGER: &str = "local-volume-provisioner";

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
    let annotations = json!({"pv.kubernetes.io/provisioned-by": format!("{MANAGER}-{node}-00000000")});
    object(VOLUME, &name, spec).with(json!({"metadata": {"annotations": annotations}}))
}

pub fn labels(object: &Value) -> Value {
    object["metadata"].get("labels").cloned().unwrap_or_else(|| json!({}))
}

impl Client {
    pub fn provision(&self, volume: &Value) -> Value {
        self.managing_as(MANAGER).create(volume)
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
