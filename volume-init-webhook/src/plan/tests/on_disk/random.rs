//! Random pods on random trees.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt, path::Path};

use proptest::{option, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{UID, Workload, check, kernel, mounts, sub_path};

const PATHS: [&str; 7] = ["./", "f", "a/", "a/f", "a/b/", "a/b/f", "c/"];

type Tree = Vec<((u32, u32), u32)>;

fn container() -> impl Strategy<Value = Value> {
    let users = vec![
        json!({"securityContext": {"runAsUser": 1}}),
        json!({"securityContext": {"runAsUser": 1, "runAsGroup": 1}}),
        json!({"securityContext": {"runAsUser": 2, "runAsGroup": 2}}),
        json!({"securityContext": {"runAsUser": 0}}),
        json!({"securityContext": {"runAsUser": 0, "capabilities": {"drop": ["ALL"]}}}),
        json!({"securityContext": {"runAsNonRoot": true}, "imageUser": [3, 3]}),
        json!({"imageUser": [3, 0]}),
        json!({"imageUser": [0, 0]}),
    ];
    (select(users), select(vec!["", "", "a", "a/b", "new"]), prop::bool::weighted(0.2)).prop_map(
        |(mut container, path, read_only)| {
            container["volumeMounts"] = json!([{"subPath": (!path.is_empty()).then_some(path), "readOnly": read_only}]);
            container
        },
    )
}

fn workload() -> impl Strategy<Value = Workload> {
    let policy = select(vec!["Always", "OnRootMismatch"]);
    (prop::collection::vec(container(), 1..3), option::weighted(0.8, 5..7_u32), policy, any::<[bool; 2]>()).prop_map(
        |(mut containers, fs_group, policy, [is_shared, by_agent])| {
            containers[0]["volumeMounts"][0]["readOnly"] = false.into();
            Workload {
                access_modes: vec![if is_shared { "ReadWriteMany" } else { "ReadWriteOnce" }.into()],
                security_context: json!({"fsGroup": fs_group, "fsGroupChangePolicy": policy}),
                containers,
                by_agent,
                ..Workload::default()
            }
        },
    )
}

/// An owner and a directory's mode for each of [`PATHS`]. A file has the same mode, less `x`.
fn tree() -> impl Strategy<Value = Tree> {
    let owners = vec![(0, 0), (0, 0), (0, 0), (0, 5), (0, 6), (1, 1), (1, 5), (2, 2), (4, 4), (4, 5)];
    let modes = vec![0o755, 0o755, 0o755, 0o700, 0o750, 0o770, 0o775, 0o2775, 0o777];
    prop::collection::vec((select(owners), select(modes)), 1..=PATHS.len())
}

fn fill(tree: &Tree, top: &Path) {
    for (path, (owner, mode)) in PATHS.into_iter().zip(tree) {
        kernel::put(top, path, *owner, if path.ends_with('/') { *mode } else { mode & 0o666 });
    }
}

/// The owner, group and mode of each path of the tree.
fn snapshot(tree: &Tree, top: &Path) -> BTreeMap<&'static str, (u32, u32, u32)> {
    let rights = |path| top.join(path).metadata().map(|found| (found.uid(), found.gid(), found.mode() & 0o7777));
    PATHS[..tree.len()].iter().map(|path| (*path, rights(path).unwrap())).collect()
}

/// A workload that may also have an owner label and exact modes.
fn with_settings() -> impl Strategy<Value = Workload> {
    let modes = select(vec![("0750", "0640"), ("2775", "0664"), ("0777", "0666")]);
    (workload(), option::of(1..5_u32), option::of(modes)).prop_map(|(mut workload, uid, modes)| {
        workload.labels.extend(uid.map(|uid| (UID.into(), uid.to_string())));
        let modes = modes.into_iter().flat_map(|(directory, file)| [("directoryMode", directory), ("fileMode", file)]);
        workload.ownership.extend(modes.map(|(field, mode)| (field.into(), mode.into())));
        workload
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    #[ignore = "needs root"]
    fn as_root_any_pod_on_any_tree_loses_nothing_and_works_or_is_told_how(workload in workload(), tree in tree()) {
        // One message names the gravest fault. The remedy for one user or directory can bring the next to light, and
        // there are five kinds of remedy.
        check(&workload, &|top| fill(&tree, top), 5);
    }

    #[test]
    #[ignore = "needs root"]
    fn as_root_by_default_data_keeps_its_owner_and_is_untouched_or_has_fs_group(workload in workload(), tree in tree()) {
        let top = kernel::new_volume();
        fill(&tree, top.path());
        let before = snapshot(&tree, top.path());
        let _ = workload.prepare(top.path());
        let after = snapshot(&tree, top.path());

        let mounted: Vec<_> = workload.all().flat_map(mounts).map(|mount| format!("{}/", sub_path(mount))).collect();
        let is_within = |path: &str, directory: &str| directory == "./" || (directory.ends_with('/') && path.starts_with(directory));
        let holds_data = |path: &str| {
            !path.ends_with('/') || before.keys().any(|below| is_within(below, path) && !below.ends_with('/'))
        };
        for (path, was) in before.iter().filter(|(path, was)| after[*path] != **was && holds_data(path)) {
            let (uid, gid, _) = after[path];
            prop_assert_eq!(uid, was.0, "{} has another owner", path);
            prop_assert_eq!(&json!(gid), &workload.security_context["fsGroup"], "{} has changed", path);
            // Root's directories above a mount are no part of what the pod sees there.
            let is_above_a_mount = |directory: &str| {
                mounted.iter().any(|mount| mount != directory && is_within(mount, directory) && is_within(path, mount))
            };
            for (above, (owner, _, mode)) in before.iter().filter(|(above, _)| above == &path || is_within(path, above)) {
                prop_assert!(mode & 0o027 != 0 || (*owner == 0 && is_above_a_mount(above)), "{} is private, by {}", path, above);
            }
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn as_root_never_changes_no_entry_that_the_default_leaves(workload in with_settings(), tree in tree()) {
        let [untouched, by_default, by_never] = [None, Some(Value::Null), Some("Never".into())].map(|recursive| {
            let top = kernel::new_volume();
            fill(&tree, top.path());
            if let Some(recursive) = recursive {
                let mut workload = workload.clone();
                workload.ownership.insert("recursive".into(), recursive);
                let _ = workload.prepare(top.path());
            }
            snapshot(&tree, top.path())
        });
        for (path, rights) in by_never {
            prop_assert!(rights == untouched[path] || rights == by_default[path], "{}", path);
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn as_root_a_second_run_changes_nothing(
        mut workload in with_settings(),
        tree in tree(),
        recursive in option::of(select(vec!["Never", "OnRootMismatch", "Always"])),
    ) {
        workload.ownership.insert("recursive".into(), recursive.into());
        let top = kernel::new_volume();
        fill(&tree, top.path());
        let [first, second] = [(); 2].map(|()| (workload.prepare(top.path()), kernel::list(top.path())));
        prop_assert_eq!(&first.1, &second.1, "{:?}, then {:?}", first.0, second.0);
    }
}
