//! Pods whose volumes were not prepared are told so.

use e2e::{
    WEBHOOK,
    client::{key, text},
    cluster::Cluster,
    objects::{CONFIGURATION, EVENT, INITIALIZER, POD, With, claim, example, pod},
    service::Running,
    until,
};
use serde_json::{Value, json};

use super::{judged, namespace, shared};

/// Kubernetes' times have whole seconds.
fn next_second() {
    let second = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let now = second();
    until("the next second", second, |later| *later > now);
}

fn set_status(cluster: &Cluster, pod: &Value, status: &Value) {
    cluster.call("PATCH", &format!("{}/status", POD.path(&key(pod))), &json!({"status": status})).unwrap();
}

fn told(cluster: &Cluster, reason: &str) -> Vec<String> {
    let events = cluster.list(EVENT, "", &format!("fieldSelector=reason={reason}"));
    events.iter().map(|event| text(&event["involvedObject"]["name"]).to_owned()).collect()
}

fn missed(webhook: &Running) -> i64 {
    webhook.metric("pvkit_pods_missed")
}

#[test]
fn after_an_outage_each_missed_pod_is_told_once_and_no_other() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    let annotated = |key, name: &str, value| pod(key, "data").with(json!({"metadata": {"annotations": {name: value}}}));
    cluster.create(&pod("default/older", "data"));
    next_second();
    cluster.use_local_path();
    let mut edited = example("own-container").with(json!({"spec": {"enabled": false}}));
    edited["spec"]["pvcMatchers"][0] =
        json!({"name": edited["spec"]["pvcMatchers"][0]["name"], "pod": super::named(&["edited"])});
    cluster.create(&edited);
    let mut by_label = example("local-path-ownership").with(json!({"metadata": {"name": "by-label"}}));
    by_label["spec"]["pvcMatchers"] =
        json!([{"name": "local-path", "pod": {"labelSelector": [{"key": "fix", "operator": "Exists"}]}}]);
    cluster.create(&by_label);
    cluster.create(&claim("default/plain", ""));
    cluster.create(&claim("kube-system/data", "local-path"));
    next_second();

    let first = cluster.create(&pod("default/missed", "data"));
    for number in 0..120 {
        cluster.create(&pod(&format!("default/missed-{number}"), "data"));
    }
    cluster.create(&pod("kube-system/left-out", "data"));
    cluster.create(&annotated("default/opted-out", "pvkit.dev/volume-init", "false"));
    cluster.create(&annotated("default/noted", "pvkit.dev/volume-init-skipped", "a note"));
    set_status(&cluster, &cluster.create(&pod("default/finished", "data")), &json!({"phase": "Succeeded"}));
    cluster.create(&pod("default/edited", "plain"));
    cluster.create(&pod("default/labelled", "plain"));
    next_second();
    cluster.patch(INITIALIZER, "welcome", &json!({"spec": {"enabled": true}}));
    cluster.label(POD, "default/labelled", &json!({"fix": "yes"}));

    let replicas = [cluster.run(WEBHOOK, &[]), cluster.run(WEBHOOK, &["--port=0"])];
    let names = until("the Events", || told(&cluster, "VolumeInitMissed"), |names| names.len() >= 121);
    assert!(names.iter().all(|name| name.starts_with("missed")), "{names:?}");
    assert!(text(&cluster.event(&first, "VolumeInitMissed")["message"]).contains("Re-create the pod"));
    until("both replicas to count them", || replicas.each_ref().map(missed), |counts| *counts == [121; 2]);
    let said = |replica: &Running| replica.metric("pvkit_outcomes_total{reason=\"VolumeInitMissed\"");
    until("each to be said by one replica", || replicas.iter().map(said).sum::<i64>(), |sum| *sum == 121);
    drop(replicas);

    // After a restart, the API server stops trusting the webhook.
    let webhook = cluster.run(WEBHOOK, &[]);
    cluster.delete(POD, "default/missed");
    until("the count to fall", || missed(&webhook), |count| *count == 120);
    let mut hooks = cluster.get(CONFIGURATION, WEBHOOK)["webhooks"].take();
    hooks[0]["clientConfig"]["service"]["path"] = "/nowhere".into();
    cluster.patch(CONFIGURATION, WEBHOOK, &json!({"webhooks": hooks}));
    let is_bare = |pod: &Value| pod["spec"]["initContainers"].is_null();
    until("the webhook to be passed over", || cluster.dry_run(&pod("default/a", "data")).unwrap(), is_bare);
    cluster.event(&cluster.create(&pod("default/unheard", "data")), "VolumeInitMissed");
    until("only the new pod to be told", || said(&webhook), |count| *count == 1);
    assert_eq!(told(&cluster, "VolumeInitMissed").len(), 122);

    // An administrator's own condition may have excluded any pod. The next start sees each pod anew.
    drop(webhook);
    let own = json!({"name": "not-batch", "expression": "!object.metadata.name.startsWith('batch')"});
    hooks[0]["matchConditions"].as_array_mut().unwrap().push(own);
    cluster.patch(CONFIGURATION, WEBHOOK, &json!({"webhooks": hooks}));
    cluster.create(&pod("default/batch", "data"));
    let failing = json!({"spec": {"initContainers": [{"name": "ownership-vol-data", "image": "i"}]}});
    let ended = json!({"name": "ownership-vol-data", "image": "i", "imageID": "", "ready": false, "restartCount": 0, "state": {"terminated": {"exitCode": 1}}});
    let last = cluster.create(&pod("default/zz-last", "data").with(failing));
    set_status(&cluster, &last, &json!({"initContainerStatuses": [ended]}));
    let webhook = cluster.run(WEBHOOK, &[]);
    cluster.event(&last, "VolumeInitFailed");
    assert_eq!(missed(&webhook), 0);
}

