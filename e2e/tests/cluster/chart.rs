//! The Helm chart: it renders what kustomize renders, and the real Helm installs, upgrades and removes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::Command,
};

use e2e::{
    KEEPER, NFS, SERVICES, WEBHOOK,
    client::{key, name, text},
    cluster::Cluster,
    objects::{CONFIGURATION, CRD, DEPLOYMENT, INITIALIZER, With, nfs_claim, pod},
    process::Sandbox,
    tools,
};
use serde_json::{Value, json};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Fails unless the file has this text. With `GENERATE` set, writes it first.
fn check(file: &Path, text: &str) {
    if std::env::var_os("GENERATE").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    assert!(
        fs::read_to_string(file).is_ok_and(|found| found == text),
        "{} is out of date: run `just generate`",
        file.display()
    );
}

#[test]
fn the_checked_in_versions_and_copies_follow_their_sources() {
    let manifests = tools::repository().join("manifests");
    let with_version = |line: &str| match line.rsplit_once(':') {
        Some((start, _)) if line.contains("localhost/pvkit/") => format!("{start}:{VERSION}\n"),
        Some((field @ ("version" | "appVersion"), _)) => format!("{field}: {VERSION}\n"),
        _ => format!("{line}\n"),
    };
    let folders = ["base", "components"].iter().flat_map(|group| fs::read_dir(manifests.join(group)).unwrap());
    let files =
        folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap()).map(|file| file.unwrap().path());
    for file in files.chain([manifests.join("chart/Chart.yaml")]) {
        let (text, stem) = (fs::read_to_string(&file).unwrap(), file.file_stem().unwrap().to_str().unwrap());
        match stem {
            "deployment" | "daemon-set" | "Chart" => check(&file, &text.lines().map(with_version).collect::<String>()),
            "kustomization" | "references" | "guard" | "fixer-image" => {}
            _ => {
                let source = file.strip_prefix(&manifests).unwrap();
                let copy = format!("# A copy of manifests/{}, made by `just generate`.\n{text}", source.display());
                check(&manifests.join("chart/files").join(source), &copy);
            }
        }
    }
}

/// Runs `helm template` with Helm 3 and with Helm 4, which must agree. `values` is a values file.
fn render(arguments: &[String], values: &str) -> Result<Vec<Value>, String> {
    let [three, four] = [3, 4].map(|major| {
        let mut helm = Command::new(tools::package(&format!("kubernetes-helm={major}")).join("bin/helm"));
        helm.env_clear().current_dir(tools::repository()).args(["template", "pvkit", "--values=-"]).args(arguments);
        tools::output(&mut helm, values).map(|text| e2e::yaml::read(&text).unwrap())
    });
    let sorted = |objects: &Vec<Value>| objects.iter().map(Value::to_string).collect::<BTreeSet<_>>();
    match (&three, &four) {
        (Ok(three), Ok(four)) => assert_eq!(sorted(three).symmetric_difference(&sorted(four)).next(), None),
        _ => assert_eq!(three.is_err(), four.is_err(), "{:?} {:?}", three.as_ref().err(), four.as_ref().err()),
    }
    four
}

/// `settings` have commas between them, and are below the service's name unless they start with a slash.
fn template(service: &str, settings: &str) -> Result<Vec<Value>, String> {
    let mut arguments = vec!["manifests/chart".into(), format!("--namespace={service}-system")];
    arguments.extend(settings.split(',').map(|setting| match setting.strip_prefix('/') {
        Some(global) => format!("--set={global}"),
        None => format!("--set={service}.{setting}"),
    }));
    render(&arguments, "")
}

