//! What identifies a disk: a host and a path, not the name of its PV.

use common::{cluster::kind::Key, values::text};

/// The host, followed by the clean path. A label value has no slash, so the two cannot run together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Disk(pub Key);

impl Disk {
    pub fn new(host: &str, path: &str) -> Self {
        Self(format!("{}{}", host.trim(), text::clean_path(path)).into())
    }

    /// The value of the node's `kubernetes.io/hostname` label.
    pub fn host(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn path(&self) -> &str {
        &self.0[self.host().len()..]
    }

    /// The same for every replica, so that two cannot both create a record.
    pub fn record_name(&self) -> String {
        let host = self.host().to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        format!("{host}-{}", text::digest(&[self.host(), self.path()])).trim_start_matches('-').to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_is_its_host_and_its_clean_path() {
        let disk = Disk::new("Node_1.example", "/mnt//disks/a/");
        assert_eq!((disk.host(), disk.path()), ("Node_1.example", "/mnt/disks/a"));
        assert!(text::is_dns_subdomain(&disk.record_name()));
        assert_ne!(disk.record_name(), Disk::new("node-1-example", "/mnt/disks/a").record_name());
    }
}
