//! Binds existing NFS exports to annotated claims. It never contacts an NFS server.

mod model;
mod plan;
mod run;
mod state;

use std::process::ExitCode;

use clap::Parser;
use common::serve::{
    service::{self, Identity},
    settings::{self, Common, Election},
};

const IDENTITY: Identity =
    Identity { name: "nfs-provisioner", reporter: "nfs-pv-static-provisioner", lease: "0ae81323.kubesphere.io" };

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
    service::run(&IDENTITY, &common, Some(&election), |service| {
        run::spawn(service, limits);
        Ok(())
    })
}
