//! The images on a real kubelet. `just e2e-node` runs these as root, inside the node's namespaces.
//!
//! They share one node and run side by side, so each makes its own PVCs, directories and rules. One that stops a
//! service has a name that starts with `alone_`, runs by itself, and puts back what it takes away.

pub mod with_agent;

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    process::Command,
    sync::{LazyLock, Mutex, Once},
    time::Duration,
};

use e2e::{
    KEEPER, NFS, WEBHOOK,
    client::{Client, key, name, text},
    local::{local_class, local_volume},
    objects::{
        CLAIM, INITIALIZER, POD, SECRET, VOLUME, With, claim, example, init_containers, nfs_claim, nfs_volume, object,
        pod,
    },
    process::Sandbox,
    tools, within,
};
use serde_json::{Value, json};

pub const SLOW: Duration = Duration::from_mins(5);
const NAMESPACE: &str = "volume-init-webhook-system";

pub fn cluster() -> &'static Client {
    static CLUSTER: LazyLock<Client> =
        LazyLock::new(|| Client::new(std::env::var("NODE_KUBECONFIG").expect("run `just e2e-node`").into()));
    &CLUSTER
}

fn deploy(service: &str) {
    cluster().install(&Sandbox::default().overlay(service, &[], ""));
    rolled_out(service);
}

/// nfs-provisioner, with a grant for every export.
pub fn install_provisioner() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        deploy(NFS);
        cluster().grant_any_export();
    });
}

/// A longer wait, for the emulated node, and a user as OpenShift gives one.
const PATCHES: &str = r#"patches:
- target: {kind: Deployment, name: volume-init-webhook}
  patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": {"name": "PVKIT_NODE_AGENT_TIMEOUT", "value": "25s"}}]'
- target: {kind: Deployment, name: volume-init-webhook}
  patch: '[{"op": "add", "path": "/spec/template/spec/securityContext/runAsUser", "value": 1000660000}]'
"#;

/// The webhook and the agent, with the shipped rule for the class `local-path`. Pods get the root container, but in
/// the namespace `strict` they get the waiter.
pub fn install_webhook() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // The tests that run alone do so in an earlier process, on the same node.
        if cluster().get(INITIALIZER, "local-path-ownership").is_null() {
            let components = ["high-availability", "node-agent", "node-agent-kubelet"];
            cluster().install(&Sandbox::default().overlay(WEBHOOK, &components, PATCHES));
            cluster().use_local_path();
            cluster().namespace("strict", &json!({"pod-security.kubernetes.io/enforce": "restricted"}));
        }
        rolled_out(WEBHOOK);
        agents_are_ready();
        cluster().wait_for_injection(&pod("default/probe", "data"));
    });
}

pub fn agents_are_ready() {
    cluster()
        .kubectl(&["rollout", "status", "daemonset/volume-init-agent", "-n", NAMESPACE, "--timeout=3m"], "")
        .unwrap();
}

/// Gives the PVCs whose names start with `name` a rule that holds their pods after a failure. Being first by name, it
/// comes before the shipped one. Returns once the webhook has seen it.
pub fn strict_rule(name: &str, ownership: Value) {
    let names = json!([{"key": "name", "operator": "In", "values": [format!("{name}*")]}]);
    let rule = json!({"pvcMatcherName": "m", "ownership": ownership.with(json!({"onError": "Fail"}))});
    let spec = json!({"enabled": true, "pvcMatchers": [{"name": "m", "pvc": {"fieldSelector": names}}], "pvcInitializers": [rule]});
    let initializer = format!("a-{name}");
    cluster().create(&object(INITIALIZER, &initializer, spec));
    cluster().wait(INITIALIZER, &initializer, "have a status", |found| found["status"].is_object());
}

fn rolled_out(service: &str) {
    let namespace = format!("--namespace={service}-system");
    cluster()
        .kubectl(&["rollout", "status", &format!("deployment/{service}"), &namespace, "--timeout=3m"], "")
        .unwrap();
}

/// Runs a shell script in the pod, and returns the finished pod and what the script printed.
pub fn run(pod: Value, script: &str) -> (Value, String) {
    // The NFS node has one emulated CPU. With several pods at once, its agent would miss the waiters' time-out.
    static NFS_NODE: Mutex<()> = Mutex::new(());
    let _turn = (pod["spec"]["nodeSelector"]["kubernetes.io/hostname"] == "vm").then(|| common::lock(&NFS_NODE));
    finish(&start(pod, script))
}

