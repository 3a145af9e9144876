//! The fixer on real directories. Modes show where it went, since anybody may change those. Only root can give
//! files away or mount, so the webhook's own tests on a cluster cover that.

mod choices;

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use clap::Parser;
use rustix::fs::{CWD, Mode, OFlags, RenameFlags, mkdirat, openat, renameat_with};
use tempfile::TempDir;

use crate::{Job, Outcome, Progress, Rights, Status};

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    job: Job,
}

fn job(flags: &str) -> Job {
    Line::parse_from(["fix"].into_iter().chain(flags.split_whitespace())).job
}

fn try_run(top: &Path, flags: &str) -> Outcome {
    crate::run(&job(flags), &fs::File::open(top).unwrap().into(), &Progress::default(), &|_, _, _| {})
}

/// Returns how many entries were checked and changed.
fn run(top: &Path, flags: &str) -> (u64, u64) {
    let outcome = try_run(top, flags);
    assert_eq!(outcome.status(), Status::Done, "{outcome:?}");
    (outcome.checked, outcome.changed)
}

#[test]
fn a_job_comes_back_from_its_arguments() {
    for flags in [
        "",
        "--uid=1 --gid=2 --directory-mode=2775 --file-mode=644 --recursive=always --exclude=-x --exclude=a",
        "--place=1:2,any=a=b --place=existing:root=. --place=working:root,1+2:3=w --place=existing:parent:any=. --place=existing:point:=p --place=+1=r --exclusive --skip-if-right --dry-run --fs-group=0 --supplemental-groups=7,8 --exclude=",
    ] {
        assert_eq!(job(&job(flags).arguments().join(" ")), job(flags));
    }
    assert_eq!(job(""), Job::default());
}

/// Directories end in a slash and get mode 700, files 600.
fn tree(entries: &str) -> TempDir {
    let top = tempfile::tempdir().unwrap();
    for entry in ["./"].into_iter().chain(entries.split_whitespace()) {
        let path = top.path().join(entry);
        if entry.ends_with('/') { fs::create_dir_all(&path) } else { fs::write(&path, "") }.unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(if entry.ends_with('/') { 0o700 } else { 0o600 }))
            .unwrap();
    }
    top
}

fn modes(top: &TempDir, entries: &str) -> String {
    let mode = |entry| format!("{:o}", fs::symlink_metadata(top.path().join(entry)).unwrap().mode() & 0o7777);
    entries.split_whitespace().map(mode).collect::<Vec<_>>().join(" ")
}

#[test]
fn it_goes_as_deep_as_it_is_told() {
    let entries = "./ f a/ a/b/ a/b/f a/.snapshot/ a/.snapshot/f c/";
    for (flags, expected) in [
        ("--directory-mode=2770 --file-mode=660", "2770 600 700 700 600 700 600 700"),
        ("--directory-mode=2770 --file-mode=660 --recursive=always", "2770 660 2770 2770 660 700 600 2770"),
        (
            "--directory-mode=2770 --file-mode=660 --recursive=always --exclude=b --exclude=f",
            "2770 600 2770 700 600 2770 600 2770",
        ),
        (
            "--directory-mode=750 --file-mode=0o640 --recursive=on-root-mismatch --exclude=",
            "750 640 750 750 640 750 640 750",
        ),
        ("--directory-mode=700 --file-mode=640 --recursive=on-root-mismatch", "700 600 700 700 600 700 600 700"),
    ] {
        let top = tree(entries);
        run(top.path(), flags);
        assert_eq!(modes(&top, entries), expected, "{flags}");
    }
}

#[test]
fn a_walk_that_gave_up_leaves_the_next_start_a_reason_to_walk() {
    for (policy, expected) in [("", "770"), ("--skip-if-right", "700")] {
        let (top, progress) = (tree("f"), Progress::default());
        let uid = top.path().metadata().unwrap().uid();
        let job = job(&format!("--place={uid}=. --exclusive --directory-mode=770 {policy}"));
        while !progress.is_hopeless() {
            progress.count_refusal();
        }
        crate::run(&job, &fs::File::open(top.path()).unwrap().into(), &progress, &|_, _, _| {});
        assert_eq!(modes(&top, "./"), expected, "{policy}");
    }
}

