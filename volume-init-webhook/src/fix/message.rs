//! Puts the fixer's outcome into words, for the termination message.
//!
//! A message about something left undone starts with "cannot", and names its remedy. One that starts with "cannot
//! tell" may be no problem at all. A message of success says what each place was and is.

use common::{
    cluster::kind,
    values::text::{self, quote},
};
use fixer::{
    Job, Outcome, Recursive, Rights,
    outcome::{Failure, PlaceChange, Remedy, Step, Unusable, Why},
};
use rustix::io::Errno;

use crate::model::names::{DOUBT, OWNER_LABELS};

/// With the longest problem, this stays within the 4096 bytes of a termination message.
const LONGEST_RECORD: usize = 2000;
const RECURSIVE: &str = "recursive: Always in the rule, which is safe only if no other workload has the volume";

/// `claim` is the key of the PVC, if its name is known.
pub fn describe(job: &Job, claim: Option<&str>, outcome: &Outcome) -> String {
    let Outcome { checked, changed, failed, .. } = outcome;
    let verb = if outcome.is_dry_run { "would change" } else { "changed" };
    let mut message = format!("{}checked {checked} entries, {verb} {changed}", describe_places(outcome));
    if let Some((path, why)) = &outcome.undone {
        let failures = if *failed > 0 { format!(", failed on {failed}") } else { String::new() };
        let end = if outcome.gave_up { ", and stopped" } else { "" };
        let path = if path.is_empty() { "." } else { path };
        message = format!("{} ({message}{failures}{end})", describe_undone(job, claim, path, why));
    }
    if outcome.is_dry_run { format!("dry run, nothing was changed: {message}") } else { message }
}

/// One line of the log.
pub fn describe_change(job: &Job, path: &str, before: &Rights, after: &Rights) -> String {
    let (was, is) = if job.dry_run { ("is", "would be") } else { ("was", "is") };
    format!("{:?} {was} {before}, {is} {after}", text::shorten(if path.is_empty() { "." } else { path }, 1024))
}

/// The places that changed come first, as the record is cut where it gets too long.
fn describe_places(outcome: &Outcome) -> String {
    let mut places: Vec<_> = outcome.places.iter().collect();
    places.sort_by_key(|place| (place.before.as_ref() == Some(&place.after), &place.path));
    let mut record = String::new();
    for (done, PlaceChange { path, before, after }) in places.iter().enumerate() {
        let (was, is) = if outcome.is_dry_run { ("is", "would be") } else { ("was", "is") };
        let rights = match before {
            Some(before) if before == after => format!("stays {after}"),
            Some(before) => format!("{was} {before}, {is} {after}"),
            None => format!("{was} missing, {is} {after}"),
        };
        let line = format!("{} {rights}; ", quote(path));
        if record.len() + line.len() > LONGEST_RECORD {
            return format!("{record}{} more places; ", places.len() - done);
        }
        record.push_str(&line);
    }
    record
}

fn describe_undone(job: &Job, claim: Option<&str>, path: &str, why: &Why) -> String {
    let quoted = quote(path);
    let by_hand = |why| format!("cannot prepare {quoted}, which {why}: set its owner by hand.");
    match why {
        Why::RootStaysOwner(uid) => format!(
            "{DOUBT} the user {uid} must own {quoted}. It can write there, and root stays the owner for a container \
             that may be root. If the pod fails on it, name the owner {}.",
            how_to_name(job, claim, Some(*uid))
        ),
        Why::NotOnVolume => format!(
            "{DOUBT} the pod can use {quoted}, which leads out of the volume, to another mount, or through a symlink or \
             a special file. If the pod fails on it, mount the target itself."
        ),
        Why::Unusable(unusable) => {
            let Unusable { user, is_writer, rights, .. } = unusable;
            let who = user.uid.map_or("the image's user can".into(), |uid| format!("the user {uid} needs to"));
            let (what, remedy) = (if *is_writer { "write" } else { "read" }, advise(job, claim, unusable));
            format!("{DOUBT} {who} {what} {quoted}, which is {rights}. If the pod fails on it, {remedy}.")
        }
        Why::Refused(failure) => format!("{DOUBT} it matters that pvkit {}", describe_failure(job, path, failure)),
        Why::Failed(failure) => describe_failure(job, path, failure),
        Why::OtherVolume => format!(
            "cannot prepare {quoted}, which belongs to another PV: add its name to ownership.exclude in the rule."
        ),
        Why::TooDeep => by_hand("has too many levels of directories below it"),
        Why::HardLink => by_hand("has a hard link that may be outside the volume"),
        Why::PrivateData => format!(
            "cannot give the pod {quoted}, which is private to another user of this shared volume. If the pod is to \
             have it, set ownership.takePrivateData in the rule."
        ),
    }
}

