use std::io::Write;

use e2e::{
    WEBHOOK,
    cluster::Cluster,
    http,
    objects::{With, claim, init_containers, pod},
    proxy::Proxy,
};
use serde_json::json;

use super::shared;

#[test]
fn bad_and_slow_clients_are_answered_and_disturb_nobody() {
    let (cluster, webhook) = shared();
    let bundle = cluster.bundle(WEBHOOK);
    let connect = || webhook.connect(WEBHOOK, &bundle).unwrap();
    let (no_handshake, no_headers, mut no_body) =
        (http::connect(&webhook.address("admission")).unwrap(), connect(), connect());
    no_body.write_all(http::head("POST /pods", 100).as_bytes()).unwrap();

    let review = |request| {
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
    };
    let secret = json!({"uid": "1", "operation": "CREATE", "object": {"spec": {"volumes": "a-secret-value"}}});
    for (request, body, status, words) in [
        ("POST /pods", " ".repeat((7 << 20) + 1), 413, "7 MiB"),
        ("POST /pods", "{".into(), 400, "malformed"),
        ("POST /pods", review(json!(null)), 400, "malformed"),
        ("POST /pods", review(secret), 400, "not a Pod"),
        ("POST /pods", review(json!({"uid": "1", "operation": "DELETE"})), 200, r#""allowed":true"#),
        ("GET /pods", String::new(), 405, "POST"),
        ("POST /other", String::new(), 404, "/pods"),
    ] {
        let answer = http::send(connect(), request, body.as_bytes());
        assert!(answer.0 == status && answer.1.contains(words), "{answer:?}");
    }
    let large = pod("default/large", "data").with(json!({"metadata": {"annotations": {"a": "a".repeat(6 << 20)}}}));
    assert_eq!(cluster.review(webhook, &bundle, &large)["patchType"], "JSONPatch");
    assert_eq!(init_containers(&cluster.dry_run(&pod("default/meanwhile", "data")).unwrap()).len(), 1);

    assert_eq!([http::receive(no_handshake).0, http::receive(no_headers).0, http::receive(no_body).0], [0, 0, 408]);
    assert!(!webhook.log().contains("a-secret-value"));
}

#[test]
fn it_decides_from_its_caches_answers_while_the_api_server_hangs_and_fails_open() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    cluster.use_local_path();
    let proxy = Proxy::start(&cluster, WEBHOOK);
    let webhook = cluster.launch(WEBHOOK, &proxy.kubeconfig, &[]).ready();
    cluster.wait_for_injection(&pod("default/app", "data"));

    // With the API server's own five seconds as the judge: a later answer would be dropped.
    proxy.hang(true);
    assert_eq!(init_containers(&cluster.dry_run(&pod("default/app", "data")).unwrap()).len(), 1);
    assert!(super::skipped(&cluster.dry_run(&pod("default/app", "unknown")).unwrap()).contains("does not exist"));
    proxy.hang(false);

    proxy.hold(Some("persistentvolumeclaims"));
    cluster.create(&claim("default/unseen", "local-path"));
    assert_eq!(init_containers(&cluster.dry_run(&pod("default/app", "unseen")).unwrap()).len(), 1);

    let reviews = || webhook.metric("pvkit_admission_duration_seconds_count");
    let before = reviews();
    cluster
        .dry_run(&pod("default/app", "").with(json!({"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}})))
        .unwrap();
    assert_eq!(reviews(), before, "a pod without claims is not sent");

    drop(webhook);
    assert!(init_containers(&cluster.create(&pod("default/app", "data"))).is_empty());
}

#[test]
fn no_more_calls_are_in_flight_than_the_setting_allows() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    cluster.use_local_path();
    let proxy = Proxy::start(&cluster, WEBHOOK);
    let webhook = cluster.launch(WEBHOOK, &proxy.kubeconfig, &["--api-concurrency=2"]).ready();
    cluster.wait_for_injection(&pod("default/app", "data"));

    let volumes = ["data", "b", "c", "d"]
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": format!("unknown-{name}")}}));
    let mounts = ["data", "b", "c", "d"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
    let mut asking = pod("default/app", "").with(json!({"spec": {"volumes": volumes}}));
    asking["spec"]["containers"][0]["volumeMounts"] = json!(mounts);
    let pause = proxy.pause_before("GET persistentvolumeclaims");
    cluster.review(&webhook, &cluster.bundle(WEBHOOK), &asking);
    assert_eq!(pause.reached(), 2);
}
