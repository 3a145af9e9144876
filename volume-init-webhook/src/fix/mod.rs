//! `fix`: gives a folder, and on request all below it, an owner and a mode.
//!
//! It runs as root among a tenant's files, so every step goes by directory descriptor and follows no symlink.

mod batch;
mod entry;
mod report;
#[cfg(test)]
mod tests;
mod walk;

use std::{
    ffi::CString,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    process::ExitCode,
};

use clap::Args;
use common::values::text;
use rustix::{
    fs::{self, Mode, OFlags},
    io::Errno,
};

use self::{
    entry::{Entry, Goal},
    report::Report,
};
use crate::model::ownership::{OnError, Recursive, parse_name};

/// Kubernetes keeps this much of a termination message.
const LONGEST_MESSAGE: usize = 4096;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    goal: Goal,
    /// When to go below the top folder and the sub-paths
    #[arg(long, value_name = "WHEN", default_value = "never", ignore_case = true)]
    recursive: Recursive,
    /// Do nothing if the top folder has been given to another user or group
    #[arg(long)]
    only_if_root_owned: bool,
    /// A name to leave alone at any depth; repeat it for more, or give an empty one for none
    #[arg(long, value_name = "NAME", default_values = ["lost+found", ".snapshot", ".zfs"], value_parser = parse_name)]
    exclude: Vec<CString>,
    /// A folder below PATH to fix as well, with the folders that lead to it
    #[arg(long, value_name = "FOLDER", value_parser = parse_sub_path)]
    sub_path: Vec<String>,
    /// The same, but made if it is missing
    #[arg(long, value_name = "FOLDER", value_parser = parse_sub_path)]
    make_sub_path: Vec<String>,
    /// How many entries are worked on at once; on a network filesystem each waits for the server
    #[arg(long, value_name = "COUNT", default_value_t = 16, value_parser = clap::value_parser!(u8).range(1..=64))]
    workers: u8,
    /// Whether a failure gives a non-zero exit status
    #[arg(long, value_name = "ACTION", default_value = "fail", ignore_case = true)]
    on_error: OnError,
    /// A file that also gets the last message
    #[arg(long, value_name = "FILE")]
    termination_log: Option<PathBuf>,
    /// The top folder
    path: PathBuf,
}

fn parse_sub_path(path: &str) -> Result<String, &'static str> {
    let stays_inside = !path.starts_with('/') && !path.split('/').any(|part| part == "..");
    stays_inside.then(|| path.to_owned()).ok_or("expected a relative path without \"..\"")
}

pub fn run(arguments: &Arguments) -> ExitCode {
    // A new sub-path gets exactly the top folder's permissions, as it would from kubelet.
    rustix::process::umask(Mode::empty());
    let result = fix(arguments);
    let (Ok(message) | Err(message)) = &result;
    eprintln!("{message}");
    if let Some(file) = &arguments.termination_log
        && let Err(error) = std::fs::write(file, text::shorten(message, LONGEST_MESSAGE))
    {
        eprintln!("cannot write {}: {error}", file.display());
    }
    if result.is_ok() || arguments.on_error == OnError::Continue { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn fix(arguments: &Arguments) -> Result<String, String> {
    let Arguments { goal, path, .. } = arguments;
    if *goal == Goal::default() {
        return Err("nothing to do: give --uid, --gid or a mode".into());
    }
    // A final slash would make the kernel follow a symlink after all.
    let path: PathBuf = path.components().collect();
    // Not for reading: a squashed root may not read a folder that is already right.
    let opened = fs::open(&path, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    let (folder, top) = opened
        .and_then(|folder| Entry::of(&folder).map(|top| (folder, top)))
        .map_err(|errno| report::explain("open", &path, errno))?;
    if arguments.only_if_root_owned && goal.is_taken(&top) {
        return Ok(format!("left {} alone: it already belongs to {}:{}", path.display(), top.uid, top.gid));
    }

    let report = Report::default();
    let walk = walk::Walk { goal, exclude: &arguments.exclude, device: top.device, report: &report };
    let sub_paths = arguments.make_sub_path.iter().map(|path| (path, Some(top.mode & 0o777)));
    for (sub_path, mode) in sub_paths.chain(arguments.sub_path.iter().map(|path| (path, None))) {
        fix_sub_path(&walk, &folder, sub_path, mode);
    }
    let is_marker = arguments.recursive == Recursive::OnRootMismatch;
    if arguments.recursive == Recursive::Always || (is_marker && !goal.is_met(&top)) {
        match fs::openat(&folder, c".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(folder) => walk.run(folder, top, arguments.workers.into()),
            Err(errno) => report.note(&folder, c".", Err(("read", errno))),
        }
    }
    // The top folder comes last. Where it marks the work as done, it waits for a run without failures.
    if !(is_marker && report.has_failures()) {
        report.note(&folder, c".", goal.apply(folder.as_fd(), c".", &top));
    }
    report.count(1);
    report.finish(&path)
}

/// Stops without complaint at anything that is no folder of this volume.
fn fix_sub_path(walk: &walk::Walk, top: &OwnedFd, path: &str, make: Option<u32>) {
    let mut below = None;
    for name in path.split('/').filter(|part| !matches!(*part, "" | ".")).filter_map(|part| CString::new(part).ok()) {
        let parent = below.as_ref().unwrap_or(top);
        if walk.exclude.contains(&name) {
            return;
        }
        walk.report.count(1);
        match make.map(|mode| fs::mkdirat(parent, &name, Mode::from_raw_mode(mode))) {
            None | Some(Ok(()) | Err(Errno::EXIST)) => {}
            Some(Err(errno)) => return walk.report.note(parent, &name, Err(("make", errno))),
        }
        let Some((folder, _)) = walk.enter(parent, &name) else { return };
        below = Some(folder);
    }
}
