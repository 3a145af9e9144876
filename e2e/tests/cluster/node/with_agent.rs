//! The node agent, from the shipped component and image, in a namespace that enforces `restricted`.

use std::{os::unix::fs::symlink, sync::Once, thread, time::Instant};

use e2e::objects::INITIALIZER;
use rustix::process::{Pid, Signal, kill_process};

use super::*;

pub const LOCAL_PATH: &str = "/opt/local-path-provisioner";
const WRITE: &str = "stat -c '%u:%g %a' /data && touch /data/file && echo wrote";

/// What the manual has an administrator add for NFS and CSI volumes, a shorter wait, and a user as OpenShift gives one.
const PATCHES: &str = r#"patches:
- target: {kind: DaemonSet, name: volume-init-agent}
  path: agent-kubelet-folder.yaml
- target: {kind: Deployment, name: volume-init-webhook}
  patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": {"name": "PVKIT_NODE_AGENT_TIMEOUT", "value": "25s"}}]'
- target: {kind: Deployment, name: volume-init-webhook}
  patch: '[{"op": "add", "path": "/spec/template/spec/securityContext/runAsUser", "value": 1000660000}]'
"#;

pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let sandbox = Sandbox::default();
        let overlay = sandbox.overlay(WEBHOOK, &["node-agent"], PATCHES);
        let patch = "agent-kubelet-folder.yaml";
        fs::copy(tools::repository().join("manifests/examples").join(patch), format!("{overlay}/{patch}")).unwrap();
        cluster().install(&overlay);
        rolled_out(WEBHOOK);
        agents_are_ready();
        let _ = cluster().try_create(&class("local-path", "rancher.io/local-path"));
        let _ = cluster().try_create(&example("local-path-ownership"));
        let matcher =
            json!({"name": "m", "pvc": {"fieldSelector": [{"key": "name", "operator": "In", "values": ["all-*"]}]}});
        let rule = json!({"pvcMatcherName": "m", "ownership": {"recursive": "OnRootMismatch", "onError": "Fail"}});
        let spec = json!({"enabled": true, "pvcMatchers": [matcher], "pvcInitializers": [rule]});
        cluster().create(&object(INITIALIZER, "all-below", spec));
        cluster().namespace("strict", &json!({"pod-security.kubernetes.io/enforce": "restricted"}));
        local_claim("probe");
        cluster().wait_for_injection(&confined("probe"));
    });
}

fn agents_are_ready() {
    cluster()
        .kubectl(&["rollout", "status", "daemonset/volume-init-agent", "-n", NAMESPACE, "--timeout=3m"], "")
        .unwrap();
}

