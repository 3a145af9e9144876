//! The Vertical Pod Autoscaler changes the resources that our container's must not exceed.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::Arc,
};

use base64::prelude::*;
use e2e::{
    WEBHOOK,
    cluster::{Cluster, certificate},
    objects::{With, pod},
    until,
};
use serde_json::{Value, json};
use tokio_rustls::rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

/// Serves a webhook that patches as the autoscaler's does: the app container, and the annotation `vpaUpdates`.
/// Returns its configuration, whose name sorts after ours, as the real one's does.
#[expect(deprecated, reason = "the provider that kube has installed will do")]
fn autoscaler(requests: &Value) -> Value {
    let (listener, [authority, served, key]) = (TcpListener::bind("127.0.0.1:0").unwrap(), certificate("127.0.0.1"));
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let (served, key) =
        (CertificateDer::from_pem_slice(served.as_bytes()), PrivateKeyDer::from_pem_slice(key.as_bytes()));
    let tls = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![served.unwrap()], key.unwrap());
    let tls = Arc::new(tls.unwrap());
    let patch = json!([
        {"op": "add", "path": "/spec/containers/0/resources/requests", "value": requests},
        {"op": "add", "path": "/metadata/annotations", "value": {"vpaUpdates": "Pod resources updated"}},
    ]);
    let patch = BASE64_STANDARD.encode(patch.to_string());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream =
                BufReader::new(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream.unwrap()));
            stream.by_ref().lines().map_while(Result::ok).take_while(|header| !header.is_empty()).for_each(drop);
            let review: Value = serde_json::Deserializer::from_reader(&mut stream).into_iter().next().unwrap().unwrap();
            let response =
                json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
            let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
                .to_string();
            let head = format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
            write!(stream.get_mut(), "HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}").unwrap();
        }
    });
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "vpa-webhook-config"},
        "webhooks": [{
            "name": "vpa.k8s.io", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority)},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        }],
    })
}

#[test]
fn a_pod_is_reviewed_once_unless_the_autoscaler_shrinks_it_and_then_our_container_shrinks_too() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    cluster.use_local_path();
    let webhook = cluster.run(WEBHOOK, &[]);
    let mut large = pod("default/app", "data");
    let resources = json!({"resources": {"requests": {"cpu": "4", "memory": "8Gi"}}});
    large["spec"]["containers"][0] = large["spec"]["containers"][0].take().with(resources);
    cluster.wait_for_injection(&large);
    assert_eq!(webhook.metric("pvkit_outcomes_total{reason=\"AlreadyInjected\""), 0);

    let small = json!({"cpu": "5m", "memory": "8Mi"});
    cluster.kubectl(&["create", "-f", "-"], &autoscaler(&small).to_string()).unwrap();
    let requests = |pod: &Value, list: &str| pod["spec"][list][0]["resources"]["requests"].clone();
    let admitted =
        until("the autoscaler", || cluster.dry_run(&large).unwrap(), |pod| requests(pod, "containers") == small);
    assert_eq!(requests(&admitted, "initContainers"), small);
    webhook.wait_for_outcome("AlreadyInjected");
}
