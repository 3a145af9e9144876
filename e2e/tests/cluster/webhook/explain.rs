use std::{path::Path, process::Command};

use e2e::{
    WEBHOOK,
    client::key,
    cluster::Cluster,
    objects::{Kind, POD, With, claim, class, example, init_containers, object, pod},
    tools, until,
};
use serde_json::{Value, json};

use super::{
    namespace,
    pull_secret::{GENERATOR, login},
};

pub(super) fn explain(arguments: &[&str], documents: &[Value]) -> Result<String, String> {
    let input: Vec<_> = documents.iter().map(|document| e2e::yaml::write(document).unwrap()).collect();
    let input = format!("\u{feff}{}", input.join("---\n").replace('\n', "\r\n"));
    tools::output(
        Command::new(tools::binary(WEBHOOK))
            .env_clear()
            .env("KUBECONFIG", "/nonexistent")
            .arg("explain")
            .args(arguments),
        &input,
    )
}

#[test]
fn without_a_cluster_it_explains_a_stateful_set_from_the_files() {
    let mut spec = pod("a/b", "")["spec"].take().with(json!({"volumes": null}));
    spec["containers"][0]["volumeMounts"] =
        json!([{"name": "data", "mountPath": "/a"}, {"name": "logs", "mountPath": "/b"}]);
    let templates =
        [claim("data", "local-path").with(json!({"spec": {"storageClassName": null}})), claim("logs", "nfs")];
    let set = object(
        Kind::new("apps/v1", "StatefulSet", ""),
        "db",
        json!({"template": {"spec": spec}, "volumeClaimTemplates": templates}),
    );
    let default = json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}});
    let classes = json!({"kind": "List", "items": [class("local-path", "rancher.io/local-path").with(default), class("nfs", "other")]});
    let documents = [set, classes, example("local-path-ownership")];
    assert_eq!(
        explain(&[], &documents).unwrap(),
        "StatefulSet default/db
  volume data
    local-path-ownership/local-path matches: adds the init container ownership-vol-data
      \".\" is written by 1001: if empty, it becomes 1001:1001 2775
      below that, what the pod cannot use is only reported
  volume logs
    local-path-ownership/local-path does not match: storageClass.fieldSelector provisioner In [\"rancher.io/local-path\"] fails: it is \"other\"
    no rule applies
"
    );
    let printed = e2e::yaml::read(&explain(&["-o", "yaml", "-"], &documents).unwrap()).unwrap();
    assert_eq!(init_containers(&printed[0]), ["ownership-vol-data"]);
    assert!(explain(&[], &documents[1..]).unwrap_err().contains("found no pod"));
    assert!(
        explain(&[], &[example("own-container").with(json!({"kind": "initializer"}))])
            .unwrap_err()
            .contains("misspelt")
    );
    assert!(explain(&["missing.yaml"], &[]).unwrap_err().contains("missing.yaml"));
}

#[test]
fn with_a_cluster_it_agrees_with_the_webhook_and_files_come_first() {
    let cluster = namespace("explain", &json!({}));
    let flags = ["--kubeconfig", cluster.kubeconfig.to_str().unwrap(), "--output=json"];
    let pod = pod("explain/app", "data");
    let explained: Value = serde_json::from_str(&explain(&flags, std::slice::from_ref(&pod)).unwrap()).unwrap();
    let admitted = cluster.dry_run(&pod).unwrap();
    assert_eq!(init_containers(&explained), ["ownership-vol-data"]);
    assert_eq!(explained["spec"]["initContainers"][0]["args"], admitted["spec"]["initContainers"][0]["args"]);
    assert!(explain(&flags[..2], &[pod, claim("explain/data", "")]).unwrap().contains("the claim has no class"));
}

#[test]
fn it_names_a_volume_that_is_no_pvc_and_the_field_of_a_bad_value() {
    let mut app = pod("default/app", "data");
    app["spec"]["volumes"] = json!([{"name": "data", "hostPath": {"path": "/data"}}, {"name": "bare"}]);
    let said = explain(&[], &[app, example("local-path-ownership")]).unwrap();
    assert!(said.contains("volume data is passed over: its source is hostPath, not a PVC"), "{said}");
    assert!(said.contains("volume bare is passed over: its source is emptyDir"), "{said}");

    for (change, field) in [
        (json!({"spec": {"securityContext": {"runAsUser": "1001"}}}), "spec.securityContext.runAsUser"),
        (
            json!({"spec": {"containers": [{"name": "a", "volumeMounts": [{"name": "data", "readOnly": "never"}]}]}}),
            "spec.containers[0].volumeMounts[0].readOnly",
        ),
        (json!({"metadata": {"annotations": {"pvkit.dev/volume-init": false}}}), "annotations.pvkit.dev/volume-init"),
        (
            json!({"metadata": {"labels": {"volume.storage.kubesphere.io/uid": 7}}}),
            "labels.volume.storage.kubesphere.io/uid",
        ),
    ] {
        let said = explain(&[], &[pod("default/app", "data").with(change)]).unwrap_or_else(|error| error);
        assert!(said.contains("Pod default/app") && said.contains(&format!("{field} is unreadable")), "{said}");
    }
}