pub fn start(mut pod: Value, script: &str) -> Value {
    pod["spec"]["containers"][0]["command"] =
        json!(["/bin/busybox", "sh", "-c", format!("({script}) >/dev/termination-log 2>&1")]);
    cluster().create(&json!({"spec": {"restartPolicy": "Never"}}).with(pod))
}

pub fn finish(pod: &Value) -> (Value, String) {
    let key = key(pod);
    let done = within(SLOW, &format!("{key} to end"), || {
        let pod = cluster().get(POD, &key);
        if matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed") {
            Ok(pod)
        } else {
            Err(pod["status"].clone())
        }
    });
    cluster().delete(POD, &key);
    let output = message(&done["status"]["containerStatuses"][0]);
    (done, output)
}

fn message(status: &Value) -> String {
    text(&status["state"]["terminated"]["message"]).trim().to_owned()
}

/// Makes the data directory unless it exists, and asks a question.
const POSTGRESQL: &str = "test -e /data/PG_VERSION || initdb --no-sync --pgdata /data >/dev/null 2>&1; \
                          echo 'select 6 * 7' | postgres --single -F -D /data postgres";

fn postgresql(mut pod: Value) -> Value {
    pod["spec"]["containers"][0]["image"] = "localhost/postgresql:test".into();
    pod.with(json!({"spec": {"securityContext": {"runAsUser": 999, "fsGroup": 999}}}))
}

pub fn on_nfs_node(pod: Value) -> Value {
    pod.with(json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "vm"}, "tolerations": [{"key": "vm", "operator": "Exists"}]}}))
}