#[test]
fn a_tree_that_is_right_gets_no_write() {
    let top = tree("a/ a/f");
    let owner = top.path().metadata().unwrap();
    let flags =
        format!("--uid={} --gid={} --directory-mode=2770 --file-mode=660 --recursive=always", owner.uid(), owner.gid());
    assert_eq!(run(top.path(), &flags), (3, 3));
    assert_eq!(run(top.path(), &flags), (3, 0));
}

#[test]
fn every_entry_of_a_deep_and_wide_tree_is_fixed_once() {
    for workers in [1, 16] {
        let top = tree("");
        let mut directory = openat(CWD, top.path(), OFlags::DIRECTORY, Mode::empty()).unwrap();
        let mut count = 1;
        // Deeper than a path can be long, and with directories that take several batches to read.
        for depth in 0..600 {
            for index in 0..if depth % 100 == 0 { 400 } else { 1 } {
                openat(&directory, format!("file-{index}"), OFlags::CREATE, Mode::RUSR).unwrap();
                count += 1;
            }
            mkdirat(&directory, "long-name", Mode::RWXU).unwrap();
            directory = openat(&directory, "long-name", OFlags::DIRECTORY, Mode::empty()).unwrap();
            count += 1;
        }
        let flags = format!("--directory-mode=2770 --file-mode=660 --recursive=always --workers={workers}");
        assert_eq!(run(top.path(), &flags), (count, count));
    }
}

#[test]
fn no_symlink_is_followed_even_one_swapped_in_meanwhile() {
    let (top, outside) = (tree("directory/ directory/f file"), tree("f"));
    symlink(outside.path(), top.path().join("directory-link")).unwrap();
    symlink(outside.path().join("f"), top.path().join("file-link")).unwrap();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                for name in ["directory", "file"] {
                    renameat_with(
                        CWD,
                        top.path().join(name),
                        CWD,
                        top.path().join(format!("{name}-link")),
                        RenameFlags::EXCHANGE,
                    )
                    .unwrap();
                }
            }
        });
        for round in 0..1000 {
            let flags = "--recursive=always --workers=1 --place=root=directory/new";
            try_run(top.path(), &format!("{flags} --directory-mode=75{0} --file-mode=64{0}", round % 2));
        }
        done.store(true, Ordering::Relaxed);
    });
    assert_eq!((modes(&outside, ". f"), fs::read_dir(&outside).unwrap().count()), ("700 600".into(), 1));
}

#[test]
fn the_log_names_the_first_thousand_changes_also_in_a_dry_run() {
    let top = tree(&(0..1200).map(|number| format!("f{number}")).collect::<Vec<_>>().join(" "));
    for flags in ["--file-mode=640 --recursive=always --dry-run", "--file-mode=640 --recursive=always"] {
        let lines = Mutex::new(BTreeSet::new());
        let log = |path: &str, before: &Rights, after: &Rights| {
            assert!(path.starts_with('f') && (before.mode, after.mode) == (0o600, 0o640), "{path} {before} {after}");
            lines.lock().unwrap().insert(path.to_owned());
        };
        let outcome = crate::run(&job(flags), &fs::File::open(&top).unwrap().into(), &Progress::default(), &log);
        assert_eq!((outcome.changed, lines.into_inner().unwrap().len()), (1200, 1000), "{flags}");
    }
}

#[test]
fn a_place_is_empty_but_for_a_nas_own_names_and_blank_deeper_mounts() {
    for (entries, is_empty) in [
        ("", true),
        ("lost+found/ #recycle/ #recycle/file #snapshot/ @eaDir/ @Recycle/", true),
        ("a/ a/b/ config", true),
        ("a/ a/b/ a/b/file", false),
        ("a/ a/c/", false),
        ("file", false),
    ] {
        let (top, job) = (tree(entries), job("--exclude= --place=1=. --place=1=a/b --place=existing:point:=config"));
        assert_eq!(crate::empty::is_empty(&job, &fs::File::open(&top).unwrap().into(), &[]), is_empty, "{entries}");
    }
}

#[test]
fn with_no_fs_group_and_no_named_owner_nothing_is_walked() {
    let top = tree(&(0..700).map(|number| format!("f{number}")).collect::<Vec<_>>().join(" "));
    let own = format!("--exclusive --place={}=.", top.path().metadata().unwrap().uid());
    assert_eq!(run(top.path(), &own), (501, 0));
}
