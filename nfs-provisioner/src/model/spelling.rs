//! Tells a mistyped annotation of ours from somebody else's.

use super::names::FROM_TENANTS;

const PREFIXES: [&str; 3] = ["storage.kubesphere.io", "kubesphere.io", "pvkit.dev"];

/// The annotation of ours that `key` is a near miss of.
pub fn meant(key: &str) -> Option<&'static str> {
    let (prefix, name) = key.split_once('/').unwrap_or(("", key));
    if FROM_TENANTS.contains(&key) || !(prefix.is_empty() || PREFIXES.iter().any(|ours| is_near(prefix, ours, 2))) {
        return None;
    }
    let name = letters(name);
    FROM_TENANTS.into_iter().find(|ours| {
        let ours = letters(ours.rsplit('/').next().unwrap_or_default());
        // A name without a prefix could be anybody's, so it must have exactly our letters.
        if prefix.is_empty() {
            return name == ours;
        }
        is_near(&name, &ours, if ours.len() > 7 { 2 } else { 1 })
            || name.trim_start_matches("nfs") == ours.trim_start_matches("nfs")
    })
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

fn is_near(one: &str, other: &str, slips: usize) -> bool {
    one.len().abs_diff(other.len()) <= slips && strsim::osa_distance(one, other) <= slips
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::names;

    #[test]
    fn a_near_miss_is_known_and_other_peoples_keys_are_left_alone() {
        for (key, expected) in [
            ("storage.kubesphere.io/nfs-read-only", names::READ_ONLY),
            ("storage.kubesphere.io/readOnly", names::READ_ONLY),
            ("storage.kubesphere.io/nfs-mount-options", names::MOUNT_OPTIONS),
            ("storage.kubesphere.io/reclaim-polciy", names::RECLAIM_POLICY),
            ("storage.kubesphere.io/retain-for", names::RETAIN_FOR),
            ("storage.kubeshpere.io/nfs-readonly", names::READ_ONLY),
            ("pvkit.dev/nfs-readonly", names::READ_ONLY),
            ("pvkit.dev/handover", names::HAND_OVER),
            ("nfs-readonly", names::READ_ONLY),
        ] {
            assert_eq!(meant(key), Some(expected), "{key}");
        }
        let others = "storage.kubesphere.io/allow-clone kubesphere.io/alias-name kubesphere.io/creator pvc-name path \
                      example.com/reclaim-policy pvkit.dev/reclaimable";
        for key in others.split(' ').chain(FROM_TENANTS).chain(names::FROM_US) {
            assert_eq!(meant(key), None, "{key}");
        }
    }
}
