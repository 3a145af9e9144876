//! Puts labels back on local PVs that were deleted and created again, and labels disks by rule.

mod model;
mod plan;
mod run;
mod state;

use std::process::ExitCode;

use clap::Parser;
use common::{
    admission::Admission,
    serve::{
        service::{self, Identity},
        settings::{self, Common, Election},
    },
};

const NAME: &str = "pv-label-keeper";

/// Keeps the labels of local PersistentVolumes across their re-creation. --port or certificate files also turn
/// on its admission webhook.
#[derive(Parser)]
#[command(version, after_help = settings::HELP)]
struct Settings {
    #[command(flatten)]
    filter: model::filter::Filter,
    #[command(flatten)]
    election: Election,
    #[command(flatten)]
    admission: Admission,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let Settings { filter, election, admission, common } = settings::load();
    service::run(&Identity { name: NAME, reporter: NAME, lease: NAME }, &common, Some(&election), |service| {
        let controller = run::spawn(service, filter);
        if admission.is_requested() { admission.serve(service, controller) } else { Ok(()) }
    })
}
