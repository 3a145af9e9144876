//! `just install` and `just undeploy`. No kubelet runs here, so most runs do not wait for the rollout.

use std::process::Command;

use e2e::{
    KEEPER, SERVICES, WEBHOOK,
    client::{name, text},
    cluster::Cluster,
    objects::{CONFIGURATION, DEPLOYMENT, NAMESPACE, POLICY, SECRET, SERVICE, With},
    tools,
};
use serde_json::{Value, json};

const KINDS: &str = "deployments,daemonsets,services,poddisruptionbudgets,networkpolicies,\
                     mutatingwebhookconfigurations,clusterroles,roles";

fn install(cluster: &Cluster, arguments: &str) -> Result<String, String> {
    cluster.script(&format!("install registry.example {arguments} --timeout=0"))
}

/// One line for each installed object, with all that decides what it does.
fn installed(cluster: &Cluster) -> String {
    let template = r#"jsonpath={range .items[*]}{.kind}/{.metadata.name} {.spec}{.webhooks}{.rules}{"\n"}{end}"#;
    cluster.kubectl(&["get", KINDS, "-A", "--selector=app.kubernetes.io/part-of=pvkit", "-o", template], "").unwrap()
}

#[test]
fn a_second_run_keeps_the_components_and_the_pull_secret_until_they_are_taken_away() {
    if !crate::webhook::agent::is_supported() {
        return;
    }
    let cluster = Cluster::start();
    let first = "all v1 --with node-agent-kind,fail-closed --with=high-availability --pull-secret login";
    let refusal = install(&cluster, first).unwrap_err();
    assert_eq!(installed(&cluster), "");
    for command in refusal.lines().filter_map(|line| line.strip_prefix("  kubectl ")) {
        cluster.kubectl(&command.split(' ').collect::<Vec<_>>(), "").unwrap();
    }

    let advice = install(&cluster, first).unwrap();
    let chosen = installed(&cluster);
    assert_eq!(chosen.matches(r#""imagePullSecrets":[{"name":"login"}]"#).count(), 4, "three services and the agent");
    for part in [
        "DaemonSet/",
        "/var/local-path-provisioner",
        r#""failurePolicy":"Fail""#,
        r#""replicas":2"#,
        r#"PULL_SECRET","value":"login""#,
    ] {
        assert!(chosen.contains(part), "{part}");
    }
    let policy = advice.split_once("<<'END'\n").unwrap().1.split_once("\nEND\n").unwrap().0;
    cluster.kubectl(&["apply", "-f", "-"], policy).unwrap();

    let advice = install(&cluster, "all v2").unwrap();
    assert_eq!(installed(&cluster), chosen.replace(":v1\"", ":v2\""));
    assert!(advice.ends_with("just check\n") && !advice.contains("NfsExportPolicy"), "{advice}");

    install(&cluster, "volume-init-webhook v2 --without node-agent --with no-fixer-pull-secret").unwrap();
    let now = installed(&cluster);
    assert!(!now.contains("volume-init-agent") && !now.contains("PULL_SECRET") && !now.contains("NODE_AGENT"), "{now}");
    install(&cluster, "pv-label-keeper v2 --without pull-secret --with no-label-admission").unwrap();
    install(&cluster, "pv-label-keeper v3").unwrap();
    assert_eq!(installed(&cluster).matches("imagePullSecrets").count(), 2);
    assert!(cluster.list(CONFIGURATION, "", "").iter().map(name).eq([WEBHOOK]));

    let said = cluster.script("undeploy all").unwrap();
    assert_eq!(installed(&cluster), "");
    assert!(said.contains("kept the namespace nfs-provisioner-system, which holds secret/login"), "{said}");
    assert!(cluster.get(SECRET, "nfs-provisioner-system/login").is_object());
    assert_eq!(cluster.list(POLICY, "", "").len(), 1);
}

#[test]
fn what_others_have_set_stays_or_is_named_as_a_conflict() {
    let cluster = Cluster::start();
    install(&cluster, "all v1").unwrap();
    let apply = |change: Value| {
        let metadata = json!({"resourceVersion": null, "managedFields": null, "annotations": null, "generation": null});
        let mut edited = cluster.get(CONFIGURATION, WEBHOOK).with(json!({"metadata": metadata}));
        edited["webhooks"][0] = edited["webhooks"][0].take().with(change);
        cluster.kubectl(&["apply", "-f", "-"], &edited.to_string()).unwrap();
    };
    let keeper = ["deployment/pv-label-keeper", "--namespace=pv-label-keeper-system"];

    // Fields that the manifests do not set.
    apply(json!({"objectSelector": {"matchLabels": {"served": "yes"}}}));
    cluster.kubectl(&[&["set", "env"], &keeper[..], &["PVKIT_LOG_LEVEL=debug"]].concat(), "").unwrap();
    let before = installed(&cluster);
    install(&cluster, "all v2").unwrap();
    assert_eq!(installed(&cluster), before.replace(":v1\"", ":v2\""));

    cluster.kubectl(&[&["set", "resources"], &keeper[..], &["--limits=memory=1Gi"]].concat(), "").unwrap();
    let edited = installed(&cluster);
    let refusal = install(&cluster, "all v3").unwrap_err();
    assert!(refusal.contains("resources.limits.memory") && refusal.contains("--overwrite"), "{refusal}");
    assert_eq!(installed(&cluster), edited, "not even the services before it were changed");
    install(&cluster, "pv-label-keeper v3 --overwrite").unwrap();
    assert!(!installed(&cluster).contains("1Gi") && installed(&cluster).contains("PVKIT_LOG_LEVEL"));

    let excluded =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", "vault"]});
    apply(json!({"namespaceSelector": {"matchExpressions": [excluded]}}));
    let refusal = install(&cluster, WEBHOOK).unwrap_err();
    assert!(refusal.contains("namespaceSelector") && installed(&cluster).contains("vault"), "{refusal}");
}

#[test]
fn it_takes_over_from_an_overlay_only_when_told_to() {
    let cluster = Cluster::start();
    cluster.install(&cluster.sandbox.overlay(KEEPER, &["fail-closed", "network-policy", "high-availability"], ""));
    let before = installed(&cluster);
    let refusal = install(&cluster, "all v2").unwrap_err();
    assert!(refusal.contains("kubectl apply -k") && refusal.contains("--overwrite"), "{refusal}");
    assert_eq!(installed(&cluster), before);

    install(&cluster, "pv-label-keeper v2 --overwrite --with fail-closed").unwrap();
    install(&cluster, "pv-label-keeper v3").unwrap();
    let now = installed(&cluster);
    assert!(now.contains(r#""failurePolicy":"Fail""#) && now.contains("pv-label-keeper:v3"), "{now}");
    assert!(["NetworkPolicy", "PodDisruptionBudget", "topologySpread"].iter().all(|gone| !now.contains(gone)), "{now}");
}

#[test]
#[ignore = "needs the git history: `just test-upgrade`"]
fn one_step_upgrades_what_the_last_release_installed_and_keeps_its_choices() {
    let cluster = Cluster::start();
    let archive = cluster.sandbox.write("release/files.tar", "");
    let mut git = Command::new("git");
    git.current_dir(tools::repository()).args(["archive", "2eed72f", "--output", &archive]);
    tools::output(&mut git, "").unwrap();
    let release = cluster.sandbox.folder.join("release");
    tools::output(Command::new("tar").args(["-xf", &archive]).current_dir(&release), "").unwrap();
    for namespace in SERVICES.map(|service| format!("{service}-system")) {
        cluster.namespace(&namespace, &json!({}));
        cluster.create(&crate::webhook::pull_secret::login(&namespace, "registry.example"));
    }
    let kept = "--timeout=0 --pull-secret=login --with=node-agent-k3s,node-agent-kubelet,high-availability,fail-closed";
    let old = format!("install registry.example all v1 {kept} --with=policy-required,node-agent-local-path");
    cluster.script(&format!("{}/scripts/{old}", release.display())).unwrap();
    let address = || cluster.get(SERVICE, "volume-init-webhook-system/volume-init-webhook")["spec"]["clusterIP"].take();
    let first_address = address();

    assert!(install(&cluster, "all v2").unwrap_err().contains("run this again with --overwrite"));
    install(&cluster, "all v2 --overwrite").unwrap();
    install(&cluster, "all v3").unwrap();
    assert_eq!(address(), first_address);

    // All that differs from a new install with the same choices is the Services' addresses and the order of lists.
    let words = |text: String| {
        let lines = text.lines().filter(|line| !line.starts_with("Service/"));
        let mut words: Vec<_> =
            lines.flat_map(|line| line.split([',', '[', ']', '{', '}'])).map(String::from).collect();
        words.sort();
        words
    };
    let upgraded = words(installed(&cluster));
    cluster.script("undeploy all").unwrap();
    install(&cluster, &format!("all v3 {kept}")).unwrap();
    assert_eq!(upgraded, words(installed(&cluster)));
}

#[test]
fn it_refuses_a_helm_release_another_namespace_and_mistakes_and_says_why_a_pod_does_not_come_up() {
    let cluster = Cluster::start();
    for (arguments, words) in [
        ("nfs", "There is no service \"nfs\""),
        ("nfs-provisioner pv-label-keeper", "Name one service, or all"),
        ("nfs-provisioner v1 pv-label-keeper", "Name one service, or all"),
        ("all v1 --with node-agnet", "Choose from: "),
        ("nfs-provisioner v1 --with node-agent", "is not for nfs-provisioner"),
        ("all v1 --with cert-manager", "use certificate-from-cert-manager"),
        ("all v1 --pull-secret Login", "is not the name of a Secret"),
        ("all v1 --wiht x", "There is no option \"--wiht\""),
        ("all v\"1", "is not the name of an image"),
        ("nfs-provisioner v1 --with prometheus", "PodMonitor"),
    ] {
        let refusal = install(&cluster, arguments).unwrap_err();
        assert!(refusal.contains(words), "{arguments}: {refusal}");
    }
    for (command, words) in [
        ("install nfs-provisioner", "is no registry"),
        ("install team/pvkit all", "is no registry"),
        ("push nfs-provisioner", "is no registry"),
        ("deploy nfs-provisioner pv-label-keeper", "Name one service, or all"),
        ("deploy all registry.example/one", "Each service has its own image"),
    ] {
        let refusal = cluster.script(command).unwrap_err();
        assert!(refusal.contains(words), "{command}: {refusal}");
    }
    assert_eq!(installed(&cluster), "");

    let values = "--set=nfs-provisioner.enabled=true,nfs-provisioner.replicas=2";
    cluster.helm(&["install", "mine", "manifests/chart", "--namespace=default", values]).unwrap();
    let refusal = install(&cluster, "all v9").unwrap_err();
    let command = refusal.lines().find_map(|line| line.strip_prefix("  helm ")).unwrap();
    cluster.helm(&command.split(' ').collect::<Vec<_>>()).unwrap();
    let spec = cluster.get(DEPLOYMENT, "default/nfs-provisioner")["spec"].take();
    assert_eq!(spec["replicas"], 2);
    assert_eq!(text(&spec["template"]["spec"]["containers"][0]["image"]), "registry.example/nfs-provisioner:v9");

    cluster.install(&cluster.sandbox.overlay(WEBHOOK, &[], "namespace: storage"));
    let refusal = install(&cluster, WEBHOOK).unwrap_err();
    assert!(
        refusal.contains("outside volume-init-webhook-system") && refusal.contains("kubectl apply -k"),
        "{refusal}"
    );
    assert_eq!(cluster.get(NAMESPACE, "volume-init-webhook-system"), Value::Null);

    let failure = cluster.script(&format!("install registry.example {KEEPER} --timeout 5s")).unwrap_err();
    assert!(failure.contains("did not come up within 5s") && failure.contains("no nodes available"), "{failure}");
}

#[test]
fn the_webhook_configurations_opt_out_of_the_edits_of_aks_with_every_certificate() {
    let sandbox = e2e::process::Sandbox::default();
    for components in [&[][..], &["certificate-from-cert-manager", "label-admission-cert-manager"]] {
        let objects = tools::kustomize(&sandbox.overlay("all", components, ""));
        let configurations = objects.iter().filter(|object| object["kind"] == CONFIGURATION.name);
        let opt_outs = configurations.map(|found| &found["metadata"]["annotations"]["admissions.enforcer/disabled"]);
        assert_eq!(opt_outs.collect::<Vec<_>>(), ["true", "true"]);
    }
}
