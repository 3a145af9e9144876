//! The built-in container: whom the volume should belong to, and how to run the fixer without breaking the pod.

use std::collections::BTreeSet;

use clap::ValueEnum;
use common::values::text::{clean_path, is_within, quote};
use serde_json::{Value, json};

use super::{OWN_ROOT, PodVolume, literal, write::Fixer};
use crate::model::{initializer::Ownership, ownership::Recursive, pod::Container, rules::RESOURCES};

const MOST_SUB_PATHS: usize = 256;

struct Owner {
    uid: Option<u32>,
    gid: Option<u32>,
    /// The fixer's flag that goes with the source of these numbers.
    manner: Option<&'static str>,
}

impl Owner {
    fn is_root(&self) -> bool {
        self.uid.unwrap_or(0) == 0 && self.gid.unwrap_or(0) == 0
    }
}

impl PodVolume<'_, '_> {
    pub(super) fn fixer(
        self,
        ownership: &Ownership,
        directory_mode: Option<u32>,
        file_mode: Option<u32>,
    ) -> Result<Fixer, String> {
        let volume = &self.volume.name;
        // Kubernetes does not mount a volume that nothing uses, and mounting it could fail.
        let writer = self.writable_mounts().next().ok_or("no container mounts the volume")?.container;
        let owner = self.owner(writer)?;
        let image = self.options.fixer_image.as_ref().ok_or("the webhook has no --fixer-image")?;
        let path = format!("{OWN_ROOT}/{volume}");

        let mut args = vec!["fix".to_owned()];
        args.extend(owner.uid.map(|uid| format!("--uid={uid}")));
        args.extend(owner.gid.map(|gid| format!("--gid={gid}")));
        args.extend(owner.manner.map(String::from));
        args.extend([flag("recursive", &ownership.recursive), flag("on-error", &ownership.on_error)]);
        args.extend(directory_mode.map(|mode| format!("--directory-mode={mode:04o}")));
        args.extend(file_mode.map(|mode| format!("--file-mode={mode:04o}")));
        match ownership.exclude.as_deref() {
            Some([]) => args.push("--exclude=".into()),
            names => args.extend(names.into_iter().flatten().map(|name| format!("--exclude={name}"))),
        }
        args.extend(self.sub_paths()?);
        args.extend(["--termination-log=/dev/termination-log".into(), path.clone()]);

        let sets_modes = directory_mode.or(file_mode).is_some() || owner.manner == Some(GROUP_WRITABLE);
        // A chown that clears a file's set-id bits counts as a chmod.
        let meets_files = ownership.recursive != Recursive::Never;
        let capabilities =
            [("CHOWN", true), ("DAC_OVERRIDE", true), ("FOWNER", sets_modes || meets_files), ("FSETID", sets_modes)];
        let capabilities: Vec<_> =
            capabilities.into_iter().filter_map(|(name, needed)| needed.then_some(name)).collect();
        Ok(Fixer {
            image: image.clone(),
            arguments: args.iter().map(|argument| literal(argument)).collect(),
            volume: volume.clone(),
            mount_path: path,
            capabilities,
            resources: self.resources(ownership, writer),
        })
    }

    fn owner(self, writer: &Container) -> Result<Owner, String> {
        let labelled = |which| {
            let Some((key, value)) = self.label(which) else { return Ok(None) };
            let number = value.parse::<i32>().ok().and_then(|number| u32::try_from(number).ok());
            number.map(Some).ok_or_else(|| format!("the label {key} is {}, and must be a number", quote(value)))
        };
        let id = |number: Option<i64>| u32::try_from(number?).ok();
        let (own, pod) = (&writer.security_context, &self.pod.spec.security_context);
        let owner = match (labelled("uid")?, labelled("gid")?, id(pod.fs_group)) {
            (None, None, Some(gid @ 1..)) => Owner { uid: None, gid: Some(gid), manner: Some(GROUP_WRITABLE) },
            (None, None, _) => Owner {
                uid: id(own.run_as_user.or(pod.run_as_user)),
                gid: id(own.run_as_group.or(pod.run_as_group)),
                manner: Some("--only-if-root-owned"),
            },
            (uid, gid, _) => Owner { uid, gid, manner: None },
        };
        if owner.is_root() {
            return Err("the pod names no owner but root in its uid and gid labels, fsGroup or runAsUser".into());
        }
        Ok(owner)
    }

    /// kubelet would make a missing subPath folder later, for root, so the fixer makes it first. It must not if
    /// the pod's own init container can reach that place: that one may be about to put a file there.
    fn sub_paths(self) -> Result<Vec<String>, String> {
        let (mut paths, mut reached) = (BTreeSet::new(), BTreeSet::new());
        for used in self.writable_mounts() {
            let path = clean_path(&used.mount.sub_path);
            if used.is_init {
                reached.insert(path.clone());
            }
            paths.insert(path);
            if paths.len() > MOST_SUB_PATHS {
                return Err(format!("the pod mounts more than {MOST_SUB_PATHS} subPaths of the volume"));
            }
        }
        paths.remove("/");
        let argument = |path: &String| {
            let is_reached = reached.iter().any(|above| above != path && is_within(path, above));
            format!("--{}sub-path={}", if is_reached { "" } else { "make-" }, &path[1..])
        };
        Ok(paths.iter().map(argument).collect())
    }

    /// A copy keeps the pod's QoS class, and passes every quota and LimitRange that the pod passes.
    fn resources(self, ownership: &Ownership, writer: &Container) -> Value {
        // Beside pod-level resources, a larger request than the pod's own would make the pod invalid.
        let own = json!(ownership.resources.as_ref().filter(|_| !self.pod.spec.resources.is_set()));
        let mut resources = json!({});
        for name in RESOURCES {
            let is_own = !own["requests"][name].is_null() || !own["limits"][name].is_null();
            for side in ["requests", "limits"] {
                let amount = if is_own { own[side].get(name).cloned() } else { writer.resources.amount(side, name) };
                if let Some(amount) = amount {
                    resources[side][name] = amount;
                }
            }
        }
        resources
    }
}

const GROUP_WRITABLE: &str = "--group-writable";

fn flag(name: &str, value: &impl ValueEnum) -> String {
    format!("--{name}={}", value.to_possible_value().as_ref().map_or("", |value| value.get_name()))
}
