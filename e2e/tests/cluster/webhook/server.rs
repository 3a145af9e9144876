use std::io::Write;

use e2e::{
    WEBHOOK,
    cluster::Cluster,
    http,
    objects::{With, claim, init_containers, pod},
    proxy::Proxy,
    service::review,
    until,
};
use serde_json::json;
use tokio_rustls::rustls::NamedGroup;

use super::shared;
use crate::hostile::MOST_MEMORY;

#[test]
fn bad_and_slow_clients_are_answered_and_disturb_nobody() {
    let (cluster, webhook) = shared();
    let bundle = cluster.bundle(WEBHOOK);
    let connect = || webhook.connect(WEBHOOK, &bundle).unwrap();
    let (no_handshake, no_headers, mut no_body) =
        (http::connect(&webhook.address("admission")).unwrap(), connect(), connect());
    no_body.write_all(http::head("POST /pods", 100).as_bytes()).unwrap();

    let asking = |request| {
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
    };
    let secret = json!({"uid": "1", "operation": "CREATE", "object": {"spec": {"volumes": "a-secret-value"}}});
    for (request, body, status, words) in [
        ("POST /pods", "{".into(), 400, "malformed"),
        ("POST /pods", asking(json!(null)), 400, "malformed"),
        ("POST /pods", asking(secret), 400, "not a Pod"),
        ("POST /pods", asking(json!({"uid": "1", "operation": "DELETE"})), 200, r#""allowed":true"#),
        ("GET /pods", String::new(), 405, "POST"),
        ("POST /other", String::new(), 404, "/pods"),
    ] {
        let answer = http::send(connect(), request, body.as_bytes());
        assert!(answer.0 == status && answer.1.contains(words), "{answer:?}");
    }
    webhook.wait_for_outcome("BadReview");

    let (mut announced, too_large) = (connect(), vec![b' '; (7 << 20) + 1]);
    announced.write_all(http::head("POST /pods", too_large.len()).as_bytes()).unwrap();
    let refusal = http::receive(announced);
    assert!(refusal.0 == 413 && refusal.1.contains("7 MiB"), "{refusal:?}");
    // The server discards such a body for one second. A sender that takes longer is cut off, and hears nothing.
    let send = || http::send(connect(), "POST /pods", &too_large);
    assert_eq!(until("an answer to the whole body", send, |(status, _)| *status != 0), refusal);

    let large = pod("default/large", "data").with(json!({"metadata": {"annotations": {"a": "a".repeat(6 << 20)}}}));
    assert_eq!(cluster.review(webhook, &bundle, &large)["patchType"], "JSONPatch");
    assert_eq!(init_containers(&cluster.dry_run(&pod("default/meanwhile", "data")).unwrap()).len(), 1);

    assert_eq!([http::receive(no_handshake).0, http::receive(no_headers).0, http::receive(no_body).0], [0, 0, 408]);
    assert!(!webhook.log().contains("a-secret-value"));
}

#[test]
fn a_client_that_also_offers_p384_gets_the_cheaper_x25519() {
    let (cluster, webhook) = shared();
    let stream = webhook.connect(WEBHOOK, &cluster.bundle(WEBHOOK)).unwrap();
    assert_eq!(stream.conn.negotiated_key_exchange_group().unwrap().name(), NamedGroup::X25519);
}

#[test]
fn floods_and_the_largest_pods_are_answered_within_half_the_memory_limit() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    cluster.use_local_path();
    let webhook = cluster.run(WEBHOOK, &[]);
    let bundle = cluster.bundle(WEBHOOK);
    cluster.wait_for_injection(&pod("default/app", "data"));

    // Each sends the start of its body, and the rest only when all have begun.
    let body =
        review(&pod("default/large", "data").with(json!({"metadata": {"annotations": {"a": "a".repeat(2 << 20)}}})));
    let begun = std::sync::Barrier::new(24);
    let ask = || {
        let mut stream = webhook.connect(WEBHOOK, &bundle).unwrap();
        let (first, rest) = body.as_bytes().split_at(20_000);
        stream.write_all(&[http::head("POST /pods", body.len()).as_bytes(), first].concat()).unwrap();
        begun.wait();
        stream.write_all(rest).unwrap();
        http::receive(stream).0
    };
    let statuses = std::thread::scope(|scope| [(); 24].map(|()| scope.spawn(ask)).map(|asker| asker.join().unwrap()));
    assert_eq!(statuses, [200; 24]);

    let mount = |number| json!({"name": "data", "mountPath": format!("/{number}"), "subPath": format!("p{number}")});
    let mut many = pod("default/many", "data");
    many["spec"]["containers"][0]["volumeMounts"] = (0..20_000).map(mount).collect();
    assert!(cluster.review(&webhook, &bundle, &many)["warnings"].to_string().contains("more than 256"));

    let unfinished = |purpose| {
        let mut stream = http::connect(&webhook.address(purpose)).unwrap();
        let head = format!("GET /healthz HTTP/1.1\r\nx: {}", "a".repeat(15_000));
        // The admission port gets only the start of a handshake.
        let _ = stream.write_all(if purpose == "probes" { head.as_bytes() } else { b"\x16\x03\x01" });
        stream
    };
    let idle: Vec<_> = (0..400).flat_map(|_| ["probes", "admission"].map(unfinished)).collect();
    assert_eq!(webhook.probe("/readyz").0, 200);
    assert_eq!(cluster.review(&webhook, &bundle, &pod("default/app", "data"))["patchType"], "JSONPatch");
    let evicted = webhook.metric("pvkit_outcomes_total{reason=\"ConnectionEvicted\"");
    assert!(evicted > 0, "the answers waited for the idle clients to time out");
    let open = std::fs::read_dir(format!("/proc/{}/fd", webhook.pid().as_raw_pid())).unwrap().count();
    assert!(open < 450, "{open} descriptors for {} clients", idle.len());
    assert!(webhook.peak_memory() < MOST_MEMORY, "{} MB", webhook.peak_memory());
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

    let reviews = || webhook.metric("pvkit_admission_duration_seconds_count");
    let before = reviews();
    cluster
        .dry_run(&pod("default/app", "").with(json!({"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}})))
        .unwrap();
    assert_eq!(reviews(), before, "a pod without claims is not sent");

    drop(webhook);
    assert!(init_containers(&cluster.create(&pod("default/app", "data"))).is_empty());
}

/// A review has one second for what the caches lack, and no setting changes that. So a pod must have its container
/// if the webhook got the claim before it answered. A review that ran out of time first shows nothing, and is replaced.
#[test]
fn a_claim_that_comes_just_after_its_pod_is_waited_for_and_one_that_the_watch_lacks_is_read() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    cluster.use_local_path();
    let proxy = Proxy::start(&cluster, WEBHOOK);
    let webhook = cluster.launch(WEBHOOK, &proxy.kubeconfig, &[]).ready();
    cluster.wait_for_injection(&pod("default/app", "data"));
    let reviews = || webhook.metric("pvkit_admission_duration_seconds_count");
    let reads = |result| webhook.metric(&format!("pvkit_api_calls_total{{method=\"GET\",result=\"{result}\""));
    let is_injected = |claim: &str| init_containers(&cluster.dry_run(&pod("default/app", claim)).unwrap()).len() == 1;

    let mut names = (0..).map(|number| format!("late-{number}"));
    let waits = || {
        let (name, answered, missed) = (names.next().unwrap(), reviews(), reads("stale"));
        std::thread::scope(|scope| {
            let asking = scope.spawn(|| is_injected(&name));
            until("the webhook to miss the claim", || reads("stale") > missed || asking.is_finished(), |has| *has);
            cluster.create(&claim(&format!("default/{name}"), "local-path"));
            cluster.catch_up();
            let came_in_time = reviews() == answered;
            let injected = asking.join().unwrap();
            assert!(injected || !came_in_time, "the claim was in the cache before the answer");
            injected
        })
    };
    until("a review that the claim reaches in time", waits, |injected| *injected);

    proxy.hold(Some("persistentvolumeclaims"));
    cluster.create(&claim("default/unseen", "local-path"));
    let before = reads("ok");
    let ask = || (is_injected("unseen"), reads("ok") > before);
    assert!(until("a review whose read returns in time", ask, |(_, has_read)| *has_read).0);
}

/// A review that runs out of time before two of its four reads have begun shows nothing, and is replaced.
#[test]
fn no_more_calls_are_in_flight_than_the_setting_allows() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    cluster.use_local_path();
    let volumes = ["data", "b", "c", "d"]
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": format!("unknown-{name}")}}));
    let mounts = ["data", "b", "c", "d"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
    let mut asking = pod("default/app", "").with(json!({"spec": {"volumes": volumes}}));
    asking["spec"]["containers"][0]["volumeMounts"] = json!(mounts);

    let reads_in_flight = || {
        let proxy = Proxy::start(&cluster, WEBHOOK);
        let webhook = cluster.launch(WEBHOOK, &proxy.kubeconfig, &["--api-concurrency=2"]).ready();
        cluster.wait_for_injection(&pod("default/app", "data"));
        let _pause = proxy.pause_before("GET persistentvolumeclaims");
        cluster.review(&webhook, &cluster.bundle(WEBHOOK), &asking);
        proxy.log().stopped
    };
    assert_eq!(until("a review that begins its reads in time", reads_in_flight, |reads| *reads >= 2), 2);
}
