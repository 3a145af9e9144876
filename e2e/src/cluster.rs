//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback and without root.

use std::{
    collections::BTreeMap,
    fs,
    net::{Ipv4Addr, TcpListener},
    ops::Deref,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
    process::Command,
    sync::{Mutex, Weak},
    time::Duration,
};

use base64::prelude::*;
use common::lock;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::{
    client::{Client, text},
    endpoints::Endpoints,
    objects::{ACCOUNT, CRD},
    process::{Process, Sandbox},
    tools, until, within,
};

const API_SERVER: &str = "kube-apiserver";
const MANAGER: &str = "kube-controller-manager";
/// In the order in which they start.
const PROGRAMS: [&str; 4] = ["etcd", API_SERVER, MANAGER, "kube-scheduler"];
const PEER: &str = "http://127.0.0.1:0";

/// The network of a cluster that has real nodes.
pub struct NodeNetwork {
    /// This machine's address on it.
    pub address: Ipv4Addr,
    /// The start of the /16 for Services.
    pub services: Ipv4Addr,
}

pub struct Cluster {
    pub admin: Client,
    pub server: String,
    authority: String,
    /// The URL of etcd.
    store: String,
    flags: BTreeMap<&'static str, String>,
    processes: Mutex<BTreeMap<&'static str, Process>>,
    /// The services that were started, for as long as each runs.
    pub(crate) services: Mutex<Vec<Weak<Endpoints>>>,
    _ports: Vec<UnixListener>,
    pub sandbox: Sandbox,
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

/// A CA, and a certificate for `host` with its key. rustls does not take a CA as the server's certificate.
pub fn certificate(host: &str) -> [String; 3] {
    certificate_for(vec![host.to_owned()])
}

fn certificate_for(hosts: Vec<String>) -> [String; 3] {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, format!("test CA {}", fastrand::u64(..)));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(hosts).unwrap().signed_by(&key, &authority).unwrap();
    [authority.pem(), leaf.pem(), key.serialize_pem()]
}

/// A port below those that outgoing connections take. The abstract socket, which leaves no file behind, keeps
/// other runs from choosing it too.
fn free_port() -> (u16, UnixListener) {
    loop {
        let port = fastrand::u16(12_000..32_000);
        let name = SocketAddr::from_abstract_name(format!("pvkit-port-{port}")).unwrap();
        if let Ok(claim) = UnixListener::bind_addr(&name)
            && TcpListener::bind(("127.0.0.1", port)).is_ok()
        {
            return (port, claim);
        }
    }
}

fn words(flags: &str) -> Vec<String> {
    flags.split_whitespace().map(String::from).collect()
}

/// The API server's flags for its network, and the addresses that its certificate must name.
fn reachable_on(network: Option<&NodeNetwork>) -> (String, Vec<String>) {
    let Some(NodeNetwork { address, services }) = network else {
        // Service addresses are loopback too, so a process that listens on one is called as its pod would be.
        let flags = format!(
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
             --service-cluster-ip-range=127.{}.0.0/16",
            fastrand::u8(96..)
        );
        return (flags, vec!["127.0.0.1".into()]);
    };
    let flags = format!(
        "--bind-address=0.0.0.0 --advertise-address={address} --service-cluster-ip-range={services}/16 \
         --kubelet-preferred-address-types=InternalIP --allow-privileged"
    );
    let first_service = Ipv4Addr::from_bits(services.to_bits() + 1);
    (flags, [Ipv4Addr::LOCALHOST, *address, first_service].iter().map(Ipv4Addr::to_string).collect())
}

impl Cluster {
    /// Kubernetes looks at a waiting claim again only once an hour, so a test that relies on that fails.
    pub fn start() -> Self {
        Self::with_resync("1h")
    }

    pub fn with_resync(period: &str) -> Self {
        Self::start_with(period, None)
    }