pub fn folder(path: &str) {
    fs::create_dir_all(path).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A claim on a new `hostPath` PV, as the local-path provisioner would make it. Returns the folder.
fn host_path_claim(claim: &Value) -> String {
    let path = format!("/var/lib/volumes/{}", name(claim));
    folder(&path);
    bind_to_host_path(claim, &path);
    path
}

pub fn bind_to_host_path(claim: &Value, path: &str) {
    bind(claim, json!({"hostPath": {"path": path}}));
}

/// Creates the PVC, and a PV for it with these fields in its spec.
pub fn bind(claim: &Value, source: Value) {
    let (volume, class) = (key(claim).replace('/', "-"), text(&claim["spec"]["storageClassName"]));
    let owner = json!({"namespace": claim["metadata"]["namespace"], "name": name(claim)});
    let unbound = nfs_volume(&volume, class).with(json!({"spec": {"nfs": null, "claimRef": owner}}));
    cluster().create(&unbound.with(Value::from_iter([("spec", source)])));
    cluster().wait_for_phase(VOLUME, &volume, "Available");
    cluster().bound(&key(&cluster().create(claim)));
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn fs_group_works_on_a_host_path_claim_only_with_the_webhook() {
    install_webhook();
    host_path_claim(&claim("default/used", "local-path"));
    let script = "stat -c '%u:%g %a' /data && touch /data/file && echo wrote";
    let without =
        pod("default/without", "used").with(json!({"metadata": {"annotations": {"pvkit.dev/volume-init": "false"}}}));
    assert_eq!(run(without, script).1, "0:0 755\ntouch: /data/file: Permission denied");
    assert_eq!(run(pod("default/with", "used"), script).1, "1001:1001 2775\nwrote");

    host_path_claim(&claim("default/fresh", "local-path"));
    for (claim, security, expected) in [
        ("used", json!({"runAsNonRoot": true}), "1001:1001 2775\nwrote"),
        ("fresh", json!({"fsGroup": null, "runAsGroup": 7}), "1001:7 755\nwrote"),
        ("fresh", json!({"fsGroup": null, "runAsUser": 2002}), "1001:7 755\ntouch: /data/file: Permission denied"),
    ] {
        let mut pod = pod("default/sub-path", claim).with(json!({"spec": {"securityContext": security}}));
        pod["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = "new/$(folder)".into();
        assert_eq!(run(pod, script).1, expected);
    }

    let mut expanding = pod("default/expanding", "fresh").with(json!({"spec": {"securityContext": {"fsGroup": null}}}));
    let app = &mut expanding["spec"]["containers"][0];
    app["volumeMounts"][0]["subPathExpr"] = "$(POD_NAME)".into();
    app["env"] = json!([{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    assert_eq!(run(expanding, script).1, "1001:0 755\nwrote");

    host_path_claim(&claim("default/database", "local-path"));
    assert!(run(postgresql(pod("default/database", "database")), POSTGRESQL).1.contains("42"));

    let mut own = example("own-container");
    own["spec"]["initContainers"][0]["image"] = "localhost/busybox:test".into();
    cluster().create(&own);
    host_path_claim(&claim("default/seeded", "").with(json!({"metadata": {"labels": {"seed": "welcome"}}})));
    let seeded = pod("default/seeded", "seeded")
        .with(json!({"metadata": {"labels": {"volume.storage.kubesphere.io/uid": "1001"}}}));
    cluster().wait_for_injection(&seeded);
    assert_eq!(run(seeded, "stat -c %u /data /data/WELCOME; cat /data/WELCOME").1, "1001\n1001\nhello");
}

/// k3s's local-path makes `local` PVs. kubelet applies `fsGroup` to those before any init container runs.
#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn postgresql_starts_on_a_new_local_pv_as_k3s_makes_them() {
    install_webhook();
    for database in [pod("default/k3s", "k3s"), with_agent::confined("k3s")] {
        let namespace = text(&database["metadata"]["namespace"]);
        let path = format!("/var/lib/disks/k3s-{namespace}");
        folder(&path);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).unwrap();
        let affinity = local_volume("node", "k3s")["spec"]["nodeAffinity"].take();
        bind(
            &claim(&format!("{namespace}/k3s"), "local-path"),
            json!({"local": {"path": path}, "nodeAffinity": affinity}),
        );
        let (done, output) = run(postgresql(database), POSTGRESQL);
        let said = message(&done["status"]["initContainerStatuses"][0]);
        assert!(output.contains("42") && said.starts_with("\".\" was 0:999 2777, is 999:999 2777"), "{said}: {output}");
    }
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn the_fixer_crosses_no_mount_and_leaves_set_id_programs() {
    install_webhook();
    let path = host_path_claim(&claim("default/deep", "deep"));
    let outside = "/var/lib/volumes/outside";
    for made in [outside, &format!("{path}/mounted"), &format!("{path}/.snapshot")] {
        folder(made);
    }
    fs::write(format!("{outside}/file"), "").unwrap();
    fs::write(format!("{path}/program"), "").unwrap();
    chown(format!("{path}/program"), Some(5), None).unwrap();
    fs::set_permissions(format!("{path}/program"), fs::Permissions::from_mode(0o4755)).unwrap();
    tools::output(Command::new("mount").args(["--bind", outside, &format!("{path}/mounted")]), "").unwrap();
    strict_rule("deep", json!({"recursive": "Always"}));
    cluster().wait_for_injection(&pod("default/deep", "deep"));

    let script = "cd /data; stat -c '%n %u:%g %a' program .snapshot mounted";
    assert_eq!(run(pod("default/deep", "deep"), script).1, "program 5:0 4755\n.snapshot 0:0 755\nmounted 0:0 755");
    assert_eq!(fs::metadata(format!("{outside}/file")).unwrap().gid(), 0);
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn a_tenants_claim_mounts_a_real_export_whose_files_outlive_it() {
    install_provisioner();
    fs::write("/var/lib/exports/no_root_squash/before", "was here\n").unwrap();
    let ask = |key: &str, path, more: (&str, &str)| {
        cluster().create(&nfs_claim(
            key,
            &[("nfs-server", "10.244.0.1"), ("nfs-path", path), ("mount-options", "nfsvers=4.1"), more],
        ));
        cluster().bound(key)
    };
    let as_root = |claim| on_nfs_node(pod("default/nfs", claim)).with(json!({"spec": {"securityContext": null}}));
    let volume = ask("default/share", "/no_root_squash", ("reclaim-policy", "Retain"));
    assert_eq!(run(as_root("share"), "cat /data/before; echo was written >/data/after").1, "was here");

    let reader = ask("default/reader", "/no_root_squash", ("nfs-readonly", "true"));
    assert_eq!(run(as_root("reader"), "touch /data/x").1, "touch: /data/x: Read-only file system");
    cluster().delete(CLAIM, "default/reader");
    cluster().wait(VOLUME, name(&reader), "be gone", Value::is_null);

    cluster().delete(CLAIM, "default/share");
    assert_eq!(name(&ask("default/share", "/no_root_squash", ("reclaim-policy", "Retain"))), name(&volume));
    assert_eq!(run(as_root("share"), "cat /data/before /data/after").1, "was here\nwas written");

    install_webhook();
    strict_rule("nfs-squashed", json!({"recursive": "Always"}));
    folder("/var/lib/exports/root_squash/squashed");
    ask("default/nfs-squashed", "/root_squash/squashed", ("reclaim-policy", "Delete"));
    let (done, _) = run(on_nfs_node(pod("default/squashed", "nfs-squashed")), "true");
    let message = message(&done["status"]["initContainerStatuses"][0]);
    assert!(message.starts_with("cannot change the owner") && message.contains("root squash"), "{message}");

    // Three volumes on which a pod can work: the one above once the advice is followed, one whose server takes every
    // user for one, and one that a mode opens.
    let mut advice = Command::new("sh");
    advice.args(["-ec", message.split('`').nth(1).unwrap()]).current_dir("/var/lib/exports/root_squash/squashed");
    tools::output(&mut advice, "").unwrap();
    strict_rule("nfs-mapped", json!({}));
    strict_rule("nfs-opened", json!({"directoryMode": "0777"}));
    let mut working = on_nfs_node(pod("default/squashed-again", "nfs-squashed"));
    for (name, path) in [("nfs-mapped", "/all_squash/mapped"), ("nfs-opened", "/root_squash/opened")] {
        folder(&format!("/var/lib/exports{path}"));
        chown(format!("/var/lib/exports{path}"), Some(65534), Some(65534)).unwrap();
        ask(&format!("default/{name}"), path, ("reclaim-policy", "Delete"));
        let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        working["spec"]["volumes"].as_array_mut().unwrap().push(volume);
        let mount = json!({"name": name, "mountPath": format!("/{name}")});
        working["spec"]["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount);
    }
    let (done, output) = run(working, "touch /data/a /nfs-mapped/a /nfs-opened/a && echo wrote");
    let said = [0, 1, 2].map(|index| self::message(&done["status"]["initContainerStatuses"][index]));
    assert_eq!(output, "wrote", "{said:?}");
    let starts =
        ["\".\" stays 1001:1001 2775", "cannot tell whether", "\".\" was 65534:65534 0755, is 65534:65534 0777"];
    assert!(said.iter().zip(starts).all(|(said, start)| said.starts_with(start)), "{said:?}");
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn a_labelled_disk_is_chosen_again_after_its_pv_was_created_again() {
    deploy(KEEPER);
    cluster().create(&local_class());
    let disks = ["a", "b", "c"].map(|disk| {
        let path = format!("/var/lib/disks/{disk}");
        folder(&path);
        fs::write(format!("{path}/name"), disk).unwrap();
        local_volume("node", disk).with(json!({"spec": {"local": {"path": path}}}))
    });
    for disk in &disks {
        cluster().provision(disk);
    }
    let pin = json!({"node": "node01"});
    cluster().label(VOLUME, name(&disks[1]), &pin);
    for _ in 0..2 {
        cluster().create(&example("pinned-claim").with(json!({"metadata": {"namespace": "default"}})));
        assert_eq!(run(pod("default/pinned", "pinned"), "cat /data/name").1, "b");
        cluster().delete(CLAIM, "default/pinned");
        assert_eq!(e2e::local::labels(&cluster().recreate(&disks[1])), pin);
    }
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn alone_no_pod_misses_its_init_container_during_a_rolling_restart_and_a_renewal() {
    install_webhook();
    let served = || cluster().get(SECRET, &format!("{NAMESPACE}/{WEBHOOK}-tls"))["data"]["tls.crt"].take();
    let kubectl = |arguments: &[&str]| {
        cluster()
            .kubectl(
                &[&arguments[..2], &["deployment/volume-init-webhook", "-n", NAMESPACE], &arguments[2..]].concat(),
                "",
            )
            .unwrap()
    };
    let before = served();
    let admitted = std::thread::scope(|scope| {
        let operator = scope.spawn(|| {
            kubectl(&["rollout", "restart"]);
            rolled_out(WEBHOOK);
            // The certificate then has less than a third of its validity left.
            kubectl(&["set", "env", "PVKIT_TLS_VALIDITY=3000d"]);
            rolled_out(WEBHOOK);
            within(SLOW, "a renewal", || if served() == before { Err("the first certificate") } else { Ok(()) });
            // Only new connections meet the new certificate.
            kubectl(&["rollout", "restart"]);
            rolled_out(WEBHOOK);
        });
        let mut admitted = 0;
        while !operator.is_finished() {
            assert_eq!(
                init_containers(&cluster().dry_run(&pod("default/probe", "data")).unwrap()).len(),
                1,
                "after {admitted} pods"
            );
            admitted += 1;
            std::thread::sleep(Duration::from_millis(10));
        }
        admitted
    });
    assert!(admitted > 100);
    tools::progress(&format!("{admitted} pods, none without its init container"));
}
