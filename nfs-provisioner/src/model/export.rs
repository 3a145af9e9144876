//! An NFS export: a server, a path, and whether it is read-only. Equal meanings are equal values.

use std::net::IpAddr;

use common::values::{
    labels::Map,
    text::{self, quote},
};
use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::model::problem::{
    Flaw,
    Reason::{CreatePVFailed, ParsePVFailed, UnsafeValue},
};

const LONGEST_PATH: usize = 1024;
/// More than any real CSI volume's attributes have. A tenant must not be able to fill our memory with an inline one.
const MOST_HOSTS: usize = 64;
const PLACEHOLDER_SIGNS: [char; 6] = ['{', '}', '$', '<', '%', '*'];

#[derive(Clone, Debug, Display, PartialEq)]
#[display("{}{}", self.location(), if *read_only { " (read-only)" } else { "" })]
pub struct Export {
    pub server: Server,
    pub path: Path,
    pub read_only: bool,
}

impl Export {
    /// `server:/path`.
    pub fn location(&self) -> String {
        match self.server {
            Server::Address(IpAddr::V6(address)) => format!("[{address}]:{}", self.path.0),
            _ => format!("{}:{}", self.server, self.path.0),
        }
    }
}

/// `spec.nfs` as it was written.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub server: Box<str>,
    pub path: Box<str>,
    #[serde(default)]
    pub read_only: bool,
    /// It comes from the attributes of a CSI driver instead, which gives the path a meaning of its own. `server` is then
    /// a comma list: the attribute of that name, and whatever looks like a host in any other.
    #[serde(skip)]
    pub is_csi: bool,
}

impl Source {
    /// csi-driver-nfs and Ceph's NFS driver use `server` and `share`, in a volume and in a StorageClass. Other drivers
    /// have names of their own, such as Synology's `dsm`. Kubernetes' own attributes hold only the names of objects.
    pub fn of_csi(attributes: &Map) -> Option<Self> {
        let get = |wanted| attributes.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, v)| &**v);
        let rest = attributes.iter().filter(|(name, _)| !name.contains("k8s.io/") && !name.contains("kubernetes.io/"));
        let hosts = rest.flat_map(|(_, value)| value.split([',', ';', ' '])).filter_map(Server::find_in);
        let first = get("server").unwrap_or_default().to_owned();
        let servers = hosts.take(MOST_HOSTS).fold(first, |list, host| format!("{list},{host}"));
        let path = get("share").unwrap_or("/").into();
        (!servers.is_empty()).then(|| Self { server: servers.into(), path, read_only: false, is_csi: true })
    }

    pub fn names(&self, server: &Server) -> bool {
        self.server.split(',').any(|name| Server::parse(name).as_ref() == Ok(server))
    }

    /// The server to show. In an attribute of unknown meaning, only an address or a name with a dot is taken for one.
    pub fn likely_server(&self) -> Option<Server> {
        let mut names = self.server.split(',').enumerate();
        names.find_map(|(place, name)| Server::parse(name).ok().filter(|_| place == 0 || name.contains(['.', ':'])))
    }

    pub fn export(&self) -> Result<Export, Flaw> {
        Ok(Export { server: Server::parse(&self.server)?, path: Path::parse(&self.path)?, read_only: self.read_only })
    }
}

/// The `csi` of a PV or of a pod's volume.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Csi {
    pub volume_attributes: Map,
}

#[derive(Clone, Debug, Display, PartialEq)]
pub enum Server {
    /// In lower case, without a final dot.
    Name(String),
    Address(IpAddr),
}

