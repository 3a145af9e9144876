//! A service's life: logging, start-up, readiness and shutdown.

use std::{process::ExitCode, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    cluster::{
        api::{self, Api},
        events::Events,
        leader::Elector,
    },
    serve::{
        metrics, probes,
        settings::{Common, Election, LogFormat},
    },
};

/// The time for each step of a shutdown: work, Events, Lease. Every write is safe to cut short.
const STEP: Duration = Duration::from_millis(800);

pub struct Identity {
    pub name: &'static str,
    /// The source that Events show.
    pub reporter: &'static str,
    pub lease: &'static str,
}

#[derive(Clone)]
pub struct Service {
    /// Writes only while this replica leads.
    pub api: Api,
    pub events: Events,
    pub(crate) name: &'static str,
    pub(crate) namespace: String,
    pub(crate) workers: usize,
    pub(crate) caches: Gate,
    pub(crate) certificate: Gate,
    pub(crate) stopping: CancellationToken,
    /// Ends the work that did not finish in time, before the Lease is freed.
    pub(crate) abandoning: CancellationToken,
    pub(crate) writers: TaskTracker,
    pub(crate) servers: TaskTracker,
}

/// Open once every hold on it is dropped.
#[derive(Clone, Default)]
pub(crate) struct Gate(watch::Sender<()>);

pub(crate) type Hold = watch::Receiver<()>;

impl Gate {
    pub fn hold(&self) -> Hold {
        self.0.subscribe()
    }

    pub fn is_held(&self) -> bool {
        !self.0.is_closed()
    }

    pub async fn released(&self) {
        self.0.closed().await;
    }
}

/// Runs a service until SIGTERM or SIGINT. `start` spawns its watches, queue and servers.
pub fn run(
    identity: &Identity,
    settings: &Common,
    election: Option<&Election>,
    start: impl FnOnce(&Service) -> anyhow::Result<()>,
) -> ExitCode {
    start_logging(settings);
    match block_on(serve(identity, settings, election, start)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// One thread is enough: the services wait for the API server, not for the CPU.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

fn start_logging(settings: &Common) {
    // The libraries log request and reply bodies, and repeat errors that we report with their remedy.
    let ours = ["pvkit_common", "nfs_provisioner", "volume_init_webhook", "pv_label_keeper"];
    let filter = Targets::new().with_targets(ours.map(|target| (target, settings.log_level)));
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let registry = tracing_subscriber::registry().with(filter);
    match settings.log_format {
        LogFormat::Text => registry.with(lines).init(),
        LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
}

async fn serve(
    identity: &Identity,
    settings: &Common,
    election: Option<&Election>,
    start: impl FnOnce(&Service) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!("starting {} {version}", identity.name);
    metrics::start(identity.name, version);

    let client = api::connect(settings.kubeconfig.as_deref()).await?;
    let namespace = settings.namespace.clone().unwrap_or_else(|| match client.default_namespace() {
        "default" if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() => format!("{}-system", identity.name),
        namespace => namespace.to_owned(),
    });
    let mut api = Api::new(client.clone(), identity.name, settings.api_timeout, settings.api_concurrency);
    let resign = CancellationToken::new();
    let elector = election.filter(|election| election.leader_elect).map(|election| {
        let duration = election.leader_elect_lease_duration;
        let own = Api::new(client, identity.name, duration / 3, 1);
        let (elector, leadership) = Elector::new(own, format!("{namespace}/{}", identity.lease), duration);
        api.leadership = leadership;
        tokio::spawn(elector.run(resign.clone()))
    });
    metrics::leader(elector.is_none());

    let (events, deliver) = Events::new(api.clone(), identity.reporter);
    let delivered = tokio::spawn(deliver);
    let service = Service {
        api,
        events,
        name: identity.name,
        namespace,
        workers: settings.api_concurrency.into(),
        caches: Gate::default(),
        certificate: Gate::default(),
        stopping: CancellationToken::new(),
        abandoning: CancellationToken::new(),
        writers: TaskTracker::new(),
        servers: TaskTracker::new(),
    };
    start(&service)?;
    probes::spawn(&service, settings)?;

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    service.stopping.cancel();
    service.writers.close();
    let _ = timeout(STEP, service.writers.wait()).await;
    service.abandoning.cancel();
    let _ = timeout(STEP, async { tokio::join!(service.events.close(), delivered) }).await;
    resign.cancel();
    if let Some(elector) = elector {
        let _ = timeout(STEP, elector).await;
    }
    service.servers.close();
    service.servers.wait().await;
    Ok(())
}
