//! What the component and its presets install, and what the agent's token may do.

use e2e::{guide::Guide, process::Sandbox};

use super::*;

#[test]
fn the_agents_token_changes_only_its_annotation_and_only_on_its_own_node() {
    let cluster = Cluster::with(WEBHOOK, &["node-agent"]);
    let (agent, unbound) = (agent_of(&cluster, "node"), cluster.account(NAMESPACE, "volume-init-agent"));
    let metadata = json!({"labels": {"a": "b"}, "annotations": {"a": "b"}});
    for (name, node) in [("here", json!("node")), ("there", json!("other")), ("nowhere", Value::Null)] {
        cluster.create(&app(name).with(json!({"metadata": metadata, "spec": {"nodeName": node}})));
    }
    cluster.create(&app("bare").with(json!({"spec": {"nodeName": "node"}})));
    let patch = |client: &Client, pod: &str, patch: &Value| {
        client.call("PATCH", &format!("{}/status", POD.path(&format!("default/{pod}"))), patch).map(drop)
    };
    let own = json!({"metadata": {"annotations": {ANNOTATION: "{}"}}});
    let is_denied =
        |result: &Result<(), (u16, String)>| result.as_ref().is_err_and(|(_, why)| why.contains("node agent"));
    until("the policy to count", || patch(&agent, "there", &own), is_denied).unwrap_err();

    for pod in ["here", "bare"] {
        patch(&agent, pod, &own).unwrap();
    }
    for (client, pod) in [(&agent, "there"), (&agent, "nowhere"), (&unbound, "here"), (&unbound, "nowhere")] {
        assert!(patch(client, pod, &own).unwrap_err().1.contains("only to the pods of the node"), "{pod}");
    }
    for change in [
        json!({"metadata": {"labels": {"a": "c"}}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"annotations": {"a": "c"}}}),
        json!({"metadata": {"annotations": {"a": null}}}),
        json!({"metadata": {"annotations": {"new": ""}}}),
        json!({"metadata": {"finalizers": ["example.com/stay"]}}),
        json!({"metadata": {"generateName": "other-"}}),
        json!({"status": {"phase": "Failed"}}),
        json!({"status": {"podIP": "10.0.0.1"}}),
    ] {
        let refusal = patch(&agent, "here", &change).unwrap_err().1;
        assert!(refusal.contains("may change only the annotation"), "{change}: {refusal}");
    }
    let before = cluster.get(POD, "default/here");
    let owner = json!([{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}]);
    let _ =
        patch(&agent, "here", &json!({"metadata": {"ownerReferences": owner}, "spec": {"activeDeadlineSeconds": 1}}));
    assert_eq!(cluster.get(POD, "default/here"), before);
    patch(&cluster, "there", &json!({"status": {"phase": "Failed"}})).unwrap();

    // Each change comes on top of the last, and is the one that the agent names.
    let (policy, binding) = ("validatingadmissionpolicy", "validatingadmissionpolicybinding");
    let refuses_to_start = |flaw: &str| {
        let mut unconfined = cluster.launch(WEBHOOK, &agent.kubeconfig, &["agent", "--node-name=node"]);
        assert!(!unconfined.wait().success());
        assert!(unconfined.log().contains(flaw), "{}", unconfined.log());
    };
    for (kind, spec, flaw) in [
        (binding, json!({"matchResources": {"objectSelector": {"matchLabels": {"a": "b"}}}}), "is narrowed"),
        (binding, json!({"validationActions": ["Audit", "Warn"]}), "lacks the action Deny"),
        (binding, json!({"policyName": "other"}), "binds another policy"),
        (policy, json!({"failurePolicy": "Ignore"}), "lacks failurePolicy: Fail"),
    ] {
        let patch = format!("--patch={}", json!({"spec": spec}));
        cluster.kubectl(&["patch", kind, "volume-init-agent", "--type=merge", &patch], "").unwrap();
        refuses_to_start(flaw);
    }
    cluster.kubectl(&["delete", binding, "volume-init-agent"], "").unwrap();
    refuses_to_start("ValidatingAdmissionPolicyBinding volume-init-agent is missing");
}

