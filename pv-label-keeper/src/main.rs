//! Puts labels back on local PVs that were deleted and created again, and labels disks by rule.

mod model;
mod plan;
mod run;
mod state;

use std::process::ExitCode;

use clap::Parser;
use common::{
    admission::Admission,
    cluster::connection::{Cluster, Identity},
    serve::{
        service,
        settings::{self, Common, Election},
    },
};

use crate::model::names::NAME;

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
    service::run::<Settings>(NAME, &common, async |service| {
        let identity = Identity { reporter: NAME, lease: Some((NAME, &election)) };
        let cluster = Cluster::connect(service, &common, identity).await?;
        let controller = run::spawn(&cluster, filter);
        if admission.is_requested() { admission.serve(&cluster, controller) } else { Ok(()) }
    })
}
