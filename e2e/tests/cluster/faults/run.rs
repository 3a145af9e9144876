//! One run of one flow, with a supervisor that starts a killed service again.

use std::{
    ops::Deref,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use common::lock;
use e2e::{
    WEBHOOK,
    cluster::Cluster,
    proxy::{Fault, Proxy},
    service::Running,
    until,
};
use serde_json::Value;

use super::{
    flows::Flow,
    monitor::{self, Monitor},
};

/// A service that has made no call for this long has done all it can with what it knows.
const QUIET: Duration = Duration::from_millis(300);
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
}

pub struct Outcome {
    state: Value,
    /// How many PVs were created, and how many deleted.
    counts: (usize, usize),
    pub writes: Vec<String>,
    /// False if the write to spoil did not come. One that only loses a race comes in some runs and not in others.
    pub struck: bool,
}

pub struct Run<'a> {
    cluster: &'a Cluster,
    flow: &'a Flow,
    trouble: &'a Trouble,
    proxy: Proxy,
    monitor: Monitor,
    replicas: Mutex<Vec<Running>>,
    restarted: AtomicBool,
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
            restarted: false.into(),
            over: false.into(),
        };
        *lock(&run.replicas) =
            (0..=usize::from(*trouble == Trouble::TwoReplicas)).map(|index| run.launch(index)).collect();
        thread::scope(|scope| {
            let _finish = Finish(&run);
            scope.spawn(|| run.supervise());
            (flow.play)(&run);
            run.conclude(clean)
        })
    }

    fn launch(&self, index: usize) -> Running {
        let timeout = format!("--api-timeout={}ms", API_TIMEOUT.as_millis());
        let port = (index > 0 && self.flow.service == WEBHOOK).then_some("--port=0");
        let flags: Vec<_> = self.flow.flags.iter().copied().chain([&*timeout]).chain(port).collect();
        // No write can pass while the log is locked, so a fault always knows whom to kill.
        let mut log = self.proxy.log();
        let replica = self.cluster.launch(self.flow.service, &self.proxy.kubeconfig, &flags);
        log.victim = Some(replica.pid());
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

    /// Waits until every replica is ready and has been silent for `quiet`.
    fn settle(&self, quiet: Duration) {
        let is_ready =
            |replica: &Running| replica.log().contains("serving metrics") && replica.probe("/readyz").0 == 200;
        until("the service to be ready", || lock(&self.replicas).iter().all(is_ready), |ready| *ready);
        let start = std::time::Instant::now();
        until("the service to fall silent", || self.proxy.silence().min(start.elapsed()), |silence| *silence >= quiet);
    }

    /// A flow calls this right after it has given the service something to do.
    pub fn disturb(&self) {
        match self.trouble {
            Trouble::Cut | Trouble::Expired => self.proxy.end_watches(*self.trouble == Trouble::Expired),
            Trouble::Restart if !self.restarted.swap(true, Relaxed) => {
                self.monitor.catch_up(self.cluster);
                self.cluster.restart_api_server();
                self.monitor.catch_up(self.cluster);
            }
            _ => {}
        }
    }

    /// `replace` deletes an object and makes it again. The service acts on the rest before a held watch resumes.
    pub fn replacing(&self, replace: impl FnOnce()) {
        self.settle(QUIET);
        if let Trouble::Held(resource) = self.trouble {
            self.proxy.hold(Some(resource));
            replace();
            let start = std::time::Instant::now();
            until(
                "the service to act on its stale view",
                || self.proxy.silence().min(start.elapsed()),
                |silence| *silence >= QUIET,
            );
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
        let hangs = matches!(self.trouble, Trouble::Write(.., Fault::NeverAnswer));
        self.settle(if hangs { API_TIMEOUT + QUIET } else { QUIET });
        let (settled, writes) = (state(), self.proxy.log().writes.clone());

        // A full list makes the service decide everything once more, and SIGTERM makes it finish that.
        self.proxy.end_watches(true);
        self.settle(QUIET);
        for replica in std::mem::take(&mut *lock(&self.replicas)) {
            replica.stop();
        }
        assert_eq!(self.proxy.log().writes[writes.len()..], [""; 0], "writes after the end");
        let outcome = Outcome {
            state: state(),
            counts: self.monitor.finish(self.cluster),
            writes,
            struck: self.proxy.log().armed.is_none(),
        };
        assert_eq!(outcome.state, settled);
        if let Some(clean) = clean {
            assert_eq!((&outcome.state, outcome.counts), (&clean.state, clean.counts));
        }
        outcome
    }
}
