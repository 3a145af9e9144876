use e2e::{
    NFS,
    client::{name, text},
    cluster::Cluster,
    objects::{CLAIM, NAMESPACE, POLICY, VOLUME, With, annotation, example, export_move, nfs_claim, object},
    proxy::Proxy,
    service::Running,
};
use serde_json::json;

use super::{RETAIN, release};

#[test]
fn a_claim_needs_a_grant_by_default() {
    let cluster = Cluster::with(NFS, &[]);
    let mut service = cluster.run(NFS, &[]);
    let tenant = cluster.tenant("team");
    let claim = tenant.create(&example("nfs-claim").with(json!({"metadata": {"namespace": "team"}})));
    let refusal = tenant.refusal(&claim, "ExportNotGranted");
    assert!(refusal.contains("nas.example.com:/exports/team/data") && refusal.contains("for an NfsExportPolicy"));

    cluster.create(&object(POLICY, "broken", json!({"exports": [{"server": "nas*", "pathPrefix": "/"}]})));
    let broken =
        cluster.wait(POLICY, "broken", "be judged", |policy| policy["status"]["conditions"][0]["status"] == "False");
    assert!(text(&broken["status"]["conditions"][0]["message"]).contains("Grants nothing"));
    let gauges = ["claims_waiting", "claims_with_problems", "export_settings_invalid", "exports_unprotected"];
    assert_eq!(gauges.map(|gauge| service.metric(&format!("pvkit_{gauge}"))), [1, 1, 1, 0]);

    cluster.create(&example("nfs-export-policy"));
    cluster.label(NAMESPACE, "team", &json!({"tier": "team"}));
    let volume = cluster.bound("team/data");
    assert_eq!(volume["spec"]["mountOptions"], json!(["nfsvers=4.1", "hard", "nosuid", "nodev"]));
    let next_door = tenant.create(&nfs_claim("team/next-door", &[("nfs-path", "/exports/team-b")]));
    assert!(tenant.refusal(&next_door, "ExportNotGranted").contains("may use: nas.example.com:/exports/team and all"));
    tenant.refusal(&tenant.create(&nfs_claim("team/suid", &[("mount-options", "suid")])), "MountOptionConflict");

    cluster.delete(POLICY, "teams");
    tenant.annotate(CLAIM, "team/data", &annotation("nfs-path"), "/exports/team/data/");
    cluster.catch_up();
    assert_eq!(cluster.get(VOLUME, name(&volume)), volume);

    let own_nas = tenant.create(&nfs_claim("team/own", &[("nfs-server", "own.example.com")]));
    tenant.refusal(&own_nas, "ExportNotGranted");
    cluster.create(&example("nfs-any-server-policy"));
    cluster.label(NAMESPACE, "team", &json!({"nfs": "any-server"}));
    cluster.bound("team/own");
    tenant.refusal(&tenant.create(&nfs_claim("team/node", &[("nfs-server", "127.0.0.1")])), "UnsafeValue");
    assert_eq!(service.metric("pvkit_exports_unprotected"), 0);
    cluster.grant_any_export();
    service.wait_for_log("the NfsExportPolicy any grants every server to every namespace");
    assert_eq!(service.metric("pvkit_exports_unprotected"), 1);
}

#[test]
fn among_many_policies_none_is_listed_and_a_withdrawn_grant_serves_no_claim() {
    let cluster = Cluster::with(NFS, &[]);
    let (tenant, proxy) = (cluster.tenant("n0"), Proxy::start(&cluster, NFS));
    let grant = |name: &str, namespace: &str| {
        let exports = json!([{"server": "nas.example.com", "path": format!("/exports/{namespace}/{name}")}]);
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        cluster.create(&object(POLICY, name, json!({"namespaceSelector": selector, "exports": exports})));
    };
    (1..20).for_each(|number| grant(&format!("p{number}"), &format!("n{number}")));
    for name in ["kept", "deleted", "edited"] {
        grant(name, "n0");
    }
    let _service = cluster.launch(NFS, &proxy.kubeconfig, &[]).ready();
    cluster.catch_up();

    proxy.hold(Some("nfsexportpolicies"));
    cluster.delete(POLICY, "deleted");
    cluster.patch(POLICY, "edited", &json!({"spec": {"exports": []}}));
    let lists = proxy.log().lists;
    for name in ["deleted", "edited"] {
        let claim = tenant.create(&nfs_claim(&format!("n0/{name}"), &[]));
        tenant.wait(CLAIM, &e2e::client::key(&claim), "be refused", |claim| {
            text(&claim["metadata"]["annotations"][annotation("problem")]).starts_with("ExportNotGranted")
        });
    }
    tenant.create(&nfs_claim("n0/kept", &[]));
    cluster.bound("n0/kept");
    assert_eq!((cluster.list(VOLUME, "", "").len(), proxy.log().lists), (1, lists));
}

fn without_grant(service: &Running, count: i64) {
    e2e::until("the gauge", || service.metric("pvkit_claims_grant_withdrawn"), |found| *found == count);
}