fn advise(job: &Job, claim: Option<&str>, unusable: &Unusable) -> String {
    let Rights { uid: owner, gid, .. } = unusable.rights;
    let is_too_deep = match job.recursive {
        Some(Recursive::Never) => true,
        Some(Recursive::OnRootMismatch) => !unusable.is_place,
        Some(Recursive::Always) | None => unusable.is_another_workloads,
    };
    let first = if is_too_deep { format!("set {RECURSIVE}, and ") } else { String::new() };
    match unusable.remedy {
        Remedy::RunAsOwner => format!("run every container that mounts it as the user {owner}"),
        Remedy::JoinGroup => format!("add {gid} to the pod's supplementalGroups"),
        Remedy::GoDeeper => format!("set {RECURSIVE}"),
        Remedy::NameOwner(uid) => {
            format!("and no other workload has this volume, {first}name the owner {}", how_to_name(job, claim, uid))
        }
        Remedy::RunAsOrNameOwner(uid) => format!(
            "and another workload has this volume, run as the user {owner}: naming an owner would lock that workload \
             out. Otherwise {first}name the owner {}",
            how_to_name(job, claim, uid)
        ),
    }
}

/// `uid` is `None` where the image decides it.
fn how_to_name(job: &Job, claim: Option<&str>, uid: Option<u32>) -> String {
    let label = format!("{OWNER_LABELS}uid={}", uid.map_or("UID".into(), |uid| uid.to_string()));
    let overwrite = if job.owner.uid.is_some() { " --overwrite" } else { "" };
    let way = match claim.map(kind::split) {
        Some((Some(namespace), name)) => format!("`kubectl -n {namespace} label pvc {name} {label}{overwrite}`"),
        _ => format!("the pod label {label}"),
    };
    let meaning = if uid.is_some() { "" } else { ", where UID is the image's user" };
    format!("with {way}{meaning}, then re-create the pod")
}

pub fn describe_failure(job: &Job, path: &str, Failure { step, errno, wanted }: &Failure) -> String {
    let action = match step {
        Step::Read => "open",
        Step::Mkdir => "make",
        Step::Chown => "change the owner of",
        Step::KeepGroup | Step::Chmod => "change the mode of",
        Step::ReadBack => {
            return format!(
                "cannot change {}: the file system accepts a new owner or mode and keeps the old one, as FUSE and SMB \
                 mounts often do. Set them with the PV's mountOptions, such as uid, gid and dir_mode.",
                quote(path)
            );
        }
    };
    let on_server = wanted.as_ref().map_or("do it".into(), |wanted| {
        format!("run `{}` in the volume's directory", command_for_the_server(job, path, wanted))
    });
    let remedy = match *errno {
        Errno::PERM | Errno::ACCESS | Errno::OVERFLOW => &format!(
            "On NFS the usual cause is root squash: {on_server} on the server, or export with no_root_squash. With \
             hostUsers: false, no owner or group above 65535 can be changed. Elsewhere, the file is immutable."
        ),
        Errno::ROFS => "The export or its mount is read-only: make it writable, or mark the pod's volume readOnly.",
        Errno::INVAL => "The id is unknown there: check NFSv4 id mapping. With hostUsers: false, use ids up to 65535.",
        Errno::OPNOTSUPP => "This file system has no owners or modes: set them with mount options.",
        Errno::NOSPC | Errno::DQUOT => "The volume or the new owner's quota is full: free some space.",
        Errno::STALE => "The directory was moved, or the export changed on the server: start the pod again.",
        Errno::NAMETOOLONG => "The name is too long, or the directory too deep.",
        Errno::NOSYS => "The fixer needs Linux 4.11 or later, and /proc.",
        Errno::NOENT | Errno::NOTDIR | Errno::LOOP => "Give a directory that exists and is not a symlink.",
        _ => "Check the volume and its server.",
    };
    format!("cannot {action} {}: {errno}. {remedy}", quote(path))
}

/// What root is to run, in the volume's directory, in place of a change that was refused.
fn command_for_the_server(job: &Job, path: &str, Rights { uid, gid, mode, .. }: &Rights) -> String {
    // Tenants name the files, and an administrator pastes this into a root shell. So only plain names are given.
    let word = |path: &str| {
        let is_plain = path.len() <= 120 && path.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
        match path {
            "." => ".".to_owned(),
            _ if is_plain => format!("./{path}"),
            _ => "PATH".to_owned(),
        }
    };
    // A named owner is to get all of the place that the entry lies in, and not just the first entry that was refused.
    let places = job.places.iter().filter(|place| place.path == "." || text::is_within(path, &place.path));
    match (job.owner.uid, places.max_by_key(|place| place.names().len())) {
        (Some(uid), Some(place)) if job.depth() != Recursive::Never => {
            let group = job.owner.gid.map_or(String::new(), |gid| format!(":{gid}"));
            format!("chown -R {uid}{group} {}", word(&place.path))
        }
        _ => format!("chown {uid}:{gid} {0} && chmod {mode:04o} {0}", word(path)),
    }
}
