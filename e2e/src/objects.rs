//! Kinds and small objects that many tests need.

pub use common::cluster::kind::{CLAIM, Kind, NAMESPACE, POD, VOLUME};
use serde_json::{Value, json};

use crate::{
    client::{Client, key, text},
    tools, until,
};

pub const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
pub const ACCOUNT: Kind = Kind::new("v1", "ServiceAccount", "serviceaccounts");
pub const EVENT: Kind = Kind::new("v1", "Event", "events");
pub const NODE: Kind = Kind::new("v1", "Node", "nodes");
pub const SECRET: Kind = Kind::new("v1", "Secret", "secrets");
pub const SERVICE: Kind = Kind::new("v1", "Service", "services");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");
pub const CONFIGURATION: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");
pub const POLICY: Kind = Kind::new("pvkit.dev/v1alpha1", "NfsExportPolicy", "nfsexportpolicies");
pub const MOVE: Kind = Kind::new("pvkit.dev/v1alpha1", "NfsExportMove", "nfsexportmoves");
pub const COPY: Kind = Kind::new("pvkit.dev/v1alpha1", "NfsVolumeCopy", "nfsvolumecopies");
pub const RECORD: Kind = Kind::new("pvkit.dev/v1alpha1", "VolumeLabelRecord", "volumelabelrecords");
pub const RULE: Kind = Kind::new("pvkit.dev/v1alpha1", "VolumeLabelRule", "volumelabelrules");
pub const INITIALIZER: Kind = Kind::new("storage.kubesphere.io/v1alpha1", "Initializer", "initializers");

/// Changes an object as a merge patch would.
pub trait With {
    fn with(self, patch: Value) -> Value;
}

impl With for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

pub fn object(kind: Kind, key: &str, spec: Value) -> Value {
    let (namespace, name) = common::cluster::kind::split(key);
    let mut object = json!({"apiVersion": kind.api_version, "kind": kind.name});
    object["spec"] = spec;
    object.with(json!({"metadata": {"namespace": namespace, "name": name}}))
}

/// A file of `manifests/examples`.
pub fn example(name: &str) -> Value {
    let file = tools::repository().join(format!("manifests/examples/{name}.yaml"));
    crate::yaml::read(&std::fs::read_to_string(file).unwrap()).unwrap().remove(0)
}

pub fn class(name: &str, provisioner: &str) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": provisioner})
}

