//! What is the same for all three: settings, probes, logs, shutdown and leader election.

use std::{collections::BTreeSet, fs, process::Command};

use e2e::{
    KEEPER, NFS, SERVICES, WEBHOOK,
    client::{name, text},
    cluster::Cluster,
    http,
    local::local_volume,
    objects::{CLAIM, LEASE, VOLUME, example, nfs_claim},
    proxy::{Fault, Proxy},
    service::Running,
    tools, until,
};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, prlimit};
use serde_json::{Value, json};

pub fn run(service: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Result<String, String> {
    let mut command = Command::new(tools::binary(service));
    tools::output(
        command.env_clear().env("KUBECONFIG", "/nonexistent").envs(variables.iter().copied()).args(arguments),
        "",
    )
}

#[test]
fn a_wrong_setting_stops_each_service_with_its_name() {
    for service in SERVICES {
        assert_eq!(run(service, &["--version"], &[]).unwrap(), format!("{service} {}\n", env!("CARGO_PKG_VERSION")));
        assert!(run(service, &[], &[("PVKIT_LOG_FORMAT", "xml")]).unwrap_err().contains("PVKIT_LOG_FORMAT"));
        assert!(run(service, &["--kubeconfig=/missing"], &[]).unwrap_err().contains("--kubeconfig /missing"));
        assert!(run(service, &[], &[]).unwrap_err().contains("no cluster found"));
    }
    let log = run(NFS, &[], &[("PVKIT_POLICIES", "require")]).unwrap_err();
    assert!(log.contains("PVKIT_POLICIES is no setting, and is ignored: the nearest is PVKIT_POLICY\n"), "{log}");
}

/// A help text as a section of the settings page. An option that an earlier section has described is only named.
fn settings_section(command: &str, help: &str, described: &mut BTreeSet<String>) -> String {
    // An option's description may be on a line of its own, which is indented furthest.
    let mut entries: Vec<String> = Vec::new();
    for line in help.split_inclusive('\n') {
        match entries.last_mut() {
            Some(entry) if line.starts_with("          ") => entry.push_str(line),
            _ => entries.push(line.into()),
        }
    }
    let (mut text, mut repeated) = (String::new(), Vec::new());
    for entry in entries {
        let words: Vec<_> = entry.split_whitespace().collect();
        let flag = words.iter().take(2).find(|word| word.starts_with("--"));
        match flag {
            Some(flag) if !described.insert(words.join(" ")) => repeated.push(format!("`{flag}`")),
            _ => text.push_str(&entry),
        }
    }
    let text = text.trim_end_matches("\nOptions:\n");
    let also = if repeated.is_empty() { String::new() } else { format!("\nAs above: {}.\n", repeated.join(", ")) };
    format!("\n## {command}\n\n```text\n{text}```\n{also}")
}

#[test]
fn the_checked_in_settings_page_matches_the_help() {
    let mut page = "# Settings\n\nThis page is each program's `-h`, written by `just generate`. In the manifests, set the environment \
                    variables.\n".to_owned();
    let mut described = BTreeSet::new();
    for command in [
        &[NFS][..],
        &[NFS, "suggest-policies"],
        &[WEBHOOK],
        &[WEBHOOK, "fix"],
        &[WEBHOOK, "agent"],
        &[WEBHOOK, "wait"],
        &[WEBHOOK, "explain"],
        &[WEBHOOK, "check"],
        &[KEEPER],
        &[KEEPER, "check"],
    ] {
        let help = run(command[0], &[&command[1..], &["-h"]].concat(), &[]).unwrap();
        page += &settings_section(&command.join(" "), &help, &mut described);
    }
    let file = tools::repository().join("docs/settings.md");
    if std::env::var_os("GENERATE").is_some() {
        fs::write(&file, &page).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == page, "docs/settings.md is out of date: run `just generate`");
}

#[test]
fn a_missing_crd_or_permission_is_named_and_keeps_the_service_unready() {
    let cluster = Cluster::with(NFS, &[]);
    cluster.kubectl(&["delete", "crd", "nfsexportpolicies.pvkit.dev"], "").unwrap();
    let mut service = cluster.launch(NFS, &cluster.identity(NFS).kubeconfig, &["--log-format=json"]);
    service.wait_for_log("the CRD nfsexportpolicies.pvkit.dev is not installed");
    assert_eq!((service.probe("/healthz").0, service.probe("/readyz").0), (200, 503));
    assert_eq!(service.samples("pvkit_watch_healthy{kind=\"NfsExportPolicy\""), [0]);
    assert!(service.log().lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["level"].is_string()));

    let mut stranger = cluster.launch(KEEPER, &cluster.identity(NFS).kubeconfig, &["--metrics-bind-address=0"]);
    stranger.wait_for_log("no permission to list and watch nodes");
    assert!(!stranger.log().contains("serving metrics"));

    cluster.install("manifests/overlays/nfs-provisioner");
    let service = service.ready();
    assert_eq!((service.metric("pvkit_watch_healthy"), service.metric("pvkit_build_info")), (7, 1));
}

