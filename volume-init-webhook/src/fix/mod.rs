//! `fix`: gives the places of a volume, and on request all below them, an owner and a mode.
//!
//! It runs as root among a tenant's files, so every step goes by directory descriptor and follows no symlink.
//! `serve.rs` decides what an entry should become, `volume.rs` finds the places, and `walk.rs` goes below them.
//! Where the node agent does that work, the pod only runs `wait.rs`.

mod arguments;
mod batch;
pub mod beacon;
mod change;
pub mod entry;
mod goal;
mod report;
pub mod serve;
#[cfg(test)]
mod tests;
mod volume;
pub mod wait;
mod walk;

use std::{
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, atomic::AtomicBool},
};

use common::values::text;
use rustix::fs::{self, Mode, OFlags};
use signal_hook::consts::{SIGINT, SIGTERM};

pub use self::{arguments::Arguments, report::Report, volume::fix as fix_open_volume};
use self::{arguments::Ending, report::Step};
use crate::model::ownership::OnError;

/// Kubernetes keeps this much of a termination message.
const LONGEST_MESSAGE: usize = 4096;

pub fn run(arguments: &Arguments) -> ExitCode {
    // A new sub-path gets exactly the top folder's permissions, as it would from kubelet.
    rustix::process::umask(Mode::empty());
    as_init_container(&arguments.ending, || fix(arguments))
}

fn fix(arguments: &Arguments) -> Result<String, String> {
    // A final slash would make the kernel follow a symlink after all.
    let path: PathBuf = arguments.path.components().collect();
    // Not for reading: a squashed root may not read a folder that is already right.
    let top = fs::open(&path, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    volume::fix(arguments, &top.map_err(|errno| report::explain(Step::Open, &path, errno))?, &Report::default())
}

fn as_init_container(ending: &Ending, work: impl FnOnce() -> Result<String, String>) -> ExitCode {
    // A container's first process gets no signal for which it has no handler. Any step is safe to cut short.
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
