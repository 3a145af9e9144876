//! A StorageClass. One of ours with parameters offers an export to plain claims.

use common::{
    cluster::{
        events::Note,
        kind::{STORAGE_CLASS, Target},
        object::{Object, Trimmed},
    },
    values::{
        labels::{Map, Selector},
        text::{self, quote},
    },
};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    claim::Claim,
    export::{Export, Path, Server, Source},
    names, namespace, options, request,
    volume::ReclaimPolicy,
};

const PARAMETERS: [&str; 4] = ["server", "path", "readOnly", "namespaceSelector"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    provisioner: String,
    parameters: Map,
    mount_options: Vec<String>,
    reclaim_policy: String,
    volume_binding_mode: String,
    allowed_topologies: Vec<IgnoredAny>,
}

pub struct Class {
    pub target: Target,
    /// `None` for `nfs-static`, whose claims name their exports themselves, and for other provisioners' classes.
    pub offer: Option<Result<Offer, String>>,
    /// For another provisioner's class, the NFS server that it names. Only moves read this.
    pub others_source: Option<Source>,
    /// Whether it is `nfs-static` with settings that only a class with an export can have.
    has_ignored_settings: bool,
}

#[derive(PartialEq)]
pub struct Offer {
    pub server: Server,
    /// With its placeholders.
    pub path: String,
    pub read_only: bool,
    pub namespaces: Selector,
    pub options: Vec<String>,
    pub policy: ReclaimPolicy,
    pub waits_for_consumer: bool,
}

impl Class {
    pub fn trim(object: &Object) -> Trimmed<Self> {
        let fields: Fields = object.fields()?;
        let target = object.target(STORAGE_CLASS);
        if fields.provisioner != names::PROVISIONER {
            let class = |source| Self { target, offer: None, others_source: Some(source), has_ignored_settings: false };
            return Ok(Source::of_csi(&fields.parameters).map(class));
        }
        let is_plain = object.name() == names::CLASS && fields.parameters.is_empty();
        Ok(Some(Self {
            target,
            others_source: None,
            offer: (!is_plain).then(|| Offer::new(&fields)),
            has_ignored_settings: is_plain && (!fields.mount_options.is_empty() || fields.reclaim_policy == "Retain"),
        }))
    }

    /// What its administrator must be told.
    pub fn problem(&self) -> Option<String> {
        match &self.offer {
            Some(Err(cause)) => Some(format!("It serves no claim until it is created again, corrected: {cause}")),
            _ => self.has_ignored_settings.then(|| {
                "mountOptions and reclaimPolicy have no effect in a class without a server and a path. Use a policy's \
                 addMountOptions, the claims' annotations, or a class for the export."
                    .into()
            }),
        }
    }
}

impl Offer {
    /// A claim may ask for less than the class gives: read-only.
    pub fn export_for(&self, claim: &Claim) -> Result<Export, Note> {
        let source = || format!("The path of the StorageClass {}", claim.class);
        Ok(Export {
            server: self.server.clone(),
            path: Path::fill(&self.path, &claim.placeholders()).map_err(|flaw| flaw.of(&source(), &self.path))?,
            read_only: request::read_only(claim)? || self.read_only,
        })
    }

    fn new(fields: &Fields) -> Result<Self, String> {
        if let Some(unknown) = fields.parameters.keys().find(|name| !PARAMETERS.contains(&name.as_str())) {
            return Err(format!("{} is no parameter. There are {}.", quote(unknown), PARAMETERS.join(", ")));
        }
        if !fields.allowed_topologies.is_empty() {
            return Err("allowedTopologies is not supported. Remove it.".into());
        }
        let get = |name| fields.parameters.get(name).map(String::as_str);
        let required = |name| get(name).ok_or_else(|| format!("parameters.{name} is missing."));
        let wrong =
            |name, advice: &str| format!("parameters.{name}: {} {advice}", quote(get(name).unwrap_or_default()));

        let server = Server::parse(required("server")?).map_err(|flaw| {
            wrong("server", &flaw.1.replace("nfs-path", "path").replace("mount-options", "mountOptions"))
        })?;
        let path = required("path")?;
        Path::fill(path, &[("namespace", "a"), ("claim", "a"), ("ordinal", "0")])
            .map_err(|flaw| wrong("path", &flaw.1))?;
        let namespaces = Selector::parse(get("namespaceSelector").unwrap_or_default())
            .map_err(|cause| wrong("namespaceSelector", &format!("is no selector: {cause}.")))?;
        if namespace::only_one(&namespaces).is_none() && lets_tenants_collide(path, &namespaces) {
            let advice = "lets one namespace reach another's directory by the name of a claim. Give {namespace} a \
                          directory of its own, as in /exports/{namespace}/{claim}.";
            return Err(wrong("path", advice));
        }
        let options =
            options::check_administrators(&fields.mount_options).map_err(|cause| format!("mountOptions {cause}"))?;
        let has = |option| options.iter().any(|other| other == option);
        let read_only = match get("readOnly").map(text::boolean) {
            None => has("ro"),
            Some(None) => return Err(wrong("readOnly", "is not a boolean. Write \"true\" or \"false\".")),
            Some(Some(read_only)) if has(if read_only { "rw" } else { "ro" }) => {
                return Err(wrong("readOnly", "contradicts mountOptions. Remove one."));
            }
            Some(Some(read_only)) => read_only,
        };
        Ok(Self {
            server,
            path: path.to_owned(),
            read_only,
            namespaces,
            options,
            policy: if fields.reclaim_policy == "Retain" { ReclaimPolicy::Retain } else { ReclaimPolicy::Delete },
            waits_for_consumer: fields.volume_binding_mode == "WaitForFirstConsumer",
        })
    }
}

/// A tenant chooses `{claim}` and `{ordinal}` freely. Under `/{namespace}-{claim}`, the claim `b-c` of the namespace
/// `a` would get the directory of the claim `c` of `a-b`, so the two must be separated by a character that no
/// namespace's name has. A path without `{namespace}` is shared on purpose only if a selector says by whom.
fn lets_tenants_collide(path: &str, namespaces: &Selector) -> bool {
    let mut chosen_by_tenant = ["{claim}", "{ordinal}"].into_iter().filter_map(|placeholder| path.find(placeholder));
    chosen_by_tenant.any(|chosen| match path.find("{namespace}") {
        Some(namespace) => !path[namespace.min(chosen)..namespace.max(chosen)].contains(['/', '_', '.']),
        None => *namespaces == Selector::default(),
    })
}
