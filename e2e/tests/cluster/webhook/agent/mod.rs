//! The node agent under its shipped RBAC and admission policy, with the test in the part of kubelet.

mod answers;
mod bounds;
mod install;
mod reach;
mod tenants;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use e2e::{
    WEBHOOK,
    client::{Client, key, name, text},
    cluster::Cluster,
    objects::{ACCOUNT, INITIALIZER, POD, With, claim, class, example, nfs_volume, object, pod},
    process::Process,
    service::Running,
    tools, until,
};
use serde_json::{Value, json};

const NAMESPACE: &str = "volume-init-webhook-system";
const ANNOTATION: &str = "pvkit.dev/volume-init-status";

/// The ValidatingAdmissionPolicy that the agent needs came with Kubernetes 1.30.
pub fn is_supported() -> bool {
    !std::env::var("KUBERNETES_VERSION").is_ok_and(|version| version.starts_with("1.29."))
}

/// A client with the token of the agent's pod on a new node.
fn agent_of(cluster: &Cluster, node: &str) -> Client {
    cluster.node(node, &json!({}));
    cluster.wait(ACCOUNT, &format!("{NAMESPACE}/volume-init-agent"), "exist", Value::is_object);
    let containers = json!([{"name": "agent", "image": "agent"}]);
    let spec = json!({"nodeName": node, "serviceAccountName": "volume-init-agent", "containers": containers});
    cluster.account_of(&cluster.create(&object(POD, &format!("{NAMESPACE}/agent-{node}"), spec)))
}

/// One node with an agent, which has mounts of its own. It reaches `/volumes` and kubelet's directory.
struct Node {
    agent: Running,
    _webhook: Running,
    /// Keeps the agent's mount namespace.
    mounts: Process,
    token: Client,
    cluster: Cluster,
}

impl Node {
    /// `ownership` is the rule for every PVC. A waiter that hears nothing gives up after `timeout`.
    fn start(ownership: Value, timeout: &str) -> Self {
        let cluster = Cluster::with(WEBHOOK, &["node-agent"]);
        let mut rule = example("local-path-ownership");
        rule["spec"]["pvcInitializers"][0]["ownership"] = ownership;
        cluster.create(&rule);
        cluster.create(&class("local-path", "rancher.io/local-path"));
        let webhook = cluster.run(WEBHOOK, &["--node-agent=always", &format!("--node-agent-timeout={timeout}")]);

        let script =
            "for top in host/volumes host/var/lib/kubelet/pods; do mkdir -p $top; mount --bind $top $top; done";
        let mounts = hold(&cluster, &["unshare", "--mount"], script);
        let program = format!(
            "#!/bin/sh\nexec nsenter -m -t {} {} \"$@\"",
            mounts.pid().as_raw_pid(),
            tools::binary(WEBHOOK).display()
        );
        let program = cluster.sandbox.write(&format!("in-mounts/{WEBHOOK}"), program);
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
        let token = agent_of(&cluster, "node");
        let node = Self { agent: launch(&cluster, &token.kubeconfig, &[]), _webhook: webhook, mounts, token, cluster };
        node.volume("default/probe", "");
        node.cluster.wait_for_injection(&pod("default/probe", "probe"));
        node
    }

    fn restart_agent(&mut self) {
        self.agent = launch(&self.cluster, &self.token.kubeconfig, &[]);
    }

    fn set_rule(&self, ownership: Value) {
        let mut rules = example("local-path-ownership")["spec"]["pvcInitializers"].take();
        rules[0]["ownership"] = ownership;
        self.cluster.patch(INITIALIZER, "local-path-ownership", &json!({"spec": {"pvcInitializers": rules}}));
    }

    /// Where the test sees a path of the node.
    fn path(&self, path: &str) -> PathBuf {
        self.cluster.sandbox.folder.join(format!("host{path}"))
    }

    /// Runs a script in a directory of the node, among the agent's mounts.
    fn shell(&self, directory: &str, script: &str) -> String {
        let script = format!("umask 022; mkdir -p {0}; cd {0}; {script}", self.path(directory).display());
        let mut command = Command::new("nsenter");
        command.args(["-m", "-t", &self.mounts.pid().as_raw_pid().to_string(), "sh", "-ec", &script]);
        tools::output(&mut command, "").unwrap().trim().into()
    }

    fn rights(&self, directory: &str, paths: &str) -> String {
        self.shell(directory, &format!("stat -c '%u:%g %a' {paths}")).replace('\n', ", ")
    }

    /// Mounts a file system of `server` that answers no call, until the process is dropped. From then on calls fail.
    fn hang(&self, directory: &str, server: &str) -> Process {
        let script = format!(
            "mkdir -p {0}; exec 3<>/dev/fuse; mount -cin -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 {server}:/ {0}",
            self.path(directory).display()
        );
        hold(&self.cluster, &["nsenter", "-m", "-t", &self.mounts.pid().as_raw_pid().to_string()], &script)
    }

    /// A PVC on the `hostPath` `/volumes/NAME`, which `script` fills.
    fn volume(&self, key: &str, script: &str) {
        let path = format!("/volumes/{}", key.split_once('/').unwrap().1);
        self.shell(&path, script);
        self.bind(&claim(key, "local-path"), json!({"spec": {"hostPath": {"path": path}}}));
    }

