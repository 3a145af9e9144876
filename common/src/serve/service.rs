//! A service's life: logging, start-up, readiness and shutdown.

use std::process::{ExitCode, Termination};

use clap::CommandFactory;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::TaskTracker;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::{
    metrics, probes,
    readiness::Readiness,
    settings::{Common, Format, unknown_variables},
};

#[derive(Clone)]
pub struct Service {
    pub(crate) name: &'static str,
    pub(crate) readiness: Readiness,
    /// What must end before the process does. Each of these tasks ends by itself once the service is stopping.
    pub(crate) tasks: TaskTracker,
}

/// Runs a service until SIGTERM or SIGINT. `start` spawns its watches, queue and servers. `All` is all its settings.
pub fn run<All: CommandFactory>(
    name: &'static str,
    settings: &Common,
    start: impl AsyncFnOnce(&Service) -> anyhow::Result<()>,
) -> ExitCode {
    start_logging(settings);
    for line in unknown_variables(&All::command(), std::env::vars_os().map(|(variable, _)| variable)) {
        tracing::warn!("{line}");
        metrics::outcome("UnknownVariable");
    }
    match block_on(serve(name, settings, start)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Runs a subcommand that ends by itself, and prints its error.
pub fn run_command(work: impl Future<Output = anyhow::Result<impl Termination>>) -> ExitCode {
    match block_on(work) {
        Ok(ending) => ending.report(),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// One thread is enough: the services wait for the API server, not for the CPU.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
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
        Format::Text => registry.with(lines).init(),
        Format::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
}

async fn serve(
    name: &'static str,
    settings: &Common,
    start: impl AsyncFnOnce(&Service) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!("starting {name} {version}");
    metrics::start(name, version);

    let service = Service { name, readiness: Readiness::default(), tasks: TaskTracker::new() };
    start(&service).await?;
    // Watches and webhooks register with `Readiness` during `start`. A probe that came before that would find
    // nothing to wait for, and report the service ready. So the probes are served only now.
    probes::spawn(&service.readiness, settings)?;

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    service.readiness.stopping.cancel();
    service.tasks.close();
    service.tasks.wait().await;
    Ok(())
}
