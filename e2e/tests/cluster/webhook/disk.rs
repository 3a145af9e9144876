//! A real folder as a pod's volume, with the test in the part of kubelet. Only root can act as other users.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use e2e::{
    WEBHOOK,
    client::text,
    objects::{With, claim, class, example, pod},
    tools,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::explain::explain;

/// In a private mount namespace: a package may be in root's home, and its programs insist on a name for their user.
const OPEN_PACKAGE: &str = r#"
    mount --bind "$PACKAGE" /mnt; mount -t tmpfs tmpfs "$CLOSED"; mkdir -p "$PACKAGE"; mount --bind /mnt "$PACKAGE"
    mount --bind "$USERS" /etc/passwd; exec "$@""#;
/// The variable in which a script finds the programs of each package.
const PACKAGES: [(&str, &str); 2] = [("PG", "postgresql"), ("SSH", "openssh")];

pub struct Disk {
    folder: TempDir,
    pub ownership: Value,
    /// A capability that the fixer is denied, as a server would refuse it that step.
    pub refuses: &'static str,
    /// The PVC. It starts as one that is bound to a volume of its own.
    pub claim: Value,
    /// The groups that kubelet gives the fixer's container.
    pub groups: &'static str,
    is_mounted: bool,
}

/// A pod with this security context, whose one container mounts the volume with these further fields.
pub fn app(security: Value, mount: Value) -> Value {
    let mut pod = pod("default/app-0", "data");
    pod["spec"]["securityContext"] = security;
    pod["spec"]["containers"] = json!([container("app", Value::Null, mount)]);
    pod
}

pub fn container(name: &str, security: Value, mount: Value) -> Value {
    let mut container = json!({"name": name, "volumeMounts": [json!({"name": "data"}).with(mount)]});
    container["securityContext"] = security;
    container
}

pub const INITDB: &str = r#""$PG/initdb" --no-sync --pgdata "$PWD""#;
pub const POSTGRES: &str = r#"echo 'select 6 * 7' | "$PG/postgres" --single -F -D "$PWD" postgres"#;

pub fn user(uid: u32) -> Value {
    json!({"runAsUser": uid})
}

pub fn both(uid: u32, fs_group: u32) -> Value {
    json!({"runAsUser": uid, "fsGroup": fs_group})
}

pub fn sub_path(path: &str) -> Value {
    json!({"subPath": path})
}

pub fn with_containers(pod: Value, init: &[Value], containers: &[Value]) -> Value {
    pod.with(json!({"spec": {"initContainers": init, "containers": containers}}))
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().map(text)
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.is_mounted {
            let _ = Command::new("umount").arg(self.top()).status();
        }
    }
}

impl Disk {
    /// `script` sets the volume up, as root and inside it. It starts as root's, with mode 755.
    pub fn new(script: &str) -> Self {
        Self::mounted("", script)
    }

    /// `mount` puts another file system on the directory `volume`.
    pub fn mounted(mount: &str, script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        let disk = Self {
            folder,
            ownership: json!({}),
            refuses: "",
            claim: claim("default/data", "a").with(json!({"metadata": {"uid": "1"}, "spec": {"volumeName": "pvc-1"}})),
            groups: "0",
            is_mounted: !mount.is_empty(),
        };
        fs::create_dir(disk.top()).unwrap();
        disk.as_root(&format!("cd ..; {mount}"));
        disk.as_root(&format!("chmod 755 .; {script}"));
        disk
    }

    pub fn set_access_mode(&mut self, mode: &str) {
        self.claim["spec"]["accessModes"] = json!([mode]);
    }

    /// Does to the PVC what the `kubectl label` command in a message does. `uid` is the image's user.
    pub fn name_the_owner(&mut self, message: &str, uid: &str) {
        let command = message.split('`').nth(1).expect(message);
        let label = command.strip_prefix("kubectl -n default label pvc data ").expect(message).replace("UID", uid);
        let (key, value) = label.split_once('=').unwrap();
        self.claim["metadata"]["labels"] = json!({key: value});
    }

    pub fn top(&self) -> PathBuf {
        self.folder.path().join("volume")
    }

    pub fn as_root(&self, script: &str) -> String {
        tools::output(Command::new("sh").args(["-ec", script]).current_dir(self.top()), "").unwrap().trim().into()
    }

    pub fn rights(&self, paths: &str) -> String {
        self.as_root(&format!("stat -c '%u:%g %a' {paths}")).replace('\n', ", ")
    }

