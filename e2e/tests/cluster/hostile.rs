//! No object that the API server accepts stops a service or swells it.

use e2e::{
    KEEPER, NFS, SERVICES, WEBHOOK,
    client::{key, name, text},
    cluster::Cluster,
    local::local_volume,
    objects::{CLAIM, Kind, NAMESPACE, NODE, VOLUME, With, annotation, claim, init_containers, nfs_claim, object, pod},
    service::Running,
    until,
};
use serde_json::{Value, json};

/// Half the shipped limit, in megabytes.
pub const MOST_MEMORY: f64 = 64.0 * 1.048_576;

/// Gives an object a manager of a field whose name is in Latin-1.
fn spoil(cluster: &Cluster, kind: Kind, key: &str) {
    let fields = json!({"f:metadata": {"f:annotations": {"f:caf?": {}}}});
    let entry = json!({
        "manager": "old-tool", "operation": "Update", "apiVersion": kind.api_version,
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    // The write fails if Kubernetes has just changed the object.
    let store = || {
        let object = cluster.get(kind, key).with(json!({"metadata": {"managedFields": [entry]}})).to_string();
        let bytes = object.bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte });
        cluster.put_bytes(kind, key, bytes.collect()).contains(&0xe9)
    };
    until("the odd byte to be stored", store, |is_stored| *is_stored);
}

fn many_labels() -> Value {
    json!({"metadata": {"labels": (0..40_000).map(|number| (format!("k{number}"), "")).collect::<Value>()}})
}

fn unreadable(service: &Running, kind: Kind) -> i64 {
    service.metric(&format!("pvkit_objects_unreadable{{kind=\"{}\"", kind.name))
}

#[test]
fn each_service_starts_among_monstrous_objects_and_serves_everyone_else() {
    let cluster = Cluster::with("all", &[]);
    cluster.use_local_path();
    cluster.namespace("odd", &json!({}));
    cluster.node("odd", &json!({}));
    let odd_disk = cluster.provision(&local_volume("odd", "a"));
    cluster.create(&nfs_claim("odd/latin", &[]));
    for (kind, key) in [(CLAIM, "odd/latin"), (NAMESPACE, "odd"), (NODE, "odd"), (VOLUME, name(&odd_disk))] {
        spoil(&cluster, kind, key);
    }
    // Kubernetes has no reason to write to a claim that waits for its first pod.
    cluster.create(&e2e::local::local_class());
    let wide = json!({"metadata": {"annotations": {"wide": "<".repeat(260_000)}}});
    for number in 0..50 {
        cluster.create(&claim(&format!("odd/wide-{number}"), "local").with(wide.clone()));
    }
    let labelled: Vec<_> = (0..30)
        .map(|number| cluster.create(&claim(&format!("odd/many-{number}"), "local").with(many_labels())))
        .collect();
    cluster.provision(&local_volume("odd", "b").with(many_labels()));

    let [nfs, webhook, keeper] = SERVICES.map(|service| cluster.run(service, &[]));
    cluster.grant_any_export();
    cluster.create(&nfs_claim("default/share", &[]));
    cluster.bound("default/share");
    cluster.wait_for_injection(&pod("default/app", "data"));
    let disk = local_volume("odd", "c");
    cluster.provision(&disk);
    cluster.label(VOLUME, name(&disk), &json!({"pin": "yes"}));
    cluster.wait_for_record(&disk, &json!({"pin": "yes"}), "Present");
    let is_served = |volume: &Value| volume["spec"]["claimRef"]["name"] == "latin";
    let odd_claim_has_volume = || {
        let volumes = cluster.kubectl(&["get", "pv", "--output=json"], "").unwrap();
        serde_json::from_str::<Value>(&volumes).unwrap()["items"].as_array().unwrap().iter().any(is_served)
    };
    until("a PV for the claim with the odd byte", odd_claim_has_volume, |has| *has);

    assert_eq!((unreadable(&webhook, CLAIM), unreadable(&keeper, VOLUME)), (30, 1));
    let created = cluster.dry_run(&pod("default/app", "data")).unwrap();
    assert_eq!(init_containers(&created).len(), 1);
    let told = |event: &Value| event["reportingComponent"] == WEBHOOK;
    let events = until("the Event", || cluster.events(&labelled[0], "ObjectUnreadable"), |all| all.iter().any(told));
    assert!(text(&events[0]["message"]).contains("the limit is 64 KiB"), "{events:#?}");
    cluster.delete(CLAIM, &key(&labelled[0]));
    until("the count to fall", || unreadable(&webhook, CLAIM), |count| *count == 29);
    for (service, running) in [(NFS, nfs), (WEBHOOK, webhook), (KEEPER, keeper)] {
        assert!(running.peak_memory() < MOST_MEMORY, "{service}: {} MB", running.peak_memory());
    }
}

