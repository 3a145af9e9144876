//! Binds existing NFS exports to annotated PVCs. It never contacts an NFS server.

mod model;
mod moves;
mod plan;
mod run;
mod state;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use common::{
    cluster::connection::{Cluster, Identity},
    serve::{
        service,
        settings::{self, Common, Election},
    },
};

/// The Go provisioner's names. Sharing its Lease keeps the two from writing at once during a migration.
const REPORTER: &str = "nfs-pv-static-provisioner";
const LEASE: &str = "0ae81323.kubesphere.io";

/// Binds existing NFS exports to annotated PVCs
#[derive(Parser)]
#[command(version, after_help = settings::HELP, args_conflicts_with_subcommands = true)]
struct Settings {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    limits: plan::Limits,
    #[command(flatten)]
    election: Election,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Say what is wrong with the install in the current cluster, and how to fix it
    Check(common::check::Arguments),
    /// Print policies that grant what is bound or Released today
    SuggestPolicies(run::suggest::Arguments),
}

fn main() -> ExitCode {
    let Settings { command, limits, election, common } = settings::load();
    match command {
        Some(Command::Check(arguments)) => run::check::run(&arguments, LEASE),
        Some(Command::SuggestPolicies(arguments)) => service::run_command(run::suggest::print_policies(&arguments)),
        None => service::run::<Settings>("nfs-provisioner", &common, async |service| {
            let identity = Identity { reporter: REPORTER, lease: Some((LEASE, &election)) };
            run::spawn(&Cluster::connect(service, &common, identity).await?, limits);
            Ok(())
        }),
    }
}
