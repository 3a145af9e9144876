use e2e::{
    WEBHOOK,
    client::{key, text},
    cluster::Cluster,
    objects::{CLAIM, DEPLOYMENT, INITIALIZER, Kind, NODE, POD, With, claim, nfs_volume, object, pod},
    service::Running,
    until,
};
use serde_json::{Value, json};

use crate::webhook::explain::workload;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const POLICY: Kind = Kind::new(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
const BINDING: Kind = Kind::new(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");

/// An install that passes, with the rule for local-path and the PVC `default/data`.
fn working(flags: &[&str]) -> (Cluster, Running) {
    let cluster = Cluster::with(WEBHOOK, &[]);
    cluster.make_ready(WEBHOOK);
    cluster.use_local_path();
    let webhook = cluster.run(WEBHOOK, flags);
    cluster.check_finds(WEBHOOK, &[]);
    (cluster, webhook)
}

fn install(cluster: &Cluster, options: &str) {
    cluster.script(&format!("install localhost/pvkit {WEBHOOK} --timeout=0 {options}")).unwrap();
}

fn set_status(cluster: &Cluster, pod: &Value, status: &Value) {
    cluster.call("PATCH", &(POD.path(&key(pod)) + "/status"), &json!({"status": status})).unwrap();
}

/// A policy, as Kyverno or Gatekeeper would enforce it, that every new pod in `default` must pass.
fn enforce(cluster: &Cluster, name: &str, expression: &str) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let scope = json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
    let constraints = json!({"resourceRules": [rule], "namespaceSelector": scope});
    cluster.create(&object(
        POLICY,
        name,
        json!({"matchConstraints": constraints, "validations": [{"expression": expression}]}),
    ));
    cluster.create(&object(BINDING, name, json!({"policyName": name, "validationActions": ["Deny"]})));
}

fn confined(key: &str, claim: &str) -> Value {
    let mut pod = pod(key, claim);
    pod["spec"]["containers"][0]["securityContext"] = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    pod
}

#[test]
fn a_policy_that_refuses_only_our_container_is_named() {
    if !crate::webhook::agent::is_supported() {
        return;
    }
    let (cluster, _webhook) = working(&[]);
    let is_not_root = "object.spec.?initContainers.orValue([]).all(c, c.?securityContext.?runAsUser.orValue(1) != 0)";
    enforce(&cluster, "no-root", is_not_root);
    cluster.check_finds(WEBHOOK, &[("admitted", "a sample pod for the PVC default/data is refused only with our")]);
    cluster.create(&workload("Deployment", &pod("default/web", "data")));
    cluster.check_finds(WEBHOOK, &[("admitted", "Deployment default/web is refused"), ("admitted", "'no-root'")]);

    // A full quota hides neither the refusal nor the remedy.
    let quota = Kind::new("v1", "ResourceQuota", "resourcequotas");
    cluster.create(&object(quota, "default/full", json!({"hard": {"pods": "0"}})));
    let opted_out = pod("default/any", "none").with(json!({"spec": {"securityContext": null}}));
    until("the quota", || cluster.dry_run(&opted_out), |result| format!("{result:?}").contains("exceeded quota"))
        .unwrap_err();
    cluster.check_finds(WEBHOOK, &[("admitted", "'no-root'")]);
    let always =
        json!([{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["--node-agent=always"]}]);
    let patches = format!("patches: [{{target: {{kind: Deployment}}, patch: '{always}'}}]");
    cluster.install(&cluster.sandbox.overlay(WEBHOOK, &["node-agent"], &patches));
    cluster.make_ready(WEBHOOK);
    cluster.check_finds(WEBHOOK, &[]);

    // The waiter's volume is ours too.
    enforce(&cluster, "no-downward-api", "!object.spec.volumes.exists(v, has(v.downwardAPI))");
    cluster.check_finds(WEBHOOK, &[("admitted", "is refused only with our"), ("admitted", "'no-downward-api'")]);

    enforce(&cluster, "no-pod", "false");
    cluster
        .check_finds(WEBHOOK, &[("admitted", "not checked: in 1 of 1 namespaces, the dry run also fails without it")]);
    assert!(cluster.list(POD, "default/", "").is_empty(), "check has stored no pod");

    let as_tenant = cluster.tenant("tenant").check(WEBHOOK, &[]);
    assert!(as_tenant.len() > 8 && as_tenant.values().all(|result| result.starts_with("not checked")), "{as_tenant:?}");
}

#[test]
fn a_stopped_webhook_a_missed_pod_a_failed_container_and_a_missing_pull_secret_are_found() {
    let (cluster, webhook) = working(&[]);
    webhook.stop();
    cluster.check_finds(WEBHOOK, &[("reaches", "admitted without the webhook")]);
    // A pod from the same second as the rule does not count as missed.
    let created = |object: &Value| text(&object["metadata"]["creationTimestamp"]).to_owned();
    let (app, rule) = (pod("default/app", "data"), cluster.get(INITIALIZER, "local-path-ownership"));
    until("the next second", || created(&cluster.dry_run(&app).unwrap()), |now| *now > created(&rule));
    cluster.create(&app);
    let _webhook = cluster.run(WEBHOOK, &[]);
    cluster.check_finds(WEBHOOK, &[("missed", "default/app: The pod has no init container for data")]);
    cluster.delete(POD, "default/app");
    cluster.create(&app);
    cluster.check_finds(WEBHOOK, &[]);

    let state = json!({"waiting": {"reason": "ImagePullBackOff", "message": "401 Unauthorized"}});
    let status = json!({"name": "ownership-vol-data", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    set_status(&cluster, &app, &json!({"initContainerStatuses": [status]}));
    cluster.check_finds(WEBHOOK, &[("failed", "cannot start: 401 Unauthorized")]);
    cluster.delete(POD, "default/app");

    cluster.create(&crate::webhook::pull_secret::login("volume-init-webhook-system", "localhost"));
    install(&cluster, "--pull-secret login --overwrite");
    cluster.make_ready(WEBHOOK);
    cluster.check_finds(
        WEBHOOK,
        &[("pull secret", "the namespace default has no Secret login with a login for localhost")],
    );
    let found = cluster.check(WEBHOOK, &[]).into_values().next().unwrap();
    let remedy = found.split_once("=> kubectl ").unwrap().1.replace("NAMESPACE", "default");
    cluster.kubectl(&remedy.split(' ').collect::<Vec<_>>(), "").unwrap();
    cluster.check_finds(WEBHOOK, &[]);

    // This leaves the init container's image behind.
    let set_image = ["set", "image", "deployment", "--all", "--namespace=volume-init-webhook-system", "*=hook:new"];
    cluster.kubectl(&set_image, "").unwrap();
    cluster.make_ready(WEBHOOK);
    cluster.check_finds(WEBHOOK, &[("version", "the images differ")]);
}

#[test]
fn a_missing_agent_a_node_without_one_and_pvs_out_of_its_reach_are_found() {
    if !crate::webhook::agent::is_supported() {
        return;
    }
    let (cluster, _webhook) = working(&["--node-agent=fallback"]);
    let (_, printed) = cluster.run_check(WEBHOOK, &[]);
    assert!(!printed.contains("agent") && printed.contains("are admitted"), "no agent is needed: {printed}");
    cluster.namespace("strict", &json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    let bind = |name: &str, source: Value| {
        let owner = json!({"claimRef": {"namespace": "strict", "name": name}});
        cluster.create(&nfs_volume(name, "local-path").with(json!({"spec": owner})).with(json!({"spec": source})));
        cluster.create(&claim(&format!("strict/{name}"), "local-path"));
    };
    bind("local", json!({"nfs": null, "hostPath": {"path": "/var/local-path-provisioner/local"}}));
    bind("shared", json!({}));
    cluster.create(&workload("Deployment", &confined("strict/web", "local")).with(json!({"spec": {"replicas": 0}})));
    cluster.check_finds(WEBHOOK, &[("needs a node agent", "Deployment strict/web needs the node agent")]);

    install(&cluster, "--with node-agent --overwrite");
    cluster.make_ready(WEBHOOK);
    cluster
        .check_finds(WEBHOOK, &[("reaches the PVs", "the PV local of the PVC strict/local is at \"/var/local-path")]);
    install(&cluster, "--with node-agent-kind");
    cluster.check_finds(WEBHOOK, &[]);
    cluster.delete(DEPLOYMENT, "strict/web");
    cluster.delete(CLAIM, "strict/local");

    cluster.node("edge", &json!({}));
    let app = confined("strict/app", "shared").with(json!({"spec": {"nodeName": "edge"}}));
    cluster.wait_for_injection(&app);
    cluster.create(&app);
    let no_agent = ("needs a node agent", "the node edge has no ready agent, and the pod strict/app needs one");
    cluster.check_finds(
        WEBHOOK,
        &[no_agent, ("reaches the PVs", "the PV shared of the PVC strict/shared is mounted by kubelet")],
    );
    install(&cluster, "--with node-agent-kubelet");
    let kubectl = |words: &str| {
        let line = format!("-n volume-init-webhook-system {words}");
        cluster.kubectl(&line.split(' ').collect::<Vec<_>>(), "").unwrap();
    };
    kubectl("set env daemonset/volume-init-agent PVKIT_KUBELET_ROOT=/var/lib/k0s/kubelet");
    cluster.check_finds(WEBHOOK, &[no_agent, ("reaches the PVs", "mount the directory pods in that")]);
    kubectl("patch daemonset/volume-init-agent --patch-file=manifests/examples/agent-k0s.yaml");
    cluster.label(NODE, "edge", &json!({"kubernetes.io/os": "linux"}));
    let query = "labelSelector=app.kubernetes.io/name=volume-init-agent&fieldSelector=spec.nodeName=edge";
    let agent = until("an agent", || cluster.list(POD, "", query), |found| !found.is_empty()).remove(0);
    cluster.check_finds(WEBHOOK, &[no_agent, ("needs a node agent", "no agent is ready")]);
    set_status(&cluster, &agent, &json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    cluster.check_finds(WEBHOOK, &[]);

    cluster.patch(BINDING, "volume-init-agent", &json!({"spec": {"validationActions": ["Audit"]}}));
    cluster.check_finds(WEBHOOK, &[("confines", "Binding volume-init-agent lacks the action Deny")]);
    for kind in [POLICY, BINDING] {
        cluster.delete(kind, "volume-init-agent");
    }
    cluster.check_finds(WEBHOOK, &[("confines", "ValidatingAdmissionPolicy volume-init-agent is missing")]);
    install(&cluster, "");
    cluster.check_finds(WEBHOOK, &[]);

    kubectl("set env daemonset/volume-init-agent PVKIT_ADMISSION_POLICY=other");
    let found = cluster.check(WEBHOOK, &[]);
    assert!(found["an admission policy confines the node agent"].contains("other is missing"), "{found:?}");

    cluster.delete(INITIALIZER, "local-path-ownership");
    cluster.delete(POD, "strict/app");
    let (_, printed) = cluster.run_check(WEBHOOK, &[]);
    assert!(!printed.contains("are admitted"), "no pod was tried: {printed}");
}
