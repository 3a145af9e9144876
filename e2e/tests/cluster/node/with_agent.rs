//! The node agent, from the shipped component and image, in a namespace that enforces `restricted`.

use std::{os::unix::fs::symlink, thread, time::Instant};

use rustix::{
    fs::{FlockOperation, fcntl_lock},
    process::{Pid, Signal, kill_process},
};

use super::*;

pub const LOCAL_PATH: &str = "/opt/local-path-provisioner";
const WRITE: &str = "stat -c '%u:%g %a' /data && touch /data/file && echo wrote";

fn local_claim(name: &str) -> String {
    let path = format!("{LOCAL_PATH}/{name}");
    folder(&path);
    bind_to_host_path(&claim(&format!("strict/{name}"), "local-path"), &path);
    path
}

/// A PVC on a new directory of the NFS server.
pub fn nfs_volume_claim(namespace: &str, name: &str) -> String {
    let path = format!("/no_root_squash/{namespace}-{name}");
    folder(&format!("/var/lib/exports{path}"));
    let source = json!({"nfs": {"server": "10.244.0.1", "path": path}, "mountOptions": ["nfsvers=4.1"]});
    bind(&claim(&format!("{namespace}/{name}"), "local-path"), source);
    format!("/var/lib/exports{path}")
}

/// A pod that passes `restricted`, named like the claim that it mounts.
pub fn confined(name: &str) -> Value {
    let mut pod = pod(&format!("strict/{name}"), name);
    pod["spec"]["containers"][0]["securityContext"] = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    pod
}

fn waiter_said(pod: &Value) -> String {
    message(&pod["status"]["initContainerStatuses"][0])
}

