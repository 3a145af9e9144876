//! NfsExportPolicy: which namespaces may mount which exports.

use std::{cmp::Reverse, net::IpAddr};

use common::{
    cluster::{
        condition::{self, Reported, Status},
        kind::Kind,
        object::{Object, Trimmed},
    },
    values::{
        labels::Selector,
        text::{self, quote},
    },
};
use ipnet::IpNet;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{
    export::{Export, Path, Server},
    options,
};

pub const POLICY: Kind = Kind::new("pvkit.dev/v1alpha1", "NfsExportPolicy", "nfsexportpolicies");

/// Lets namespaces claim NFS exports.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "pvkit.dev", version = "v1alpha1", kind = "NfsExportPolicy", status = "Status")]
#[kube(doc = "Lets namespaces claim NFS exports. A claim that names its export needs a grant from one.")]
#[kube(printcolumn = r#"{"name":"Servers","type":"string","jsonPath":".spec.exports[*].server"}"#)]
#[kube(printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[0].status"}"#)]
#[kube(printcolumn = r#"{"name":"Problem","type":"string","jsonPath":".status.conditions[0].message"}"#)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// The namespaces that get the grant. Without it, all do.
    #[serde(default)]
    namespace_selector: Selector,
    exports: Vec<Entry>,
    /// Added to every PV that this policy grants. A tenant cannot contradict or remove them.
    #[serde(default)]
    add_mount_options: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    /// A host name, *.suffix, an IP address, a CIDR, or * for any server. Names are never resolved.
    server: String,
    /// This directory alone or, with /* at its end, each directory directly in it. {namespace} is filled in.
    path: Option<String>,
    /// In place of path: this directory and all below it, including where a tenant's symlink leads.
    path_prefix: Option<String>,
    /// Grant only claims that ask for read-only.
    #[serde(default)]
    read_only: bool,
}

/// One entry of a policy's `exports`.
#[derive(PartialEq)]
pub struct Permit {
    servers: Servers,
    /// As it was written.
    server: String,
    /// With its placeholder, and without a final `*`.
    pub directory: String,
    depth: Depth,
    read_only: bool,
}

impl Permit {
    fn new(Entry { server, path, path_prefix, read_only }: Entry) -> Result<Self, String> {
        let servers = Servers::parse(&server)
            .ok_or_else(|| format!("server {} is not a host name, *.suffix, IP address, CIDR or *", quote(&server)))?;
        let (field, directory, depth) = match (path.as_deref().map(str::trim), path_prefix.as_deref()) {
            (Some(path), None) if path.ends_with("/*") => ("path", path.trim_end_matches('*'), Depth::Children),
            (Some(path), None) => ("path", path, Depth::Itself),
            (None, Some(prefix)) => ("pathPrefix", prefix, Depth::Subtree),
            _ => return Err("each export needs either path or pathPrefix".into()),
        };
        if directory.contains('*') {
            let advice = "Only a path can have *, and only as its whole last part. A pathPrefix needs none";
            return Err(format!("{field} {} has a *. {advice}", quote(directory)));
        }
        Path::fill(directory, &[("namespace", "any")])
            .map_err(|flaw| format!("{field} {} {}", quote(directory), flaw.1))?;
        let directory = text::clean_path(directory.trim());
        Ok(Self { servers, server: server.trim().into(), directory, depth, read_only })
    }

    pub fn allows(&self, namespace: &str, export: &Export) -> bool {
        self.servers.contain(&export.server)
            && (export.read_only || !self.read_only)
            && self.covers(namespace, export.path.as_str())
    }

    fn covers(&self, namespace: &str, path: &str) -> bool {
        let directory = self.directory.replace("{namespace}", namespace);
        match self.depth {
            Depth::Itself => path == directory,
            Depth::Children => std::path::Path::new(path).parent() == Some(directory.as_ref()),
            Depth::Subtree => text::is_within(path, &directory),
        }
    }

    /// How far it is from granting the export, and what it grants in words. It is nearer if only one of server and
    /// path is wrong, and then the later the two paths differ.
    pub fn compare(&self, namespace: &str, export: &Export) -> (impl Ord + use<>, String) {
        let (directory, path) = (self.directory.replace("{namespace}", namespace), export.path.as_str());
        let wrong = u8::from(!self.servers.contain(&export.server)) + u8::from(!self.covers(namespace, path));
        let same = directory.bytes().zip(path.bytes()).take_while(|(one, other)| one == other).count();
        let place = format!("{}:{}", self.server, text::shorten(&directory, 100));
        let place = match self.depth {
            Depth::Itself => place,
            Depth::Children => format!("each directory directly in {place}"),
            Depth::Subtree => format!("{place} and all below it"),
        };
        ((wrong, Reverse(same)), if self.read_only { format!("{place} (read-only)") } else { place })
    }
}