    /// With a `network`, the API server can be reached from it. Call that only inside a namespace of your own.
    pub fn start_with(period: &str, network: Option<&NodeNetwork>) -> Self {
        let sandbox = Sandbox::default();
        let [(etcd_port, etcd_lock), (port, port_lock)] = [free_port(), free_port()];
        let store = format!("http://127.0.0.1:{etcd_port}");
        let etcd = format!(
            "--data-dir=etcd --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=100 \
             --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={PEER} \
             --initial-advertise-peer-urls={PEER} --initial-cluster=default={PEER} --enable-grpc-gateway=false \
             --experimental-watch-progress-notify-interval=5s"
        );
        let (network_flags, hosts) = reachable_on(network);
        let [authority, leaf, key] = certificate_for(hosts);
        let token = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect::<String>();
        for (file, contents) in [("ca.crt", &authority), ("server.crt", &leaf), ("server.key", &key)] {
            sandbox.write(file, contents);
        }
        let accounts = KeyPair::generate().unwrap();
        sandbox.write("accounts.key", accounts.serialize_pem());
        sandbox.write("accounts.pub", accounts.public_key_pem());
        sandbox.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));
        let api_server = format!(
            "--etcd-servers={store} --secure-port={port} {network_flags} \
             --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv \
             --authorization-mode=RBAC --service-account-issuer=https://kubernetes.default.svc \
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key"
        );
        let server = format!("https://127.0.0.1:{port}");
        let admin = Client::new(sandbox.write("kubeconfig", kubeconfig(&server, &authority, &token)).into());
        let shared =
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --kube-api-qps=2000 --kube-api-burst=4000";
        // The grace periods keep a Node that has no kubelet from being marked unreachable.
        let manager = format!(
            "{shared} --pvclaimbinder-sync-period={period} --node-monitor-grace-period=24h \
             --node-startup-grace-period=24h --root-ca-file=ca.crt --service-account-private-key-file=accounts.key \
             --flex-volume-plugin-dir=flex"
        );
        let cluster = Self {
            admin,
            server,
            authority,
            store,
            flags: PROGRAMS.into_iter().zip([etcd, api_server, manager, shared.into()]).collect(),
            processes: Mutex::default(),
            services: Mutex::default(),
            _ports: vec![etcd_lock, port_lock],
            sandbox,
        };
        cluster.start_programs();
        cluster
    }

    fn start_programs(&self) {
        for program in PROGRAMS {
            self.start_program(program, "");
        }
    }

    /// Returns once the program works.
    fn start_program(&self, program: &'static str, more_flags: &str) {
        let flags = words(&format!("{} {more_flags}", self.flags[program]));
        // Collecting garbage less often makes the tests quicker. Benchmarks are release builds, and keep Go's default.
        let garbage = ("GOGC".into(), if cfg!(debug_assertions) { "200" } else { "100" }.into());
        let mut process = self.sandbox.spawn(&tools::kubernetes(program), &flags, &[garbage]);
        let works = || match program {
            "etcd" => std::net::TcpStream::connect(self.store.trim_start_matches("http://")).is_ok(),
            API_SERVER => self.call("GET", "/readyz", &Value::Null).is_ok(),
            _ => !self.get(ACCOUNT, "default/default").is_null(),
        };
        within(Duration::from_mins(2), program, || {
            assert!(process.exited().is_none(), "{program} ended; {}", process.tail());
            if works() { Ok(()) } else { Err(process.tail()) }
        });
        lock(&self.processes).insert(program, process);
    }

    /// In seconds.
    pub fn api_server_cpu(&self) -> f64 {
        lock(&self.processes)[API_SERVER].cpu()
    }

    pub fn restart_api_server(&self) {
        self.restart_api_server_with("");
    }

    pub fn restart_api_server_with(&self, more_flags: &str) {
        lock(&self.processes).remove(API_SERVER);
        self.start_program(API_SERVER, more_flags);
    }

    /// Of a flag that is given twice, the later one counts.
    pub(crate) fn restart_controller_manager(&self, more_flags: &str) {
        lock(&self.processes).remove(MANAGER);
        self.start_program(MANAGER, more_flags);
    }

    /// Takes a snapshot of etcd, does `lost`, and restores the control plane from the snapshot.
    pub fn restore_after(&self, lost: impl FnOnce()) {
        let etcdctl = |arguments: String| {
            let mut command = Command::new(tools::kubernetes("etcdctl"));
            tools::output(command.env_clear().current_dir(&self.sandbox.folder).args(words(&arguments)), "").unwrap();
        };
        etcdctl(format!("--endpoints={} snapshot save snapshot.db", self.store));
        lost();
        lock(&self.processes).clear();
        fs::remove_dir_all(self.sandbox.folder.join("etcd")).unwrap();
        etcdctl(format!(
            "snapshot restore snapshot.db --data-dir=etcd --initial-advertise-peer-urls={PEER} \
             --initial-cluster=default={PEER}"
        ));
        self.start_programs();
    }

    /// A client with the rights of a ServiceAccount.
    pub fn account(&self, namespace: &str, name: &str) -> Client {
        self.account_bound_to(namespace, name, &Value::Null)
    }

    /// A client with the token that kubelet would give a pod, which names the pod's node.
    pub fn account_of(&self, pod: &Value) -> Client {
        let reference = json!({"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]});
        self.account_bound_to(text(&pod["metadata"]["namespace"]), text(&pod["spec"]["serviceAccountName"]), &reference)
    }

    fn account_bound_to(&self, namespace: &str, name: &str, object: &Value) -> Client {
        let path = format!("{}/token", ACCOUNT.path(&format!("{namespace}/{name}")));
        let reply =
            self.call("POST", &path, &json!({"spec": {"expirationSeconds": 86400, "boundObjectRef": object}})).unwrap();
        let config = kubeconfig(&self.server, &self.authority, text(&reply["status"]["token"]));
        Client::new(self.sandbox.write(&format!("{namespace}-{}.kubeconfig", fastrand::u64(..)), config).into())
    }

    /// Makes a namespace, and returns a client whose only rights are on that namespace's claims and pods.
    pub fn tenant(&self, namespace: &str) -> Client {
        self.namespace(namespace, &json!({}));
        let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"namespace": namespace, "name": "tenant"}));
        let rule =
            json!({"apiGroups": [""], "resources": ["persistentvolumeclaims", "pods", "events"], "verbs": ["*"]});
        self.create(&json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": [rule]}));
        self.create(&json!({
            "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"kind": "Role", "name": "tenant"},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": "default"}],
        }));
        let tenant = self.account(namespace, "default");
        let pods = crate::objects::POD.path(&format!("{namespace}/"));
        until("the tenant's Role to count", || tenant.call("GET", &pods, &Value::Null), Result::is_ok).unwrap();
        tenant
    }
}

