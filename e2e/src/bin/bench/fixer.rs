//! The fixer on 100,000 files in the temporary folder. The baseline is GNU `chown -R`.

use std::{fs, path::PathBuf, process::Command, thread, time::Instant};

use e2e::{WEBHOOK, tools};

use crate::measure::{comparison, median, milliseconds, ratio};

/// The least that any program must do: list each folder and look at each entry, on all cores. It starts no process.
fn only_look(folders: &[PathBuf]) -> f64 {
    let start = Instant::now();
    thread::scope(|scope| {
        for share in folders.chunks(folders.len().div_ceil(thread::available_parallelism().unwrap().get())) {
            scope.spawn(move || {
                for entry in share.iter().flat_map(|folder| fs::read_dir(folder).unwrap()) {
                    entry.unwrap().metadata().unwrap();
                }
            });
        }
    });
    milliseconds(start.elapsed())
}

pub fn run() {
    if !rustix::process::geteuid().is_root() {
        return println!("| Fixer on 100,000 files | | not measured: only root can give files away | | | |");
    }
    let top = tempfile::tempdir().unwrap();
    let folders: Vec<_> = (0..1000).map(|number| top.path().join(format!("{}/{number}", number / 50))).collect();
    for folder in &folders {
        fs::create_dir_all(folder).unwrap();
        for file in 0..100 {
            fs::write(folder.join(format!("file-{file}")), "").unwrap();
        }
    }
    let time = |command: &mut Command| {
        rustix::fs::sync();
        let start = Instant::now();
        tools::output(command.arg(top.path()), "").unwrap();
        milliseconds(start.elapsed())
    };
    let chown = |id: u32| time(Command::new("chown").args(["-R", &format!("{id}:{id}")]));
    let fixer = tools::binary(WEBHOOK);
    let fix = |id: u32| {
        time(Command::new(&fixer).args(["fix", "--recursive=always", &format!("--uid={id}"), &format!("--gid={id}")]))
    };
    let (baseline, ours) = (0..15).map(|_| (chown(1), fix(2))).unzip();
    ratio("Fixer on 100,000 files", "ms", median(baseline), median(ours), 1.0 / 1.2);
    let (baseline, ours) = (0..15).map(|_| (chown(2), fix(2))).unzip();
    ratio("Fixer on 100,000 files that are right", "ms", median(baseline), median(ours), 1.0 / 3.0);
    let (floor, ours) = (0..15).map(|_| (only_look(&folders), fix(2))).unzip();
    comparison("The same, against a bare loop of `statx`", median(floor), median(ours));

    let serve = || time(Command::new(&fixer).args(["fix", "--recursive=always", "--place=2=.", "--fs-group=2"]));
    let (baseline, ours) = (0..15).map(|_| (chown(2), serve())).unzip();
    ratio("Fixer for a pod's user who owns all 100,000 files", "ms", median(baseline), median(ours), 1.0 / 3.0);
    let by_hand = || time(Command::new("chmod").args(["-R", "g+rwX"])) + time(Command::new("chgrp").args(["-R", "2"]));
    let fresh = || (chown(0), time(Command::new("chmod").args(["-R", "g-w"])));
    let (baseline, ours) = (0..7).map(|_| ((fresh(), by_hand()).1, (fresh(), serve()).1)).unzip();
    comparison("Fixer for `fsGroup` on fresh files, against `chmod -R` and `chgrp -R`", median(baseline), median(ours));
    let (baseline, ours) = (0..7).map(|_| (by_hand(), serve())).unzip();
    comparison("The same, on files that are right through their group", median(baseline), median(ours));
}
