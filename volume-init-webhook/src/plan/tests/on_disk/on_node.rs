//! What the fixer withholds when it runs on the node, where it has rights that the pod could never get.

use fixer::{Job, OnNode, Status};
use serde_json::json;

use super::{UID, Workload, kernel, run};

#[test]
#[ignore = "needs root"]
fn as_root_the_agent_gives_a_pod_nothing_private_from_a_shared_volume_and_nothing_from_another_pv() {
    let (root, stranger) = ((0, 0), (7, 7));
    for (sub_path, has_label, tree, expected, owners) in [
        ("", false, vec![("./", root, 0o700)], Status::Done, "1"),
        ("", false, vec![("./", root, 0o700), ("key", root, 0o600)], Status::Doubtful, "0 0"),
        ("", true, vec![("./", root, 0o700), ("key", root, 0o600)], Status::Withheld, "0 0"),
        ("new", false, vec![("./", root, 0o700), ("key", root, 0o600)], Status::Done, "0 0"),
        ("key", true, vec![("key", root, 0o600)], Status::Withheld, "0"),
        (
            "",
            true,
            vec![("./", stranger, 0o755), ("key", stranger, 0o600), ("open", stranger, 0o644)],
            Status::Withheld,
            "1 7 1",
        ),
        ("", true, vec![("team/", (0, 7), 0o770), ("team/plan", root, 0o644)], Status::Withheld, "0 0"),
        (
            "home/notes",
            true,
            vec![("home/", stranger, 0o700), ("home/notes", stranger, 0o644)],
            Status::Withheld,
            "7 7",
        ),
        (
            "",
            true,
            vec![("pv/", root, 0o755), ("pv/file", root, 0o644), ("mine", root, 0o644)],
            Status::Withheld,
            "0 0 1",
        ),
        ("pv/file", true, vec![("pv/", root, 0o755), ("pv/file", root, 0o644)], Status::Withheld, "0 0"),
    ] {
        let workload = Workload {
            access_modes: vec!["ReadWriteMany".into()],
            security_context: json!({"runAsUser": 1, "runAsGroup": 1}),
            containers: vec![json!({"volumeMounts": [{"subPath": sub_path}]})],
            labels: has_label.then(|| (UID.into(), "1".into())).into_iter().collect(),
            ..Workload::default()
        };
        let top = kernel::new_volume();
        for (path, owner, mode) in &tree {
            kernel::put(top.path(), path, *owner, *mode);
        }
        let on_node = Some(OnNode { takes_private_data: false, other_volumes: vec!["pv".into()] });
        let job = Job { on_node, ..workload.job().unwrap() };
        let outcome = run(&job, top.path());
        let found: Vec<_> =
            tree.iter().map(|(path, ..)| kernel::owner_and_mode(&top.path().join(path)).0.to_string()).collect();
        assert_eq!((outcome.status(), &*found.join(" ")), (expected, owners), "{tree:?}: {outcome:?}");
    }
}
