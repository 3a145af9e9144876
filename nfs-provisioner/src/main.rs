//! Binds existing NFS exports to annotated claims. It never contacts an NFS server.

mod model;
mod plan;
mod run;
mod state;

use std::process::ExitCode;

use clap::Parser;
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

/// Binds existing NFS exports to annotated claims
#[derive(Parser)]
#[command(version, after_help = settings::HELP)]
struct Settings {
    #[command(flatten)]
    limits: plan::Limits,
    #[command(flatten)]
    election: Election,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let Settings { limits, election, common } = settings::load();
    service::run::<Settings>("nfs-provisioner", &common, async |service| {
        let identity = Identity { reporter: REPORTER, lease: Some((LEASE, &election)) };
        run::spawn(&Cluster::connect(service, &common, identity).await?, limits);
        Ok(())
    })
}
