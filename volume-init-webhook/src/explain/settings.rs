//! The settings that `explain` decides by: its own flags, then the installed webhook's, then the defaults.

use std::time::Duration;

use clap::{Args, Parser};
use common::{
    admission::CONFIGURATION,
    check::Install,
    cluster::{
        api::{self, Api, Error},
        kind::SECRET,
    },
    serve::settings,
};

use crate::{
    load::caches,
    model::{limit_range::LIMIT_RANGE, names::NAME},
    plan::{AgentUse, Level, Options},
    state::State,
};

#[derive(Args)]
pub struct Overrides {
    /// The image to show for the built-in container [default: the installed webhook's]
    #[arg(long, value_name = "IMAGE")]
    fixer_image: Option<String>,
    /// As for the webhook [default: the installed webhook's, else privileged]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    default_pod_security: Option<Level>,
    /// As for the webhook [default: the installed webhook's, else off]
    #[arg(long, value_name = "WHEN", ignore_case = true)]
    node_agent: Option<AgentUse>,
    /// As for the webhook [default: the installed webhook's]
    #[arg(long, value_name = "DURATION", value_parser = settings::period)]
    node_agent_timeout: Option<Duration>,
}

impl Overrides {
    pub fn apply(&self, options: &mut Options) {
        options.fixer_image = self.fixer_image.clone().or(options.fixer_image.take());
        options.default_pod_security = self.default_pod_security.unwrap_or(options.default_pod_security);
        options.node_agent = self.node_agent.unwrap_or(options.node_agent);
        options.node_agent_timeout = self.node_agent_timeout.unwrap_or(options.node_agent_timeout);
    }
}

pub fn defaults() -> Options {
    Options { fixer_image: Some(NAME.into()), ..Options::parse_from([NAME]) }
}

/// Also puts into `state` which pods the webhook is called for, and which namespaces have its pull secret.
pub async fn installed(api: &Api, state: &mut State) -> api::Result<Options> {
    let install = Install::find(api, NAME, None).await?.map_err(|problem| Error::Refused(problem.message))?;
    let mut options: Options = install.settings()?;
    if let Err(error) = caches::load(&install, &[CONFIGURATION, LIMIT_RANGE], state).await {
        eprintln!(
            "warning: assuming that the webhook is called for every pod, and that there is no LimitRange: {error}"
        );
    }
    if let Err(error) = caches::load(&install, &[SECRET], state).await {
        eprintln!("warning: assuming that every namespace has the pull secret: {error}");
        options.fixer_pull_secret.clear();
    }
    Ok(options)
}
