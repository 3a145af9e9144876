//! The flows of volume-init-webhook.

use e2e::{
    WEBHOOK,
    objects::{CONFIGURATION, SECRET, With},
    until,
};
use serde_json::json;

use super::{Flow, Run};
use crate::faults::monitor::CERTIFICATE;

const USUAL: Flow = Flow {
    name: "certificate",
    service: WEBHOOK,
    flags: &[],
    watches: &["secrets", "mutatingwebhookconfigurations"],
    needs_guard: false,
    prepare: |_| {},
    play: first_certificate,
};

pub const FLOWS: &[Flow] = &[
    USUAL,
    // With a third of its validity left, the prepared certificate is due at once, and its successor not for long.
    Flow {
        name: "renewal",
        flags: &["--tls-validity=59s"],
        prepare: |cluster| drop(cluster.run(WEBHOOK, &["--tls-validity=19s"])),
        play: renewal,
        ..USUAL
    },
];

fn trusted(run: &Run) {
    run.wait(SECRET, CERTIFICATE, "be filled", |secret| secret["data"]["tls.crt"].is_string());
    until("a trusted certificate", || run.serves_a_trusted_certificate(), |trusted| *trusted);
}

fn first_certificate(run: &Run) {
    run.disturb();
    trusted(run);
    run.replacing(|| run.delete(SECRET, CERTIFICATE));
    trusted(run);
}

/// In the middle of it, the configuration is installed anew, without a CA.
fn renewal(run: &Run) {
    run.wait(SECRET, CERTIFICATE, "hold a next pair", |secret| secret["data"]["next.crt"].is_string());
    run.replacing(|| {
        let mut configuration = run.get(CONFIGURATION, WEBHOOK);
        configuration["webhooks"][0]["clientConfig"]["caBundle"].take();
        run.delete(CONFIGURATION, WEBHOOK);
        run.create(&configuration.with(json!({"metadata": {"resourceVersion": null}})));
        run.wait(SECRET, CERTIFICATE, "serve it", |secret| secret["data"]["next.crt"].is_null());
    });
    trusted(run);
}
