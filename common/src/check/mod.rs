//! `SERVICE check`: finds a service's install with the caller's kubeconfig, and says what is wrong with it.
//!
//! It only reads, and makes dry runs. The checks that all services share are here. Each service adds its own: it lists
//! each kind once into the caches that its controller uses, and lets its `plan` module judge them.

mod install;
mod report;
mod rights;
mod running;
mod versions;
mod webhook;

use std::{io::Write, path::PathBuf, process::ExitCode, time::Duration};

use clap::Args;

pub use self::{
    install::{Install, items, setting_of, text},
    report::{Findings, Problem, Report},
};
use crate::{
    cluster::{
        api::{self, Api},
        condition::Status,
        kind::Kind,
        query::Query,
    },
    serve::{
        service,
        settings::{self, Election, Format},
    },
};

#[derive(Args)]
pub struct Arguments {
    /// The kubeconfig to use [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace of the install [default: whichever has it]
    #[arg(short, long, value_name = "NAME", value_parser = settings::namespace)]
    namespace: Option<String>,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// How long one API call or list may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = settings::period)]
    api_timeout: Duration,
}

/// What the shared checks must know about a service.
pub struct Service {
    pub name: &'static str,
    /// The text of its `rbac.yaml`.
    pub rbac: &'static str,
    /// The name of its Lease, if it elects a leader.
    pub lease: Option<&'static str>,
    /// Its custom resources that have a `Ready` condition.
    pub kinds_with_ready: &'static [Kind],
    pub other_kinds: &'static [Kind],
    /// Its flags that name an image, without the dashes in front.
    pub image_flags: &'static [&'static str],
}

/// Runs the shared checks and then `own`, prints the report, and succeeds only if every check has passed.
pub fn run(arguments: &Arguments, service: &Service, own: impl AsyncFnOnce(&Install, &mut Report)) -> ExitCode {
    service::run_command(async {
        let report = examine(arguments, service, own).await?;
        let text = match arguments.output {
            Format::Text => report.to_string(),
            Format::Json => format!("{:#}", serde_json::json!(report)),
        };
        // `println!` would panic once a reader such as `head` has closed the pipe.
        let _ = writeln!(std::io::stdout(), "{text}");
        Ok(ExitCode::from(report.exit_status()))
    })
}

async fn examine(
    arguments: &Arguments,
    service: &Service,
    own: impl AsyncFnOnce(&Install, &mut Report),
) -> anyhow::Result<Report> {
    let client = api::connect(arguments.kubeconfig.as_deref()).await?;
    let api = Api::new(client, service.name, arguments.api_timeout, 16);
    let mut report = Report::new(service.name);
    let install = match Install::find(&api, service.name, arguments.namespace.as_deref()).await? {
        Ok(install) => install,
        Err(problem) => {
            report.add("it is running", Ok(vec![problem]));
            return Ok(report);
        }
    };
    report.add("it is running", running::replicas(&install).await);
    report.add("it has its rights", async { install.rights(install.deployment()?, service.rbac).await }.await);
    let has_no_election = install.settings().is_ok_and(|election: Election| !election.leader_elect);
    if let Some(lease) = service.lease.filter(|_| !has_no_election) {
        report.add("a replica leads", running::leader(&install, lease).await);
    }
    report.add("CRDs and images are of one version", versions::check(&install, service).await);
    for kind in service.kinds_with_ready {
        report.add(&format!("every {} is Ready", kind.name), ready(&api, *kind).await);
    }
    own(&install, &mut report).await;
    Ok(report)
}

async fn ready(api: &Api, kind: Kind) -> Findings {
    let mut problems = Vec::new();
    Query::all(kind)
        .for_each(api, |object| {
            let (name, Status { conditions }) = (object.name(), object.status().unwrap_or_default());
            match conditions.first().filter(|ready| ready.observed_generation == object.generation()) {
                Some(ready) if ready.status == "True" => {}
                Some(ready) => problems.push(Problem::new(
                    format!("{name}: {}", ready.message),
                    format!("Follow the message. `kubectl edit {} NAME` changes the object.", kind.plural),
                )),
                None => problems.push(Problem::new(
                    format!("{name}: the service has not seen its latest change"),
                    "Check again in a moment. If it lasts, read the service's log.",
                )),
            }
        })
        .await?;
    Ok(problems)
}
