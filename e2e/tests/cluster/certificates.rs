use std::collections::BTreeSet;

use e2e::{
    WEBHOOK,
    cluster::{Cluster, certificate},
    objects::{CONFIGURATION, SECRET, init_containers, pod},
    service::Running,
    until,
};
use serde_json::{Value, json};

fn expiry(webhook: &Running) -> i64 {
    webhook.metric("pvkit_certificate_expiry_timestamp_seconds")
}

#[test]
fn replicas_share_a_certificate_that_is_renewed_with_no_failed_admission() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    cluster.use_local_path();
    let account = cluster.identity(WEBHOOK);
    let replicas = [&["--tls-validity=15s"][..], &["--tls-validity=15s", "--port=0"]];
    let replicas = replicas.map(|flags| cluster.launch(WEBHOOK, &account.kubeconfig, flags)).map(Running::ready);
    cluster.wait_for_injection(&pod("default/app", "data"));

    let mut served = BTreeSet::new();
    let admit = || {
        assert_eq!(init_containers(&cluster.dry_run(&pod("default/app", "data")).unwrap()).len(), 1);
        // The API server keeps its connection, so only a new one shows whether the certificate is trusted.
        let bundle = cluster.bundle(WEBHOOK);
        for replica in &replicas {
            // A bundle that has changed meanwhile says nothing.
            let refusal = replica.connect(WEBHOOK, &bundle).err();
            assert!(refusal.is_none() || cluster.bundle(WEBHOOK) != bundle, "{refusal:?}");
        }
        served.insert(replicas.iter().map(expiry).min());
        served.len()
    };
    until("a renewal on both replicas", admit, |count| *count == 2);

    let written = |replica: &Running| replica.metric("pvkit_outcomes_total{reason=\"CertificateWritten\"");
    assert!(replicas.iter().map(written).sum::<i64>() > 0);

    cluster.trust(WEBHOOK, &certificate("other")[0]);
    let secret = || cluster.get(SECRET, "volume-init-webhook-system/volume-init-webhook-tls");
    cluster.wait(CONFIGURATION, WEBHOOK, "be put right", |found| {
        found["webhooks"][0]["clientConfig"]["caBundle"] == secret()["data"]["ca.crt"]
    });

    let other = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "volume-init-webhook-system", "name": "other"}});
    assert_eq!(account.try_create(&other).unwrap_err().0, 403);
    assert_eq!(account.call("GET", &CONFIGURATION.path("other"), &Value::Null).unwrap_err().0, 403);
}

#[test]
fn certificate_files_are_read_again_and_the_last_good_pair_stays() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    let [first, second] = [(); 2].map(|()| certificate("volume-init-webhook.volume-init-webhook-system.svc"));
    let files = [cluster.sandbox.write("tls.crt", &first[1]), cluster.sandbox.write("tls.key", &first[2])];
    let mut webhook = cluster.run(WEBHOOK, &["--tls-cert-file", &files[0], "--tls-private-key-file", &files[1]]);

    cluster.sandbox.write("tls.crt", &second[1]);
    webhook.wait_for_log("keeping the last good certificate");
    webhook.wait_for_outcome("CertificateUnreadable");
    webhook.connect(WEBHOOK, first[0].as_bytes()).unwrap();
    cluster.sandbox.write("tls.key", &second[2]);
    until("the new pair", || webhook.connect(WEBHOOK, second[0].as_bytes()).map(drop), Result::is_ok).unwrap();
    assert!(expiry(&webhook) > 0);
    assert_eq!(webhook.writes(), 0);

    let mut half = cluster.launch(WEBHOOK, &cluster.kubeconfig, &["--tls-cert-file", &files[0]]);
    assert!(!half.wait().success() && half.log().contains("--tls-private-key-file"));
}
