//! An administrator's own container, made ready for one volume.

use common::values::text::{clean_path, is_within, quote};
use serde_json::{Map, Value, json};

use super::{OWN_ROOT, PodVolume};
use crate::{model::expansion::literal, state::Facts};

/// The volume is mounted at `mountPathRoot/VOLUME`, and the tenant names the volume. One named `bin` would put the
/// tenant's files in place of the image's programs, and they would run with the container's rights, often root's. So a
/// mount point at, above or below any of these moves to `/pvkit/VOLUME`.
const SYSTEM: &[&str] = &[
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/proc",
    "/sys",
    "/dev",
    "/boot",
    "/busybox",
    "/nix",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/local/lib",
    "/usr/local/etc",
    "/run/secrets",
    "/var/run/secrets",
    "/root/.ssh",
    "/opt/bin",
];

impl PodVolume<'_, '_> {
    /// The container, and whether it may run as root.
    pub(super) fn instantiate(
        self,
        template: &Map<String, Value>,
        root: &str,
        facts: &mut Facts,
    ) -> Result<(Value, bool), String> {
        let mut container = Value::Object(template.clone());
        let used = list(&container, "volumeMounts").chain(list(&container, "volumeDevices"));
        let known = |name: &&str| self.index.volumes.contains(name);
        if let Some(name) = used.filter_map(|mount| mount["name"].as_str()).find(|name| !known(name)) {
            return Err(format!("its container mounts the volume {}, which the pod lacks", quote(name)));
        }
        let path = self.mount_path(&container, root)?;
        let variable = |name: &str, value: &str| json!({"name": name, "value": literal(value)});
        let ids = [("PVC_1_UID", "uid"), ("PVC_1_GID", "gid")];
        let ids = ids.into_iter().filter_map(|(name, which)| {
            let (_, value) = self.owner_label(which, facts)?;
            (!value.is_empty()).then(|| variable(name, &value))
        });
        container["env"] =
            list(&container, "env").cloned().chain([variable("PVC_1_MOUNT_PATH", &path)]).chain(ids).collect();
        let mount = json!({"name": self.volume.name, "mountPath": path});
        container["volumeMounts"] = list(&container, "volumeMounts").cloned().chain([mount]).collect();

        let (own, pod) = (&container["securityContext"], &self.pod.spec.security_context);
        let promised = own["runAsNonRoot"].as_bool();
        // With no user given, the image decides, and most images choose root.
        let is_root = own["runAsUser"].as_i64().or(pod.run_as_user).map_or(promised != Some(true), |user| user == 0);
        // With `runAsNonRoot` on the pod, kubelet would refuse to start this container, and the pod would be stuck.
        if is_root && promised.or(pod.run_as_non_root) == Some(true) {
            let mut security = own.as_object().cloned().unwrap_or_default();
            security.insert("runAsNonRoot".into(), false.into());
            container["securityContext"] = security.into();
        }
        Ok((container, is_root))
    }

    fn mount_path(self, container: &Value, root: &str) -> Result<String, String> {
        let mounts = || list(container, "volumeMounts").filter_map(|mount| mount["mountPath"].as_str());
        let program =
            list(container, "command").next().and_then(Value::as_str).filter(|program| program.starts_with('/'));
        let is_free = |path: &String| {
            !SYSTEM.iter().any(|system| is_within(path, system) || is_within(system, path))
                && !mounts().any(|mount| clean_path(mount) == *path)
                && !program.is_some_and(|program| is_within(&clean_path(program), path))
        };
        let paths = [root, OWN_ROOT].map(|root| clean_path(&format!("{root}/{}", self.volume.name)));
        paths.into_iter().find(is_free).ok_or_else(|| "its container has no free place to mount the volume".into())
    }
}

/// Whether the container gives up what Pod Security `restricted` asks every container to give up.
pub(super) fn is_confined(container: &Value) -> bool {
    let security = &container["securityContext"];
    list(&security["capabilities"], "drop").any(|name| name == "ALL") && security["allowPrivilegeEscalation"] == false
}

fn list<'a>(container: &'a Value, field: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    container[field].as_array().into_iter().flatten()
}