/// A node follows symlinks in the path that it mounts. A tenant who may mount both a directory and something below it
/// can therefore put a symlink there, and claim it to reach another tenant's data. Only `Subtree` allows that.
#[derive(PartialEq)]
enum Depth {
    Itself,
    Children,
    Subtree,
}

pub struct ExportPolicy {
    pub grant: Result<Grant, String>,
    pub reported: Reported,
}

impl ExportPolicy {
    /// A policy that cannot be read is one that grants nothing. It must never keep the grant that it had.
    #[expect(clippy::unnecessary_wraps, reason = "a watch takes this form")]
    pub fn trim(object: &Object) -> Trimmed<Self> {
        let (spec, reported) = condition::read(object, POLICY);
        Ok(Some(Self { grant: spec.and_then(Grant::new), reported }))
    }
}

#[derive(PartialEq)]
pub struct Grant {
    pub namespaces: Selector,
    pub exports: Vec<Permit>,
    pub options: Vec<String>,
}

impl Grant {
    fn new(spec: Spec) -> Result<Self, String> {
        spec.namespace_selector.check().map_err(|cause| format!("namespaceSelector: {cause}"))?;
        Ok(Self {
            namespaces: spec.namespace_selector,
            exports: spec.exports.into_iter().map(Permit::new).collect::<Result<_, _>>()?,
            options: options::check_administrators(&spec.add_mount_options)
                .map_err(|cause| format!("addMountOptions {cause}"))?,
        })
    }

    /// Whether it gives all of every server to every namespace.
    pub fn is_open(&self) -> bool {
        self.namespaces == Selector::default()
            && self.exports.iter().any(|permit| permit.servers.is_any() && permit.covers("any", "/"))
    }

    /// For a namespace that it selects.
    pub fn allows(&self, namespace: &str, export: &Export) -> bool {
        self.exports.iter().any(|permit| permit.allows(namespace, export))
    }
}

#[derive(PartialEq)]
enum Servers {
    Any,
    One(Server),
    /// With its leading dot.
    Suffix(String),
    Network(IpNet),
}