pub fn claim(key: &str, class: &str) -> Value {
    let resources = json!({"requests": {"storage": "1Gi"}});
    object(CLAIM, key, json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": resources}))
}

/// The full name of an annotation of nfs-provisioner.
pub fn annotation(name: &str) -> String {
    let is_ours = ["problem", "hand-over-to", "retain-for", "reclaimable"].contains(&name);
    format!("{}/{name}", if is_ours { "pvkit.dev" } else { "storage.kubesphere.io" })
}

/// A claim for the folder `/exports/<key>` on a server that does not exist.
pub fn nfs_claim(key: &str, more: &[(&str, &str)]) -> Value {
    let path = format!("/exports/{key}");
    let usual = [("nfs-static-provision", "true"), ("nfs-server", "nas.example.com"), ("nfs-path", &path)];
    let annotations: Value = usual.iter().chain(more).map(|(name, value)| (annotation(name), *value)).collect();
    claim(key, "nfs-static").with(json!({"metadata": {"annotations": annotations}}))
}

/// An enabled move. Each side is a server and a path prefix.
pub fn export_move(name: &str, from: (&str, &str), to: (&str, &str)) -> Value {
    let [from, to] = [from, to].map(|(server, prefix)| json!({"server": server, "pathPrefix": prefix}));
    object(MOVE, name, json!({"from": from, "to": to, "enabled": true}))
}

/// All that a move must keep of a PV.
pub fn kept_by_a_move(volume: &Value) -> Value {
    let Value::Object(metadata) = &volume["metadata"] else { return Value::Null };
    let kept = ["name", "labels", "annotations", "ownerReferences"].map(|field| (field, metadata.get(field).cloned()));
    json!({"metadata": Value::from_iter(kept), "spec": volume["spec"]})
        .with(json!({"metadata": {"annotations": {"pvkit.dev/moved": null, "pvkit.dev/moving": null}}, "spec": {"nfs": {"server": null, "path": null}}}))
}

/// A PV as an administrator writes it.
pub fn nfs_volume(name: &str, class: &str) -> Value {
    object(
        VOLUME,
        name,
        json!({
            "storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
            "nfs": {"server": "nas.example.com", "path": format!("/exports/{name}")},
        }),
    )
}

/// A pod with `runAsUser` and `fsGroup` 1001 that mounts one claim as the volume `data`.
pub fn pod(key: &str, claim: &str) -> Value {
    object(
        POD,
        key,
        json!({
            "securityContext": {"runAsUser": 1001, "fsGroup": 1001},
            "containers": [{"name": "app", "image": "localhost/busybox:test", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
        }),
    )
}

pub fn init_containers(pod: &Value) -> Vec<&str> {
    pod["spec"]["initContainers"].as_array().into_iter().flatten().map(|container| text(&container["name"])).collect()
}

impl Client {
    pub fn events(&self, object: &Value, reason: &str) -> Vec<Value> {
        let scope = format!("{}/", object["metadata"]["namespace"].as_str().unwrap_or("default"));
        let uid = text(&object["metadata"]["uid"]);
        self.list(EVENT, &scope, &format!("fieldSelector=involvedObject.uid={uid},reason={reason}"))
    }

    /// Waits for the object's one Event of this reason.
    #[track_caller]
    pub fn event(&self, object: &Value, reason: &str) -> Value {
        let mut events =
            until(&format!("the Event {reason}"), || self.events(object, reason), |found| !found.is_empty());
        assert_eq!(events.len(), 1, "{events:#?}");
        events.remove(0)
    }

    /// The class `local-path`, the shipped Initializer for it, and its claim `default/data`.
    pub fn use_local_path(&self) {
        self.create(&class("local-path", "rancher.io/local-path"));
        self.create(&example("local-path-ownership"));
        self.create(&claim("default/data", "local-path"));
    }

    /// Grants every export to every namespace, for a test that is not about grants.
    pub fn grant_any_export(&self) {
        let policy = object(POLICY, "any", json!({"exports": [{"server": "*", "pathPrefix": "/"}]}));
        self.kubectl(&["apply", "-f", "-"], &policy.to_string()).unwrap();
    }

    /// Waits until the claim is Bound, and returns its PV.
    #[track_caller]
    pub fn bound(&self, claim: &str) -> Value {
        let claim = self.wait_for_phase(CLAIM, claim, "Bound");
        self.wait_for_phase(VOLUME, text(&claim["spec"]["volumeName"]), "Bound")
    }

    /// Waits until the claim's annotation and one Warning give this reason, and returns the message.
    #[track_caller]
    pub fn refusal(&self, claim: &Value, reason: &str) -> String {
        let event = self.event(claim, reason);
        assert_eq!(event["type"], "Warning");
        let line = format!("{reason}: {}", text(&event["message"]));
        self.wait(CLAIM, &key(claim), "show its problem", |claim| {
            text(&claim["metadata"]["annotations"][annotation("problem")]).contains(&line)
        });
        line
    }

    /// Waits until the move's status is about its present spec and shows this phase, and returns the status.
    #[track_caller]
    pub fn move_in_phase(&self, name: &str, phase: &str) -> Value {
        let shows = |found: &Value| {
            let status = &found["status"];
            status["phase"] == phase && status["conditions"][0]["observedGeneration"] == found["metadata"]["generation"]
        };
        self.wait(MOVE, name, &format!("be {phase}"), shows)["status"].take()
    }

    /// The API server learns of a new certificate, and the webhook of a new rule, a moment after the write.
    #[track_caller]
    pub fn wait_for_injection(&self, pod: &Value) -> Value {
        let injects = |pod: &Result<Value, _>| pod.as_ref().is_ok_and(|pod| !init_containers(pod).is_empty());
        until("the webhook to inject", || self.dry_run(pod), injects).unwrap()
    }
}
