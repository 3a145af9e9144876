//! The API server goes back in time, hangs, lags, or asks for patience.

use e2e::{
    KEEPER, NFS, WEBHOOK,
    client::name,
    cluster::Cluster,
    local::local_volume,
    objects::{CLAIM, INITIALIZER, POLICY, VOLUME, With, example, init_containers, nfs_claim, pod},
    proxy::{Fault, Proxy},
    until,
};
use serde_json::json;

#[test]
fn after_a_restore_of_etcd_every_cache_is_right_again_without_a_restart() {
    let cluster = Cluster::with("all", &[]);
    cluster.namespace("team", &json!({"tier": "team"}));
    cluster.use_local_path();
    let own = json!({"spec": {"exports": [{"server": "nas.example.com", "pathPrefix": "/exports/default"}], "namespaceSelector": null}});
    cluster.create(&example("nfs-export-policy").with(json!({"metadata": {"name": "default"}})).with(own));
    // Like a load balancer, the proxy hides from the webhook that the API server was away.
    let balancer = Proxy::start(&cluster, WEBHOOK);
    let webhook = cluster.launch(WEBHOOK, &balancer.kubeconfig, &[]).ready();
    let services = [cluster.run(NFS, &[]), webhook, cluster.run(KEEPER, &[])];
    cluster.wait_for_injection(&pod("default/app", "data"));

    cluster.restore_after(|| {
        for count in 0..300 {
            cluster.annotate(CLAIM, "default/data", "count", count.to_string());
        }
        cluster.create(&example("nfs-export-policy"));
        cluster.create(&nfs_claim("team/lost", &[]));
        cluster.bound("team/lost");
        cluster.provision(&local_volume("node01", "lost"));
        cluster.delete(INITIALIZER, "local-path-ownership");
        let injected = || init_containers(&cluster.dry_run(&pod("default/app", "data")).unwrap()).len();
        until("the webhook to see the deletion", injected, |count| *count == 0);
        balancer.hang(true);
    });
    balancer.hang(false);

    cluster.create(&nfs_claim("default/new", &[]));
    cluster.bound("default/new");
    cluster.refusal(&cluster.create(&nfs_claim("team/new", &[])), "ExportNotGranted");
    cluster.wait_for_injection(&pod("default/app", "data"));
    let disk = cluster.provision(&local_volume("node01", "new"));
    cluster.label(VOLUME, name(&disk), &json!({"pin": "yes"}));
    cluster.wait_for_record(&disk, &json!({"pin": "yes"}), "Present");
    assert_eq!(cluster.list(VOLUME, "", "").len(), 2, "a PV was made for a claim that the restore took away");
    for service in &services {
        until("every watch to work", || service.watches(), |watches| !watches.contains(&false));
    }
}

#[test]
fn while_the_api_server_hangs_no_watch_counts_as_healthy() {
    let cluster = Cluster::with(NFS, &[]);
    let proxy = Proxy::start(&cluster, NFS);
    let service = cluster.launch(NFS, &proxy.kubeconfig, &["--api-timeout=500ms"]).ready();
    let all_work = || until("every watch to work", || service.watches(), |watches| *watches == [true; 7]);
    all_work();

    proxy.hang(true);
    until("every watch to fail", || service.watches(), |watches| *watches == [false; 7]);
    let failures = || {
        assert_eq!(service.watches(), [false; 7]);
        service.log().matches("cannot watch").count()
    };
    until("three more tries of each", failures, |count| *count >= 28);

    proxy.hang(false);
    all_work();
}

#[test]
fn a_lagging_watch_of_policies_grants_nothing_and_retry_after_is_heeded() {
    let cluster = Cluster::with(NFS, &[]);
    cluster.namespace("team", &json!({"tier": "team"}));
    cluster.create(&example("nfs-export-policy"));
    let proxy = Proxy::start(&cluster, NFS);
    let _service = cluster.launch(NFS, &proxy.kubeconfig, &[]).ready();

    proxy.spoil_next("POST persistentvolumes", Fault::Busy(1));
    cluster.create(&nfs_claim("team/patient", &[]));
    cluster.bound("team/patient");

    // Catching up includes the quick retry that any other failure gets.
    proxy.spoil_next("POST persistentvolumes", Fault::Busy(60));
    cluster.event(&cluster.create(&nfs_claim("team/put-off", &[])), "CreatePVFailed");
    cluster.annotate(CLAIM, "team/put-off", "changed", "yes");
    cluster.catch_up();
    assert_eq!(cluster.list(VOLUME, "", "").len(), 1);
    cluster.delete(CLAIM, "team/put-off");
    cluster.catch_up();

    proxy.hold(Some("nfsexportpolicies"));
    cluster.delete(POLICY, "teams");
    let lists = proxy.log().lists;
    let claim = cluster.create(&nfs_claim("team/late", &[]));
    let has_tried = || proxy.log().lists > lists + 2 || cluster.list(VOLUME, "", "").len() > 1;
    until("the service to try the claim", has_tried, |tried| *tried);
    proxy.hold(None);
    cluster.refusal(&claim, "ExportNotGranted");
    assert_eq!(cluster.list(VOLUME, "", "").len(), 1);
}
