//! What a job did, and what it left undone. All paths start at the top directory.

use rustix::io::Errno;

use crate::{place::User, rights::Rights};

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Nothing was changed. The rest says what would have been.
    pub is_dry_run: bool,
    pub places: Vec<PlaceChange>,
    pub checked: u64,
    pub changed: u64,
    pub failed: u64,
    /// It ended early: it was stopped, or too much was refused.
    pub gave_up: bool,
    /// The gravest thing that was left undone, and its path.
    pub undone: Option<(String, Why)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Done,
    /// Something was left as it is, and the fixer cannot tell whether the users need it.
    Doubtful,
    /// Something was left as it is only because the job ran on the node. In a container it would have been done.
    Withheld,
    Failed,
}

#[derive(Clone, Debug)]
pub struct PlaceChange {
    pub path: String,
    /// `None` if it was missing.
    pub before: Option<Rights>,
    pub after: Rights,
}

#[derive(Clone, Debug)]
pub enum Why {
    /// An empty directory stays root's, though this user writes it too. Some programs must own their directory.
    RootStaysOwner(u32),
    /// A place is not on this volume, or is reached only through a symlink.
    NotOnVolume,
    Unusable(Unusable),
    /// A change was refused, but the users may well work without it.
    Refused(Failure),
    Failed(Failure),
    // The rest happen only on the node.
    HardLink,
    PrivateData,
    OtherVolume,
    TooDeep,
}

/// A system call that failed.
#[derive(Clone, Debug)]
pub struct Failure {
    pub step: Step,
    pub errno: Errno,
    /// What the entry was to become, if the call was to change it.
    pub wanted: Option<Rights>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Read,
    Mkdir,
    /// Setting the ACL entry that keeps the old group's rights.
    KeepGroup,
    Chown,
    Chmod,
    /// The calls succeeded, and the entry is as it was. Some FUSE and SMB file systems do that.
    ReadBack,
}

#[derive(Clone, Debug)]
pub struct Unusable {
    pub user: User,
    pub is_writer: bool,
    pub rights: Rights,
    pub remedy: Remedy,
    pub is_place: bool,
    /// A named owner gets it only where an administrator vouches for the volume.
    pub is_another_workloads: bool,
}

/// Two of these hold the uid to name as the owner. That is `None` where the image decides the application's user.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    /// Another container of the pod has the entry, or the named owner does.
    RunAsOwner,
    /// The entry's group may use it.
    JoinGroup,
    /// An owner is named, but the job does not go as far as this entry.
    GoDeeper,
    /// The entry is root's.
    NameOwner(Option<u32>),
    /// The entry is some other user's.
    RunAsOrNameOwner(Option<u32>),
}

impl Why {
    pub fn status(&self) -> Status {
        match self {
            Self::RootStaysOwner(_) | Self::NotOnVolume | Self::Unusable(_) | Self::Refused(_) => Status::Doubtful,
            Self::HardLink | Self::PrivateData | Self::OtherVolume | Self::TooDeep => Status::Withheld,
            Self::Failed(_) => Status::Failed,
        }
    }

    /// A message names one thing, and the highest number wins. What a known user lacks is certain, and outranks any guess
    /// about an image's user. Then another user's data outranks root's: whoever is told to name an owner must hear that
    /// this locks somebody out. Of equals, what needs the most to mend comes first, then a place before what is below it.
    pub(crate) fn gravity(&self) -> u8 {
        match self {
            Self::RootStaysOwner(_) => 1,
            Self::NotOnVolume => 2,
            Self::Unusable(Unusable { user, remedy, is_another_workloads, is_place, .. }) => {
                let by_remedy = match remedy {
                    Remedy::RunAsOwner => 10,
                    Remedy::JoinGroup => 20,
                    Remedy::GoDeeper | Remedy::NameOwner(_) => 30,
                    Remedy::RunAsOrNameOwner(_) => 40,
                };
                by_remedy
                    + 40 * u8::from(user.uid.is_some())
                    + 2 * u8::from(*is_another_workloads)
                    + u8::from(*is_place)
            }
            Self::Refused(_) => 100,
            Self::HardLink | Self::PrivateData | Self::OtherVolume | Self::TooDeep => 110,
            Self::Failed(_) => 120,
        }
    }
}

impl Outcome {
    pub fn status(&self) -> Status {
        self.undone.as_ref().filter(|_| !self.is_dry_run).map_or(Status::Done, |(_, why)| why.status())
    }
}