fn local_claim(name: &str) -> String {
    let path = format!("{LOCAL_PATH}/{name}");
    folder(&path);
    bind_to_host_path(&claim(&format!("strict/{name}"), "local-path"), &path);
    path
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
fn t1_a_restricted_pod_can_write_from_its_first_instruction() {
    install();
    local_claim("plain");
    let (done, output) = run(confined("plain"), WRITE);
    assert_eq!(
        (&*output, &*waiter_said(&done)),
        ("1001:1001 2775\nwrote", "/pvkit/data: the node agent has prepared it")
    );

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
fn t2_an_nfs_volume_is_served_where_kubelet_has_mounted_it() {
    install();
    folder("/var/lib/exports/no_root_squash/strict");
    let nfs = json!({"server": "10.244.0.1", "path": "/no_root_squash/strict"});
    let spec =
        json!({"nfs": nfs, "mountOptions": ["nfsvers=4.1"], "claimRef": {"namespace": "strict", "name": "share"}});
    cluster().create(&nfs_volume("strict-share", "local-path").with(json!({"spec": spec})));
    cluster().wait_for_phase(VOLUME, "strict-share", "Available");
    cluster().bound(&key(&cluster().create(&claim("strict/share", "local-path"))));
    let (done, output) = run(on_nfs_node(confined("share")), WRITE);
    assert_eq!(output, "1001:1001 2775\nwrote");
    assert!(waiter_said(&done).ends_with("has prepared it"), "{}", waiter_said(&done));
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn t3_nothing_that_a_tenant_writes_or_plants_leads_the_agent_further_than_the_rule() {
    install();
    let victim = format!("{LOCAL_PATH}/victim");
    shell(&format!("mkdir -m 755 {victim}; cd {victim}; touch secret linked; chmod 600 *"));

    let path = local_claim("all-planted");
    shell(&format!(
        "cd {path}; touch own; ln -s ../victim link; ln ../victim/linked; mkdir m; mount --bind ../victim m"
    ));
    let (done, output) = run(confined("all-planted"), "stat -c %g /data/own");
    assert_eq!(output, "1001");
    assert!(text(&cluster().event(&done, "VolumeNotPrepared")["message"]).contains("hard link"));

    // A waiter of the tenant's own making, with arguments for more, on volumes that the rule would not serve.
    let forged = |pod: Value| {
        let mut waiter = cluster().dry_run(&confined("probe")).unwrap()["spec"]["initContainers"][0].take();
        waiter["volumeMounts"].as_array_mut().unwrap().truncate(1);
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
    folder("/var/lib/volumes/far");
    bind_to_host_path(&claim("strict/all-far", "local-path"), "/var/lib/volumes/far");
    thread::scope(|scope| {
        for (pod, reason, words, phase) in [
            (forged(reading), "VolumeNotPrepared", "no ownership rule applies", "Succeeded"),
            (
                forged(pod("kube-system/unseen", "unseen")),
                "VolumeNotPrepared",
                "no ownership rule applies",
                "Succeeded",
            ),
            (forged(inline), "VolumeOutOfReach", "no claim", "Succeeded"),
            (confined("alias"), "VolumeOutOfReach", "a symlink", "Succeeded"),
            (confined("all-far"), "VolumeOutOfReach", "add that to the DaemonSet", "Failed"),
        ] {
            scope.spawn(move || {
                let (done, _) = run(pod, "true");
                assert!(text(&cluster().event(&done, reason)["message"]).contains(words), "{words}");
                assert_eq!(done["status"]["phase"], phase, "{words}");
            });
        }
    });
    assert_eq!(shell(&format!("stat -c '%u:%g %a' {victim} {victim}/*")), "0:0 755\n0:0 600\n0:0 600");
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn t4_a_walk_that_is_cut_short_holds_its_pod_and_ends_as_a_clean_one() {
    install();
    let path = local_claim("all-huge");
    shell(&format!("cd {path}; seq 50 | xargs mkdir; for d in *; do (cd $d; seq 1500 | xargs touch); done"));
    let left = || shell(&format!("find {path} ! -group 1001 | wc -l")).parse::<u32>().unwrap();
    let agent = agent();
    thread::scope(|scope| {
        let huge = scope.spawn(|| run(confined("all-huge"), "find /data ! -group 1001 | wc -l"));
        let has_begun = || fs::read_dir(&path).unwrap().any(|folder| folder.unwrap().metadata().unwrap().gid() == 1001);
        let start = Instant::now();
        while !has_begun() {
            assert!(start.elapsed() < SLOW, "the walk never began");
        }
        kill_process(agent, Signal::KILL).unwrap();
        assert!(left() > 0, "the walk was over before the agent was killed");
        let (done, output) = huge.join().unwrap();
        assert_eq!((&*output, &done["status"]["phase"]), ("0", &json!("Succeeded")));
    });
}

#[test]
#[ignore = "needs a node: `just e2e-node`"]
fn t5_without_an_agent_the_waiter_says_so_and_the_pod_goes_on() {
    install();
    cluster().kubectl(&["delete", "daemonset/volume-init-agent", "-n", NAMESPACE, "--cascade=foreground"], "").unwrap();
    local_claim("alone");
    let (done, output) = run(confined("alone"), WRITE);
    assert_eq!(output, "0:0 755\ntouch: /data/file: Permission denied");
    assert!(waiter_said(&done).contains("no node agent answered within 25s"), "{}", waiter_said(&done));
}

/// The agent's process on the first node.
pub fn agent() -> Pid {
    let is_agent = |entry: &fs::DirEntry| {
        fs::read(entry.path().join("cmdline")).is_ok_and(|line| line.ends_with(b"\0agent\0--node-name=node\0"))
    };
    let found = fs::read_dir("/proc").unwrap().flatten().find(is_agent).unwrap();
    Pid::from_raw(found.file_name().to_str().unwrap().parse().unwrap()).unwrap()
}
