//! One run of one flow, with a supervisor that starts a killed service again.

use std::{
    ops::Deref,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use common::lock;
use e2e::{
    WEBHOOK,
    client::name,
    cluster::Cluster,
    objects::VOLUME,
    proxy::{Fault, Log, Proxy},
    service::Running,
    until,
};
use serde_json::Value;

use super::{
    flows::Flow,
    monitor::{self, Monitor},
};

const API_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    None,
    /// At the nth write of this description.
    Write(String, usize, Fault),
    Cut,
    Expired,
    /// This resource's watch is held back while the flow replaces an object.
    Held(&'static str),
    TwoReplicas,
    Restart,
    /// The API server answers nothing until the service has noticed.
    Hang,
    /// etcd is restored from a snapshot, so versions go back.
    Restore,
}

pub struct Outcome {
    state: Value,
    /// How many PVs were created, and how many deleted.
    counts: (usize, usize),
    /// Those that the API server carried out.
    pub writes: Vec<String>,
}

pub struct Run<'a> {
    cluster: &'a Cluster,
    flow: &'a Flow,
    trouble: &'a Trouble,
    proxy: Proxy,
    monitor: Monitor,
    replicas: Mutex<Vec<Running>>,
    /// Whether an outage has come. Each run has one at most.
    had_outage: AtomicBool,
    over: AtomicBool,
}

impl Deref for Run<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

/// Ends the supervisor, also when the flow fails, and then says which run that was.
struct Finish<'a>(&'a Run<'a>);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.over.store(true, Relaxed);
        if thread::panicking() {
            eprintln!(
                "FAILED RUN: {} with {:?}; writes: {:?}",
                self.0.flow.name,
                self.0.trouble,
                self.0.proxy.log().writes
            );
        }
    }
}

impl<'a> Run<'a> {
    pub fn perform(cluster: &'a Cluster, flow: &'a Flow, trouble: &'a Trouble, clean: Option<&Outcome>) -> Outcome {
        monitor::clear(cluster);
        (flow.prepare)(cluster);
        let (proxy, monitor) = (Proxy::start(cluster, flow.service), Monitor::start(cluster));
        if let Trouble::Write(write, nth, fault) = trouble {
            proxy.log().armed = Some((write.clone(), *nth, *fault));
        }
        let run = Self {
            cluster,
            flow,
            trouble,
            proxy,
            monitor,
            replicas: Mutex::default(),
            had_outage: false.into(),
            over: false.into(),
        };
        *lock(&run.replicas) =
            (0..=usize::from(*trouble == Trouble::TwoReplicas)).map(|index| run.launch(index)).collect();
        thread::scope(|scope| {
            let _finish = Finish(&run);
            scope.spawn(|| run.supervise());
            run.step();
            (flow.play)(&run);
            run.conclude(clean)
        })
    }

    fn launch(&self, index: usize) -> Running {
        let timeout = format!("--api-timeout={}ms", API_TIMEOUT.as_millis());
        let port = (index > 0 && self.flow.service == WEBHOOK).then_some("--port=0");
        let flags: Vec<_> = self.flow.flags.iter().copied().chain([&*timeout]).chain(port).collect();
        // No write can pass meanwhile, so a fault always knows whom to kill.
        self.proxy.hang(true);
        let replica = self.cluster.launch(self.flow.service, &self.proxy.kubeconfig, &flags);
        self.proxy.log().victim = Some(replica.pid());
        self.proxy.hang(false);
        replica
    }

