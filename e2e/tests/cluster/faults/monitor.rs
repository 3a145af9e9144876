//! What must hold throughout a run, and the state that runs are compared by.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use common::lock;
use e2e::{
    WEBHOOK,
    client::{key, name, text},
    cluster::Cluster,
    local::owes_a_wake,
    objects::{CLAIM, CONFIGURATION, COPY, MOVE, NODE, RECORD, RULE, SECRET, VOLUME, kept_by_a_move},
    until,
};
use serde_json::{Value, json};
use tokio_util::sync::DropGuard;

pub const CERTIFICATE: &str = "volume-init-webhook-system/volume-init-webhook-tls";

#[derive(Default)]
struct History {
    /// The last state of every PV, claim and record, by UID.
    last: BTreeMap<String, Value>,
    /// The version at which each was deleted. One etcd numbers all kinds.
    deleted: BTreeMap<String, u64>,
    breaches: Vec<String>,
}

pub struct Monitor {
    history: Arc<Mutex<History>>,
    watches: Mutex<Vec<DropGuard>>,
}

fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"]).to_owned()
}

impl History {
    fn see(&mut self, object: Value, is_deleted: bool) {
        if is_deleted {
            self.deleted.insert(uid(&object), text(&object["metadata"]["resourceVersion"]).parse().unwrap());
        }
        let before = self.last.remove(&uid(&object)).unwrap_or_default();
        let (was, is) = (&before["spec"]["claimRef"], &object["spec"]["claimRef"]);
        let heir = format!("{}/{}", text(&is["namespace"]), text(&is["name"]));
        if was.is_object()
            && was["namespace"] != is["namespace"]
            && before["metadata"]["annotations"]["pvkit.dev/hand-over-to"] != heir
        {
            self.breaches.push(format!("{} passed from {was} to {is} without a grant", name(&object)));
        }
        if e2e::subdir::would_reclaim(&object) {
            self.breaches.push(format!("the provisioner of {} would delete its data", name(&object)));
        }
        // No flow ever removes or changes this label.
        if before["spec"]["labels"]["kept"].is_string()
            && (is_deleted || object["spec"]["labels"]["kept"] != before["spec"]["labels"]["kept"])
        {
            self.breaches.push(format!("{} lost a kept label", name(&object)));
        }
        self.last.insert(uid(&object), object);
    }
}

impl Monitor {
    pub fn start(cluster: &Cluster) -> Self {
        let monitor = Self { history: Arc::default(), watches: Mutex::default() };
        monitor.watch_anew(cluster);
        monitor
    }

    /// After a restore of etcd, the old watches would wait in silence.
    pub fn watch_anew(&self, cluster: &Cluster) {
        let watch = |kind| {
            let history = self.history.clone();
            cluster.observe(kind, move |object, is_deleted| lock(&history).see(object, is_deleted))
        };
        *lock(&self.watches) = [VOLUME, CLAIM, RECORD].map(watch).into();
    }

    /// Waits until the monitor has seen a change that it makes itself, and so all before it.
    pub fn catch_up(&self, cluster: &Cluster) {
        let mark = fastrand::u64(..).to_string();
        let marked = [(VOLUME, "mark"), (CLAIM, "default/mark")]
            .map(|(kind, key)| uid(&cluster.annotate(kind, key, "mark", &*mark)));
        let has_seen =
            |uid| lock(&self.history).last.get(uid).is_some_and(|last| last["metadata"]["annotations"]["mark"] == mark);
        until("the monitor", || marked.iter().all(has_seen), |seen| *seen);
    }

    /// Checks the history, and returns how many PVs were created and deleted.
    pub fn finish(&self, cluster: &Cluster) -> (usize, usize) {
        self.catch_up(cluster);
        let present: BTreeSet<_> =
            [VOLUME, CLAIM].iter().flat_map(|kind| cluster.list(*kind, "", "")).map(|object| uid(&object)).collect();
        let history = lock(&self.history);
        assert_eq!(history.breaches, [""; 0]);
        let volumes: Vec<_> = history.last.values().filter(|object| object["spec"]["capacity"].is_object()).collect();
        let gone: Vec<_> = volumes.iter().filter(|volume| !present.contains(&uid(volume))).collect();
        for volume in &gone {
            // A move deletes the PV of a live claim, but leaves one that is the same in all but its export.
            let is_successor = |other: &&&Value| {
                other["spec"]["nfs"] != volume["spec"]["nfs"] && kept_by_a_move(other) == kept_by_a_move(volume)
            };
            if volumes.iter().filter(is_successor).any(|other| present.contains(&uid(other))) {
                continue;
            }
            let claim = text(&volume["spec"]["claimRef"]["uid"]);
            let outlived = history
                .deleted
                .get(claim)
                .zip(history.deleted.get(&uid(volume)))
                .is_some_and(|(claim, volume)| claim > volume);
            assert!(!outlived && !present.contains(claim), "the PV {} of a live claim was deleted", name(volume));
        }
        (volumes.len(), gone.len())
    }
}