    /// Creates a PVC, and a PV for it with these fields, named NAMESPACE-NAME.
    fn bind(&self, claim: &Value, fields: Value) {
        let volume = key(claim).replace('/', "-");
        let claim = self.cluster.create(&claim.clone().with(json!({"spec": {"volumeName": volume}})));
        let metadata = &claim["metadata"];
        let owner = json!({"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]});
        let spec = json!({"nfs": null, "claimRef": owner, "accessModes": claim["spec"]["accessModes"]});
        self.cluster.create(&nfs_volume(&volume, "local-path").with(json!({"spec": spec})).with(fields));
    }

    fn create(&self, pod: Value) -> Value {
        self.cluster.create(&pod.with(json!({"spec": {"nodeName": "node"}})))
    }

    /// Shows this in the status of the pod's first init container.
    fn report(&self, pod: &Value, status: Value) {
        let status = status.with(json!({"name": pod["spec"]["initContainers"][0]["name"]}));
        let patch = json!({"status": {"initContainerStatuses": [status]}});
        self.cluster.call("PATCH", &format!("{}/status", POD.path(&key(pod))), &patch).unwrap();
    }

    /// Starts the pod's first waiter, with the arguments that the webhook gave it.
    fn start_waiter(&self, pod: &Value, restart_count: u32) -> Waiter<'_> {
        let uid = text(&pod["metadata"]["uid"]);
        let file = self.cluster.sandbox.write(&format!("{uid}/status"), annotation(&self.cluster.get(POD, &key(pod))));
        let arguments = pod["spec"]["initContainers"][0]["args"].as_array().unwrap().iter().map(|argument| {
            let argument = text(argument).replace("$(POD_UID)", uid).replace("/pvkit/status", &file);
            argument.replace("/dev/termination-log", &format!("{file}.message"))
        });
        let process = self.cluster.sandbox.spawn(&tools::binary(WEBHOOK), &arguments.collect::<Vec<_>>(), &[]);
        self.report(pod, json!({"state": {"running": {}}, "restartCount": restart_count}));
        Waiter { cluster: &self.cluster, pod: key(pod), file, process }
    }

    /// Creates the pod, and returns its waiter's termination message: as an error if that holds the pod.
    fn run(&self, pod: Value) -> Result<String, String> {
        self.start_waiter(&self.create(pod), 0).end()
    }

    fn threads(&self) -> usize {
        fs::read_dir(format!("/proc/{}/task", self.agent.pid().as_raw_pid())).unwrap().count()
    }
}

fn launch(cluster: &Cluster, kubeconfig: &Path, flags: &[&str]) -> Running {
    let host_root = format!("--host-root={}/host", cluster.sandbox.folder.display());
    let program = cluster.sandbox.folder.join("in-mounts").join(WEBHOOK);
    cluster.launch_file(&program, kubeconfig, &[&["agent", "--node-name=node", &host_root], flags].concat()).ready()
}

/// Runs a script under `wrapper`, and returns a process that keeps its namespaces and descriptors.
fn hold(cluster: &Cluster, wrapper: &[&str], script: &str) -> Process {
    let script = format!("{script}; echo holding; exec sleep infinity");
    let arguments: Vec<_> = wrapper.iter().chain(&["sh", "-ec", &script]).map(ToString::to_string).collect();
    let process = cluster.sandbox.spawn(Path::new("/usr/bin/env"), &arguments, &[]);
    until("the mounts", || process.log(), |log| log.contains("holding"));
    process
}

fn annotation(pod: &Value) -> &str {
    text(&pod["metadata"]["annotations"][ANNOTATION])
}

/// A pod in `default` that is named like the PVC that it mounts.
fn app(claim: &str) -> Value {
    pod(&format!("default/{claim}"), claim)
}

fn renamed(pod: Value, suffix: usize) -> Value {
    let name = format!("{}-{suffix}", name(&pod));
    pod.with(json!({"metadata": {"name": name}}))
}

struct Waiter<'a> {
    cluster: &'a Cluster,
    pod: String,
    file: String,
    process: Process,
}

impl Waiter<'_> {
    /// Keeps the downward API's file up to date until the waiter has ended, or has logged so many lines.
    fn follow(&mut self, lines: usize) -> Option<bool> {
        let refresh = || {
            let new = format!("{}.new", self.file);
            fs::write(&new, annotation(&self.cluster.get(POD, &self.pod))).unwrap();
            fs::rename(new, &self.file).unwrap();
            (self.process.exited().map(|status| status.success()), self.process.log())
        };
        until("the waiter", refresh, |(ended, log)| ended.is_some() || log.lines().count() >= lines).0
    }

    fn end(mut self) -> Result<String, String> {
        let has_succeeded = self.follow(usize::MAX).unwrap();
        let message = fs::read_to_string(format!("{}.message", self.file)).unwrap();
        if has_succeeded { Ok(message) } else { Err(message) }
    }
}

#[track_caller]
fn assert_holds(result: Result<String, String>, words: &str) {
    let message = result.unwrap_err();
    assert!(message.starts_with("cannot ") && message.contains(words), "{message}");
}