    fn supervise(&self) {
        while !self.over.load(Relaxed) {
            // Only a fault's kill is made good. A crash fails the run.
            let was_killed = self.proxy.log().victim.is_none();
            if was_killed {
                let mut replicas = lock(&self.replicas);
                replicas.clear();
                replicas.push(self.launch(0));
            }
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits until neither the service nor Kubernetes has anything left to do. Each can give the other more work,
    /// so it ends only when a whole round has brought no write. The watch of `held` need not be up to date.
    fn settle(&self, held: &str) {
        let is_ready = |replica: &Running| replica.probe("/readyz").0 == 200;
        until("the service to be ready", || lock(&self.replicas).iter().all(is_ready), |ready| *ready);
        let round = || {
            let writes = self.proxy.log().writes.len();
            until("Kubernetes to bind and release", || monitor::unsettled_volumes(self.cluster), Vec::is_empty);
            self.catch_up_except(held);
            self.proxy.log().writes[writes..].to_vec()
        };
        until("the service to stop writing", round, Vec::is_empty);
    }

    /// A flow calls this between steps that the service could take in one. A fault at the nth write needs the same
    /// writes in every run, so there the service gets to finish each step. Under any other trouble, the steps race.
    pub fn step(&self) {
        if self.needs_the_same_writes() {
            self.settle("");
        }
    }

    pub fn needs_the_same_writes(&self) -> bool {
        matches!(self.trouble, Trouble::None | Trouble::Write(..))
    }

    /// Deletes a PV and creates it again, as two steps.
    pub fn recreate(&self, volume: &Value) {
        self.delete(VOLUME, name(volume));
        self.step();
        // The keeper writes no record for a PV that is back at once, and then there would be no event to hold back.
        if let Trouble::Held(records @ "volumelabelrecords") = self.trouble {
            self.settle(records);
        }
        self.provision(volume);
    }

    /// A flow calls this right after it has given the service something to do.
    pub fn disturb(&self) {
        match self.trouble {
            Trouble::Cut | Trouble::Expired => self.proxy.end_watches(*self.trouble == Trouble::Expired),
            Trouble::Restart if !self.had_outage.swap(true, Relaxed) => {
                self.monitor.catch_up(self.cluster);
                self.cluster.restart_api_server();
                self.monitor.catch_up(self.cluster);
            }
            Trouble::Hang if !self.had_outage.swap(true, Relaxed) => {
                self.wait_for_watches();
                self.proxy.hang(true);
                until("a watch to fail", || self.watches(), |watches| watches.contains(&false));
                self.proxy.hang(false);
            }
            Trouble::Restore if !self.had_outage.swap(true, Relaxed) => {
                self.settle("");
                self.monitor.catch_up(self.cluster);
                self.cluster.restore_after(|| self.advance_versions());
                self.monitor.watch_anew(self.cluster);
            }
            _ => {}
        }
    }

    /// Takes the service's watches to versions that the restored cluster will not reach in this run.
    fn advance_versions(&self) {
        for _ in 0..100 {
            self.monitor.catch_up(self.cluster);
        }
        self.relist();
    }

    fn watches(&self) -> Vec<bool> {
        let replicas = lock(&self.replicas);
        replicas.iter().filter(|replica| replica.log().contains("serving metrics")).flat_map(Running::watches).collect()
    }

    fn wait_for_watches(&self) {
        until("every watch to work", || self.watches(), |watches| !watches.is_empty() && !watches.contains(&false));
    }

    /// Makes the service list every kind again, and returns once it has.
    fn relist(&self) {
        self.wait_for_watches();
        let missing = |log: MutexGuard<Log>| log.ended.cast_signed() - log.lists.cast_signed();
        let before = missing(self.proxy.log());
        self.proxy.end_watches(true);
        until("a list for each ended watch", || missing(self.proxy.log()), |now| *now <= before);
        self.wait_for_watches();
    }

    /// A run that did not meet its fault has shown nothing.
    fn has_struck(&self) -> bool {
        let log = self.proxy.log();
        match self.trouble {
            Trouble::None => true,
            Trouble::Write(..) => log.armed.is_none(),
            Trouble::Cut | Trouble::Expired => log.ended > 0,
            Trouble::Held(_) => log.held > 0,
            Trouble::TwoReplicas => {
                let has_worked = |replica: &&Running| replica.metric("pvkit_reconcile_duration_seconds_count") > 0;
                drop(log);
                lock(&self.replicas).iter().filter(has_worked).count() == 2
            }
            Trouble::Restart | Trouble::Hang | Trouble::Restore => self.had_outage.load(Relaxed),
        }
    }

    /// `replace` deletes an object and makes it again. The service acts on the rest before a held watch resumes.
    pub fn replacing(&self, replace: impl FnOnce()) {
        self.settle("");
        if let Trouble::Held(resource) = self.trouble {
            self.proxy.hold(Some(resource));
            replace();
            self.settle(resource);
            self.proxy.hold(None);
        } else {
            replace();
        }
        self.disturb();
    }

    pub fn serves_a_trusted_certificate(&self) -> bool {
        let trusted = |replica: &Running| {
            replica.log().contains("loaded a certificate") && replica.connect(WEBHOOK, &self.bundle(WEBHOOK)).is_ok()
        };
        lock(&self.replicas).iter().all(trusted)
    }

    fn conclude(&self, clean: Option<&Outcome>) -> Outcome {
        let state = || monitor::state(self.cluster);
        if let Some(clean) = clean {
            until(&format!("the clean run's end state {:#}", clean.state), state, |now| *now == clean.state);
        }
        // A fault at the last write may yet kill the service, and only `settle` can wait for the next replica.
        self.settle("");
        self.wait_for_watches();
        assert!(self.has_struck(), "the fault never struck");
        let (settled, tried) = (state(), self.proxy.log().writes.len());

        // A full list makes the service decide everything once more, and SIGTERM makes it finish that.
        self.relist();
        for replica in std::mem::take(&mut *lock(&self.replicas)) {
            replica.stop();
        }
        assert_eq!(self.proxy.log().writes[tried..], [""; 0], "writes after the end");
        let outcome = Outcome {
            state: state(),
            counts: self.monitor.finish(self.cluster),
            writes: self.proxy.log().landed.clone(),
        };
        assert_eq!(outcome.state, settled);
        if let Some(clean) = clean {
            assert_eq!((&outcome.state, outcome.counts), (&clean.state, clean.counts));
        }
        outcome
    }
}
