//! The security context of a pod or a container.

use serde::Deserialize;

use super::capped::{Capped, or_default};

pub const MOST_GROUPS: usize = 256;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Security {
    pub run_as_user: Option<i64>,
    pub run_as_group: Option<i64>,
    pub run_as_non_root: Option<bool>,
    pub fs_group: Option<i64>,
    pub fs_group_change_policy: Option<Box<str>>,
    pub supplemental_groups: Capped<i64, MOST_GROUPS>,
    privileged: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    capabilities: Capabilities,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Capabilities {
    add: Capped<Box<str>, 64>,
    drop: Capped<Box<str>, 64>,
}

impl Security {
    /// Whether root in this container has a capability such as `CHOWN`, which container runtimes give it by default.
    pub fn gives_root(&self, wanted: &str) -> bool {
        let has = |list: &[Box<str>]| {
            list.iter().any(|name| ["ALL", wanted].contains(&name.to_uppercase().trim_start_matches("CAP_")))
        };
        self.privileged == Some(true) || has(&self.capabilities.add) || !has(&self.capabilities.drop)
    }
}

/// A uid or gid, if it is in the range that Kubernetes allows: 0 to 2147483647.
pub fn id(number: Option<i64>) -> Option<u32> {
    u32::try_from(i32::try_from(number?).ok()?).ok()
}