fn shell(script: &str) -> String {
    tools::output(Command::new("sh").args(["-ec", script]), "").unwrap().trim().into()
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn a_restricted_pod_can_write_from_its_first_instruction() {
    install_webhook();
    local_claim("plain");
    let (done, output) = run(confined("plain"), WRITE);
    assert_eq!(output, "1001:1001 2775\nwrote");
    folder(&format!("{LOCAL_PATH}/by-root"));
    bind_to_host_path(&claim("default/by-root", "local-path"), &format!("{LOCAL_PATH}/by-root"));
    assert_eq!(waiter_said(&done), waiter_said(&run(pod("default/by-root", "by-root"), WRITE).0));

    let path = local_claim("postgresql");
    shell(&format!("chmod 777 {path}"));
    for _ in 0..2 {
        assert!(run(postgresql(confined("postgresql")), POSTGRESQL).1.contains("42"));
    }

    let path = local_claim("parts");
    let mut parts = confined("parts");
    let app = &mut parts["spec"]["containers"][0];
    app["volumeMounts"] = json!([
        {"name": "data", "mountPath": "/data", "subPath": "a/b"},
        {"name": "data", "mountPath": "/own", "subPathExpr": "$(POD)"},
    ]);
    app["env"] = json!([{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    assert_eq!(run(parts, &format!("touch /own/x && {WRITE}")).1, "1001:1001 2775\nwrote");
    assert_eq!(shell(&format!("stat -c %u {path} {path}/a {path}/parts")), "0\n0\n1001");
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn an_nfs_volume_is_served_where_kubelet_has_mounted_it() {
    install_webhook();
    nfs_volume_claim("strict", "share");
    let (done, output) = run(on_nfs_node(confined("share")), WRITE);
    assert_eq!(output, "1001:1001 2775\nwrote", "{}", waiter_said(&done));
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn a_local_volume_is_served_where_kubelet_has_mounted_it() {
    install_webhook();
    // The agent has no mount of this directory. Without `fsGroup`, kubelet leaves it as it is.
    folder("/var/lib/disks/strict");
    let affinity = local_volume("node", "strict")["spec"]["nodeAffinity"].take();
    bind(
        &claim("strict/disk", "local-path"),
        json!({"local": {"path": "/var/lib/disks/strict"}, "nodeAffinity": affinity}),
    );
    let disk = confined("disk").with(json!({"spec": {"securityContext": {"fsGroup": null, "runAsGroup": 7}}}));
    assert_eq!(run(disk, WRITE).1, "1001:7 755\nwrote");
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn neither_a_closed_top_directory_nor_a_neighbours_lock_keeps_the_answer_from_the_pod() {
    install_webhook();
    strict_rule("heard", json!({"recursive": "Always"}));
    shell(&format!("chmod 700 {}", local_claim("heard-closed")));
    let mut closed = confined("heard-closed");
    closed["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = "app".into();
    let (done, output) = run(closed, "touch /data/file && echo wrote");
    assert_eq!(output, "wrote", "{}", waiter_said(&done));
    assert!(!waiter_said(&done).contains("cannot"), "{}", waiter_said(&done));

    let path = local_claim("heard-locked");
    shell(&format!("cd {path}; seq 5000 | xargs touch"));
    let neighbour = fs::File::open(path).unwrap();
    fcntl_lock(&neighbour, FlockOperation::LockShared).unwrap();
    assert_eq!(run(confined("heard-locked"), "find /data ! -group 1001 | wc -l").1, "0");
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn what_the_agent_cannot_do_holds_the_pod_with_the_reason_until_it_is_mended() {
    install_webhook();
    strict_rule("held", json!({}));
    let assert_held = |pod: &Value, words: &str| {
        let (done, _) = finish(pod);
        assert!(done["status"]["phase"] == "Failed" && waiter_said(&done).contains(words), "{}", done["status"]);
    };
    folder("/var/lib/volumes/far");
    bind_to_host_path(&claim("strict/held-far", "local-path"), "/var/lib/volumes/far");
    assert_held(&start(confined("held-far"), "true"), "is not mounted in the node agent");

    let path = local_claim("held-configured");
    let mut configured = confined("held-configured");
    let app = &mut configured["spec"]["containers"][0];
    app["env"] = json!([{"name": "SHARD", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "shard"}}}]);
    app["volumeMounts"][0]["subPathExpr"] = "$(SHARD)".into();
    assert_held(&start(configured, "true"), "the node agent cannot read \"SHARD\"");
    assert_eq!(shell(&format!("stat -c %g {path}")), "1001");

    // Of a class that no other rule matches.
    let path = format!("{LOCAL_PATH}/held-orphan");
    folder(&path);
    bind_to_host_path(&claim("strict/held-orphan", "other"), &path);
    let later = json!({"spec": {"restartPolicy": "OnFailure", "schedulingGates": [{"name": "example.com/wait"}]}});
    let orphan = start(confined("held-orphan").with(later), WRITE);
    cluster().delete(INITIALIZER, "a-held");
    cluster().patch(POD, &key(&orphan), &json!({"spec": {"schedulingGates": null}}));
    cluster()
        .wait(POD, &key(&orphan), "be held", |pod| pod["status"].to_string().contains("no ownership rule applies"));
    strict_rule("held", json!({}));
    assert_eq!(finish(&orphan).1, "1001:1001 2775\nwrote");
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn nothing_that_a_tenant_writes_or_plants_leads_the_agent_further_than_the_rule() {
    install_webhook();
    let victim = format!("{LOCAL_PATH}/victim");
    shell(&format!("mkdir -m 755 {victim}; cd {victim}; touch secret linked; chmod 600 *"));

    strict_rule("planted", json!({"recursive": "OnRootMismatch", "takePrivateData": true}));
    let path = local_claim("planted");
    shell(&format!(
        "cd {path}; touch own; ln -s ../victim link; ln ../victim/linked; mkdir m; mount --bind ../victim m"
    ));
    let (done, _) = run(confined("planted"), "true");
    assert_eq!((shell(&format!("stat -c %g {path}/own")), &done["status"]["phase"]), ("1001".into(), &json!("Failed")));
    assert!(text(&cluster().event(&done, "VolumeNotPrepared")["message"]).contains("hard link"));

    // A waiter of the tenant's own making, with arguments for more, on volumes that the rule would not serve.
    local_claim("model");
    let model = cluster().dry_run(&confined("model")).unwrap()["spec"].take();
    let forged = |mut pod: Value| {
        let mut waiter = model["initContainers"][0].clone();
        waiter["volumeMounts"].as_array_mut().unwrap().truncate(1);
        let status = model["volumes"].as_array().unwrap().iter().find(|volume| volume["downwardAPI"].is_object());
        pod["spec"]["volumes"].as_array_mut().unwrap().push(status.unwrap().clone());
        let wishes = json!({"pvkit.dev/volume-init-skipped": "--uid=1001 --recursive=always"});
        pod.with(json!({"metadata": {"annotations": wishes}, "spec": {"initContainers": [waiter]}}))
    };
    bind_to_host_path(&claim("strict/reading", "local-path"), &victim);
    let mut reading = confined("reading");
    reading["spec"]["containers"][0]["volumeMounts"][0]["readOnly"] = true.into();
    let volumes = json!([{"name": "data", "hostPath": {"path": victim}}]);
    let inline = pod("default/inline", "").with(json!({"spec": {"volumes": volumes}}));
    let unseen = claim("kube-system/unseen", "local-path");
    bind_to_host_path(&unseen, &victim);
    symlink("victim", format!("{LOCAL_PATH}/alias")).unwrap();
    bind_to_host_path(&claim("strict/alias", "local-path"), &format!("{LOCAL_PATH}/alias"));
    thread::scope(|scope| {
        for (pod, reason, words) in [
            (forged(reading), "VolumeNotPrepared", "read-only"),
            (forged(pod("kube-system/unseen", "unseen")), "VolumeNotPrepared", "no ownership rule applies"),
            (forged(inline), "VolumeOutOfReach", "no PVC"),
            (confined("alias"), "VolumeOutOfReach", "a symlink"),
        ] {
            scope.spawn(move || {
                let (done, _) = run(pod, "true");
                assert!(text(&cluster().event(&done, reason)["message"]).contains(words), "{words}");
                assert!(waiter_said(&done).contains(words), "{words}: {}", waiter_said(&done));
            });
        }
    });
    assert_eq!(shell(&format!("stat -c '%u:%g %a' {victim} {victim}/*")), "0:0 755\n0:0 600\n0:0 600");
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn alone_a_walk_that_is_cut_short_holds_its_pod_and_ends_as_a_clean_one() {
    install_webhook();
    strict_rule("huge", json!({"recursive": "OnRootMismatch"}));
    let path = local_claim("huge");
    shell(&format!("cd {path}; seq 50 | xargs mkdir; for d in *; do (cd $d; seq 1500 | xargs touch); done"));
    let left = || shell(&format!("find {path} ! -group 1001 | wc -l")).parse::<u32>().unwrap();
    let agent = agent();
    thread::scope(|scope| {
        let huge = scope.spawn(|| run(confined("huge"), "find /data ! -group 1001 | wc -l"));
        let has_begun = || fs::read_dir(&path).unwrap().any(|folder| folder.unwrap().metadata().unwrap().gid() == 1001);
        let start = Instant::now();
        while !has_begun() {
            assert!(start.elapsed() < SLOW, "the walk never began");
        }
        // Counted before the kill, after which kubelet starts the agent again.
        kill_process(agent, Signal::STOP).unwrap();
        let undone = left();
        kill_process(agent, Signal::KILL).unwrap();
        assert!(undone > 0, "the walk was over before the agent was killed");
        let (done, output) = huge.join().unwrap();
        assert_eq!((&*output, &done["status"]["phase"]), ("0", &json!("Succeeded")));
    });
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn alone_without_an_agent_a_new_pod_hears_so_and_a_prepared_one_restarts() {
    install_webhook();
    strict_rule("rebooted", json!({}));
    let path = local_claim("rebooted");
    let rebooted =
        confined("rebooted").with(json!({"spec": {"restartPolicy": "Always", "terminationGracePeriodSeconds": 0}}));
    let rebooted = start(rebooted, "echo started >>/data/starts; sleep 1d");
    let wait_for_starts = |count| {
        let starts = || fs::read_to_string(format!("{path}/starts")).unwrap_or_default().lines().count();
        e2e::until("the application to start", starts, |starts| *starts == count);
    };
    wait_for_starts(1);

    let _paused = AgentsPaused::new();
    // As at a reboot, the pod's sandbox ends. kubelet makes a new one, and runs the init containers again.
    let uid = text(&rebooted["metadata"]["uid"]);
    let sandbox = format!(r#"labels."io.kubernetes.pod.uid"=={uid},labels."io.cri-containerd.kind"==sandbox"#);
    shell(&format!("ctr -n k8s.io tasks kill -s KILL $(ctr -n k8s.io containers list -q '{sandbox}')"));
    local_claim("alone");
    let (done, output) = run(confined("alone"), WRITE);
    assert_eq!(output, "0:0 755\ntouch: /data/file: Permission denied");
    assert!(waiter_said(&done).contains("no node agent answered within 25s"), "{}", waiter_said(&done));
    wait_for_starts(2);
    cluster().delete(POD, &key(&rebooted));
}

/// No node has an agent until this is dropped.
struct AgentsPaused;

impl AgentsPaused {
    fn new() -> Self {
        Self::only_on(&"none".into());
        let query = "labelSelector=app.kubernetes.io/name=volume-init-agent";
        e2e::until("the agents to go", || cluster().list(POD, "", query), Vec::is_empty);
        Self
    }

    fn only_on(node: &Value) {
        let patch = json!({"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}}}});
        cluster()
            .kubectl(&["patch", "daemonset/volume-init-agent", "-n", NAMESPACE, "-p", &patch.to_string()], "")
            .unwrap();
    }
}

impl Drop for AgentsPaused {
    fn drop(&mut self) {
        Self::only_on(&Value::Null);
        agents_are_ready();
    }
}

/// The agent's process on the first node.
pub fn agent() -> Pid {
    let is_agent = |entry: &fs::DirEntry| {
        fs::read(entry.path().join("cmdline")).is_ok_and(|line| line.ends_with(b"\0agent\0--node-name=node\0"))
    };
    let found = fs::read_dir("/proc").unwrap().flatten().find(is_agent).unwrap();
    Pid::from_raw(found.file_name().to_str().unwrap().parse().unwrap()).unwrap()
}
