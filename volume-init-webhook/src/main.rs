//! Adds init containers that give a pod's volumes the right owner, mode or contents.

mod agent;
mod check;
mod explain;
mod fix;
mod load;
mod model;
mod plan;
mod run;
mod state;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use common::{
    admission::Admission,
    cluster::connection::{Cluster, Identity},
    serve::{
        service,
        settings::{self, Common},
    },
};

use self::model::names::NAME;

/// Adds init containers that give a pod's volumes the right owner, mode or contents
#[derive(Parser)]
#[command(version, after_help = settings::HELP, args_conflicts_with_subcommands = true)]
struct Settings {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: plan::Options,
    #[command(flatten)]
    admission: Admission,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Set the owner and mode of a directory, as the built-in init container does
    Fix(fix::Arguments),
    /// Prepare the volumes of this node's pods from outside them, as the DaemonSet does
    Agent(agent::Arguments),
    /// Wait until the node agent has prepared a volume, as its init container does
    Wait(agent::wait::Arguments),
    /// Show which rule applies to each volume of a pod or workload, and why
    Explain(explain::Arguments),
    /// Say what is wrong with the install in the current cluster, and how to fix it
    Check(common::check::Arguments),
}

fn main() -> ExitCode {
    let Settings { command, options, admission, common } = settings::load();
    match command {
        Some(Command::Fix(arguments)) => fix::run(&arguments),
        Some(Command::Agent(arguments)) => agent::run(&arguments),
        Some(Command::Wait(arguments)) => agent::wait::run(&arguments),
        Some(Command::Explain(arguments)) => service::run_command(explain::run(&arguments)),
        Some(Command::Check(arguments)) => check::run(&arguments),
        None => service::run::<Settings>(NAME, &common, async |service| {
            let cluster = Cluster::connect(service, &common, Identity { reporter: NAME, lease: None }).await?;
            admission.serve(&cluster, run::spawn(&cluster, options, admission.configuration(&cluster)))
        }),
    }
}
