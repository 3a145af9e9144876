//! The policies that `suggest-policies` prints: one for each namespace, which grants what its PVs mount today.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::{
    model::{
        export::{Export, Path},
        volume::{Owner, Volume},
    },
    state::State,
};

/// `kubectl apply` keeps a copy of each object in an annotation, which holds 256 KiB. A path can have 1 KiB.
const EXPORTS_PER_POLICY: usize = 100;

const HEADER: &str = "\
# These policies grant each namespace what its PVs mount today, whether or not it ever should have had that.
# Read each line, remove what is wrong, and apply the rest.
";

/// Displays as YAML.
#[derive(Default)]
pub struct Suggestion {
    /// By namespace, and then by the export as text, so that two PVs of one export share a line.
    grants: BTreeMap<String, BTreeMap<String, Export>>,
    /// The namespaces that mount each `server:/path`, or something below it.
    users: BTreeMap<String, BTreeSet<String>>,
    /// The PVs that get no grant, each with the reason.
    left_out: Vec<String>,
}

impl Suggestion {
    pub fn new(state: &State) -> Self {
        let mut suggestion = Self::default();
        for (name, volume) in state.volumes.iter() {
            match needed_grant(state, volume) {
                Some(Ok((namespace, export))) => suggestion.add(namespace, export),
                Some(Err(why)) => suggestion.left_out.push(format!("{name}: {why}")),
                None => {}
            }
        }
        suggestion
    }

    fn add(&mut self, namespace: &str, export: Export) {
        for directory in std::path::Path::new(export.path.as_str()).ancestors() {
            let location = format!("{}:{}", export.server, directory.display());
            self.users.entry(location).or_default().insert(namespace.into());
        }
        self.grants.entry(namespace.into()).or_default().insert(export.to_string(), export);
    }

    /// What the administrator should know before granting this.
    fn doubt(&self, namespace: &str, export: &Export) -> Option<String> {
        if export.server.is_local() {
            return Some("the server is the node itself".into());
        }
        let users = self.users.get(&format!("{}:{}", export.server, export.path.as_str()))?;
        let other = users.iter().find(|other| *other != namespace)?;
        Some(format!("this reaches data of the namespace {other}"))
    }

    fn write_policy(&self, yaml: &mut fmt::Formatter, name: &str, namespace: &str, exports: &[&Export]) -> fmt::Result {
        writeln!(yaml, "---\napiVersion: pvkit.dev/v1alpha1\nkind: NfsExportPolicy\nmetadata:\n  name: {name}")?;
        writeln!(yaml, "spec:\n  namespaceSelector:")?;
        writeln!(yaml, "    matchLabels: {{kubernetes.io/metadata.name: {}}}\n  exports:", quoted(namespace))?;
        for export in exports {
            let (server, path) = (export.server.to_string(), export.path.as_str());
            let read_only = if export.read_only { ", readOnly: true" } else { "" };
            let doubt = self.doubt(namespace, export).map(|doubt| format!("  # CHECK: {doubt}")).unwrap_or_default();
            writeln!(yaml, "  - {{server: {}, path: {}{read_only}}}{doubt}", quoted(&server), quoted(path))?;
        }
        Ok(())
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, yaml: &mut fmt::Formatter) -> fmt::Result {
        yaml.write_str(if self.grants.is_empty() { "# No PV needs a grant.\n" } else { HEADER })?;
        for line in &self.left_out {
            writeln!(yaml, "# No grant for the PV {line}.")?;
        }
        for (namespace, exports) in &self.grants {
            let exports: Vec<_> = exports.values().collect();
            for (number, exports) in (1..).zip(exports.chunks(EXPORTS_PER_POLICY)) {
                self.write_policy(yaml, &format!("existing-{namespace}-{number}"), namespace, exports)?;
            }
        }
        Ok(())
    }
}

/// The namespace and the export that a policy must name for this PV, or why none can. `None` if it needs no policy.
fn needed_grant<'a>(state: &State, volume: &'a Volume) -> Option<Result<(&'a str, Export), &'static str>> {
    let managed = volume.managed.as_ref().filter(|managed| !managed.applied().by_class)?;
    let (source, namespace) = (volume.ours()?, volume.owner.as_ref().map(Owner::namespace)?);
    // A grant goes by name, so it would pass to whoever gets a namespace of that name next.
    let present = state.namespaces.get(namespace);
    if present.is_none_or(|present| managed.tenant.as_ref().is_some_and(|tenant| *tenant != present.uid)) {
        return Some(Err("its namespace was deleted"));
    }
    // A policy would take a `{word}` in the path for a placeholder, and a `*` for a pattern.
    let export = source.export().ok().filter(|export| Path::fill(export.path.as_str(), &[]).is_ok());
    Some(export.map(|export| (namespace, export)).ok_or("no policy can name its server and path"))
}

/// A YAML string. Tenants chose the paths, so whatever is not plainly printable is escaped.
fn quoted(text: &str) -> String {
    let escape = |letter: char| match letter.escape_debug().len() {
        1 => letter.to_string(),
        _ => format!("\\U{:08X}", u32::from(letter)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
