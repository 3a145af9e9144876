use e2e::{
    NFS,
    client::Client,
    cluster::Cluster,
    objects::{DEPLOYMENT, MOVE, POLICY, With, class, example, export_move, nfs_claim, nfs_volume},
    until,
};
use serde_json::json;

use super::{installed, start};
use crate::{
    nfs::{WEBHOOKS, webhook_that_is_down},
    operating::run,
};

#[test]
fn a_missing_or_open_policy_and_pvcs_without_a_grant_are_found() {
    // With the default Lease, which no short stall can outlast: the script below has only one try.
    let cluster = Cluster::with(NFS, &[]);
    cluster.make_ready(NFS);
    let _service = cluster.run(NFS, &["--leader-elect"]);
    cluster.create(&nfs_claim("default/data", &[]));
    cluster
        .check_finds(NFS, &[("granted", "no NfsExportPolicy exists"), ("refused", "default/data: ExportNotGranted")]);
    let exit_code = |client: &Client| client.script_command("check").output().unwrap().status.code();
    assert_eq!(exit_code(&cluster), Some(1));
    let policy = cluster.create(&example("nfs-policy"));
    cluster.bound("default/data");
    cluster.check_finds(NFS, &[]);
    let printed = cluster.script("check").unwrap();
    assert!(printed.ends_with("nfs-provisioner: 11 ok, 0 failed, 0 not checked\n"), "{printed}");
    let viewer = cluster.tenant("viewer");
    let binding = "create clusterrolebinding viewer --clusterrole=view --group=system:serviceaccounts:viewer";
    cluster.kubectl(&binding.split(' ').collect::<Vec<_>>(), "").unwrap();
    until("the right to view", || viewer.kubectl(&["get", "deployments", "-A"], "").err(), Option::is_none);
    assert_eq!(exit_code(&viewer), Some(3));

    cluster.grant_any_export();
    cluster.delete(POLICY, e2e::client::name(&policy));
    cluster.check_finds(NFS, &[("granted", "any grants every server to every namespace")]);
    cluster.delete(POLICY, "any");
    cluster.check_finds(NFS, &[("granted", "no NfsExportPolicy exists"), ("has a grant", "default/data is bound")]);
    let suggested = run(NFS, &["suggest-policies", "--kubeconfig", cluster.kubeconfig.to_str().unwrap()], &[]);
    cluster.kubectl(&["apply", "-f", "-"], &suggested.unwrap()).unwrap();
    cluster.check_finds(NFS, &[]);

    cluster
        .create(&class("typo", "pvkit.dev/nfs-provisioner").with(json!({"parameters": {"sever": "nas.example.com"}})));
    let invalid = ("StorageClass", "typo: ");
    cluster.check_finds(NFS, &[invalid]);
    // The judgement follows the installed settings, not the defaults.
    let mut spec = cluster.get(DEPLOYMENT, "nfs-provisioner-system/nfs-provisioner")["spec"].take();
    spec["template"]["spec"]["containers"][0]["args"] = json!(["--policy", "audit"]);
    cluster.patch(DEPLOYMENT, "nfs-provisioner-system/nfs-provisioner", &json!({"spec": spec}));
    cluster.make_ready(NFS);
    cluster.check_finds(NFS, &[invalid, ("granted", "--policy=audit refuses no claim")]);
}

#[test]
fn a_stalled_move_is_found() {
    let cluster = installed(NFS);
    cluster.create(&example("nfs-policy"));
    let _service = start(&cluster, NFS);
    cluster.create(&nfs_claim("default/data", &[("pv-name", "data")]));
    cluster.bound("default/data");
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["persistentvolumes"]}]);
    cluster.create(&webhook_that_is_down("down", &rules, "!request.dryRun || object.metadata.name == 'probe'"));
    until("the webhook to count", || cluster.dry_run(&nfs_volume("probe", "")).err(), Option::is_some);

    cluster.create(&export_move("move", ("nas.example.com", "/"), ("new.example.com", "/")));
    let half_way = ("half way", "the PV data exists only in its NfsVolumeCopy");
    cluster.check_finds(NFS, &[("NfsExportMove", "no-such-service"), half_way]);
    cluster.delete(WEBHOOKS, "down");
    cluster.wait(MOVE, "move", "finish", |found| found["status"]["moved"] == 1);
    cluster.check_finds(NFS, &[]);
}
