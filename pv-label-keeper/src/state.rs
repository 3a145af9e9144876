//! The caches, their indexes, and which disks must be reconciled when something changes.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use common::{
    cluster::{
        cache::{Cache, Change, Index, Update},
        kind::Key,
    },
    values::labels::Labels,
};

use crate::model::{
    disk::Disk,
    names::HOSTNAME,
    record::{self, Record},
    rule::Rule,
    volume::{Phase, Volume},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    Disk(Disk),
    /// A rule's status.
    Rule(Key),
    /// A local PV whose node affinity names no host. It only gets a Warning.
    Unidentified(Key),
    /// Sleeps once for all running [`Pauses`], and then ends them.
    Pause,
}

/// The PVs that wait for the write that wakes the scheduler (see `plan/wake.rs`). A pause is for one resourceVersion:
/// if the PV changes meanwhile, the scheduler must catch up again, so the pause starts over.
#[derive(Default)]
pub struct Pauses(HashMap<Key, Pause>);

struct Pause {
    version: u64,
    is_over: bool,
}

impl Pauses {
    pub fn begin(&mut self, volume: &Volume) {
        self.0.insert(volume.name.clone(), Pause { version: volume.version, is_over: false });
    }

    pub fn is_over(&self, volume: &Volume) -> bool {
        self.0.get(&volume.name).is_some_and(|pause| pause.is_over && pause.version == volume.version)
    }

    /// The name and version of each PV that waits.
    pub fn running(&self) -> Vec<(Key, u64)> {
        self.0.iter().filter(|(_, pause)| !pause.is_over).map(|(name, pause)| (name.clone(), pause.version)).collect()
    }
}

#[derive(Default)]
pub struct State {
    pub volumes: Cache<Volume>,
    pub records: Cache<Record>,
    pub rules: Cache<Rule>,
    nodes: Cache<Labels>,
    /// A shared disk is filed under each of its hosts.
    volumes_by_disk: Index,
    volumes_by_host: Index,
    /// Under the PVC that a PV is bound to, and the one that it is reserved for.
    volumes_by_claim: Index,
    records_by_disk: Index,
    records_by_claim: Index,
    nodes_by_host: Index,
    /// The last state of each deleted PV. A PV can be labelled and deleted before it is reconciled, so it is kept
    /// here until its labels are in the record.
    pub deleted: HashMap<Disk, Vec<Arc<Volume>>>,
    /// The PVs that each rule matches.
    pub matched: HashMap<Key, HashSet<Key>>,
    pub pauses: Pauses,
    pub records_absent: i64,
    pub reservations_blocked: i64,
    /// What the changes so far call for. The controller empties it into the queue.
    pub work: Vec<Work>,
}

impl State {
    pub fn volumes_of(&self, disk: &Disk) -> impl Iterator<Item = &Arc<Volume>> {
        let volumes = self.volumes_by_disk.get(&disk.first_mount()).filter_map(|name| self.volumes.get(name));
        volumes.filter(move |volume| volume.disk.as_ref() == Some(disk))
    }

    pub fn records_of(&self, disk: &Disk) -> impl Iterator<Item = &Record> {
        let records = self.records_by_disk.get(&disk.first_mount()).filter_map(|name| self.records.get(name));
        records.map(Arc::as_ref).filter(move |record| record.disk == *disk)
    }

    /// What this disk was known as before its PV came back with other hosts: a disk with the same path, a host in
    /// common, a record and no PV. `None` if several fit, as a guess could apply another disk's labels.
    pub fn former_disk(&self, disk: &Disk) -> Option<&Disk> {
        let names = disk.mounts().into_iter().flat_map(|mount| self.records_by_disk.get(&mount));
        let mut disks: BTreeSet<_> = names.filter_map(|name| Some(&self.records.get(name)?.disk)).collect();
        disks.retain(|other| self.volumes_of(other).next().is_none());
        disks.pop_first().filter(|_| disks.is_empty())
    }

    /// The PV that a PVC is bound to, unless that is a PV of `disk`.
    pub fn bound_elsewhere(&self, claim: &str, disk: &Disk) -> Option<&Key> {
        let mut volumes = self.volumes_by_claim.get(claim).filter_map(|name| self.volumes.get(name));
        let other =
            volumes.find(|one| one.claim_when(Phase::Bound) == Some(claim) && one.disk.as_ref() != Some(disk))?;
        Some(&other.name)
    }

    /// The labels of the Node with the PV's host as its hostname label, or else as its name.
    pub fn node_of(&self, volume: &Volume) -> Option<&Labels> {
        let host = volume.disk.as_ref()?.first_host();
        let name = self.nodes_by_host.get(host).next().map_or(host, |name| name);
        self.nodes.get(name).map(Arc::as_ref)
    }

    /// Ends the pause of a PV that has not changed since it had this version.
    pub fn end_pause(&mut self, name: &str, version: u64) {
        if let Some(pause) = self.pauses.0.get_mut(name).filter(|pause| pause.version == version) {
            pause.is_over = true;
            self.work.extend(self.volumes.get(name).and_then(|volume| volume.disk.clone()).map(Work::Disk));
        }
    }

    /// Whether a PV or a record of this disk cannot be read, so that the caches may be wrong about it.
    pub fn is_unreadable(&self, disk: &Disk) -> bool {
        let mut volumes = self.volumes_by_disk.get(&disk.first_mount()).map(|name| &**name);
        let mut recorded = self.records_of(disk).filter_map(|record| record.status.volume.as_deref());
        volumes.any(|name| self.volumes.unreadable(name).is_some())
            || recorded.any(|name| self.volumes.unreadable(name).is_some())
            || self.records_of(disk).any(|record| self.records.unreadable(&record.name).is_some())
            || self.records.unreadable(&disk.record_name()).is_some()
    }

