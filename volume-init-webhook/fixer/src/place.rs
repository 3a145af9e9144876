//! A place is a directory or file that somebody mounts. This is one with its users, and its form as an argument.

use std::{fmt, str::FromStr};

/// A process that uses the volume. An id is `None` where it is not known, because an image decides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    /// 0 is root without the capability to pass over modes. Root with it needs nothing, and is no user here.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// The application's own user comes first.
    pub writers: Vec<User>,
    pub readers: Vec<User>,
    /// A process that is or may be root writes here too.
    pub root_writes: bool,
    /// From the top directory, which is `.`.
    pub path: String,
    pub purpose: Purpose,
    /// Whether it is made, as a directory, if it is missing.
    pub may_make: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Mount,
    /// A working directory. Once it has data, it is an entry like any other below its mount.
    WorkingDirectory,
    /// Nobody mounts it for writing. It passes its group and mode on to directories that are made in it later.
    Parent,
    /// Something that needs nothing from the fixer is mounted here. Whoever mounts makes this entry, so it is no data.
    MountPoint,
}

const EXISTING: &str = "existing:";
const PURPOSES: [(Purpose, &str); 3] =
    [(Purpose::WorkingDirectory, "working:"), (Purpose::Parent, "parent:"), (Purpose::MountPoint, "point:")];
/// In a list of writers, this stands for `root_writes`.
const ROOT: &str = "root";

impl User {
    pub const ANY: Self = Self { uid: None, gid: None };
}

/// `1000`, `1000:2000`, `any` or `any:2000`.
impl fmt::Display for User {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.uid {
            Some(uid) => write!(formatter, "{uid}")?,
            None => formatter.write_str("any")?,
        }
        self.gid.map_or(Ok(()), |gid| write!(formatter, ":{gid}"))
    }
}

impl FromStr for User {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (uid, gid) = text.split_once(':').map_or((text, None), |(uid, gid)| (uid, Some(gid)));
        Ok(Self { uid: (uid != "any").then(|| parse_id(uid)).transpose()?, gid: gid.map(parse_id).transpose()? })
    }
}

/// The highest number means "leave it as it is" to the kernel.
pub fn parse_id(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|id| *id != u32::MAX).ok_or("expected a user or group id")
}

/// `1000,1001:2000`.
pub fn list(users: &[User]) -> String {
    users.iter().map(User::to_string).collect::<Vec<_>>().join(",")
}

/// Appends those that the list does not have yet.
pub fn add_users<'a>(list: &mut Vec<User>, more: impl IntoIterator<Item = &'a User>) {
    for user in more {
        if !list.contains(user) {
            list.push(*user);
        }
    }
}

impl Place {
    /// The names that lead to it from the top directory.
    pub fn names(&self) -> Vec<&str> {
        self.path.split('/').filter(|name| !matches!(*name, "" | ".")).collect()
    }

    pub fn is_read_only(&self) -> bool {
        self.writers.is_empty() && !self.readers.is_empty() && self.purpose != Purpose::Parent
    }
}

/// `[existing:][working:|parent:|point:][root,]WRITERS[+READERS]=PATH`.
impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let existing = if self.may_make { "" } else { EXISTING };
        let purpose = PURPOSES.iter().find(|(purpose, _)| *purpose == self.purpose).map_or("", |(_, word)| word);
        let root = self.root_writes.then(|| ROOT.to_owned());
        let writers: Vec<_> = root.into_iter().chain(self.writers.iter().map(User::to_string)).collect();
        let readers = if self.readers.is_empty() { String::new() } else { format!("+{}", list(&self.readers)) };
        write!(formatter, "{existing}{purpose}{}{readers}={}", writers.join(","), self.path)
    }
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (head, path) = text.split_once('=').ok_or("expected USERS=PATH")?;
        let (may_make, head) = head.strip_prefix(EXISTING).map_or((true, head), |rest| (false, rest));
        let named = PURPOSES.iter().find_map(|(purpose, word)| Some((*purpose, head.strip_prefix(word)?)));
        let (purpose, users) = named.unwrap_or((Purpose::Mount, head));
        let (writers, readers) = users.split_once('+').unwrap_or((users, ""));
        let parse = |list: &str| -> Result<_, _> {
            list.split(',').filter(|user| !matches!(*user, "" | ROOT)).map(str::parse).collect()
        };
        let (root_writes, path) = (writers.starts_with(ROOT), path.to_owned());
        Ok(Self { writers: parse(writers)?, readers: parse(readers)?, root_writes, path, purpose, may_make })
    }
}

pub fn stays_inside(path: &str) -> bool {
    !path.starts_with('/') && !path.split('/').any(|name| name == "..")
}