#[test]
fn troubles_that_have_no_object_are_counted() {
    let cluster = Cluster::with(NFS, &[]);
    let proxy = Proxy::start(&cluster, NFS);
    let typo = [("PVKIT_POLICIES", "require")];
    let mut service = cluster.launch_with(&tools::binary(NFS), &proxy.kubeconfig, &[], &typo).ready();
    service.wait_for_outcome("UnknownVariable");

    proxy.spoil_next("POST events", Fault::Status(403));
    cluster.create(&nfs_claim("default/data", &[]));
    service.wait_for_outcome("EventDropped");

    let (pid, usual) = (Some(service.pid()), getrlimit(Resource::Nofile));
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(0), ..usual }).unwrap();
    let waiting = http::connect(&service.address("probes")).unwrap();
    service.wait_for_log("cannot accept a connection");
    prlimit(pid, Resource::Nofile, usual).unwrap();
    assert_eq!(http::send(waiting, "GET /healthz", b"").0, 200);
    service.wait_for_outcome("AcceptFailed");
}

#[test]
fn a_steady_cluster_gets_no_writes_not_even_after_a_restart() {
    let cluster = Cluster::with("all", &[]);
    let (disk, pin) = (local_volume("node01", "nvme0"), json!({"pin": "yes"}));
    cluster.namespace("team", &json!({"tier": "team"}));
    cluster.node("node01", &json!({"pool": "db"}));
    for name in ["nfs-export-policy", "local-path-ownership", "label-rule"] {
        cluster.create(&example(name));
    }
    cluster.provision(&disk);
    cluster.label(VOLUME, name(&disk), &pin);
    cluster.create(&nfs_claim("team/good", &[]));
    let bad = cluster.create(&nfs_claim("team/bad", &[("nfs-path", "relative")]));
    let first = SERVICES.map(|service| cluster.run(service, &[]));
    cluster.bound("team/good");
    cluster.refusal(&bad, "CreatePVFailed");
    cluster.wait_for_labels(&disk, &json!({"pin": "yes", "media": "nvme", "node": "node01"}));
    cluster.wait(e2e::objects::RULE, "fast-disks", "count", |rule| rule["status"]["matchedVolumes"] == 1);
    cluster.let_kubernetes_catch_up();
    cluster.catch_up();
    for service in first {
        service.stop();
    }

    // A service works off its whole queue before it ends.
    for service in SERVICES {
        let proxy = Proxy::start(&cluster, service);
        let running = cluster.launch(service, &proxy.kubeconfig, &[]).ready();
        let least = if service == KEEPER { 2 } else { 1 };
        until("a first pass", || running.metric("pvkit_reconcile_duration_seconds_count"), |count| *count >= least);
        running.stop();
        assert_eq!(proxy.log().writes, [""; 0], "{service}");
    }
}

#[test]
fn one_replica_leads_hands_over_on_sigterm_and_stops_writing_when_cut_off() {
    const NAME: &str = "0ae81323.kubesphere.io";
    let key = &format!("{NFS}-system/{NAME}");
    let cluster = Cluster::with(NFS, &[]);
    cluster.grant_any_export();
    let leads = |replica: &Running| replica.metric("pvkit_leader") == 1;
    let proxy = Proxy::start(&cluster, NFS);
    let lead = || {
        let replica = cluster.run(NFS, &["--leader-elect", "--leader-elect-lease-duration=1h"]);
        until("a leader", || leads(&replica), |leads| *leads);
        replica
    };

    // A process that is ending gives the release 0.8 s, and then leaves without a word. That says nothing about
    // the release, so another takes its place. A release that fails is logged, and gets no second chance.
    let lease_after_sigterm = || {
        cluster.delete(LEASE, key);
        let mut replica = lead();
        replica.signal(Signal::TERM);
        assert!(replica.wait().success() && !replica.log().contains("cannot release"));
        cluster.get(LEASE, key)["spec"].take()
    };
    until("a leader to free the Lease", lease_after_sigterm, |spec| {
        spec.is_object() && text(&spec["holderIdentity"]).is_empty()
    });
    // No test waits out that Lease, so only its release can explain this hand-over.
    let first = lead();
    let second =
        cluster.launch(NFS, &proxy.kubeconfig, &["--leader-elect", "--leader-elect-lease-duration=3s"]).ready();
    cluster.create(&nfs_claim("default/a", &[]));
    cluster.bound("default/a");
    assert_eq!((leads(&second), second.writes()), (false, 0));

    drop(first);
    cluster.patch(LEASE, key, &json!({"spec": {"holderIdentity": ""}}));
    cluster.create(&nfs_claim("default/b", &[]));
    cluster.bound("default/b");

    // The second now sees everything but the Lease, so only its own clock can stop it.
    let holder = cluster.get(LEASE, key)["spec"]["holderIdentity"].clone();
    let pause = proxy.pause_before("GET leases");
    pause.reached();
    let third = cluster.run(NFS, &["--leader-elect"]);
    cluster.wait(LEASE, key, "pass on", |lease| {
        lease["spec"]["holderIdentity"] != holder && !text(&lease["spec"]["holderIdentity"]).is_empty()
    });
    let others = || proxy.log().writes.iter().filter(|write| !write.contains("leases")).count();
    let before = others();
    cluster.delete(CLAIM, "default/b");
    cluster.create(&nfs_claim("default/c", &[]));
    cluster.bound("default/c");
    assert!(leads(&third));
    until("the second to know", || leads(&second), |leads| !leads);
    assert_eq!(others(), before);
}
