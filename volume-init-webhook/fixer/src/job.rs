//! What to do with one volume, as a value and as command-line arguments.

use std::{
    ffi::{CStr, CString},
    path::PathBuf,
};

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    modes::Modes,
    place::{Place, User, parse_id},
    users::Users,
};

const DEFAULT_EXCLUDE: [&CStr; 3] = [c"lost+found", c".snapshot", c".zfs"];

// The hidden flags are those between the webhook and its own image.
#[derive(Args, Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct Job {
    /// A directory or file that is mounted, and its users.
    #[arg(long = "place", hide = true)]
    pub places: Vec<Place>,
    /// Further users, who need nothing but must lose no access.
    #[arg(long = "bystander", hide = true)]
    pub bystanders: Vec<User>,
    /// The group that all users are in, and through which they share the volume.
    #[arg(long, hide = true, value_parser = parse_id)]
    pub fs_group: Option<u32>,
    /// Further groups that all users are in.
    #[arg(long, hide = true, value_delimiter = ',', value_parser = parse_id)]
    pub supplemental_groups: Vec<u32>,
    /// Nobody else is meant to use the volume. That is believed only of a local file system.
    #[arg(long, hide = true)]
    pub exclusive: bool,
    /// An exclusive volume is walked only below a place that is not right itself.
    #[arg(long, hide = true)]
    pub skip_if_right: bool,
    /// A long-running user is or may be root, so root's files may be root's on purpose.
    #[arg(long, hide = true)]
    pub keeps_root_files: bool,
    /// Root gets the volume after the fixer and before the users, and may mend what is left.
    #[arg(long, hide = true)]
    pub root_goes_first: bool,
    /// What messages call the volume.
    #[arg(long, hide = true)]
    pub name: Option<String>,
    #[command(flatten)]
    pub owner: Owner,
    #[command(flatten)]
    pub modes: Modes,
    /// When to go below the top directory [default: never]
    // With places and without this, it depends on `exclusive`.
    #[arg(long, value_name = "WHEN", ignore_case = true)]
    pub recursive: Option<Recursive>,
    /// Change nothing, and say what would change
    #[arg(long)]
    pub dry_run: bool,
    /// A name to leave alone at any depth; repeat it for more, or give an empty one for none [default: lost+found
    /// .snapshot .zfs]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub exclude: Option<Vec<CString>>,
    /// How many entries are worked on at once; on a network filesystem each waits for the server [default: 16]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u8).range(1..=64))]
    pub workers: Option<u8>,
    #[arg(skip)]
    pub on_node: Option<OnNode>,
}

/// An owner to set, regardless of the present one.
#[derive(Args, Clone, Copy, Debug, Default, PartialEq)]
pub struct Owner {
    /// The owner to set
    #[arg(long, value_name = "N", value_parser = parse_id)]
    pub uid: Option<u32>,
    /// The group to set
    #[arg(long, value_name = "N", value_parser = parse_id)]
    pub gid: Option<u32>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize, ValueEnum)]
pub enum Recursive {
    Never,
    OnRootMismatch,
    Always,
}

/// Set where the job runs on the node and not in a container. There it has rights that the volume's users could
/// never get, so it must be harmless to the node and to other users whatever the volume holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OnNode {
    /// Whether the users may be given what is private to another user of a shared volume, root included.
    pub takes_private_data: bool,
    /// Directories that are other volumes, by their path from the top directory. They are not entered.
    pub other_volumes: Vec<PathBuf>,
}

impl Job {
    /// The arguments that parse to this job. `on_node` has none.
    pub fn arguments(&self) -> Vec<String> {
        let mut words = Vec::new();
        words.extend(self.owner.uid.map(|uid| format!("--uid={uid}")));
        words.extend(self.owner.gid.map(|gid| format!("--gid={gid}")));
        words.extend(self.places.iter().map(|place| format!("--place={place}")));
        words.extend(self.bystanders.iter().map(|user| format!("--bystander={user}")));
        words.extend(self.fs_group.map(|gid| format!("--fs-group={gid}")));
        words.extend(self.supplemental_groups.iter().map(|gid| format!("--supplemental-groups={gid}")));
        let switches = [
            (self.exclusive, "--exclusive"),
            (self.skip_if_right, "--skip-if-right"),
            (self.keeps_root_files, "--keeps-root-files"),
            (self.root_goes_first, "--root-goes-first"),
            (self.dry_run, "--dry-run"),
        ];
        words.extend(switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag.to_owned()));
        words.extend(self.name.as_ref().map(|name| format!("--name={name}")));
        let recursive = self.recursive.and_then(|when| when.to_possible_value());
        words.extend(recursive.map(|when| format!("--recursive={}", when.get_name())));
        words.extend(self.modes.directory_mode.map(|mode| format!("--directory-mode={mode:04o}")));
        words.extend(self.modes.file_mode.map(|mode| format!("--file-mode={mode:04o}")));
        words.extend(self.workers.map(|count| format!("--workers={count}")));
        words.extend(self.exclude.iter().flatten().map(|name| format!("--exclude={}", name.to_string_lossy())));
        words.extend(self.exclude.as_ref().is_some_and(Vec::is_empty).then(|| "--exclude=".into()));
        words
    }

    pub fn excludes(&self, name: &CStr) -> bool {
        self.exclude
            .as_ref()
            .map_or_else(|| DEFAULT_EXCLUDE.contains(&name), |names| names.iter().any(|own| **own == *name))
    }

    /// The users of one of its places. `all` are those of the whole volume.
    pub fn users<'a>(&'a self, place: &'a Place, all: &'a [User]) -> Users<'a> {
        let Self { fs_group, ref supplemental_groups, keeps_root_files, .. } = *self;
        Users { writers: &place.writers, readers: &place.readers, all, fs_group, supplemental_groups, keeps_root_files }
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty() && self.owner == Owner::default() && self.modes == Modes::default()
    }
}

pub fn parse_name(name: &str) -> Result<CString, &'static str> {
    CString::new(name).ok().filter(|_| !name.contains('/')).ok_or("expected a name, not a path")
}
