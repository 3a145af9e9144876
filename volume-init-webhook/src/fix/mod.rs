//! `fix`: the program in the built-in init container. It runs one job of the crate `fixer`, and says how it went.

pub mod message;

use std::{
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, atomic::AtomicBool},
    thread,
    time::Duration,
};

use clap::Args;
use common::values::text;
use fixer::{
    Job, Progress, Rights, Status,
    outcome::{Failure, Step},
};
use rustix::fs::{self, Gid, Mode, OFlags};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::model::initializer::OnError;

/// Kubernetes keeps this much of a termination message.
const LONGEST_MESSAGE: usize = 4096;
const PROGRESS_PERIOD: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    job: Job,
    /// The PVC, as NAMESPACE/NAME, for the advice in a message.
    #[arg(long, hide = true)]
    claim: Option<String>,
    #[command(flatten)]
    ending: Ending,
    /// The top directory
    path: PathBuf,
}

/// How an init container ends.
#[derive(Args)]
pub struct Ending {
    /// Whether a failure gives a non-zero exit status
    #[arg(long, value_name = "ACTION", default_value = "fail", ignore_case = true)]
    pub on_error: OnError,
    /// A file that also gets the last message
    #[arg(long, value_name = "FILE")]
    pub termination_log: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    // A new subPath gets exactly the top directory's permissions, as it would from kubelet.
    rustix::process::umask(Mode::empty());
    as_init_container(&arguments.ending, || fix(arguments))
}

fn fix(Arguments { job, claim, path, .. }: &Arguments) -> Result<String, String> {
    if job.is_empty() {
        return Err("nothing to do: give --uid, --gid or a mode".into());
    }
    // With a trailing slash, the kernel follows a symlink in spite of `O_NOFOLLOW`. This removes the slash.
    let path: PathBuf = path.components().collect();
    // `O_PATH` needs no read permission. On NFS with root squash, root may lack that on a directory that is already
    // right, and that must not be a failure.
    let top = fs::open(&path, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    let top = top.map_err(|errno| {
        message::describe_failure(job, &path.to_string_lossy(), &Failure { step: Step::Read, errno, wanted: None })
    })?;

    let progress = Arc::<Progress>::default();
    log_periodically(progress.clone());
    let mut job = job.clone();
    job.supplemental_groups.extend(own_groups());
    let job = &job;
    let log = |path: &str, before: &Rights, after: &Rights| {
        eprintln!("{}", message::describe_change(job, path, before, after));
    };
    let outcome = fixer::run(job, &top, &progress, &log);
    let message = message::describe(job, claim.as_deref(), &outcome);
    if outcome.status() == Status::Failed { Err(message) } else { Ok(message) }
}

/// This process's supplemental groups. kubelet gives every container of the pod the group in a PV's
/// `pv.beta.kubernetes.io/gid`, which the webhook cannot know at admission. Group 0 is left out: this container has it
/// because it runs as root, and the application may not.
fn own_groups() -> impl Iterator<Item = u32> {
    rustix::process::getgroups().unwrap_or_default().into_iter().map(Gid::as_raw).filter(|gid| *gid != 0)
}

fn log_periodically(progress: Arc<Progress>) {
    // Under a limit on processes there may be no thread to spare. The work then goes on in silence.
    let _ = thread::Builder::new().spawn(move || {
        loop {
            thread::sleep(PROGRESS_PERIOD);
            eprintln!("still working: checked {} entries, changed {}", progress.checked(), progress.changed());
        }
    });
}

/// Runs `work`, and hands its message and its success to kubelet.
pub fn as_init_container(ending: &Ending, work: impl FnOnce() -> Result<String, String>) -> ExitCode {
    // The kernel drops a signal to PID 1 unless that has a handler, so deleting the pod would wait out its grace
    // period. These handlers exit at once, which is safe at any step of the work.
    for signal in [SIGTERM, SIGINT] {
        let _ = signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, Arc::new(AtomicBool::new(true)));
    }
    let result = work();
    let (Ok(message) | Err(message)) = &result;
    eprintln!("{message}");
    if let Some(file) = &ending.termination_log
        && let Err(error) = std::fs::write(file, text::shorten(message, LONGEST_MESSAGE))
    {
        eprintln!("cannot write {}: {error}", file.display());
    }
    if result.is_ok() || ending.on_error == OnError::Continue { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