/// Without what only Helm or only kustomize needs, and with named entries in one order.
fn comparable(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let tidy = |object: Value| {
        let annotations = json!({"helm.sh/resource-policy": null, "pvkit.dev/fixer-pull-secret": null});
        let mut object = object.with(json!({"metadata": {"annotations": annotations}}));
        if object["metadata"]["annotations"] == json!({}) {
            object = object.with(json!({"metadata": {"annotations": null}}));
        }
        if object["spec"]["replicas"] == 1 {
            object = object.with(json!({"spec": {"replicas": null}}));
        }
        for list in ["containers/0/env", "containers/0/ports", "containers/0/volumeMounts", "volumes"] {
            if let Some(Value::Array(entries)) = object.pointer_mut(&format!("/spec/template/spec/{list}")) {
                entries.sort_by_key(|entry| entry["name"].to_string());
            }
        }
        (format!("{} {}", text(&object["kind"]), key(&object)), object)
    };
    objects.into_iter().filter(|object| object["kind"] != "Namespace").map(tidy).collect()
}

#[test]
fn each_value_renders_what_its_component_does() {
    let sandbox = Sandbox::default();
    let (common, values) =
        ("high-availability network-policy prometheus", "replicas=2,networkPolicy=true,prometheus=true");
    let preset = |name: &str| {
        (
            WEBHOOK,
            format!("node-agent node-agent-{name}"),
            format!(",nodeAgent.enabled=true,nodeAgent.presets[0]={name}"),
        )
    };
    let secret = ",/imagePullSecrets[0].name=login";
    for (service, components, settings) in
        SERVICES.map(|service| (service, String::new(), String::new())).into_iter().chain([
            (NFS, common.into(), format!(",{values},policyRequired=true")),
            (
                WEBHOOK,
                format!("{common} node-agent fail-closed"),
                format!(",{values},nodeAgent.enabled=true,failClosed=true"),
            ),
            (WEBHOOK, "certificate-from-cert-manager host-network".into(), ",certManager=true,hostNetwork=true".into()),
            (KEEPER, format!("{common} fail-closed"), format!(",{values},failClosed=true")),
            preset("k3s"),
            preset("kind"),
            preset("talos"),
            preset("kubelet"),
            preset("gke"),
            preset("openshift"),
            (KEEPER, "label-admission-cert-manager".into(), ",certManager=true".into()),
            (KEEPER, "no-label-admission".into(), ",labelAdmission=false".into()),
            (NFS, "pull-secret".into(), secret.into()),
            (WEBHOOK, "node-agent pull-secret".into(), format!("{secret},nodeAgent.enabled=true")),
            (WEBHOOK, "pull-secret no-fixer-pull-secret".into(), format!("{secret},fixerPullSecret=false")),
        ])
    {
        if components.contains("pull-secret") && !crate::webhook::agent::is_supported() {
            // The kubectl of that Kubernetes runs the generator too late.
            continue;
        }
        let more = if components.contains("pull-secret") { crate::webhook::pull_secret::GENERATOR } else { "" };
        let overlay = sandbox.overlay(service, &components.split_whitespace().collect::<Vec<_>>(), more);
        let expected = comparable(tools::kustomize(&overlay));
        let rendered = comparable(template(service, &format!("enabled=true{settings}")).unwrap());
        assert_eq!(rendered.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>(), "{service}{settings}");
        for (object, expected) in expected {
            assert_eq!(rendered[&object].to_string(), expected.to_string(), "{object} with {settings}");
        }
    }
}

#[test]
fn the_order_of_components_makes_no_difference() {
    if !crate::webhook::agent::is_supported() {
        return;
    }
    let sandbox = Sandbox::default();
    let folders = fs::read_dir(tools::repository().join("manifests/components")).unwrap();
    let mut all: Vec<_> = folders.map(|folder| folder.unwrap().file_name().into_string().unwrap()).collect();
    // These are alternatives to others.
    all.retain(|name| !["cert-manager", "label-admission-cert-manager", "no-label-admission"].contains(&name.as_str()));
    let mut all: Vec<_> = all.iter().map(String::as_str).collect();
    let build = |components: &[&str]| {
        comparable(tools::kustomize(&sandbox.overlay("all", components, crate::webhook::pull_secret::GENERATOR)))
    };
    // Each pair of components comes once in either order.
    let forwards = build(&all);
    all.reverse();
    for (object, backwards) in build(&all) {
        assert_eq!(forwards[&object].to_string(), backwards.to_string(), "{object}");
    }
}