impl Server {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        let unreadable = |advice| Err(Flaw::new(ParsePVFailed, advice));
        let text = text.trim().to_ascii_lowercase();
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&text);
        if let Ok(address) = bare.strip_suffix('.').unwrap_or(bare).parse::<IpAddr>() {
            return Ok(Self::Address(address.to_canonical()));
        }
        if text.contains(['/', ':']) {
            return unreadable(
                "is not a host name or IP address. Give only the host: the path goes in nfs-path, a port in mount-options.",
            );
        }
        let name = text.strip_suffix('.').unwrap_or(&text);
        if name.len() > 253 || !name.split('.').all(|label| text::is_dns_label(&label.replace('_', "a"))) {
            return unreadable("is not a host name or IP address. Give one such as nas.example.com or 192.0.2.7.");
        }
        // The C library reads 127.1, 0x7f000001 and 0177.0.0.1 as addresses, each in its own way.
        let last = name.rsplit('.').next().unwrap_or_default();
        if last
            .strip_prefix("0x")
            .map_or(last.bytes().all(|c| c.is_ascii_digit()), |hex| hex.bytes().all(|c| c.is_ascii_hexdigit()))
        {
            return unreadable("is ambiguous. Write an IPv4 address as four decimal numbers without leading zeros.");
        }
        Ok(Self::Name(name.to_owned()))
    }

    /// The host in `nas`, `nas:2049`, `nas:/export`, `//nas/export` or `nfs://nas/export`.
    fn find_in(text: &str) -> Option<Self> {
        let rest = text.split_once("://").map_or(text.trim_start_matches("//"), |(_, rest)| rest);
        let host = rest.split(['/', '#']).next()?;
        Self::parse(host).ok().or_else(|| Self::parse(host.rsplit_once(':')?.0).ok())
    }

    /// Whether this means the node itself or its link, which no NetworkPolicy guards.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Address(IpAddr::V4(address)) => {
                address.is_loopback() || address.is_link_local() || address.octets()[0] == 0
            }
            Self::Address(IpAddr::V6(address)) => {
                address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified()
            }
            Self::Name(name) => {
                let first = name.split_once(".localdomain").map_or(name.as_str(), |(first, _)| first);
                name.ends_with(".localhost")
                    || ["localhost", "localhost4", "localhost6", "ip6-localhost", "ip6-loopback"].contains(&first)
            }
        }
    }
}

/// Absolute and clean.
#[derive(Clone, Debug, PartialEq)]
pub struct Path(String);

