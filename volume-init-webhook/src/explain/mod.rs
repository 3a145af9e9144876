//! `explain`: what the webhook would do to the pods and workloads in files, or in the cluster.

mod input;
mod reading;
mod report;
mod settings;
mod sources;

use std::{
    collections::HashSet,
    fmt::Write as _,
    io::{ErrorKind, IsTerminal, Write as _},
    path::PathBuf,
};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use common::values::text;

use self::{report::Report, settings::Overrides, sources::Sources};
use crate::load::{document::Document, workload::Workload};

const LONGEST_OUTPUT: usize = 64 << 20;

#[derive(Args)]
pub struct Arguments {
    /// YAML or JSON files with pods or workloads, and any PVCs, classes, namespaces and Initializers; - or none
    /// reads standard input
    files: Vec<PathBuf>,
    /// The same as a FILES argument
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    more_files: Vec<PathBuf>,
    /// The namespace of objects that name none; if the input has no workload, explain the cluster's in this namespace
    /// [default: the kubeconfig context's, else default]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Explain all of the cluster's workloads; standard input is then read only for -
    #[arg(short = 'A', long, conflicts_with = "offline")]
    all_namespaces: bool,
    /// Treat this Initializer as enabled; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    enable: Vec<String>,
    /// Print the resulting pods; the explanation then goes to standard error
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Use the files alone, even if there is a cluster
    #[arg(long)]
    offline: bool,
    /// The cluster to ask for what the files lack [default: $KUBECONFIG, ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let documents = read_input(arguments)?;
    let mut sources = Sources::open(arguments, &documents).await?;
    let from_files =
        documents.into_iter().filter_map(|document| Workload::new(&document, &sources.namespace).transpose());
    let mut workloads = from_files.collect::<anyhow::Result<Vec<_>>>()?;

    let scope = arguments.namespace.as_deref().filter(|_| !arguments.all_namespaces);
    let reads_cluster = arguments.all_namespaces || (scope.is_some() && workloads.is_empty() && !arguments.offline);
    if reads_cluster {
        ensure!(scope.is_none_or(text::is_dns_label), "--namespace is not the name of a namespace");
        // A workload in a file takes the place of the cluster's.
        let titles: HashSet<_> = workloads.iter().map(|workload| workload.title.clone()).collect();
        workloads.extend(sources.stored_workloads(scope).await?.into_iter().filter(|one| !titles.contains(&one.title)));
    } else {
        ensure!(!workloads.is_empty(), "found no pod and no workload with a pod template");
    }

    let (mut report, mut pods) = (Report::new(sources.remarks()), String::new());
    for mut workload in workloads {
        let pod = workload.pod().with_context(|| workload.title.clone())?;
        let claims = std::mem::take(&mut workload.claims);
        sources.expect(&workload.namespace, claims).await.with_context(|| workload.title.clone())?;
        let decision = sources.decide(&pod, &workload.namespace).await;
        report.add(&workload, &decision)?;
        let admitted = workload.admitted(&pod, &decision)?;
        match arguments.output {
            Some(Format::Yaml) => write!(pods, "---\n{}", serde_saphyr::to_string(&admitted)?)?,
            Some(Format::Json) => writeln!(pods, "{admitted:#}")?,
            None => {}
        }
        let size = report.text.len() + pods.len();
        ensure!(size <= LONGEST_OUTPUT, "the answer is over the limit of 64 MiB: give fewer objects");
    }
    if reads_cluster {
        report.add_count()?;
    }
    if arguments.output.is_none() {
        return print(&report.text);
    }
    eprint!("{}", report.text);
    print(&pods)
}

fn read_input(arguments: &Arguments) -> anyhow::Result<Vec<Document>> {
    let files = [&*arguments.files, &arguments.more_files].concat();
    // `-n` also goes with a workload that is piped in, so only a terminal shows that none will come.
    let needs_none = arguments.all_namespaces || (arguments.namespace.is_some() && std::io::stdin().is_terminal());
    if files.is_empty() && needs_none { Ok(Vec::new()) } else { input::read(&files) }
}

fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write to standard output"),
        _ => Ok(()),
    }
}
