use e2e::{
    NFS,
    client::{name, text},
    cluster::Cluster,
    objects::{CLAIM, NAMESPACE, POLICY, VOLUME, With, annotation, example, nfs_claim, object},
};
use serde_json::json;

use super::{RETAIN, catch_up, release};

#[test]
fn a_claim_needs_a_grant_once_any_policy_exists() {
    let cluster = Cluster::with(NFS, &[]);
    let mut service = cluster.run(NFS, &[]);
    service.wait_for_log("--policy=require");
    let tenant = cluster.tenant("team");

    cluster.create(&object(POLICY, "broken", json!({"exports": [{"server": "*", "pathPrefix": "/"}]})));
    let broken =
        cluster.wait(POLICY, "broken", "be judged", |policy| policy["status"]["conditions"][0]["status"] == "False");
    assert!(text(&broken["status"]["conditions"][0]["message"]).contains("Grants nothing"));
    let claim = tenant.create(&example("nfs-claim").with(json!({"metadata": {"namespace": "team"}})));
    assert!(tenant.refusal(&claim, "ExportNotGranted").contains("nas.example.com:/exports/team/data"));
    assert_eq!(service.metric("pvkit_claims_waiting"), 1);

    cluster.create(&example("nfs-export-policy"));
    cluster.label(NAMESPACE, "team", &json!({"tier": "team"}));
    let volume = cluster.bound("team/data");
    assert_eq!(volume["spec"]["mountOptions"], json!(["nfsvers=4.1", "hard", "nosuid", "nodev"]));
    tenant
        .refusal(&tenant.create(&nfs_claim("team/next-door", &[("nfs-path", "/exports/team-b")])), "ExportNotGranted");
    tenant.refusal(&tenant.create(&nfs_claim("team/suid", &[("mount-options", "suid")])), "MountOptionConflict");

    cluster.delete(POLICY, "teams");
    tenant.annotate(CLAIM, "team/data", &annotation("nfs-path"), "/exports/team/data/");
    catch_up(&tenant, "team");
    assert_eq!(cluster.get(VOLUME, name(&volume)), volume);
}

#[test]
fn audit_warns_without_refusing_and_require_refuses_without_a_policy() {
    let cluster = Cluster::with(NFS, &[]);
    let tenant = cluster.tenant("team");
    let service = cluster.run(NFS, &["--max-released-per-namespace=1"]);
    let old = tenant.create(&nfs_claim("team/old", &[]));
    cluster.bound("team/old");
    let released = release(&cluster, &tenant, &nfs_claim("team/gone", &[RETAIN]));
    e2e::until("the gauge", || service.metric("pvkit_volumes_released"), |count| *count == 1);
    tenant.refusal(&tenant.create(&nfs_claim("team/more", &[RETAIN])), "TooManyReleasedVolumes");
    cluster.delete(VOLUME, name(&released));
    cluster.bound("team/more");
    drop(service);

    let service = cluster.run(NFS, &["--policy=require"]);
    let new = tenant.create(&nfs_claim("team/new", &[]));
    tenant.refusal(&new, "ExportNotGranted");
    drop(service);

    let _service = cluster.run(NFS, &["--policy=audit"]);
    cluster.bound("team/new");
    for claim in [old, new] {
        assert!(tenant.refusal(&claim, "ExportWouldBeRefused").contains("would be refused"));
    }
}