    pub fn admit(&self, pod: &Value) -> Value {
        let mut rule = example("local-path-ownership");
        rule["spec"]["pvcInitializers"][0]["ownership"] = self.ownership.clone();
        let documents = [pod.clone(), self.claim.clone(), class("a", "rancher.io/local-path"), rule];
        serde_json::from_str(&explain(&["--output=json"], &documents).unwrap()).unwrap()
    }

    /// Runs the injected container, if any, with its own arguments, user and capabilities. Returns its message.
    pub fn prepare(&self, pod: &Value) -> String {
        let admitted = self.admit(pod);
        let fixer = &admitted["spec"]["initContainers"][0];
        if fixer["name"] != "ownership-vol-data" {
            return "no container".into();
        }
        let (security, message) = (&fixer["securityContext"], self.folder.path().join("message"));
        let added = words(&security["capabilities"]["add"]).filter(|name| *name != self.refuses);
        let capabilities: Vec<_> = added.map(|name| format!("+{}", name.to_lowercase())).collect();
        let expand = |argument: &str| {
            let mut argument = argument.replace("/pvkit/data", self.top().to_str().unwrap());
            for variable in fixer["env"].as_array().into_iter().flatten() {
                let path = text(&variable["valueFrom"]["fieldRef"]["fieldPath"]).replace("['", ".").replace("']", "");
                let value = text(pod.pointer(&format!("/{}", path.replace('.', "/"))).unwrap());
                argument = argument.replace(&format!("$({})", text(&variable["name"])), value);
            }
            argument.replace("/dev/termination-log", message.to_str().unwrap()).replace("$$", "$")
        };
        let mut command = Command::new("setpriv");
        command.args([format!("--reuid={}", security["runAsUser"]), format!("--regid={}", security["runAsGroup"])]);
        command.args([
            "--groups",
            self.groups,
            "--inh-caps=-all",
            &format!("--bounding-set=-all,{}", capabilities.join(",")),
        ]);
        tools::output(command.arg(tools::binary(WEBHOOK)).args(words(&fixer["args"]).map(expand)), "").unwrap();
        fs::read_to_string(message).unwrap()
    }

    /// Runs a script without capabilities, as `UID:GID:GROUP...`, in a folder of the volume as if that were mounted.
    /// That folder is the user's home. A script that names one of `PACKAGES` gets that.
    pub fn act(&self, user: &str, place: &str, script: &str) -> Result<String, String> {
        let ids: Vec<_> = user.split(':').collect();
        let mut command = Command::new("unshare");
        command.arg("--mount");
        if let Some((variable, package)) = PACKAGES.iter().find(|(name, _)| script.contains(&format!("${name}"))) {
            let (package, users) = (tools::package(package), self.folder.path().join("passwd"));
            let home = self.top().join(place);
            fs::write(&users, format!("postgres:x:{}:{}::{}:/bin/sh\n", ids[0], ids[1], home.display())).unwrap();
            let is_closed = |folder: &&Path| folder.metadata().unwrap().permissions().mode() & 1 == 0;
            command.env("CLOSED", package.ancestors().filter(is_closed).last().unwrap_or(&package));
            command.env(variable, package.join("bin")).env("PACKAGE", &package).env("USERS", users).env("LC_ALL", "C");
            command.args(["sh", "-ec", OPEN_PACKAGE, "sh"]);
        }
        command.args(["setpriv", "--inh-caps=-all", "--bounding-set=-all", "--reuid", ids[0], "--regid", ids[1]]);
        command.args(["--groups", &ids[1..].join(","), "sh", "-ec", script]).current_dir(self.top().join(place));
        tools::output(&mut command, "")
    }

    pub fn can_write(&self, user: &str, place: &str) -> bool {
        self.act(user, place, "touch probe && rm probe").is_ok()
    }

    /// Gives a file the ACL that `setfacl -m u:2000:rwx,g::---,m::MASK` would, for a mask from 0 to 7.
    pub fn lock_group_out(&self, path: &str, mask: u16) {
        let lines = [(1_u16, 7, u32::MAX), (2, 7, 2000), (4, 0, u32::MAX), (0x10, mask, u32::MAX), (0x20, 0, u32::MAX)];
        let lines =
            lines.map(|(tag, bits, id)| [&tag.to_le_bytes()[..], &bits.to_le_bytes(), &id.to_le_bytes()].concat());
        let (acl, flags) = ([2_u32.to_le_bytes().to_vec(), lines.concat()].concat(), rustix::fs::XattrFlags::empty());
        rustix::fs::setxattr(self.top().join(path), "system.posix_acl_access", &acl, flags).unwrap();
    }
}
