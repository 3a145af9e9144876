//! Whatever the keeper leaves undone has an Event that says why.

use e2e::{
    client::{name, text},
    cluster::Cluster,
    local::local_volume,
    objects::{Kind, RECORD, RULE, VOLUME, With, object},
    until,
};
use serde_json::{Value, json};

use super::shared;

#[track_caller]
fn warns(cluster: &Cluster, subject: &Value, reason: &str, words: &str) {
    let event = cluster.event(subject, reason);
    assert!(event["type"] == "Warning" && text(&event["message"]).contains(words), "{event:#}");
}

#[test]
fn what_is_ignored_gets_a_warning() {
    let cluster = shared();
    for (annotation, reason, words) in [
        ("pvkit.dev/keep-labels", "OptOutInvalid", r#"neither "true" nor "false""#),
        ("pvkit.dev/applied-labels", "MarkerDamaged", "could not be read"),
    ] {
        let disk = local_volume("ignored", reason).with(json!({"metadata": {"annotations": {annotation: "never"}}}));
        warns(cluster, &cluster.provision(&disk), reason, words);
    }

    let spec = json!({"node": "ignored", "path": "/excluded", "labels": {"velero.io/a": "1"}});
    warns(cluster, &cluster.create(&object(RECORD, "excluded", spec)), "LabelsExcluded", "velero.io/a");

    let twin = |name: &str| local_volume("ignored", "twin").with(json!({"metadata": {"name": name}}));
    let older = cluster.provision(&twin("ignored-a"));
    cluster.provision(&twin("ignored-b"));
    warns(cluster, &older, "DiskHasTwoVolumes", "ignored-b");

    cluster.create(&object(RULE, "no-node", json!({"pathGlob": "/**/no-node", "copyNodeLabels": {"zone": "zone"}})));
    warns(cluster, &cluster.provision(&local_volume("ignored", "no-node")), "NodeNotFound", "no-node");
}

#[test]
fn a_write_that_the_clusters_policy_refuses_gets_a_warning_and_is_made_later() {
    let cluster = shared();
    // The policy refuses only the names that this test uses.
    let served = cluster.call("GET", "/apis/admissionregistration.k8s.io/v1", &Value::Null).unwrap();
    if !served.to_string().contains("validatingadmissionpolicies") {
        return eprintln!("skipped: Kubernetes has admission policies from 1.30");
    }
    let resources = ["volumelabelrecords", "volumelabelrules/status"];
    let policy = |kind, spec| object(Kind::new("admissionregistration.k8s.io/v1", kind, ""), "frozen", spec);
    let rule = json!({"apiGroups": ["pvkit.dev"], "apiVersions": ["*"], "operations": ["*"], "resources": resources});
    let expression = "object == null || !object.metadata.name.startsWith('frozen') || !has(object.status)";
    let validation = json!({"expression": expression, "message": "it is frozen"});
    cluster.create(&policy(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
    ));
    cluster.create(&policy(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": "frozen", "validationActions": ["Deny"]}),
    ));
    let record = object(RECORD, "frozen", json!({"node": "frozen", "path": "/other"}));
    let with_status = record.clone().with(json!({"status": {"state": "Absent"}}));
    until("the policy to count", || cluster.dry_run(&with_status), Result::is_err).unwrap_err();

    let disk = cluster.provision(&local_volume("frozen", "a"));
    cluster.label(VOLUME, name(&disk), &json!({"a": "1"}));
    warns(cluster, &disk, "LabelsNotRecorded", "it is frozen");
    for frozen in [record, object(RULE, "frozen", json!({"pathGlob": "/frozen"}))] {
        warns(cluster, &cluster.create(&frozen), "StatusNotWritten", "it is frozen");
    }
    cluster.kubectl(&["delete", "validatingadmissionpolicybinding", "frozen"], "").unwrap();
    cluster.wait_for_record(&disk, &json!({"a": "1"}), "Present");
}
