//! Finds and opens a volume's top directory, if it lies in what the administrator has mounted into the agent.

use std::{
    ffi::CString,
    fs::File,
    io::{BufRead, BufReader},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use common::values::text::{self, quote};
use fixer::entry::{self, Entry};
use rustix::{
    fs::{self, Mode, OFlags},
    io::Errno,
};

use crate::{load::agent_install, model::binding::BoundVolume};

/// The types of file system that need no server.
const ON_DISK: [&str; 10] = ["ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"];

/// A volume's top directory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location {
    /// On the node.
    pub path: String,
    /// kubelet has mounted the volume there. Without the mount it is only an empty directory of kubelet's own.
    pub is_mount_point: bool,
    /// The file server or the device that it is on. If that hangs, so does every volume on it.
    pub server: String,
    /// It is not known to be on a disk of the node. The ext4 of a CSI volume may well be on iSCSI.
    pub is_on_network: bool,
}

/// A line of `/proc/self/mountinfo`.
pub struct Mount {
    point: PathBuf,
    server: String,
    is_on_disk: bool,
}

impl Mount {
    pub fn parse(line: &str) -> Option<Self> {
        let (mount, filesystem) = line.split_once(" - ")?;
        let mut fields = mount.split(' ');
        let (device, point, source) = (fields.nth(2)?, fields.nth(1)?, filesystem.split(' ').nth(1)?);
        // `server:/export` for NFS and Ceph, `//server/share` for SMB.
        let server = source.split_once(":/").or_else(|| source.strip_prefix("//")?.split_once('/'));
        let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
        let point = escapes.iter().fold(point.to_owned(), |point, (code, plain)| point.replace(code, plain));
        let is_on_disk = ON_DISK.contains(&filesystem.split(' ').next()?);
        Some(Self { point: point.into(), server: server.map_or(device, |(server, _)| server).into(), is_on_disk })
    }
}

/// The agent's own mounts. Reading them touches no volume, and so cannot hang.
pub fn mounts() -> impl Iterator<Item = Mount> {
    let lines = File::open("/proc/self/mountinfo").into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    lines.map_while(Result::ok).filter_map(|line| Mount::parse(&String::from_utf8_lossy(&line)))
}

/// Where the PV `name` is. `pod_directory` is kubelet's directory for the pod, on the node.
///
/// kubelet's own mount comes first. The PV's spec does not say where that is: a `local` PV may name a block device,
/// and an in-tree PV may be mounted by the CSI driver that it was migrated to.
pub fn locate(
    mounts: impl Iterator<Item = Mount>,
    host_root: &Path,
    pod_directory: &str,
    (name, volume): (&str, &BoundVolume),
) -> Result<Location, String> {
    let (mut by_kubelet, mut nearest, mut sees_kubelet) = (None, None::<Location>, false);
    let (plugins, node_path) = (format!("{pod_directory}/volumes/"), volume.node_path().map(text::clean_path));
    for Mount { point, server, is_on_disk } in mounts {
        let Some(below) = point.strip_prefix(host_root).ok().and_then(Path::to_str) else { continue };
        let is_on_network = !is_on_disk || node_path.is_none();
        let mount = Location { path: format!("/{below}"), is_mount_point: true, server, is_on_network };
        let holds = |path: &str| !below.is_empty() && text::is_within(path, &mount.path);
        sees_kubelet |= holds(pod_directory);
        // `PLUGIN/NAME`, or `PLUGIN/NAME/mount` for CSI.
        let in_plugin = mount.path.strip_prefix(&plugins).and_then(|rest| rest.split_once('/'));
        let is_the_pv = |(plugin, rest): (&str, &str)| {
            rest.strip_suffix("/mount").unwrap_or(rest) == name && volume.can_be_mounted_by(plugin)
        };
        if in_plugin.is_some_and(is_the_pv) {
            by_kubelet = Some(mount);
        } else if node_path.as_deref().is_some_and(holds)
            && nearest.as_ref().is_none_or(|nearest| nearest.path.len() <= mount.path.len())
        {
            nearest = Some(mount);
        }
    }
    match (by_kubelet, node_path, nearest) {
        (Some(location), ..) => Ok(location),
        (None, Some(path), Some(mount)) => Ok(Location { path, is_mount_point: false, ..mount }),
        (None, Some(path), None) if !volume.is_mounted_by_kubelet() => {
            Err(format!("its directory {} is not mounted in the node agent: {}", quote(&path), agent_install::MOUNT_IT))
        }
        _ => Err(format!(
            "the node agent does not see where kubelet has mounted the PV {name}: {}",
            agent_install::kubelet_remedy(pod_directory, sees_kubelet)
        )),
    }
}

/// Opens the top directory. A tenant who can write a directory on the way could replace the next one by a symlink, and
/// lead the agent to another volume. So each name is opened relative to its parent's descriptor, with `O_NOFOLLOW`.
pub fn open(host_root: &Path, Location { path, is_mount_point, .. }: &Location) -> Result<OwnedFd, String> {
    let refuse = |why: &str| format!("its directory {} {why}", quote(path));
    let failed = |errno: Errno| refuse(&format!("cannot be opened: {errno}"));
    let root = fs::open(host_root, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    let (mut directory, mut above) =
        root.and_then(|root| Entry::of(&root).map(|entry| (root, entry))).map_err(failed)?;
    let mut is_at_mount = false;
    for name in path.split('/').filter(|name| !name.is_empty()) {
        let name = CString::new(name).ok().filter(|_| name != "..").ok_or_else(|| refuse("has \"..\" in its path"))?;
        let (pinned, entry) = entry::pin(&directory, &name).map_err(failed)?;
        if !entry.is_directory() {
            return Err(refuse(
                "is a device, or is or lies behind a symlink, which could lead anywhere. For such a local PV, the node \
                 agent needs kubelet's directory: see docs/node-agent.md",
            ));
        }
        is_at_mount = entry.is_foreign(above.device);
        (directory, above) = (pinned, entry);
    }
    if is_at_mount || !is_mount_point { Ok(directory) } else { Err(refuse("is no longer mounted")) }
}
