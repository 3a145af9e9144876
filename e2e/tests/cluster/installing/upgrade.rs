//! From the images and manifests of 0.3.0 to this checkout's, while pods and PVCs are created.

use std::{fs, process::Command, time::Duration};

use e2e::{
    SERVICES, WEBHOOK,
    client::{key, name, text},
    local::local_volume,
    objects::{CLAIM, CONFIGURATION, INITIALIZER, POD, VOLUME, With, claim, example, nfs_claim, pod},
    process::Sandbox,
    tools, until,
};
use serde_json::{Value, json};

use crate::node::{
    agents_are_ready, bind_to_host_path, cluster, finish, folder, start,
    with_agent::{LOCAL_PATH, confined},
};

/// The checkout of the release. Its images have the tag `released`.
fn release() -> String {
    std::env::var("RELEASE").unwrap()
}

fn roll_out() {
    for service in SERVICES {
        let (deployment, namespace) = (format!("deployment/{service}"), format!("--namespace={service}-system"));
        cluster().kubectl(&["rollout", "status", &deployment, &namespace, "--timeout=3m"], "").unwrap();
    }
    agents_are_ready();
}

/// Makes a pod that gets the release's waiter, and that is not scheduled until the result is called. That checks that
/// the agent of the moment has answered it.
fn hold_an_old_waiter(way: &str) -> impl FnOnce() {
    let (namespace, path) = (format!("{way}-strict"), format!("{LOCAL_PATH}/{way}"));
    cluster().namespace(&namespace, &json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    folder(&path);
    bind_to_host_path(&claim(&format!("{namespace}/{way}"), "local-path"), &path);
    let gated =
        json!({"metadata": {"namespace": namespace}, "spec": {"schedulingGates": [{"name": "example.com/wait"}]}});
    let pod = confined(way).with(gated);
    cluster().wait_for_injection(&pod);
    let pod = start(pod, "stat -c '%u:%g %a' /data && touch /data/file && echo wrote");
    let waiter = &pod["spec"]["initContainers"][0];
    assert!(text(&waiter["image"]).ends_with(":released") && waiter["args"][0] == "wait", "{waiter}");
    move || {
        let agents = || cluster().list(POD, "", "labelSelector=app.kubernetes.io/name=volume-init-agent");
        let is_new = |agent: &Value| !text(&agent["spec"]["containers"][0]["image"]).ends_with(":released");
        until("only the new agent", agents, |agents| agents.len() == 1 && is_new(&agents[0]));
        cluster().patch(POD, &key(&pod), &json!({"spec": {"schedulingGates": null}}));
        let (done, output) = finish(&pod);
        let said = text(&done["status"]["initContainerStatuses"][0]["state"]["terminated"]["message"]);
        assert!(!said.is_empty() && !said.contains("cannot"), "{said}");
        assert_eq!(output, "1001:1001 2775\nwrote");
    }
}

/// Upgrades the release that is installed. Every new pod must get its init container and every PVC must be bound. A
/// running pod, a bound PVC and a disk's label must stay, and the new agent must answer the release's waiter.
fn upgrade_under_load(way: &str, upgrade: impl FnOnce() + Send) {
    roll_out();
    super::apply_the_local_path_rule();
    let policy = example("nfs-export-policy").with(json!({"spec": {"namespaceSelector": null}}));
    cluster().kubectl(&["apply", "-f", "-"], &policy.to_string()).unwrap();
    cluster().namespace(way, &json!({}));
    let (path, app) = (format!("/var/lib/volumes/{way}"), format!("{way}/app"));
    folder(&path);
    bind_to_host_path(&claim(&format!("{way}/{way}"), "local-path"), &path);
    let probe = pod(&format!("{way}/probe"), way);
    cluster().wait_for_injection(&probe);
    let start_the_old_waiter = hold_an_old_waiter(way);
    let mut sleeper = pod(&app, way);
    sleeper["spec"]["containers"][0]["command"] = json!(["sleep", "infinity"]);
    cluster().create(&sleeper);
    let running = cluster().wait_for_phase(POD, &app, "Running")["status"]["containerStatuses"][0]["state"].take();
    let (disk, labels) = (local_volume("node", way), json!({"way": way}));
    cluster().label(VOLUME, name(&cluster().provision(&disk)), &labels);
    cluster().wait_for_record(&disk, &labels, "Present");
    cluster().create(&nfs_claim(&format!("{way}/before"), &[]));
    let bound = cluster().bound(&format!("{way}/before"));
    let of_the_version = json!({"matchConditions": null});
    let hook = || cluster().get(CONFIGURATION, WEBHOOK)["webhooks"][0].take().with(of_the_version.clone());
    let (rule, old_hook) = (cluster().get(INITIALIZER, "local-path-ownership"), hook());

    let mut are_old = Vec::new();
    std::thread::scope(|scope| {
        let operator = scope.spawn(|| (upgrade(), roll_out()));
        while !operator.is_finished() || are_old.last() != Some(&false) {
            assert!(are_old.len() < 20_000, "the new webhook never answered");
            let fixer = cluster().dry_run(&probe).unwrap()["spec"]["initContainers"][0].take();
            assert!(fixer.is_object(), "pod {} got no init container", are_old.len());
            if are_old.len() % 20 == 0 {
                cluster().create(&nfs_claim(&format!("{way}/during-{}", are_old.len()), &[]));
                cluster().recreate(&disk);
            }
            are_old.push(text(&fixer["image"]).ends_with(":released"));
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    assert!(are_old[0], "the old webhook never answered");
    for number in (0..are_old.len()).step_by(20) {
        cluster().bound(&format!("{way}/during-{number}"));
    }
    cluster().wait_for_labels(&disk, &labels);
    start_the_old_waiter();
    assert_eq!(cluster().get(POD, &app)["status"]["containerStatuses"][0]["state"], running);
    assert_eq!(cluster().get(VOLUME, name(&bound))["spec"], bound["spec"]);
    assert_eq!(cluster().get(CLAIM, &format!("{way}/before"))["status"]["phase"], "Bound");
    assert_eq!(cluster().get(INITIALIZER, "local-path-ownership")["spec"], rule["spec"]);
    assert_eq!(hook(), old_hook);
    tools::progress(&format!("{way}: {} pods, none without its init container", are_old.len()));
    cluster().delete(POD, &app);
}

#[test]
#[ignore = "needs a node: `just e2e-upgrade`"]
fn kustomize_misses_no_pod_and_loses_nothing() {
    let overlay = "resources: [../manifests/overlays/all]\ncomponents: [../manifests/components/node-agent]";
    let folder = format!("{}/with-agent", release());
    fs::create_dir_all(&folder).unwrap();
    fs::write(format!("{folder}/kustomization.yaml"), overlay).unwrap();
    cluster().install(&folder);
    upgrade_under_load("kustomize", || cluster().install(&Sandbox::default().overlay("all", &["node-agent"], "")));
    cluster().script("undeploy all").unwrap();
}

#[test]
#[ignore = "needs a node: `just e2e-upgrade`"]
fn just_install_misses_no_pod_and_loses_nothing() {
    let mut install = Command::new(format!("{}/scripts/install", release()));
    tools::output(install.args(["localhost/pvkit", "all", "released", "--with=node-agent"]), "").unwrap();
    // With the changelog's step.
    upgrade_under_load("script", || {
        cluster().script("install localhost/pvkit --overwrite --timeout 5m").unwrap();
    });
    cluster().script("undeploy all").unwrap();
}

#[test]
#[ignore = "needs a node: `just e2e-upgrade`"]
fn helm_misses_no_pod_and_loses_nothing() {
    let helm = |service: &str, words: &str| {
        let line = format!("{words} --namespace={service}-system");
        cluster().helm(&line.split(' ').collect::<Vec<_>>()).unwrap();
    };
    for service in SERVICES {
        // Another test may have left the CRDs.
        let flags = format!("--create-namespace --take-ownership --force-conflicts --set={service}.enabled=true");
        let agent = "--set=volume-init-webhook.nodeAgent.enabled=true";
        helm(service, &format!("install {service} {}/manifests/chart {flags} {agent}", release()));
    }
    upgrade_under_load("helm", || {
        for service in SERVICES {
            helm(service, &format!("upgrade {service} manifests/chart --reset-then-reuse-values"));
        }
    });
    for service in SERVICES {
        helm(service, &format!("uninstall {service} --wait"));
    }
    cluster().script("undeploy all").unwrap();
}