#[test]
fn suggested_policies_grant_what_an_open_install_had_bound_and_no_more() {
    let cluster = Cluster::with(NFS, &[]);
    let (team, nosy) = (cluster.tenant("team"), cluster.tenant("123"));
    let mut open = cluster.run(NFS, &["--policy=auto"]);
    open.wait_for_log("no NfsExportPolicy exists");
    let data = team.create(&nfs_claim("team/data", &[("nfs-path", "/exports/team/a: \"b\" #c")]));
    nosy.create(&nfs_claim("123/all", &[("nfs-path", "/exports"), ("nfs-readonly", "true")]));
    let volumes = ["team/data", "123/all"].map(|claim| cluster.bound(claim));
    let released = release(&cluster, &team, &nfs_claim("team/gone", &[RETAIN]));

    // The first policy makes the claims that were bound before it count.
    cluster.create(&object(POLICY, "first", json!({"exports": []})));
    team.refusal(&data, "GrantWithdrawn");
    without_grant(&open, 2);
    cluster.delete(POLICY, "first");
    open.stop();
    let service = cluster.run(NFS, &[]);
    without_grant(&service, 2);

    let kubeconfig = format!("--kubeconfig={}", cluster.identity(NFS).kubeconfig.display());
    let yaml = crate::operating::run(NFS, &["suggest-policies", &kubeconfig], &[]).unwrap();
    assert!(yaml.contains("readOnly: true}  # CHECK: this reaches data of the namespace team"), "{yaml}");
    assert_eq!(yaml.matches("CHECK").count(), 1, "{yaml}");
    cluster.kubectl(&["apply", "-f", "-"], &yaml).unwrap();
    without_grant(&service, 0);
    assert_eq!(["team/data", "123/all"].map(|claim| cluster.bound(claim)), volumes);
    team.create(&nfs_claim("team/gone", &[]));
    assert_eq!(name(&cluster.bound("team/gone")), name(&released));
    team.refusal(&team.create(&nfs_claim("team/new", &[])), "ExportNotGranted");
    let below = nfs_claim("team/link", &[("nfs-path", "/exports/team/gone/link")]);
    team.refusal(&team.create(&below), "ExportNotGranted");
    nosy.refusal(&nosy.create(&nfs_claim("123/writer", &[("nfs-path", "/exports")])), "ExportNotGranted");

    let tenants = format!("--kubeconfig={}", team.kubeconfig.display());
    assert!(crate::operating::run(NFS, &["suggest-policies", &tenants], &[]).unwrap_err().contains("cannot list PVs"));
}

#[test]
fn audit_warns_without_refusing_and_require_refuses_without_a_policy() {
    let cluster = Cluster::with(NFS, &[]);
    let tenant = cluster.tenant("team");
    let service = cluster.run(NFS, &["--policy=auto", "--max-released-per-namespace=1"]);
    let old = tenant.create(&nfs_claim("team/old", &[]));
    cluster.bound("team/old");
    let released = release(&cluster, &tenant, &nfs_claim("team/gone", &[RETAIN]));
    e2e::until("the gauge", || service.metric("pvkit_volumes_released"), |count| *count == 1);
    tenant.refusal(&tenant.create(&nfs_claim("team/more", &[RETAIN])), "TooManyReleasedVolumes");
    cluster.delete(VOLUME, name(&released));
    cluster.bound("team/more");
    drop(service);

    let service = cluster.run(NFS, &[]);
    let new = tenant.create(&nfs_claim("team/new", &[]));
    tenant.refusal(&new, "ExportNotGranted");
    drop(service);

    let service = cluster.run(NFS, &["--policy=audit"]);
    cluster.bound("team/new");
    for claim in [old, new] {
        assert!(tenant.refusal(&claim, "ExportWouldBeRefused").contains("would be refused"));
    }
    without_grant(&service, 3);
}

#[test]
fn a_grant_outlasts_a_move_and_its_withdrawal_is_told_once() {
    let cluster = Cluster::with(NFS, &[]);
    let tenant = cluster.tenant("team");
    cluster.label(NAMESPACE, "team", &json!({"tier": "team"}));
    cluster.create(&example("nfs-export-policy").with(json!({"spec": {"addMountOptions": ["remoteports=dns"]}})));
    let start = || cluster.run(NFS, &[]);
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
    cluster.label(NAMESPACE, "team", &json!({"tier": null}));
    assert!(tenant.refusal(&claim, "GrantWithdrawn").contains("stays bound"));
    for replica in replicas {
        without_grant(&replica, 2);
        replica.stop();
    }
    let service = start();
    without_grant(&service, 2);
    assert_eq!(service.writes(), 0);
    cluster.catch_up();
    assert_eq!((tenant.events(&claim, "GrantWithdrawn").len(), cluster.bound("team/data")), (1, volume));

    cluster.label(NAMESPACE, "team", &json!({"tier": "team"}));
    without_grant(&service, 0);
    tenant.wait(CLAIM, "team/data", "lose its problem", |claim| {
        claim["metadata"]["annotations"][annotation("problem")].is_null()
    });
}