impl Servers {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text == "*" {
            return Some(Self::Any);
        }
        if let Some(suffix) = text.strip_prefix("*.") {
            let Server::Name(name) = Server::parse(suffix).ok()? else { return None };
            return Some(Self::Suffix(format!(".{name}")));
        }
        text.parse().map(Self::Network).ok().or_else(|| Server::parse(text).map(Self::One).ok())
    }

    /// `0.0.0.0/0` and `::/0` match no host name, but a tenant can give any server by its address.
    fn is_any(&self) -> bool {
        matches!(self, Self::Any) || matches!(self, Self::Network(network) if network.prefix_len() == 0)
    }

    /// A loopback or link-local server is the node itself, so a wide pattern such as `*` or `0.0.0.0/0` omits it.
    fn contain(&self, server: &Server) -> bool {
        match (self, server) {
            (Self::Any, _) => !server.is_local(),
            (Self::Network(network), _) if server.is_local() && network.prefix_len() < 8 => false,
            (Self::One(one), _) => one == server,
            (Self::Suffix(suffix), _) if server.is_local() && !suffix.ends_with(".localhost") => false,
            (Self::Suffix(suffix), Server::Name(name)) => name.ends_with(suffix),
            (Self::Network(network), Server::Address(address)) => network.contains::<&IpAddr>(address),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn grant(spec: Value) -> Result<Grant, String> {
        Grant::new(serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn the_checked_in_crd_matches_the_types() {
        e2e::crd::check::<NfsExportPolicy>("nfs-provisioner/crd.yaml").unwrap();
    }

    #[test]
    fn a_grant_covers_exactly_its_servers_and_folders() {
        for (pattern, prefix, server, path, allowed) in [
            ("NAS.example.com.", "/e/", "nas.example.com", "/e", true),
            ("nas", "/e/{namespace}", "nas", "/e/team/x", true),
            ("nas", "/e/{namespace}", "nas", "/e/team-b", false),
            ("nas", "/e/{namespace}", "nas", "/e", false),
            ("nas", "/", "nas2", "/e", false),
            ("*.example.com", "/", "a.b.example.com", "/e", true),
            ("*.example.com", "/", "example.com", "/e", false),
            ("*.example.com", "/", "badexample.com", "/e", false),
            ("10.1.0.0/16", "/", "::ffff:10.1.2.3", "/e", true),
            ("10.1.0.0/16", "/", "10.2.0.1", "/e", false),
            ("*", "/", "nas", "/e", true),
            ("*", "/e/{namespace}", "10.1.2.3", "/e/other", false),
            ("*", "/", "localhost", "/e", false),
            ("*.localdomain", "/", "localhost.localdomain", "/e", false),
            ("*", "/", "169.254.1.1", "/e", false),
            ("0.0.0.0/0", "/", "10.1.2.3", "/e", true),
            ("0.0.0.0/0", "/", "127.0.0.1", "/e", false),
            ("127.0.0.0/8", "/", "127.0.0.1", "/e", true),
            ("2001:db8::/32", "/", "[2001:DB8::1]", "/e", true),
        ] {
            let grant = grant(json!({"exports": [{"server": pattern, "pathPrefix": prefix}]})).unwrap();
            let (server, path) = (Server::parse(server).unwrap(), Path::parse(path).unwrap());
            let export = Export { server, path, read_only: false };
            assert_eq!(grant.allows("team", &export), allowed, "{pattern} {prefix} {export}");
        }
    }

    #[test]
    fn a_path_never_grants_both_a_directory_and_what_lies_below_it() {
        for (pattern, granted) in [("/e/{namespace}/", "/e/team"), ("/e/{namespace}/* ", "/e/team/a"), ("/*", "/e")] {
            let grant = grant(json!({"exports": [{"server": "nas", "path": pattern}]})).unwrap();
            for path in ["/", "/e", "/e/team", "/e/team/a", "/e/team/a/link", "/e/other/a"] {
                let (server, parsed) = (Server::parse("nas").unwrap(), Path::parse(path).unwrap());
                let export = Export { server, path: parsed, read_only: false };
                assert_eq!(grant.allows("team", &export), path == granted, "{pattern} {path}");
            }
        }
    }

    #[test]
    fn a_grant_of_every_address_is_as_open_as_one_of_every_server() {
        for (server, prefix, is_open) in [
            ("*", "/", true),
            ("0.0.0.0/0", "/", true),
            ("::/0", "/", true),
            ("0.0.0.0/0", "/{namespace}", false),
            ("10.0.0.0/8", "/", false),
        ] {
            let grant = grant(json!({"exports": [{"server": server, "pathPrefix": prefix}]})).unwrap();
            assert_eq!(grant.is_open(), is_open, "{server} {prefix}");
        }
    }

    #[test]
    fn a_malformed_policy_says_why() {
        let empty_list = json!({"matchExpressions": [{"key": "a", "operator": "NotIn"}]});
        for (spec, cause) in [
            (json!({"exports": [{"server": "nas*", "pathPrefix": "/"}]}), "server \"nas*\""),
            (json!({"exports": [{"server": "10.0.0.0/33", "pathPrefix": "/"}]}), "CIDR"),
            (json!({"exports": [{"server": "nas", "pathPrefix": ""}]}), "is empty"),
            (json!({"exports": [{"server": "nas", "pathPrefix": "/{claim}"}]}), "cannot be filled in"),
            (json!({"exports": [{"server": "nas"}]}), "either path or pathPrefix"),
            (json!({"exports": [{"server": "nas", "path": "/", "pathPrefix": "/"}]}), "either path or pathPrefix"),
            (json!({"exports": [{"server": "nas", "path": "/*/data"}]}), "only as its whole last part"),
            (json!({"exports": [{"server": "nas", "pathPrefix": "/e/*"}]}), "A pathPrefix needs none"),
            (json!({"exports": [{"server": "nas", "path": "/e/${namespace}/*"}]}), "Write {namespace} or"),
            (json!({"exports": [], "addMountOptions": ["bind"]}), "addMountOptions"),
            (json!({"exports": [], "namespaceSelector": empty_list}), "needs values"),
        ] {
            assert!(grant(spec).err().unwrap().contains(cause), "{cause}");
        }
    }
}