    pub fn see_volume(&mut self, update: Update<Volume>) {
        for change in self.volumes.apply(update) {
            self.volume_changed(&change);
        }
    }

    pub fn see_record(&mut self, update: Update<Record>) {
        for change in self.records.apply(update) {
            self.record_changed(&change);
        }
    }

    fn volume_changed(&mut self, change: &Change<Volume>) {
        self.volumes_by_disk.update(change, |volume| volume.disk.as_ref().map(Disk::mounts).unwrap_or_default());
        self.volumes_by_host.update(change, |volume| volume.disk.as_ref().map(|disk| disk.first_host().into()));
        self.volumes_by_claim.update(change, |volume| {
            volume.claim_when(Phase::Bound).into_iter().chain(volume.reservation()).map(Key::from).collect::<Vec<_>>()
        });
        for claim in change.both().filter_map(|volume| volume.claim_when(Phase::Bound)) {
            self.queue_disks_reserved_for(claim);
        }
        let version = change.new.as_ref().map(|volume| volume.version);
        if self.pauses.0.get(&change.key).is_some_and(|pause| Some(pause.version) != version) {
            self.pauses.0.remove(&change.key);
        }
        self.reservations_blocked +=
            change.difference(|volume| volume.reservation().is_some_and(|wanted| volume.blocker_of(wanted).is_some()));
        self.rematch(&change.key);
        let is_same = change.old.as_ref().zip(change.new.as_ref()).is_some_and(|(old, new)| old.uid == new.uid);
        if let Some(old) = change.old.as_ref().filter(|_| !is_same)
            && let Some(disk) = &old.disk
        {
            self.deleted.entry(disk.clone()).or_default().push(old.clone());
        }
        self.work.extend(change.old.iter().filter_map(|volume| volume.disk.clone()).map(Work::Disk));
        if !is_same && change.new.as_ref().is_some_and(|new| new.is_local && new.disk.is_none()) {
            self.work.push(Work::Unidentified(change.key.clone()));
        }
    }

    fn queue_disks_reserved_for(&mut self, claim: &str) {
        let recorded = self.records_by_claim.get(claim).filter_map(|name| Some(self.records.get(name)?.disk.clone()));
        let annotated = self.volumes_by_claim.get(claim).filter_map(|name| self.volumes.get(name)?.disk.clone());
        self.work.extend(recorded.chain(annotated).map(Work::Disk));
    }

    fn record_changed(&mut self, change: &Change<Record>) {
        self.records_by_disk.update(change, |record| record.disk.mounts());
        self.records_by_claim.update(change, |record| record::reserved_for(&record.choices()).map(Key::from));
        self.records_absent += change.difference(|record| record.status.state == "Absent");
        self.work.extend(change.both().map(|record| Work::Disk(record.disk.clone())));
        // A PV with other hosts may be waiting to take this record over.
        let mounts = change.both().flat_map(|record| record.disk.mounts());
        let volumes =
            mounts.flat_map(|mount| self.volumes_by_disk.get(&mount)).filter_map(|name| self.volumes.get(name));
        self.work.extend(volumes.filter_map(|volume| volume.disk.clone()).map(Work::Disk));
    }

    pub fn see_node(&mut self, update: Update<Labels>) {
        for change in self.nodes.apply(update) {
            // Kubelet writes its Node every few minutes, and only a change of labels matters here.
            if !change.is_relevant() {
                continue;
            }
            self.nodes_by_host.update(&change, |labels| labels.get(HOSTNAME).map(Key::from));
            let hosts = change.both().filter_map(|labels| labels.get(HOSTNAME)).chain([&*change.key]);
            for name in hosts.flat_map(|host| self.volumes_by_host.get(host)).cloned().collect::<Vec<_>>() {
                self.rematch(&name);
            }
        }
    }

    pub fn see_rule(&mut self, update: Update<Rule>) {
        for Change { key, old, new, .. } in self.rules.apply(update) {
            if !old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.is_same(new)) {
                self.matched.remove(&key);
                if let Some(rule) = &new {
                    let matching = self.volumes.iter().filter(|(_, volume)| rule.matches(volume, self.node_of(volume)));
                    self.matched.insert(key.clone(), matching.map(|(name, _)| name.clone()).collect());
                }
                let concerned =
                    self.volumes.iter().filter(|(_, volume)| old.iter().chain(&new).any(|rule| rule.selects(volume)));
                self.work.extend(concerned.filter_map(|(_, volume)| volume.disk.clone()).map(Work::Disk));
            }
            self.work.push(Work::Rule(key));
        }
    }

    /// Brings the rules' counts up to date for one PV, and queues its disk.
    fn rematch(&mut self, name: &Key) {
        let volume = self.volumes.get(name);
        for (key, rule) in self.rules.iter() {
            let matches = volume.is_some_and(|volume| rule.matches(volume, self.node_of(volume)));
            let names = self.matched.entry(key.clone()).or_default();
            let count_changed = if matches { names.insert(name.clone()) } else { names.remove(name) };
            if count_changed {
                self.work.push(Work::Rule(key.clone()));
            }
        }
        self.work.extend(volume.and_then(|volume| volume.disk.clone()).map(Work::Disk));
    }
}
