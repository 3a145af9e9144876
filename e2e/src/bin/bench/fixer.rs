//! The fixer on 100,000 files in the temporary directory. The baselines are kubelet's algorithm and GNU `chown -R`.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, lchown},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Instant,
};

use e2e::{WEBHOOK, process::Sandbox, tools, until};
use rustix::fs::{AtFlags, Gid, Mode, chmodat, chownat};
use tempfile::TempDir;

use crate::measure::{amount, comparison, median, milliseconds, ratio};

/// The arguments for a pod with `runAsUser` and `fsGroup`, and for one whose image decides the user.
const KNOWN_USER: [&str; 4] = ["fix", "--place=1001:1001=.", "--fs-group=1001", "--exclusive"];
const IMAGES_USER: [&str; 4] = ["fix", "--place=root,any=.", "--fs-group=1001", "--exclusive"];
/// And for the first, once its PVC has the owner label.
const NAMED_OWNER: [&str; 5] = ["fix", "--uid=1001", "--place=1001:1001=.", "--fs-group=1001", "--exclusive"];
const CPU_GROUP: &str = "/sys/fs/cgroup/cpu/pvkit-bench";

/// Returns it with its directories of 100 files each.
fn tree(directories: usize) -> (TempDir, Vec<PathBuf>) {
    let top = tempfile::tempdir().unwrap();
    let leaves: Vec<_> = (0..directories).map(|number| top.path().join(format!("{}/{number}", number / 50))).collect();
    for leaf in &leaves {
        fs::create_dir_all(leaf).unwrap();
        (0..100).for_each(|file| fs::write(leaf.join(format!("file-{file}")), "").unwrap());
    }
    restore(top.path());
    (top, leaves)
}

/// Makes all of it root's, as after a restore.
fn restore(top: &Path) {
    run_on(top, Command::new("chown").args(["-R", "0:0"]));
    run_on(top, Command::new("chmod").args(["-R", "u=rwX,go=rX,g-s"]));
}

fn run_on(top: &Path, command: &mut Command) {
    tools::output(command.arg(top), "").unwrap();
}

fn time(work: impl FnOnce()) -> f64 {
    rustix::fs::sync();
    let start = Instant::now();
    work();
    milliseconds(start.elapsed())
}

/// What kubelet does for `fsGroup`: one thread, and `lstat`, `lchown` and `chmod` on every entry, by its path.
fn as_kubelet(path: &Path) {
    let metadata = path.symlink_metadata().unwrap();
    if metadata.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            as_kubelet(&entry.unwrap().path());
        }
    }
    lchown(path, None, Some(1001)).unwrap();
    let bits = if metadata.is_dir() { 0o2770 } else { 0o660 };
    fs::set_permissions(path, fs::Permissions::from_mode(metadata.mode() | bits)).unwrap();
}

/// The least that any program must do: list each directory and look at each entry, on all cores.
fn only_look(leaves: &[PathBuf]) {
    on_all_cores(leaves, &|leaf| {
        for entry in fs::read_dir(leaf).unwrap() {
            entry.unwrap().metadata().unwrap();
        }
    });
}

/// The least that gives every file `fsGroup`: three calls by its name in its directory, on all cores. Unlike the fixer,
/// it would follow a symlink that is swapped in, and looks for no ACL.
fn only_change(leaves: &[PathBuf]) {
    let change = |leaf: &PathBuf| {
        let directory = fs::File::open(leaf).unwrap();
        for entry in fs::read_dir(leaf).unwrap().map(Result::unwrap) {
            let (name, mode) = (entry.file_name(), Mode::from_raw_mode(entry.metadata().unwrap().mode() | 0o660));
            chownat(&directory, &name, None, Some(Gid::from_raw(1001)), AtFlags::SYMLINK_NOFOLLOW).unwrap();
            chmodat(&directory, &name, mode, AtFlags::empty()).unwrap();
        }
    };
    on_all_cores(leaves, &change);
}

fn on_all_cores(leaves: &[PathBuf], work: &(dyn Fn(&PathBuf) + Sync)) {
    thread::scope(|scope| {
        for share in leaves.chunks(leaves.len().div_ceil(thread::available_parallelism().unwrap().get())) {
            scope.spawn(move || share.iter().for_each(work));
        }
    });
}