#[test]
fn the_usual_values_reach_the_pod_and_a_mistake_is_refused() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let settings = format!(
        "enabled=true,image.repository=r/w,image.digest={digest},resources.limits.cpu=1,tolerations[0].key=t,nodeSelector.n=s,\
         affinity.podAffinity.a=b,priorityClassName=p,extraLabels.l=v,extraArgs[0]=--log-level=debug,nodeAgent.enabled=true,\
         nodeAgent.folders.mine=/mnt/mine,nodeAgent.folders.k3s=null,nodeAgent.mountPropagation.mine=None"
    );
    let rendered = json!(template(WEBHOOK, &settings).unwrap()).to_string();
    assert_eq!(rendered.matches(&format!("r/w:{VERSION}@{digest}")).count(), 3, "the webhook, the fixer and the agent");
    for part in [
        r#""cpu":1"#,
        r#""key":"t""#,
        r#""n":"s""#,
        "podAffinity",
        r#"Name":"p""#,
        r#""l":"v""#,
        "=debug",
        r#""/host/mnt/mine","mountPropagation":"None""#,
    ] {
        assert!(rendered.contains(part) && !rendered.contains("k3s"), "{part}");
    }
    for (service, settings, words) in [
        (NFS, "enabled=false", "--set nfs-provisioner.enabled=true"),
        (NFS, "enabled=true,replica=2", "replica"),
        ("nfs", "enabled=true", "'nfs'"),
        (WEBHOOK, "enabled=true,nodeAgent.use=never", "fallback"),
        (KEEPER, "enabled=true,labelAdmission=false,failClosed=true", "labelAdmission=true"),
    ] {
        let refusal = template(service, settings).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn numbers_stay_text_and_null_removes_an_entry_alone_and_as_a_conditional_subchart() {
    let sandbox = Sandbox::default();
    let dependency = json!({"name": "pvkit", "version": VERSION, "condition": "pvkit.enabled"});
    let parent = json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    sandbox.write("parent/Chart.yaml", parent.to_string());
    let parent = sandbox.folder.join("parent");
    fs::create_dir(parent.join("charts")).unwrap();
    std::os::unix::fs::symlink(tools::repository().join("manifests/chart"), parent.join("charts/pvkit")).unwrap();
    let as_subchart = |values: Value| {
        render(&[parent.display().to_string(), "--namespace=123".into()], &json!({"pvkit": values}).to_string())
    };

    let values = json!({
        "imagePullSecrets": null,
        NFS: null,
        KEEPER: {"enabled": true, "certManager": true, "image": null, "resources": null, "labelAdmission": null},
        WEBHOOK: {
            "enabled": true, "image": {"tag": 20_261_228}, "replicas": null, "extraLabels": {"team": null},
            "resources": {"limits": {"memory": null}}, "nodeSelector": {"kubernetes.io/os": null, "pool": "a"},
            "nodeAgent": {"enabled": true, "extraArgs": null, "use": null, "folders": {"gone": null, "kept": "/kept"}},
        },
    });
    let alone = render(&["manifests/chart".into(), "--namespace=123".into()], &values.to_string()).unwrap();
    let mut enabled = values;
    enabled["enabled"] = true.into();
    assert_eq!(as_subchart(enabled).unwrap(), alone);
    assert_eq!(as_subchart(json!({"enabled": false})).unwrap(), [Value::Null; 0]);

    let all = json!(alone.iter().filter(|object| object["kind"] != CRD.name).collect::<Vec<_>>()).to_string();
    for wrong in [":null", r#""namespace":123"#, "<nil>", "gone", NFS] {
        assert!(!all.contains(wrong), "{wrong} in {all}");
    }
    let objects = comparable(alone);
    assert!(objects.contains_key("MutatingWebhookConfiguration pv-label-keeper"));
    let pod = &objects["Deployment 123/volume-init-webhook"]["spec"]["template"]["spec"];
    assert_eq!(pod["nodeSelector"], json!({"pool": "a"}));
    assert_eq!(pod["containers"][0]["image"], "localhost/pvkit/volume-init-webhook:20261228");
    assert_eq!(pod["containers"][0]["resources"]["limits"], json!({}));
}

#[test]
fn helm_3_installs_upgrades_and_keeps_the_crds() {
    install_the_packaged_chart_side_by_side_upgrade_and_uninstall(3);
}

#[test]
fn helm_4_installs_upgrades_and_keeps_the_crds() {
    install_the_packaged_chart_side_by_side_upgrade_and_uninstall(4);
}

fn install_the_packaged_chart_side_by_side_upgrade_and_uninstall(major: u8) {
    let cluster = Cluster::start();
    let helm = |arguments: &[&str]| cluster.helm_version(major, arguments);
    helm(&["package", "manifests/chart", "--destination", cluster.sandbox.folder.to_str().unwrap()]).unwrap();
    let chart = cluster.sandbox.folder.join(format!("pvkit-{VERSION}.tgz"));
    // The release before stands for one whose CRD had another column.
    let older = cluster.sandbox.folder.join("pvkit");
    tools::output(Command::new("tar").arg("-xf").arg(&chart).current_dir(&cluster.sandbox.folder), "").unwrap();
    let file = older.join("files/base/volume-init-webhook/crd.yaml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("name: Ready", "name: Older")).unwrap();
    let release = |service: &str, chart: &Path, more: &[&str]| {
        let (namespace, enable) = (format!("--namespace={service}-system"), format!("--set={service}.enabled=true"));
        let words =
            ["upgrade", "--install", "--create-namespace", service, chart.to_str().unwrap(), &namespace, &enable];
        helm(&[&words, more].concat()).unwrap()
    };
    assert!(release(NFS, &chart, &[]).contains("NfsExportPolicy"));
    assert!(release(WEBHOOK, &older, &[]).contains("local-path-ownership"));
    assert!(cluster.list(DEPLOYMENT, "", "").iter().map(name).eq([NFS, WEBHOOK]));
    let _running = [NFS, WEBHOOK].map(|service| cluster.run(service, &[]));
    cluster.use_local_path();
    cluster.wait_for_injection(&pod("default/app", "data"));

    let is_older = || cluster.get(CRD, "initializers.storage.kubesphere.io")["spec"].to_string().contains("Older");
    let bundle = cluster.get(CONFIGURATION, WEBHOOK)["webhooks"].take();
    assert!(is_older());
    release(WEBHOOK, &chart, &["--set=volume-init-webhook.replicas=2", "--set=imagePullSecrets[0].name=s"]);
    let spec = cluster.get(DEPLOYMENT, "volume-init-webhook-system/volume-init-webhook")["spec"].take();
    assert_eq!(
        (&spec["replicas"], &spec["template"]["spec"]["imagePullSecrets"]),
        (&json!(2), &json!([{"name": "s"}]))
    );
    assert!(!is_older());
    assert_eq!(cluster.get(CONFIGURATION, WEBHOOK)["webhooks"], bundle);

    helm(&["uninstall", WEBHOOK, "--namespace=volume-init-webhook-system"]).unwrap();
    assert!(
        cluster.get(CONFIGURATION, WEBHOOK).is_null() && cluster.get(INITIALIZER, "local-path-ownership").is_object()
    );
    cluster.grant_any_export();
    cluster.create(&nfs_claim("default/share", &[]));
    cluster.bound("default/share");
    for crd in cluster.list(CRD, "", "") {
        let annotations = &crd["metadata"]["annotations"];
        assert!(text(&annotations["argocd.argoproj.io/sync-options"]).contains("Prune=false"));
        assert_eq!(annotations["kustomize.toolkit.fluxcd.io/prune"], "disabled");
    }
}