#[test]
fn a_container_that_failed_is_reported_with_its_message_also_with_the_exit_code_0() {
    let (cluster, webhook) = (namespace("failing", &json!({})), &shared().1);
    let mut own = example("own-container").with(json!({"metadata": {"name": "failing"}}));
    own["spec"]["pvcMatchers"][0] =
        json!({"name": own["spec"]["pvcMatchers"][0]["name"], "pod": super::named(&["own-fails"])});
    cluster.create(&own);
    judged(cluster, "failing");
    let end = |name: &str, state: Value| {
        let pod = cluster.create(&pod(&format!("failing/{name}"), "data"));
        let status = json!({"name": pod["spec"]["initContainers"][0]["name"], "image": "i", "imageID": "", "ready": false, "restartCount": 0});
        set_status(cluster, &pod, &json!({"initContainerStatuses": [status.with(state)]}));
        pod
    };
    let ended = |code: u8, message: &str| json!({"terminated": {"exitCode": code, "message": message}});
    let fine = end("fine", json!({"state": ended(0, "\".\" stays 1:1 0755; checked 1 entries, changed 0")}));
    let doubted = end("doubted", json!({"state": ended(0, "cannot tell whether the image's user can write")}));
    let long = format!("cannot change the owner\n\u{1b}[2J{}", "x".repeat(4000));
    for (name, state, words) in [
        ("continued", json!({"state": ended(0, &long)}), "exit code 0: cannot change the owner  [2J"),
        (
            "own-fails",
            json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended(3, "no seed")}),
            "3: no seed",
        ),
        ("unpulled", json!({"state": {"waiting": {"reason": "ImagePullBackOff"}}}), "cannot start: ImagePullBackOff"),
    ] {
        let event = cluster.event(&end(name, state), "VolumeInitFailed");
        assert!(text(&event["message"]).contains(words) && text(&event["message"]).len() < 1000, "{event:#}");
    }
    assert_eq!((cluster.events(&fine, "VolumeInitFailed").len(), webhook.metric("pvkit_pods_init_failed")), (0, 3));

    // A doubt becomes a Warning only when the pod shows that it matters.
    assert_eq!(cluster.events(&doubted, "VolumeInitFailed").len(), 0);
    let name = &doubted["spec"]["containers"][0]["name"];
    let crashed = json!({"name": name, "image": "i", "imageID": "", "ready": false, "restartCount": 1, "lastState": ended(1, "")});
    set_status(cluster, &doubted, &json!({"containerStatuses": [crashed]}));
    assert!(text(&cluster.event(&doubted, "VolumeInitFailed")["message"]).contains("cannot tell whether"));
}
