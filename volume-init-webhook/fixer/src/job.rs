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
    place::{Place, parse_id},
};

/// What a file system or a NAS puts into a new volume by itself. These names are no data.
pub const SYSTEM_NAMES: [&CStr; 7] =
    [c"lost+found", c".snapshot", c".zfs", c"#recycle", c"#snapshot", c"@eaDir", c"@Recycle"];

// The hidden flags are those between the webhook and its own image.
#[derive(Args, Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// A directory or file that is mounted, and its users.
    #[arg(long = "place", hide = true)]
    pub places: Vec<Place>,
    /// The group that all users are in, and through which they share the volume.
    #[arg(long, hide = true, value_parser = parse_id)]
    pub fs_group: Option<u32>,
    /// Further groups that all users are in.
    #[arg(long, hide = true, value_delimiter = ',', value_parser = parse_id)]
    pub supplemental_groups: Vec<u32>,
    /// The volume was made for these users alone. That is believed only of a local file system.
    #[arg(long, hide = true)]
    pub exclusive: bool,
    /// Unless `recursive` or an owner is given, go only below a place that is not right itself.
    #[arg(long, hide = true)]
    pub skip_if_right: bool,
    #[command(flatten)]
    pub owner: Owner,
    #[command(flatten)]
    pub modes: Modes,
    /// When to go below the top directory [default: never]
    // That default is for a job without places. See `Job::depth`.
    #[arg(long, value_name = "WHEN", ignore_case = true)]
    pub recursive: Option<Recursive>,
    /// Change nothing, and say what would change
    #[arg(long)]
    pub dry_run: bool,
    /// A name to leave alone at any depth; repeat it for more, or give an empty one for none [default: lost+found
    /// .snapshot .zfs #recycle #snapshot @eaDir @Recycle]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub exclude: Option<Vec<CString>>,
    /// The most entries to work on at once; more than one for each core only while they wait for a server [default: 16]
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
    /// The arguments that parse to this job. `workers` and `on_node` have none.
    pub fn arguments(&self) -> Vec<String> {
        let mut words = Vec::new();
        words.extend(self.owner.uid.map(|uid| format!("--uid={uid}")));
        words.extend(self.owner.gid.map(|gid| format!("--gid={gid}")));
        words.extend(self.places.iter().map(|place| format!("--place={place}")));
        words.extend(self.fs_group.map(|gid| format!("--fs-group={gid}")));
        words.extend(self.supplemental_groups.iter().map(|gid| format!("--supplemental-groups={gid}")));
        words.extend(self.exclusive.then(|| "--exclusive".into()));
        words.extend(self.skip_if_right.then(|| "--skip-if-right".into()));
        words.extend(self.dry_run.then(|| "--dry-run".into()));
        let recursive = self.recursive.and_then(|when| when.to_possible_value());
        words.extend(recursive.map(|when| format!("--recursive={}", when.get_name())));
        words.extend(self.modes.directory_mode.map(|mode| format!("--directory-mode={mode:04o}")));
        words.extend(self.modes.file_mode.map(|mode| format!("--file-mode={mode:04o}")));
        words.extend(self.exclude.iter().flatten().map(|name| format!("--exclude={}", name.to_string_lossy())));
        words.extend(self.exclude.as_ref().is_some_and(Vec::is_empty).then(|| "--exclude=".into()));
        words
    }

    pub fn excludes(&self, name: &CStr) -> bool {
        self.exclude
            .as_ref()
            .map_or_else(|| SYSTEM_NAMES.contains(&name), |names| names.iter().any(|own| **own == *name))
    }

    /// How far below its places the job goes.
    pub fn depth(&self) -> Recursive {
        match self.recursive {
            Some(depth) => depth,
            None if self.places.is_empty() => Recursive::Never,
            None if self.skip_if_right && self.owner == Owner::default() => Recursive::OnRootMismatch,
            None => Recursive::Always,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty() && self.owner == Owner::default() && self.modes == Modes::default()
    }
}

pub fn parse_name(name: &str) -> Result<CString, &'static str> {
    CString::new(name).ok().filter(|_| !name.contains('/')).ok_or("expected a name, not a path")
}
