//! The guides that start from an empty cluster, by their own commands.

use e2e::{
    NFS, WEBHOOK,
    client::text,
    cluster::Cluster,
    guide::Guide,
    objects::{INITIALIZER, Kind, POD, With, claim, class, nfs_claim, object, pod},
    tools, until,
};
use serde_json::{Value, json};

const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet", "statefulsets");

#[test]
fn a_team_gets_its_share_and_postgresql_gets_a_waiter() {
    let cluster = Cluster::with(NFS, &[]);
    let _provisioner = cluster.run(NFS, &[]);
    let mut guide = Guide::open(&cluster, "share-for-a-team");
    let printed = [(); 3].map(|()| guide.follow(&cluster));
    assert!(printed[2].contains("Bound"), "{printed:?}");
    assert_eq!(cluster.bound("shop/data")["spec"]["nfs"]["path"], "/exports/shop/data");
    guide.follow(&cluster);
    cluster.wait(POD, "shop/web-1", "exist", |pod| !pod.is_null());
    guide.finish();

    cluster.create(&class("local-path", "rancher.io/local-path"));
    let mut guide = Guide::open(&cluster, "postgresql-under-restricted");
    guide.follow(&cluster);
    let _webhook = cluster.run(WEBHOOK, &["--node-agent=fallback"]);
    let probe = ["create", "--dry-run=server", "--warnings-as-errors", "-f", "manifests/examples/probe-pod.yaml"];
    until("the API server to trust the webhook", || cluster.kubectl(&probe, ""), Result::is_err).unwrap_err();
    assert!(guide.follow(&cluster).contains("is being called"));
    guide.follow(&cluster);
    let pod = cluster.wait(POD, "orders/postgres-0", "exist", |pod| !pod.is_null());
    assert_eq!(text(&pod["spec"]["initContainers"][0]["args"][0]), "wait");
    assert!(guide.follow(&cluster).contains("ownership-vol-data"));
    guide.finish();
}

/// Waits for a new `db-0` whose init container has `argument`, and reports that container as done, as kubelet would.
fn start_database(cluster: &Cluster, argument: &str) -> String {
    let has_argument = |pod: &Value| pod["spec"]["initContainers"][0]["args"].to_string().contains(argument);
    let pod = cluster.wait(POD, "default/db-0", "get its container", has_argument);
    let message = format!("the message of {}", text(&pod["metadata"]["uid"]));
    let state = json!({"terminated": {"exitCode": 0, "message": message}});
    let status = json!({"name": "ownership-vol-data", "image": "i", "imageID": "", "ready": true, "restartCount": 0, "state": state});
    let path = format!("{}/status", POD.path("default/db-0"));
    cluster.call("PATCH", &path, &json!({"status": {"initContainerStatuses": [status]}})).unwrap();
    message
}

#[test]
fn a_cluster_with_data_is_adopted_and_a_volume_is_restored() {
    let cluster = Cluster::with("all", &[]);
    let open = cluster.run(NFS, &["--policy=auto"]);
    cluster.create(&nfs_claim("default/share", &[]));
    cluster.bound("default/share");
    open.stop();
    let (provisioner, _webhook) = (cluster.run(NFS, &[]), cluster.run(WEBHOOK, &[]));
    let without_grant = || provisioner.metric("pvkit_claims_grant_withdrawn");
    until("the PVC to lack a grant", without_grant, |count| *count == 1);

    cluster.create(&class("local-path", "rancher.io/local-path"));
    let labels = json!({"app": "db"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": pod("a/b", "")["spec"].take().with(json!({"volumes": null}))});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template, "volumeClaimTemplates": [claim("data", "local-path")]});
    cluster.create(&object(STATEFUL_SET, "default/db", spec));
    cluster.wait(POD, "default/db-0", "exist", |pod| !pod.is_null());
    let would_get = |argument: &str| {
        let admitted =
            || cluster.dry_run(&pod("default/probe", "data-db-0")).unwrap()["spec"]["initContainers"].to_string();
        until("the webhook to see the rule", admitted, |containers| containers.contains(argument));
    };

    let mut guide = Guide::open(&cluster, "adopt-a-cluster");
    guide.follow(&cluster);
    until("the grant", without_grant, |count| *count == 0);
    let preview = guide.follow(&cluster);
    assert!(preview.contains("StatefulSet default/db") && preview.contains("adds the init container"), "{preview}");
    guide.follow(&cluster);
    would_get("--dry-run");
    guide.follow(&cluster);
    assert_eq!(start_database(&cluster, "--dry-run"), guide.follow(&cluster));
    guide.follow(&cluster);
    would_get("FOWNER");
    guide.finish();

    let mut guide = Guide::open(&cluster, "restore-a-volume");
    guide.follow(&cluster);
    cluster.wait(POD, "default/db-0", "be gone", Value::is_null);
    guide.follow(&cluster);
    assert_eq!(start_database(&cluster, "--fs-group=1001"), guide.follow(&cluster));
    guide.follow(&cluster);
    would_get("--uid=1001");
    guide.follow(&cluster);
    start_database(&cluster, "--uid=1001");
    guide.finish();
}

#[test]
fn the_yaml_in_the_readme_and_on_the_webhooks_page_does_what_they_say() {
    let cluster = Cluster::with("all", &[]);
    let _services = [NFS, WEBHOOK].map(|service| cluster.run(service, &[]));
    cluster.create(&class("local-path", "rancher.io/local-path"));
    cluster.create(&claim("default/local", "local-path"));
    let probe = pod("default/probe", "local");
    for page in ["README.md", "docs/volume-init-webhook.md"] {
        cluster.apply_examples(&std::fs::read_to_string(tools::repository().join(page)).unwrap());
        cluster.wait_for_injection(&probe);
        cluster.kubectl(&["delete", "initializers", "--all"], "").unwrap();
        until("the rule to go", || cluster.dry_run(&probe).unwrap(), |pod| pod["spec"]["initContainers"].is_null());
    }
    assert_eq!(cluster.bound("default/data")["spec"]["nfs"]["path"], "/exports/default/data");
}

#[test]
fn the_rules_on_the_ownership_page_reach_their_pods_and_a_dry_run_shows_in_the_list() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    let _webhook = cluster.run(WEBHOOK, &[]);
    cluster.apply_examples(&std::fs::read_to_string(tools::repository().join("docs/ownership.md")).unwrap());
    cluster.namespace("media", &json!({}));
    cluster.create(&class("nfs-static", "pvkit.dev/nfs-provisioner"));
    cluster.create(&claim("default/share", "nfs-static"));
    cluster.create(&claim("media/library", ""));
    cluster.wait_for_injection(&pod("default/app", "share"));
    let with_puid = pod("media/app", "library").with(json!({"spec": {"securityContext": null}}));
    let arguments = cluster.wait_for_injection(&with_puid)["spec"]["initContainers"][0]["args"].to_string();
    assert!(arguments.contains(r#""--uid=1000","--gid=1000""#), "{arguments}");

    let rules =
        json!([{"pvcMatcherName": "nfs", "ownership": {}}, {"pvcMatcherName": "nfs", "ownership": {"dryRun": true}}]);
    cluster.patch(INITIALIZER, "nfs", &json!({"spec": {"pvcInitializers": rules}}));
    let list = cluster.kubectl(&["get", "initializers"], "").unwrap();
    let column = list.find("DRY RUN").unwrap();
    let shown: Vec<_> =
        list.lines().skip(1).map(|line| line.get(column..).unwrap_or_default().starts_with("true")).collect();
    assert_eq!(shown, [false, true], "{list}");
}