impl Path {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        let text = text.trim();
        if text.is_empty() {
            return Err(Flaw::new(ParsePVFailed, "is empty. Give the export's path, such as /exports/data."));
        }
        if !text.starts_with('/') {
            return Err(Flaw::new(CreatePVFailed, "must be an absolute path. Start it with a slash."));
        }
        if text.len() > LONGEST_PATH {
            return Err(Flaw::new(CreatePVFailed, format!("is too long. Use at most {LONGEST_PATH} bytes.")));
        }
        if text.contains(char::is_control) {
            return Err(Flaw::new(UnsafeValue, "contains a control character. Remove it."));
        }
        // The clean path goes into a PV and is parsed again from there, so it is the one to check. `/a/.. /` cleans to
        // `/a/.. `, which the next parse would trim to `/a/..`.
        let clean = text::clean_path(text);
        if clean.split('/').any(|part| part == "..") {
            return Err(Flaw::new(UnsafeValue, "contains \"..\". Give the path without it."));
        }
        if clean.ends_with(char::is_whitespace) {
            return Err(Flaw::new(ParsePVFailed, "ends in a folder whose name ends in white space. Remove that."));
        }
        Ok(Self(clean))
    }

    /// Fills in `{name}` for each of `values`, and refuses whatever else looks like a placeholder.
    pub fn fill(template: &str, values: &[(&str, &str)]) -> Result<Self, Flaw> {
        let names = || values.iter().map(|(name, _)| format!("{{{name}}}"));
        // Each is replaced by a letter for this test, so that `${claim}` and `{{claim}}` still show.
        let is_mistake = |part: &&str| {
            looks_like_placeholder(&names().fold((*part).to_owned(), |part, name| part.replace(&name, "x")))
        };
        if let Some(part) = template.split('/').filter(|part| part.contains(PLACEHOLDER_SIGNS)).find(is_mistake) {
            let lacks_ordinal = part.contains("{ordinal}") && !names().any(|name| name == "{ordinal}");
            let why = if lacks_ordinal { " {ordinal} needs a claim whose name ends in -NUMBER." } else { "" };
            let choices: Vec<_> = names().chain(["the directory's real name".into()]).collect();
            let advice =
                format!("has {}, which cannot be filled in.{why} Write {}.", quote(part), choices.join(" or "));
            return Err(Flaw::new(ParsePVFailed, advice));
        }
        Self::parse(
            &names().zip(values).fold(template.to_owned(), |path, (name, (_, value))| path.replace(&name, value)),
        )
    }

    /// The same place below `to`, if this is `from` or lies below it. The result may be too long for a PV.
    pub fn rebase(&self, from: &Self, to: &Self) -> Option<Self> {
        let rest = self.0.strip_prefix(&from.0).filter(|_| text::is_within(&self.0, &from.0))?;
        Some(Self(text::clean_path(&format!("{}/{rest}", to.0))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether a directory's name has `{word}`, `${word}`, `$(word)`, `$word`, `<word>`, `%word%` or `*`, or half of one.
/// Real directories are named `share$`, `50%` and `{1234-abcd}`, so those pass.
fn looks_like_placeholder(name: &str) -> bool {
    let is_guid = |id: &str| id.contains('-') && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c == '_' || c.is_ascii_alphabetic());
    let has_braces = name.contains(['{', '}']) && !name.split(['{', '}']).skip(1).step_by(2).all(is_guid);
    has_braces
        || name.contains(['<', '*'])
        || name.split('$').skip(1).any(|rest| rest.starts_with(|c: char| c == '(' || c.is_ascii_alphabetic()))
        || name.rsplit_once('%').is_some_and(|(start, _)| start.split('%').skip(1).any(is_word))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn every_spelling_of_a_server_is_one_value() {
        for (text, canonical) in [
            (" NAS.Example.COM. ", "nas.example.com"),
            ("nas_1", "nas_1"),
            ("3par.example", "3par.example"),
            ("192.0.2.7", "192.0.2.7"),
            ("::ffff:192.0.2.7", "192.0.2.7"),
            ("[2001:DB8:0:0::1]", "2001:db8::1"),
        ] {
            assert_eq!(Server::parse(text).unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn a_server_that_is_no_host_is_refused() {
        for (text, advice) in [
            ("nas:/exports", "path goes in nfs-path"),
            ("nas:2049", "port in mount-options"),
            ("/etc", "not a host name"),
            ("fe80::1%eth0", "not a host name"),
            ("-oremount", "not a host name"),
            ("a b", "not a host name"),
            ("", "not a host name"),
            ("127.1", "ambiguous"),
            ("0x7f000001", "ambiguous"),
            ("010.0.0.1", "ambiguous"),
        ] {
            assert!(Server::parse(text).unwrap_err().1.contains(advice), "{text}");
        }
    }

    #[test]
    fn the_node_itself_is_known_by_all_its_names() {
        let local = "localhost LOCALHOST. a.localhost localhost.localdomain ip6-loopback 127.9.9.9 0.0.0.0 169.254.1.1 \
                     ::1 :: fe80::1 [::ffff:127.0.0.1]";
        for text in local.split(' ') {
            assert!(Server::parse(text).unwrap().is_local(), "{text}");
        }
        for text in ["10.0.0.1", "localhost.example.com", "nas.localdomain", "2001:db8::1"] {
            assert!(!Server::parse(text).unwrap().is_local(), "{text}");
        }
    }

    #[test]
    fn paths_are_cleaned_or_refused() {
        for (text, expected) in [
            (" /a//b/./c/ ", Ok("/a/b/c")),
            ("/", Ok("/")),
            ("/a..b/{claim}", Ok("/a..b/data")),
            ("/{1234-ab}", Ok("/{1234-ab}")),
            ("a/b", Err(CreatePVFailed)),
            ("/a/../b", Err(UnsafeValue)),
            ("/a/.. /", Err(ParsePVFailed)),
            ("/a\nb", Err(UnsafeValue)),
            ("/{Claim}", Err(ParsePVFailed)),
            (&"/a".repeat(513), Err(CreatePVFailed)),
        ] {
            let path = Path::fill(text, &[("claim", "data")]);
            assert_eq!(path.as_ref().map(Path::as_str).map_err(|flaw| flaw.0), expected, "{text}");
        }
    }

    #[test]
    fn what_looks_like_a_placeholder_is_one_or_is_refused() {
        let fill = |name: &str| Path::fill(&format!("/e/{name}/x"), &[("namespace", "a-1"), ("claim", "data")]);
        let mistakes = "{claim-name} {claim_name} {pvc.name} {} {0} {claim claim} {{namespace}} {{.PVC.name}} ${claim} \
                        ${pvc.metadata.name} ${.PVC.namespace}-{claim} $(POD_NAME) $NAMESPACE <namespace> %claim% * a-*";
        for name in mistakes.split(' ') {
            let advice = fill(name).unwrap_err().1;
            assert!(advice.contains(&quote(name)) && advice.contains("Write {namespace} or {claim} or"), "{advice}");
        }
        for name in ["share$", "50%", "a%20b%20c", "US$5", "backup-{3F2504E0-4F89}", "(old)", "[2024]"] {
            assert_eq!(fill(name).unwrap().0, format!("/e/{name}/x"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn an_accepted_server_is_harmless_and_reads_the_same_again(text in "[-aF0-2x.:\\[\\]/ _ä]{0,9}") {
            if let Ok(server) = Server::parse(&text) {
                let written = server.to_string();
                prop_assert!(!written.starts_with('-') && !written.contains(['/', ' ', '[']));
                prop_assert_eq!(Server::parse(&written), Ok(server));
            }
        }

        #[test]
        fn an_accepted_path_never_climbs_and_reads_the_same_again(text in "/[/. a\t{}ä]{0,9}") {
            if let Ok(path) = Path::fill(&text, &[]) {
                prop_assert!(!path.0.split('/').any(|part| part == ".."));
                prop_assert_eq!(Path::parse(&path.0), Ok(path));
            }
        }
    }
}
