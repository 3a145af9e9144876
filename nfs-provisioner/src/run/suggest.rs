//! `nfs-provisioner suggest-policies`. It lists PVs and namespaces, and writes nothing to the cluster.

use std::{io::Write as _, path::PathBuf, time::Duration};

use anyhow::Context;
use clap::Args;
use common::cluster::{
    api::{self, Api},
    kind::{NAMESPACE, VOLUME},
    sources::load,
};

use super::sources;
use crate::{plan::suggest::Suggestion, state::State};

/// For a whole list, however many pages it has.
const TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Args)]
pub struct Arguments {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, then the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub async fn print_policies(arguments: &Arguments) -> anyhow::Result<()> {
    let api = Api::new(api::connect(arguments.kubeconfig.as_deref()).await?, "nfs-provisioner", TIMEOUT, 1);
    let mut state = State::default();
    load(&api, &sources(), &[VOLUME, NAMESPACE], &mut state).await.context("cannot list PVs and namespaces")?;
    Ok(write!(std::io::stdout(), "{}", Suggestion::new(&state))?)
}
