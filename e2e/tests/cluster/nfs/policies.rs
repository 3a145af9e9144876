use e2e::{
    NFS,
    client::{name, text},
    cluster::Cluster,
    objects::{CLAIM, NAMESPACE, POLICY, VOLUME, With, annotation, example, export_move, nfs_claim, object},
    service::Running,
};
use serde_json::json;

use super::{RETAIN, catch_up, release};

#[test]
fn a_claim_needs_a_grant_once_any_policy_exists() {
    let cluster = Cluster::with(NFS, &[]);
    let mut service = cluster.run(NFS, &[]);
    service.wait_for_log("--policy=require");
    assert_eq!(service.metric("pvkit_exports_unprotected"), 1);
    let tenant = cluster.tenant("team");

    cluster.create(&object(POLICY, "broken", json!({"exports": [{"server": "*", "pathPrefix": "/"}]})));
    let broken =
        cluster.wait(POLICY, "broken", "be judged", |policy| policy["status"]["conditions"][0]["status"] == "False");
    assert!(text(&broken["status"]["conditions"][0]["message"]).contains("Grants nothing"));
    let claim = tenant.create(&example("nfs-claim").with(json!({"metadata": {"namespace": "team"}})));
    assert!(tenant.refusal(&claim, "ExportNotGranted").contains("nas.example.com:/exports/team/data"));
    let gauges = ["claims_waiting", "claims_with_problems", "export_settings_invalid", "exports_unprotected"];
    assert_eq!(gauges.map(|gauge| service.metric(&format!("pvkit_{gauge}"))), [1, 1, 1, 0]);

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

#[test]
fn a_grant_outlasts_a_move_and_its_withdrawal_is_told_once() {
    let cluster = Cluster::with(NFS, &[]);
    let tenant = cluster.tenant("team");
    cluster.label(NAMESPACE, "team", &json!({"tier": "team"}));
    cluster.create(&example("nfs-export-policy").with(json!({"spec": {"addMountOptions": ["remoteports=dns"]}})));
    let start = || cluster.run(NFS, &["--policy=require"]);
    let service = start();
    let claim = tenant.create(&nfs_claim("team/data", &[]));
    assert_eq!(cluster.bound("team/data")["spec"]["mountOptions"], json!(["remoteports=dns"]));

    cluster.create(&export_move("new", ("nas.example.com", "/exports"), ("new.example.com", "/new")));
    cluster.move_in_phase("new", "Complete");
    tenant.create(&nfs_claim("team/later", &[]));
    assert_eq!(cluster.bound("team/later")["spec"]["nfs"]["path"], "/new/team/later");
    let next_door = nfs_claim("team/next-door", &[("nfs-server", "new.example.com"), ("nfs-path", "/new/team-b")]);
    tenant.refusal(&tenant.create(&next_door), "ExportNotGranted");
    let volume = cluster.bound("team/data");
    assert!(tenant.events(&claim, "GrantWithdrawn").is_empty());

    let replicas = [service, start()];
    let counts = |service: &Running, count| {
        e2e::until("the gauge", || service.metric("pvkit_claims_grant_withdrawn"), |found| *found == count)
    };
    cluster.label(NAMESPACE, "team", &json!({"tier": null}));
    assert!(tenant.refusal(&claim, "GrantWithdrawn").contains("stays bound"));
    for replica in replicas {
        counts(&replica, 2);
        replica.stop();
    }
    let service = start();
    counts(&service, 2);
    assert_eq!(service.writes(), 0);
    catch_up(&tenant, "team");
    assert_eq!((tenant.events(&claim, "GrantWithdrawn").len(), cluster.bound("team/data")), (1, volume));

    cluster.label(NAMESPACE, "team", &json!({"tier": "team"}));
    counts(&service, 0);
    tenant.wait(CLAIM, "team/data", "lose its problem", |claim| {
        claim["metadata"]["annotations"][annotation("problem")].is_null()
    });
}
