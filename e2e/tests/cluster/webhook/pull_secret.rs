//! `--fixer-pull-secret`, with the rights that the component `pull-secret` gives.

use base64::prelude::*;
use e2e::{
    WEBHOOK,
    cluster::Cluster,
    objects::{ACCOUNT, INITIALIZER, SECRET, With, example, init_containers, pod},
    until,
};
use serde_json::{Value, json};

use super::skipped;

/// As the manual names the Secret in an overlay. That takes kubectl 1.31.
pub const GENERATOR: &str = "configMapGenerator: [{name: pvkit-pull-secret, literals: [name=login]}]";

/// The Secret `login`, for the user `pvkit` with the password `test`.
pub fn login(namespace: &str, registry: &str) -> Value {
    let config = json!({"auths": {registry: {"auth": BASE64_STANDARD.encode("pvkit:test")}}});
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": "login"},
        "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config.to_string()},
    })
}

#[test]
fn a_pod_gets_the_secret_with_the_container_and_neither_where_its_namespace_has_no_login() {
    let cluster = Cluster::start();
    cluster.namespace("volume-init-webhook-system", &json!({}));
    cluster.create(&login("volume-init-webhook-system", "registry.example"));
    cluster.script("install registry.example volume-init-webhook --pull-secret login --timeout 0").unwrap();
    cluster.wait_for_crds();
    cluster.use_local_path();
    cluster.create(&login("default", "another.example"));
    let webhook = cluster.run(WEBHOOK, &["--fixer-pull-secret=login", "--fixer-image=registry.example/hook:1"]);
    let app = pod("default/app", "data");
    let secrets = |pod: &Value| pod["spec"]["imagePullSecrets"].clone();
    let is_left_alone = || {
        let alone = until("a note", || cluster.dry_run(&app).unwrap(), |pod| !skipped(pod).is_empty());
        assert!(skipped(&alone).contains("no pull secret login with a login for registry.example"), "{alone}");
        assert_eq!((init_containers(&alone).len(), secrets(&alone)), (0, Value::Null));
    };
    is_left_alone();

    cluster.patch(SECRET, "default/login", &login("default", "registry.example"));
    assert_eq!(secrets(&cluster.wait_for_injection(&app)), json!([{"name": "login"}]));
    cluster.catch_up();
    let calls = webhook.metric("pvkit_api_calls_total{method=\"GET\"");
    for (own, expected) in [("own", json!([{"name": "own"}, {"name": "login"}])), ("login", json!([{"name": "login"}]))]
    {
        let with_own = app.clone().with(json!({"spec": {"imagePullSecrets": [{"name": own}]}}));
        assert_eq!(secrets(&cluster.dry_run(&with_own).unwrap()), expected);
    }
    assert_eq!(webhook.metric("pvkit_api_calls_total{method=\"GET\""), calls);
    let identity = cluster.identity(WEBHOOK);
    assert_eq!(identity.call("GET", &SECRET.path(""), &Value::Null).unwrap_err().0, 403, "it may list no other Secret");

    cluster.delete(SECRET, "default/login");
    is_left_alone();
    let mut rule = example("local-path-ownership");
    rule["spec"]["pvcInitializers"][0]["ownership"] = json!({"onError": "Fail"});
    cluster.patch(INITIALIZER, "local-path-ownership", &rule);
    assert_eq!(secrets(&cluster.wait_for_injection(&app)), json!([{"name": "login"}]));

    cluster.patch(ACCOUNT, "default/default", &json!({"imagePullSecrets": [{"name": "of-the-account"}]}));
    let both = json!([{"name": "of-the-account"}, {"name": "login"}]);
    until("the ServiceAccount's secret and ours", || secrets(&cluster.dry_run(&app).unwrap()), |found| *found == both);
}