/// The medians of a start on restored data, and of the next start.
fn two_starts<const N: usize>(top: &Path, ways: [&dyn Fn(); N]) -> [(f64, f64); N] {
    let mut times = [(); N].map(|()| (Vec::new(), Vec::new()));
    for _ in 0..7 {
        for (way, (first, next)) in ways.iter().zip(&mut times) {
            restore(top);
            first.push(time(way));
            next.push(time(way));
        }
    }
    times.map(|(first, next)| (median(first), median(next)))
}

pub fn run() {
    if !rustix::process::geteuid().is_root() {
        return println!("| Fixer on 100,000 files | | not measured: only root can give files away | | | |");
    }
    let (directory, leaves) = tree(1000);
    let (top, fixer) = (directory.path(), tools::binary(WEBHOOK));
    let fix = |arguments: &[&str]| run_on(top, Command::new(&fixer).args(arguments));
    let (known, images, named) = (|| fix(&KNOWN_USER), || fix(&IMAGES_USER), || fix(&NAMED_OWNER));
    let [kubelet, floor, known, images, named] =
        two_starts(top, [&|| as_kubelet(top), &|| only_change(&leaves), &known, &images, &named]);
    for (pod, (restored, next), goals) in [
        ("with `runAsUser` and `fsGroup`", known, (2.5, 6.0)),
        ("where the image decides the user", images, (1.5, 5.0)),
        ("with a named owner", named, (2.5, 6.0)),
    ] {
        ratio(&format!("Fixer on 100,000 restored files, {pod}"), "ms", kubelet.0, restored, 1.0 / goals.0);
        ratio("The next start", "ms", kubelet.1, next, 1.0 / goals.1);
    }
    comparison("Restored files, against a bare loop of `statx`, `chown` and `chmod`", floor.0, known.0);

    restore(top);
    fix(&KNOWN_USER);
    let (floor, ours) = (0..15).map(|_| (time(|| only_look(&leaves)), time(|| fix(&KNOWN_USER)))).unzip();
    comparison("The next start, against a bare loop of `statx`", median(floor), median(ours));

    if fs::create_dir_all(CPU_GROUP).and_then(|()| fs::write(format!("{CPU_GROUP}/cpu.cfs_quota_us"), "10000")).is_ok()
    {
        let join = format!("echo $$ >{CPU_GROUP}/cgroup.procs; exec \"$@\"");
        let [limited] = two_starts(
            top,
            [&|| run_on(top, Command::new("sh").args(["-c", &join, "sh"]).arg(&fixer).args(KNOWN_USER))],
        );
        fs::remove_dir(CPU_GROUP).unwrap();
        comparison("Restored files, with a CPU limit of 100m for the fixer alone", kubelet.0, limited.0);
        comparison("The next start, with that limit", kubelet.1, limited.1);
    }

    let chown = || time(|| run_on(top, Command::new("chown").args(["-R", "1:1"])));
    let by_hand = || time(|| fix(&["fix", "--recursive=always", "--uid=2", "--gid=2"]));
    let (baseline, ours) = (0..7).map(|_| (chown(), by_hand())).unzip();
    ratio("Fixer with `--uid` and `--gid`, against `chown -R`", "ms", median(baseline), median(ours), 1.0 / 1.2);
    amount("Fixer: peak memory on a million restored files", " MB", peak_memory(&fixer), 16.0);
}

fn peak_memory(fixer: &Path) -> f64 {
    let (sandbox, (top, _)) = (Sandbox::default(), tree(10_000));
    // The fixer waits for a reader of its termination message, and so can be looked at when it is done.
    run_on(&sandbox.folder.join("pipe"), &mut Command::new("mkfifo"));
    let words = KNOWN_USER.into_iter().chain(["--termination-log=pipe", top.path().to_str().unwrap()]);
    let process = sandbox.spawn(fixer, &words.map(String::from).collect::<Vec<_>>(), &[]);
    until("the walk to end", || process.log(), |log| log.contains("; checked "));
    process.peak_memory()
}