/// A workload of this kind, with the pod's spec as its template.
pub fn workload(kind: &'static str, pod: &Value) -> Value {
    let labels = json!({"app": pod["metadata"]["name"]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    object(
        Kind::new("apps/v1", kind, ""),
        &key(pod),
        json!({"selector": {"matchLabels": labels}, "template": template}),
    )
}

#[test]
fn it_previews_a_disabled_rule_on_the_clusters_workloads_with_the_installed_settings() {
    if !crate::webhook::agent::is_supported() {
        return;
    }
    let cluster = Cluster::start();
    cluster.install(&cluster.sandbox.overlay(WEBHOOK, &["node-agent", "pull-secret"], GENERATOR));
    cluster.create(&class("local-path", "rancher.io/local-path"));
    cluster.create(&example("local-path-ownership").with(json!({"spec": {"enabled": false}})));
    cluster.namespace("strict", &json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    cluster.namespace("no-login", &json!({}));
    for namespace in ["default", "strict", "no-login", "kube-system"] {
        cluster.create(&claim(&format!("{namespace}/data"), "local-path"));
        cluster.create(&workload("Deployment", &pod(&format!("{namespace}/web"), "data")));
    }
    for namespace in ["default", "strict"] {
        cluster.create(&login(namespace, "localhost"));
    }
    cluster.create(&pod("default/alone", "data"));
    until("the Deployment's pod", || cluster.list(POD, "default/", "").len(), |count| *count == 2);
    let run = |kubeconfig: &Path, flags: &[&str], documents: &[Value]| {
        explain(&[&["--kubeconfig", kubeconfig.to_str().unwrap()], flags].concat(), documents)
    };
    let as_admin = |flags: &[&str]| run(&cluster.kubeconfig, flags, &[]);

    let said = as_admin(&["-A"]).unwrap();
    assert!(
        said.contains("--enable previews it") && said.ends_with(": 0. Have it already: 0. Skipped: 0.\n"),
        "{said}"
    );
    let said = as_admin(&["-A", "--enable=local-path-ownership"]).unwrap();
    let lines: Vec<_> = said.lines().filter(|line| !line.starts_with("      ") && *line != "  volume data").collect();
    let adds = "    local-path-ownership/local-path matches: adds the init container ownership-vol-data";
    assert_eq!(
        lines,
        [
            "Deployment default/web",
            adds,
            "Pod default/alone",
            adds,
            "Deployment kube-system/web",
            "  left alone: the selectors of the MutatingWebhookConfiguration leave it out",
            "Deployment no-login/web",
            "    local-path-ownership/local-path matches, but is skipped: the namespace has no pull secret login with a \
             login for localhost: create it, then the pod again",
            "Deployment strict/web",
            &format!("{adds}, which waits for the node agent"),
            "Workloads with a PVC: 5. Would get an init container: 3. Have it already: 0. Skipped: 1.",
        ]
    );

    // An Initializer in the input takes the place of the cluster's, and a flag that of the installed setting.
    let said =
        run(&cluster.kubeconfig, &["-n", "strict", "--node-agent=off"], &[example("local-path-ownership")]).unwrap();
    assert!(said.contains("add the component node-agent") && said.contains("with a PVC: 1."), "{said}");
    let piped = run(&cluster.kubeconfig, &["-n", "strict"], &[pod("piped", "data")]).unwrap();
    assert!(piped.contains("Pod strict/piped") && !piped.contains("strict/web"), "{piped}");

    assert!(as_admin(&["-A", "--enable=typo"]).unwrap_err().contains("found no Initializer \"typo\""));
    assert!(as_admin(&["-n", "typo"]).unwrap_err().contains("the cluster has no namespace typo"));
    assert!(explain(&["-A"], &[]).unwrap_err().contains("no cluster that answers"));
    let refusal = run(&cluster.tenant("tenant").kubeconfig, &["-A"], &[]).unwrap_err();
    assert!(refusal.contains("using the default settings") && refusal.contains("cannot list"), "{refusal}");
}