#[test]
fn an_object_that_cannot_be_written_or_read_is_told_once_and_not_taken_for_deleted() {
    let cluster = Cluster::with(NFS, &[]);
    cluster.grant_any_export();
    let service = cluster.run(NFS, &[]);

    let mut full =
        nfs_claim("default/full", &[("nfs-path", "relative")]).with(json!({"spec": {"storageClassName": ""}}));
    let annotations = full["metadata"]["annotations"].as_object_mut().unwrap();
    let used: usize = annotations.iter().map(|(name, value)| name.len() + text(value).len()).sum();
    annotations.insert("a".into(), "x".repeat((256 << 10) - used - 1).into());
    let full = cluster.create(&full);
    assert!(text(&cluster.event(&full, "CreatePVFailed")["message"]).contains("relative"));
    assert!(cluster.get(CLAIM, "default/full")["metadata"]["annotations"][annotation("problem")].is_null());

    cluster.namespace("grown", &json!({}));
    cluster.create(&nfs_claim("grown/data", &[]));
    let volume = cluster.bound("grown/data");
    let grown = cluster.patch(NAMESPACE, "grown", &many_labels());
    cluster.event(&grown, "ObjectUnreadable");
    service.stop();
    let service = cluster.run(NFS, &[]);
    until("a first pass", || service.metric("pvkit_reconcile_duration_seconds_count"), |count| *count > 1);
    service.stop();
    assert_eq!(cluster.get(VOLUME, name(&volume)), volume);
    cluster.event(&grown, "ObjectUnreadable");
    cluster.event(&full, "CreatePVFailed");
}

#[test]
fn a_pv_that_grows_unreadable_keeps_its_record_as_it_is() {
    let cluster = Cluster::with(KEEPER, &[]);
    let keeper = cluster.run(KEEPER, &[]);
    let pin = |disk: &str| {
        let (volume, labels) = (cluster.provision(&local_volume("node01", disk)), json!({"pin": disk}));
        cluster.label(VOLUME, name(&volume), &labels);
        (cluster.wait_for_record(&volume, &labels, "Present"), volume)
    };
    let (record, volume) = pin("grown");
    cluster.event(&cluster.patch(VOLUME, name(&volume), &many_labels()), "ObjectUnreadable");
    pin("next");
    keeper.stop();
    let _keeper = cluster.run(KEEPER, &[]);
    pin("after-a-restart");
    assert_eq!(cluster.records(&volume), [record]);
}

#[test]
fn a_refusal_in_words_that_change_is_tried_again_slowly_and_told_once() {
    const VERSION: &str = "admissionregistration.k8s.io/v1";
    let cluster = Cluster::with(NFS, &[]);
    cluster.grant_any_export();
    // Kubernetes 1.29 has no admission policies by default.
    if cluster.call("GET", &format!("/apis/{VERSION}/validatingadmissionpolicies"), &Value::Null).is_err() {
        return;
    }
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["persistentvolumes"]});
    let refusal = json!({"expression": "false", "messageExpression": "'refused request ' + object.metadata.uid"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [refusal]});
    cluster.create(&object(Kind::new(VERSION, "ValidatingAdmissionPolicy", ""), "no", policy));
    let binding = Kind::new(VERSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
    cluster.create(&object(binding, "no", json!({"policyName": "no", "validationActions": ["Deny"]})));
    let words = || cluster.dry_run(&e2e::objects::nfs_volume("probe", "")).err();
    assert_ne!(until("the policy to count", words, Option::is_some), words());

    // Kubernetes annotates the claim before this Event. A write that conflicted with that would be tried again at once.
    let claim = cluster.create(&nfs_claim("default/data", &[]));
    until("Kubernetes' Event", || cluster.events(&claim, "ExternalProvisioning"), |events| !events.is_empty());
    let service = cluster.run(NFS, &[]);
    let refusals = || service.metric("pvkit_api_calls_total{method=\"POST\",result=\"refused\"");
    until("a third try", refusals, |count| *count >= 3);
    // A service that tried again at once would never come to rest. The queue's own tests check the pause.
    cluster.catch_up();
    let writes = service.writes();
    assert!(writes < 3 + refusals() * 2, "{writes} writes");
    assert!(text(&cluster.event(&claim, "CreatePVFailed")["message"]).contains("refused request"));

    cluster.delete(binding, "no");
    cluster.bound("default/data");
}
