//! The overlays, the components and the scripts that apply them.

use std::{fs, process::Command};

use e2e::{
    KEEPER, NFS, SERVICES, WEBHOOK,
    client::{name, text},
    cluster::Cluster,
    objects::{CONFIGURATION, DEPLOYMENT, Kind, NAMESPACE, POD, RECORD, With, example, nfs_claim, object},
    tools, until,
};
use serde_json::{Value, json};

use crate::webhook::agent;

/// A CRD that takes anything, for a project that is not packaged here.
pub fn stand_in_crd(kind: Kind, scope: &str) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    object(
        Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", ""),
        &format!("{}.{group}", kind.plural),
        json!({
            "group": group, "scope": scope, "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        }),
    )
}

#[test]
fn the_api_server_accepts_every_component_and_every_pod_passes_restricted() {
    let cluster = Cluster::start();
    for kind in [
        Kind::new("cert-manager.io/v1", "Certificate", "certificates"),
        Kind::new("cert-manager.io/v1", "Issuer", "issuers"),
        Kind::new("monitoring.coreos.com/v1", "PodMonitor", "podmonitors"),
        Kind::new("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules"),
        Kind::new("cdi.kubevirt.io/v1beta1", "DataVolume", "datavolumes"),
    ] {
        cluster.create(&stand_in_crd(kind, "Namespaced"));
    }
    cluster.install("manifests/overlays/all");
    cluster.namespace("strict", &json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    let plain = tools::kustomize("manifests/overlays/all");

    let cases: [(&str, &[&str], &str); 10] = [
        (NFS, &["high-availability"], "PodDisruptionBudget"),
        (WEBHOOK, &["cert-manager"], "volume-init-webhook.volume-init-webhook-system.svc"),
        (WEBHOOK, &["certificate-from-cert-manager"], "volume-init-webhook.volume-init-webhook-system.svc"),
        (KEEPER, &["label-admission-certificate-from-cert-manager"], "keeper-system.svc"),
        (WEBHOOK, &["host-network"], "hostNetwork"),
        (WEBHOOK, &["node-agent"], "DaemonSet"),
        (WEBHOOK, &["fail-closed"], r#""failurePolicy":"Fail""#),
        (KEEPER, &["label-admission-cert-manager"], "pv-label-keeper.pv-label-keeper-system.svc"),
        (KEEPER, &["network-policy"], "NetworkPolicy"),
        (NFS, &["prometheus"], "PrometheusRule"),
    ];
    // The keeper's tests install no-label-admission, and those of the scripts install the two for a pull secret. The
    // agent's tests have its six presets.
    assert_eq!(fs::read_dir(tools::repository().join("manifests/components")).unwrap().count(), cases.len() + 9);
    let cases: Vec<_> = cases.into_iter().filter(|case| case.1 != ["node-agent"] || agent::is_supported()).collect();
    let mut every: Vec<_> = cases.iter().filter_map(|case| case.1.last().copied()).collect();
    every.retain(|component| !component.contains("certificate-from") && *component != "host-network");
    for (overlay, components, mark) in cases.into_iter().chain([("all", &every[..], "PodMonitor")]) {
        let folder = cluster.sandbox.overlay(overlay, components, "");
        let objects = tools::kustomize(&folder);
        assert!(json!(objects).to_string().contains(mark) && !json!(plain).to_string().contains(mark), "{mark}");
        cluster.kubectl(&["apply", "--dry-run=server", "--validate=strict", "-k", &folder], "").unwrap();
        for deployment in objects.iter().filter(|object| object["kind"] == "Deployment") {
            let spec = deployment["spec"]["template"]["spec"]
                .clone()
                .with(json!({"serviceAccountName": null, "hostNetwork": null}));
            assert!(!spec.to_string().contains("runAsUser"), "OpenShift chooses the user");
            let labels = &deployment["spec"]["template"]["metadata"]["labels"];
            cluster.dry_run(&object(POD, "strict/pod", spec).with(json!({"metadata": {"labels": labels}}))).unwrap();
        }
    }

    let data_volume = example("pinned-data-volume").with(json!({"metadata": {"namespace": "default"}}));
    assert_eq!(cluster.create(&data_volume)["spec"]["pvc"], example("pinned-claim")["spec"]);
}

#[test]
fn every_alert_and_every_warning_has_a_place_in_the_troubleshooting_page() {
    let read = |file: &str| fs::read_to_string(tools::repository().join(file)).unwrap();
    let page = read("docs/troubleshooting.md");
    let alerts = e2e::yaml::read(&read("manifests/base/optional/alerts.yaml")).unwrap();
    for rule in alerts[0]["spec"]["groups"][0]["rules"].as_array().unwrap() {
        let alert = text(&rule["alert"]);
        assert!(page.contains(&format!("### {alert}\n")), "{alert}");
        assert_eq!(
            text(&rule["annotations"]["runbook_url"]),
            format!("docs/troubleshooting.md#{}", alert.to_lowercase())
        );
    }
    // metrics.md lists the outcomes that are no Event.
    let pages = page + &read("docs/metrics.md");
    for folder in SERVICES.into_iter().chain(["common"]) {
        let reasons = reasons_in(folder);
        assert!(!reasons.is_empty(), "{folder}");
        assert_eq!(reasons.iter().find(|reason| !pages.contains(&format!("`{reason}`"))), None, "{folder}");
    }
}

/// The string literals in `CamelCase` of each file that makes a Warning or chooses its reason.
fn reasons_in(folder: &str) -> Vec<String> {
    const KUBERNETES: [&str; 6] =
        ["CreateContainer", "ErrImage", "ImagePull", "InvalidImage", "PodScheduled", "ReadWrite"];
    let is_reason = |word: &&str| {
        word.starts_with(char::is_uppercase)
            && word.ends_with(char::is_lowercase)
            && word.chars().all(char::is_alphabetic)
            && word.matches(char::is_uppercase).count() > 1
            && !KUBERNETES.iter().any(|start| word.starts_with(start))
    };
    let sources = tools::sources(folder);
    let files = sources.values().filter(|code| code.contains("Note::warning(") || code.contains("Warning's reason"));
    files.flat_map(|code| code.split('"').filter(is_reason)).map(String::from).collect()
}

#[test]
fn a_users_overlay_moves_a_service_and_changes_its_image() {
    let cluster = Cluster::start();
    let more = "namespace: storage\nimages: [{name: localhost/pvkit/volume-init-webhook, newName: registry.example/hook, newTag: v9}]";
    for components in [&["cert-manager", "prometheus"][..], &["high-availability", "network-policy"]] {
        let rendered = json!(tools::kustomize(&cluster.sandbox.overlay(WEBHOOK, components, more))).to_string();
        assert!(!rendered.contains("webhook-system") && !rendered.contains("localhost/"), "{components:?}");
        assert_eq!(rendered.matches("registry.example/hook:v9").count(), 2, "the webhook's image and the fixer's");
    }
    let with_agent = json!(tools::kustomize(&cluster.sandbox.overlay(WEBHOOK, &["node-agent"], more))).to_string();
    assert!(!with_agent.contains("webhook-system") && with_agent.matches("registry.example/hook:v9").count() == 3);
    cluster.install(&cluster.sandbox.overlay(WEBHOOK, &[], more));
    let address = cluster.get(e2e::objects::SERVICE, "storage/volume-init-webhook")["spec"]["clusterIP"].clone();
    let flags = ["--namespace=storage", "--bind-address", text(&address)];
    let _webhook = cluster.launch(WEBHOOK, &cluster.account("storage", WEBHOOK).kubeconfig, &flags).ready();
    cluster.use_local_path();
    cluster.wait_for_injection(&e2e::objects::pod("default/app", "data"));
}

#[test]
fn the_cert_manager_components_without_vars_warn_of_nothing_and_never_name_the_wrong_namespace() {
    let sandbox = e2e::process::Sandbox::default();
    let build = |folder: &str| Command::new(tools::kubernetes("kubectl")).args(["kustomize", folder]).output().unwrap();
    let (component, moved) = ("certificate-from-cert-manager", "namespace: storage");
    let all = ["label-admission-certificate-from-cert-manager", component];
    assert_eq!(String::from_utf8_lossy(&build(&sandbox.overlay("all", &all, "")).stderr), "");

    let refusal = build(&sandbox.overlay(WEBHOOK, &[component], moved)).stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("set-the-namespace-in-an-overlay-below"));
    let below = sandbox.overlay(WEBHOOK, &[], moved).replace(sandbox.folder.to_str().unwrap(), "..");
    sandbox.write(
        "above/kustomization.yaml",
        format!("resources: [{below}]\ncomponents: [../manifests/components/{component}]"),
    );
    let layered = tools::kustomize(sandbox.folder.join("above").to_str().unwrap());
    assert_eq!(layered, tools::kustomize(&sandbox.overlay(WEBHOOK, &["cert-manager"], moved)));
}

#[test]
fn applying_again_changes_nothing_and_undeploy_keeps_data_and_the_other_services() {
    let cluster = Cluster::start();
    cluster.script("install registry.example:5000/ volume-init-webhook v1 --timeout=0").unwrap();
    let deployment = cluster.get(DEPLOYMENT, "volume-init-webhook-system/volume-init-webhook");
    assert_eq!(
        deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        "registry.example:5000/volume-init-webhook:v1"
    );

    let folder = cluster.sandbox.overlay("all", &["high-availability"], "");
    cluster.install(&folder);
    let [_nfs, webhook, keeper] = SERVICES.map(|service| cluster.run(service, &[]));
    let state = || {
        let specs = cluster.list(DEPLOYMENT, "", "").into_iter().map(|found| found["spec"].clone());
        specs
            .chain(cluster.list(CONFIGURATION, "", "").into_iter().map(|found| found["webhooks"].clone()))
            .collect::<Vec<_>>()
    };
    cluster.catch_up();
    let (before, writes) = (state(), webhook.writes() + keeper.writes());
    cluster.install(&folder);
    cluster.kubectl(&["apply", "--server-side", "--force-conflicts", "-k", &folder], "").unwrap();
    cluster.catch_up();
    assert_eq!((state(), webhook.writes() + keeper.writes()), (before, writes));

    cluster.create(&object(RECORD, "kept", json!({"node": "a", "path": "/a", "labels": {"a": "b"}})));
    drop(keeper);
    assert!(cluster.script("undeploy pv-label-keeper").unwrap().starts_with("mutatingwebhookconfiguration"));
    assert_eq!(cluster.get(NAMESPACE, "pv-label-keeper-system"), Value::Null);
    assert_eq!(cluster.get(RECORD, "kept")["spec"]["labels"], json!({"a": "b"}));
    assert!(!cluster.kubectl(&["get", "clusterroles,clusterrolebindings", "-o", "name"], "").unwrap().contains(KEEPER));
    until("one configuration", || cluster.list(CONFIGURATION, "", ""), |found| found.iter().map(name).eq([WEBHOOK]));
    cluster.grant_any_export();
    cluster.create(&nfs_claim("default/data", &[]));
    cluster.bound("default/data");
}
