//! The checks that all services share, on the one that has both a Lease and a webhook.

use e2e::{
    KEEPER, SERVICES,
    client::name,
    cluster::{Cluster, certificate},
    local::local_volume,
    objects::{CONFIGURATION, DEPLOYMENT, RECORD, RULE, VOLUME, example, export_move, object},
    proxy::Proxy,
    until,
};
use serde_json::json;

use super::{installed, start};

const OVERLAY: &str = "manifests/overlays/pv-label-keeper";

fn kubectl(cluster: &Cluster, words: &str) -> String {
    cluster.kubectl(&words.split(' ').collect::<Vec<_>>(), "").unwrap()
}

#[test]
fn a_service_that_is_down_untrusted_or_not_ready_is_found() {
    let cluster = installed(KEEPER);
    cluster.check_finds(KEEPER, &[("leads", "nobody renews the Lease"), ("webhook", "has no caBundle")]);
    let keeper = start(&cluster, KEEPER);
    cluster.check_finds(KEEPER, &[]);

    cluster.create(&object(RULE, "broken", json!({"pathGlob": "relative"})));
    cluster.check_finds(KEEPER, &[("VolumeLabelRule", r#"broken: pathGlob "relative" must start with /"#)]);
    let (succeeded, printed) = cluster.run_check(KEEPER, &[]);
    let lines: Vec<_> = printed.lines().skip_while(|line| line.starts_with("ok ")).map(str::trim).collect();
    assert!(!succeeded && lines[0].starts_with("FAILED") && lines[2].starts_with("Remedy: "), "{printed}");
    cluster.patch(RULE, "broken", &json!({"spec": {"pathGlob": "/absolute"}}));
    cluster.check_finds(KEEPER, &[]);

    // Killed, it leaves its name in the Lease.
    drop(keeper);
    cluster.patch(RULE, "broken", &json!({"spec": {"pathGlob": "/other"}}));
    let disk = cluster.provision(&local_volume("node01", "a"));
    cluster.label(VOLUME, name(&disk), &json!({"use": "db"}));
    let down = [
        ("up to date", "has yet to update the PV local-pv-"),
        ("leads", "nobody renews"),
        ("webhook", "without the webhook"),
        ("Rule", "has not seen its latest change"),
    ];
    cluster.check_finds(KEEPER, &down);

    let ([authority, leaf, key], [stranger, ..]) =
        (certificate("pv-label-keeper.pv-label-keeper-system.svc"), certificate("stranger"));
    let files = [cluster.sandbox.write("tls.crt", leaf), cluster.sandbox.write("tls.key", key)];
    cluster.trust(KEEPER, &stranger);
    let keeper = cluster.run(
        KEEPER,
        &[
            "--leader-elect",
            "--leader-elect-lease-duration=2s",
            "--tls-cert-file",
            &files[0],
            "--tls-private-key-file",
            &files[1],
        ],
    );
    cluster.check_finds(KEEPER, &[("webhook", "counts HandshakeFailed")]);
    assert!(keeper.metric(r#"pvkit_outcomes_total{reason="HandshakeFailed""#) > 0);
    let mut hooks = cluster.get(CONFIGURATION, KEEPER)["webhooks"].take();
    hooks[0]["failurePolicy"] = "Fail".into();
    cluster.patch(CONFIGURATION, KEEPER, &json!({"webhooks": hooks}));
    cluster.check_finds(KEEPER, &[("webhook", "certificate signed by unknown authority")]);
    cluster.trust(KEEPER, &authority);
    cluster.check_finds(KEEPER, &[]);
    cluster.delete(CONFIGURATION, KEEPER);
    cluster.check_finds(KEEPER, &[("webhook", "pv-label-keeper does not exist")]);
}

#[test]
fn a_stuck_rollout_and_a_mix_of_versions_are_found() {
    let cluster = installed(KEEPER);
    let _keeper = start(&cluster, KEEPER);
    kubectl(&cluster, "annotate crd volumelabelrules.pvkit.dev pvkit.dev/version=0.0.1 --overwrite");
    kubectl(&cluster, "annotate crd volumelabelrecords.pvkit.dev pvkit.dev/version-");
    cluster.check_finds(KEEPER, &[("version", "rules.pvkit.dev is of 0.0.1"), ("version", "is of an older release")]);
    cluster.install(OVERLAY);
    cluster.make_ready(KEEPER);
    cluster.check_finds(KEEPER, &[]);

    kubectl(&cluster, "-n pv-label-keeper-system set image deployment/pv-label-keeper *=localhost/keeper:0.1.0");
    let state = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}});
    let container =
        json!({"name": KEEPER, "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    cluster.set_pod_status(KEEPER, &json!({"containerStatuses": [container]}));
    let old = ("version", "the image localhost/keeper:0.1.0 is of 0.1.0");
    cluster.check_finds(KEEPER, &[old, ("running", "1 of 2 pods"), ("running", "ImagePullBackOff no such image")]);
    cluster.patch(DEPLOYMENT, "pv-label-keeper-system/pv-label-keeper", &json!({"spec": {"replicas": 0}}));
    cluster.check_finds(KEEPER, &[old, ("running", "scaled to 0")]);
    kubectl(&cluster, "delete crd volumelabelrules.pvkit.dev");
    cluster.check_finds(KEEPER, &[("running", "scaled to 0"), ("version", "rules.pvkit.dev is not installed")]);
}

#[test]
fn it_finds_an_install_anywhere_writes_nothing_and_says_what_it_may_not_check() {
    let cluster = Cluster::start();
    cluster.check_finds(KEEPER, &[("running", "no Deployment has the label")]);
    cluster.install(&cluster.sandbox.overlay(KEEPER, &["no-label-admission"], "namespace: storage"));
    cluster.make_ready(KEEPER);
    let flags = ["--leader-elect", "--namespace=storage"];
    let _keeper = cluster.launch(KEEPER, &cluster.account("storage", KEEPER).kubeconfig, &flags).ready();
    cluster.check_finds(KEEPER, &[]);
    assert!(cluster.run_check(KEEPER, &[]).1.contains("ok          the webhook is switched off"));

    let tenant = cluster.tenant("team");
    let advises_a_namespace = |flags: &[&str]| tenant.check(KEEPER, flags)["it is running"].contains("-n NAMESPACE");
    assert!(advises_a_namespace(&[]) && !advises_a_namespace(&["-n", "storage"]));
    let found = tenant.check(KEEPER, &[]);
    assert_eq!(found.len(), 11, "{found:#?}");
    assert!(!tenant.run_check(KEEPER, &[]).0);
    assert!(
        found.values().all(|result| result.starts_with("not checked: ") && result.contains("forbidden")),
        "{found:#?}"
    );

    cluster.install(OVERLAY);
    cluster.check_finds(KEEPER, &[("running", "more than once: in pv-label-keeper-system, storage")]);
    // The second install has taken over the ClusterRoleBinding.
    assert!(cluster.check(KEEPER, &["-n", "storage"])["it has its rights"].contains("storage/pv-label-keeper may not"));
    let proxy = Proxy::to(&cluster, cluster.raw.clone());
    let through_proxy = ["--kubeconfig", proxy.kubeconfig.to_str().unwrap(), "-n", "pv-label-keeper-system"];
    cluster.check(KEEPER, &through_proxy);
    let mut writes = proxy.log().writes.clone();
    writes.dedup();
    assert_eq!(writes, ["POST subjectaccessreviews (dry run)", "POST persistentvolumes (dry run)"]);
}

#[test]
fn each_service_that_has_lost_a_right_is_found() {
    let cluster = Cluster::with("all", &[]);
    let finds = |service, words: &str| {
        let found = || cluster.check(service, &[]).remove("it has its rights").unwrap_or_default();
        until(words, found, |found| found.contains(words) && found.is_empty() == words.is_empty());
    };
    for service in SERVICES {
        finds(service, "");
        kubectl(&cluster, &format!("delete clusterrolebinding {service}"));
        finds(service, &format!("{service}-system/{service} may not create events => Apply the manifests again."));
    }
    cluster.install("manifests/overlays/all");
    for service in SERVICES {
        finds(service, "");
    }

    kubectl(
        &cluster,
        r#"patch clusterrole pv-label-keeper --type=json -p [{"op":"remove","path":"/rules/0/verbs/3"}]"#,
    );
    finds(KEEPER, "may not patch persistentvolumes");
    kubectl(&cluster, "-n pv-label-keeper-system delete serviceaccount pv-label-keeper");
    finds(KEEPER, "does not exist");
}

#[test]
fn a_webhook_configuration_that_outlives_its_port_is_found() {
    let cluster = installed(KEEPER);
    let webhook = || cluster.check(KEEPER, &[]).remove("the webhook is switched off, and is not called");
    kubectl(&cluster, "-n pv-label-keeper-system set env deployment/pv-label-keeper PVKIT_PORT-");
    let found = webhook().unwrap();
    assert!(found.starts_with("the keeper has no admission port"), "{found}");

    kubectl(&cluster, found.rsplit_once("kubectl ").unwrap().1);
    assert_eq!(webhook(), None);
}

#[test]
fn kubectl_get_pvkit_lists_the_objects_of_every_service() {
    let cluster = Cluster::with("all", &[]);
    for name in ["nfs-export-policy", "local-path-ownership", "label-rule"] {
        cluster.create(&example(name));
    }
    cluster.create(&export_move("move", ("old.example.com", "/a"), ("new.example.com", "/a")));
    cluster.create(&object(RECORD, "disk", json!({"node": "node01", "path": "/a"})));
    // kubectl keeps its list of kinds for hours, and `api-resources` refreshes it.
    let kinds = || kubectl(&cluster, "api-resources --categories=pvkit -o name").lines().count();
    until("every CRD to be in the category", kinds, |count| {
        *count == kubectl(&cluster, "get crds -o name").lines().count()
    });
    let listed = kubectl(&cluster, "get pvkit -o name");
    let mut kinds: Vec<_> = listed.lines().map(|line| line.split('.').next().unwrap()).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["initializer", "nfsexportmove", "nfsexportpolicy", "volumelabelrecord", "volumelabelrule"]);
}