impl Client {
    /// Returns once pods can be created in the new namespace.
    pub fn namespace(&self, name: &str, labels: &Value) {
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        self.wait(ACCOUNT, &format!("{name}/default"), "exist", |account| !account.is_null());
    }

    /// Runs `kubectl apply -k`, and returns once the CRDs are served.
    pub fn install(&self, folder: &str) {
        self.kubectl(&["apply", "-k", folder], "").unwrap();
        self.wait_for_crds();
    }

    pub fn wait_for_crds(&self) {
        for crd in self.list(CRD, "", "") {
            let spec = &crd["spec"];
            let (group, version) = (text(&spec["group"]), text(&spec["versions"][0]["name"]));
            let path = format!("/apis/{group}/{version}/{}", text(&spec["names"]["plural"]));
            until("a CRD to be served", || self.call("GET", &path, &Value::Null), Result::is_ok).unwrap();
        }
    }
}

impl Sandbox {
    /// A user's own overlay: one of ours, with components and further lines of a kustomization.
    pub fn overlay(&self, overlay: &str, components: &[&str], more: &str) -> String {
        let link = self.folder.join("manifests");
        let _ = std::os::unix::fs::symlink(tools::repository().join("manifests"), link);
        let components: Vec<_> = components.iter().map(|name| format!("../manifests/components/{name}")).collect();
        let text = format!("resources: [../manifests/overlays/{overlay}]\ncomponents: {components:?}\n{more}");
        let file = self.write(&format!("overlay-{}/kustomization.yaml", fastrand::u64(..)), text);
        file.trim_end_matches("/kustomization.yaml").to_owned()
    }
}

pub(crate) fn kubeconfig(server: &str, authority: &str, token: &str) -> String {
    let authority = (!authority.is_empty()).then(|| BASE64_STANDARD.encode(authority));
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority-data": authority}}],
        "users": [{"name": "test", "user": {"token": token}}],
    });
    config.to_string()
}