/// The PVs that Kubernetes has yet to make Available, to bind, to release or to let go.
pub fn unsettled_volumes(cluster: &Cluster) -> Vec<Value> {
    let (mut volumes, claims) = (cluster.list(VOLUME, "", ""), cluster.list(CLAIM, "", ""));
    volumes.retain(|volume| {
        let claim = claims.iter().find(|claim| claim["metadata"]["uid"] == volume["spec"]["claimRef"]["uid"]);
        match text(&volume["status"]["phase"]) {
            "Pending" => true,
            "Bound" => claim.is_none_or(|claim| claim["status"]["phase"] != "Bound"),
            _ => volume["metadata"]["deletionTimestamp"].is_string(),
        }
    });
    volumes
}

/// All that matters of the cluster, without UIDs, times and the names made from them.
pub fn state(cluster: &Cluster) -> Value {
    let keys = |map: &Value| map.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect::<Vec<_>>();
    let all = |kind, project: &dyn Fn(&Value) -> Value| {
        cluster.list(kind, "", "").iter().map(|object| project(object).to_string()).collect::<Vec<_>>()
    };
    let mut volumes = all(VOLUME, &|volume| {
        let (metadata, spec) = (&volume["metadata"], &volume["spec"]);
        let owner = [&spec["claimRef"]["namespace"], &spec["claimRef"]["name"]];
        let terms = [
            &spec["persistentVolumeReclaimPolicy"],
            &spec["mountOptions"],
            &metadata["labels"],
            &volume["status"]["phase"],
        ];
        // The keeper's marker is there only if it had to write, which depends on who was quicker.
        let annotations = if spec["local"].is_null() { keys(&metadata["annotations"]) } else { Vec::new() };
        // A PVC may bind before the keeper has woken the scheduler, and nobody waits for that PV any more.
        let is_awaited = owes_a_wake(volume) && spec["claimRef"]["uid"].is_null();
        json!([spec["nfs"], spec["local"], owner, terms, annotations, is_awaited])
    });
    volumes.sort();
    let (secret, hooks) = (cluster.get(SECRET, CERTIFICATE), cluster.get(CONFIGURATION, WEBHOOK)["webhooks"].take());
    json!({
        "volumes": volumes,
        "claims": all(CLAIM, &|claim| json!([key(claim), claim["status"]["phase"], claim["metadata"]["annotations"]["pvkit.dev/problem"]])),
        "moves": all(MOVE, &|one| json!([one["status"]["phase"], one["status"]["moved"], one["status"]["conditions"][0]["reason"]])),
        "copies": all(COPY, &|copy| json!(name(copy))),
        "records": all(RECORD, &|record| json!([record["spec"], record["status"]["state"], record["status"]["volume"], record["status"]["problem"]])),
        "rules": all(RULE, &|rule| json!([name(rule), rule["status"]["matchedVolumes"]])),
        "certificate": [json!(keys(&secret["data"])), json!(hooks[0]["clientConfig"]["caBundle"] == secret["data"]["ca.crt"])],
    })
}

/// Leaves only the monitor's two marks.
pub fn clear(cluster: &Cluster) {
    for kind in [MOVE, COPY, CLAIM, VOLUME, RECORD, RULE, NODE] {
        for object in cluster.list(kind, "", "").iter().filter(|object| name(object) != "mark") {
            cluster.delete(kind, &key(object));
        }
    }
    cluster.delete(SECRET, CERTIFICATE);
    cluster.trust(WEBHOOK, "");
    if cluster.get(VOLUME, "mark").is_null() {
        cluster.create(&e2e::objects::nfs_volume("mark", "mark"));
        cluster.wait_for_phase(VOLUME, "mark", "Available");
        cluster.create(&e2e::objects::claim("default/mark", "mark"));
        cluster.bound("default/mark");
        Monitor::start(cluster).catch_up(cluster);
    }
}
