//! The pods of public Helm charts, from each state that a volume is found in.
//!
//! `charts.jsonl` has one line for each shape of pod and claim. A model reduced them from `helm template`, with
//! persistence on. `like` names one chart of that shape, and `claims` says how many there were. Ids are renumbered.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::json;

use super::{Ending, Workload, check, kernel, mounts, sub_path};

const STATES: [&str; 9] = [
    "fresh 755",
    "fresh 777",
    "fresh 700",
    "restored by root",
    "restored by root, private",
    "root copied files in",
    "an earlier uid",
    "an earlier uid, private",
    "a second start",
];

fn places(workload: &Workload) -> impl Iterator<Item = String> {
    workload.containers.iter().flat_map(mounts).map(sub_path)
}

fn fill(workload: &Workload, state: &str, top: &Path) {
    let (directory_mode, file_mode) = if state.ends_with("private") { (0o700, 0o600) } else { (0o755, 0o644) };
    if let Some(mode) = state.strip_prefix("fresh ") {
        return kernel::chmod(top, u32::from_str_radix(mode, 8).unwrap());
    }
    if state.starts_with("restored") || state.starts_with("an earlier") {
        let owner = if state.starts_with("restored") { (0, 0) } else { (4321, 4321) };
        for place in places(workload).chain([".".to_owned()]) {
            for (path, mode) in
                [("/", directory_mode), ("/base/", directory_mode), ("/base/1", file_mode), ("/id", file_mode)]
            {
                kernel::put(top, &format!("{place}{path}"), owner, mode);
            }
        }
        return;
    }
    let _ = workload.prepare(top);
    assert!(workload.start(top));
    let write = |place: &Path, name: &str| {
        let directory = place.join(name);
        fs::create_dir_all(&directory)?;
        kernel::chmod(&directory, kernel::owner_and_mode(&directory).1 & 0o2755);
        fs::write(directory.join("file"), "").map(|()| kernel::chmod(&directory.join("file"), 0o644))
    };
    let application = workload.containers.first().unwrap();
    for place in mounts(application).filter(|mount| mount["readOnly"] != true).map(|mount| top.join(sub_path(mount))) {
        let _ = workload.process(application).run(|| write(&place, "own"));
        if state.starts_with("root copied") {
            write(&place, "copied").unwrap();
        }
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_the_pods_of_charts_work_on_any_data_or_are_told_how() {
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for line in include_str!("charts.jsonl").lines() {
        let chart: Workload = serde_json::from_str(line).unwrap();
        for (state, is_shared) in STATES.into_iter().flat_map(|state| [(state, false), (state, true)]) {
            let access_modes = vec![if is_shared { "ReadWriteMany" } else { "ReadWriteOnce" }.into()];
            let [by_container, by_agent] = [false, true].map(|by_agent| {
                let workload = Workload { access_modes: access_modes.clone(), by_agent, ..chart.clone() };
                check(&workload, &|top| fill(&workload, state, top), 1)
            });
            assert_eq!(by_container, by_agent, "{} on {state}", chart.like);
            let (ending, kubelet_works) = by_container;
            *counts.entry((state, is_shared, Some(ending))).or_default() += chart.claims;
            *counts.entry((state, is_shared, None)).or_default() += chart.claims * usize::from(kubelet_works);
        }
    }

    // The manual has the figures.
    let count = |state, is_shared, ending| counts.get(&(state, is_shared, ending)).copied().unwrap_or_default();
    let row = |state| {
        let kubelet = count(state, false, None);
        let [own, shared] = [false, true].map(|is_shared| count(state, is_shared, Some(Ending::Works)));
        let [advised, advised_shared] =
            [false, true].map(|is_shared| count(state, is_shared, Some(Ending::WorksAfterAdvice)));
        format!("| {kubelet} | {own} | {shared} | {} |", (own + advised).min(shared + advised_shared))
    };
    let manual = fs::read_to_string(e2e::tools::repository().join("docs/ownership.md")).unwrap();
    let rows = STATES.map(|state| (state, row(state)));
    assert!(rows.iter().all(|(_, row)| manual.contains(row)), "{rows:#?}");
}

/// The six cases of Kubernetes' own storage suite. A root pod with the `fsGroup` 1000 has made two files, and may have
/// given them other groups.
#[test]
#[ignore = "needs root"]
fn as_root_fs_group_change_policy_works_as_in_kubernetes() {
    use std::os::unix::fs::{MetadataExt, chown};
    for (policy, regroups, fs_group, expected) in [
        ("Always", false, 2000, [2000, 2000]),
        ("Always", true, 1000, [1000, 1000]),
        ("Always", true, 2000, [2000, 2000]),
        ("OnRootMismatch", false, 2000, [2000, 2000]),
        ("OnRootMismatch", true, 1000, [2000, 3000]),
        ("OnRootMismatch", true, 2000, [2000, 2000]),
    ] {
        for by_agent in [false, true] {
            let pod = |fs_group: u32| Workload {
                access_modes: vec!["ReadWriteOnce".into()],
                security_context: json!({"runAsUser": 0, "fsGroup": fs_group, "fsGroupChangePolicy": policy}),
                containers: vec![json!({"volumeMounts": [{}]})],
                by_agent,
                ..Workload::default()
            };
            let top = kernel::new_volume();
            pod(1000).prepare(top.path()).unwrap();
            let files = ["file1", "subdir/file2"];
            for (path, mode) in [(files[0], 0o644), ("subdir/", 0o2755), (files[1], 0o644)] {
                kernel::put(top.path(), path, (0, 1000), mode);
            }
            for (file, gid) in files.into_iter().zip([2000, 3000]).filter(|_| regroups) {
                chown(top.path().join(file), None, Some(gid)).unwrap();
            }
            pod(fs_group).prepare(top.path()).unwrap();
            let groups = files.map(|file| top.path().join(file).metadata().unwrap().gid());
            assert_eq!(groups, expected, "{policy}, {regroups}, {fs_group}");
        }
    }
}
