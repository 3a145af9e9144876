//! Text that goes into messages and object names.

use std::time::Duration;

use ring::digest;

/// Cuts `text` to at most `limit` bytes, and marks the cut.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))])
}

/// A name that one object gives for another, cut to the 253 bytes that a name can have. The API server does not limit
/// every such field, and a huge one would fill the cache. A name that was cut matches no object.
pub fn name(reference: &str) -> String {
    shorten(reference, 253)
}

/// A user's value as a message shows it: short, on one line and in quotes.
pub fn quote(value: &str) -> String {
    format!("{:?}", shorten(value, 120))
}

/// Sixteen hexadecimal digits. Stored objects are named by them, so the algorithm is fixed.
pub fn digest(parts: &[&str]) -> String {
    let hash = digest::digest(&digest::SHA256, parts.join("\0").as_bytes());
    format!("{:016x}", u64::from_be_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default()))
}

/// Whether `name` can name a namespace or a container.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_dns_word(name)
}

/// Whether `name` can name a PV, a claim and most other objects.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_word)
}

fn is_dns_word(word: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && !word.ends_with('-')
        && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

/// A path without repeated or trailing slashes and without `.`, from the root.
pub fn clean_path(path: &str) -> String {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    format!("/{}", parts.join("/"))
}

/// The clean path in which each `..` has taken away the name before it.
pub fn resolve_path(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

/// Whether the clean path `path` is `directory` or lies below it.
pub fn is_within(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| directory == "/" || rest.is_empty() || rest.starts_with('/'))
}

/// Reads `7d` or `1h 30m`. humantime panics where a sum overflows, so no number may be that large.
pub fn duration(text: &str) -> Option<Duration> {
    let is_modest = text.len() <= 40 && text.split(|c: char| c.is_alphabetic()).all(|number| number.len() <= 10);
    is_modest.then(|| humantime::parse_duration(text).ok()).flatten()
}

/// Reads a boolean as people type it.
pub fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "1" | "yes" => Some(true),
        "false" | "f" | "0" | "no" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_never_splits_a_character() {
        assert_eq!(shorten("äöüäöü", 8), "äö...");
        assert_eq!(shorten("äöü", 6), "äöü");
    }

    #[test]
    fn the_digest_is_the_start_of_sha256() {
        assert_eq!(digest(&["abc"]), "ba7816bf8f01cfea");
        assert_ne!(digest(&["ab", "c"]), digest(&["a", "bc"]));
    }

    #[test]
    fn paths_are_compared_by_component() {
        for (path, directory, within) in
            [("/a/b", "/a", true), ("/a", "/a", true), ("/ab", "/a", false), ("/a", "/", true), ("/", "/a", false)]
        {
            assert_eq!(is_within(path, directory), within, "{path} in {directory}");
        }
    }
}