#[test]
#[ignore = "needs root"]
fn as_root_the_agent_lists_from_the_watch_cache_and_still_notices_a_restore_of_etcd() {
    let mut node = Node::start(json!({"onError": "Fail"}), "1m");
    node.volume("default/data", "");
    let arguments = ["agent", "--node-name=idle", "--api-timeout=3s"];
    // A list without a resourceVersion is a consistent read, which older API servers pass on to etcd.
    let lists = || {
        let metrics = node.cluster.call("GET", "/metrics", &Value::Null).unwrap();
        ["apiserver_cache_list_total{", "apiserver_watch_cache_consistent_read_total{"].map(|metric| {
            let samples = text(&metrics).lines().filter(|line| line.starts_with(metric) && line.contains("pods\""));
            samples.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum::<u32>()
        })
    };
    let [from_cache, consistent] = lists();
    let idle = node.cluster.launch(WEBHOOK, &node.token.kubeconfig, &arguments).ready();
    let after = until("the list, and the check after the first watch", lists, |after| after[0] >= from_cache + 2);
    assert_eq!(after[1], consistent);
    assert!(!idle.log().contains("watch"), "{}", idle.log());
    drop(idle);

    node.cluster.restore_after(|| (0..50).for_each(|number| drop(node.create(renamed(app("probe"), number)))));
    node.cluster.wait_for_injection(&app("data"));
    node.run(app("data")).unwrap();
    assert!(node.agent.exited().is_none());
}

#[test]
fn a_preset_only_adds_unless_its_platform_has_no_opt_and_only_a_directory_with_mounts_asks_for_propagation() {
    let sandbox = Sandbox::default();
    let (k3s, opt, kind) =
        ("/var/lib/rancher/k3s/storage", "/opt/local-path-provisioner", "/var/local-path-provisioner");
    let (kubelet, talos) = ("/var/lib/kubelet/pods", "/var/mnt");
    for (presets, plain, with_mounts) in [
        ("", &[opt, k3s][..], &[][..]),
        ("k3s kind", &[opt, k3s, kind], &[]),
        ("kubelet", &[opt, k3s], &[kubelet]),
        ("gke", &[k3s], &[kubelet]),
        ("talos kubelet", &[k3s, kind], &[kubelet, talos]),
    ] {
        let presets: Vec<_> = presets.split_whitespace().map(|preset| format!("node-agent-{preset}")).collect();
        let components: Vec<_> = presets.iter().map(String::as_str).chain(["node-agent"]).collect();
        let objects = tools::kustomize(&sandbox.overlay(WEBHOOK, &components, ""));
        let spec = &objects.iter().find(|object| object["kind"] == "DaemonSet").unwrap()["spec"]["template"]["spec"];
        let (volumes, mounts) = (spec["volumes"].as_array().unwrap(), &spec["containers"][0]["volumeMounts"]);
        let mut found = [Vec::new(), Vec::new()];
        for mount in mounts.as_array().unwrap() {
            let path =
                text(&volumes.iter().find(|volume| volume["name"] == mount["name"]).unwrap()["hostPath"]["path"]);
            assert_eq!(mount["mountPath"], format!("/host{path}"));
            found[usize::from(mount["mountPropagation"] == "HostToContainer")].push(path);
        }
        for paths in &mut found {
            paths.sort_unstable();
        }
        assert_eq!(found, [plain, with_mounts], "{presets:?}");
        assert_eq!(volumes.len(), plain.len() + with_mounts.len());
    }
}

#[test]
fn the_monitor_the_network_policy_and_the_quota_take_in_the_agents_pods() {
    let sandbox = Sandbox::default();
    for components in [["node-agent", "prometheus", "network-policy"], ["prometheus", "network-policy", "node-agent"]] {
        let objects = tools::kustomize(&sandbox.overlay(WEBHOOK, &components, ""));
        let spec = |kind: &str| &objects.iter().find(|object| object["kind"] == kind).unwrap()["spec"];
        for workload in ["DaemonSet", "Deployment"] {
            let labels: common::values::labels::Map =
                serde_json::from_value(spec(workload)["template"]["metadata"]["labels"].clone()).unwrap();
            for selector in [&spec("PodMonitor")["selector"], &spec("NetworkPolicy")["podSelector"]] {
                let selector: common::values::labels::Selector = serde_json::from_value(selector.clone()).unwrap();
                assert!(selector.matches(&labels.clone().into()), "{workload}: {selector:?}");
            }
        }
        let agent = &spec("DaemonSet")["template"]["spec"];
        let down = &spec("PrometheusRule")["groups"][0]["rules"][0];
        assert!(text(&down["expr"]).contains(text(&agent["containers"][0]["name"])), "{down}");
        let covered = &spec("ResourceQuota")["scopeSelector"]["matchExpressions"][0]["values"];
        assert_eq!(*covered, json!([agent["priorityClassName"]]));
    }
}

#[test]
fn the_example_of_the_agents_page_gives_a_restricted_pod_its_waiter() {
    let cluster = Cluster::start();
    cluster.create(&class("local-path", "rancher.io/local-path"));
    let mut page = Guide::open_page(&cluster, "node-agent");
    page.follow(&cluster);
    let _webhook = cluster.run(WEBHOOK, &["--node-agent=fallback"]);
    cluster.create(&claim("default/probe", "local-path"));
    cluster.wait_for_injection(&app("probe"));
    let described = page.follow(&cluster);
    assert!(described.contains("ownership-vol-data") && described.contains(ANNOTATION), "{described}");
    page.finish();
}
