//! A PV that names an NFS server and is not ours. A move takes it on request, and otherwise reports it.

use common::{
    cluster::object::{Annotations, Object},
    values::labels::Labels,
};

use crate::model::export::Source;

/// The labels and annotations by which a tool marks what it would create again, the most telling first.
const TRACKERS: [(&str, &str); 6] = [
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("helm.toolkit.fluxcd.io/name", "Flux"),
    ("meta.helm.sh/release-name", "Helm"),
    // Argo CD's default before version 3. Many charts set it too.
    ("app.kubernetes.io/instance", "perhaps Argo CD"),
];

#[derive(Debug)]
pub struct OtherVolume {
    pub source: Source,
    /// `None` if they are over the limit of size, and for a CSI volume, which no move takes.
    pub labels: Option<Labels>,
    pub has_owner_references: bool,
    /// The tool that applies this PV from a manifest, and the name of the application there.
    pub tracked_by: Option<Box<str>>,
}

impl OtherVolume {
    pub fn reads_annotation(name: &str) -> bool {
        TRACKERS.iter().any(|(key, _)| *key == name)
    }

    pub fn new(source: Source, object: &Object, annotations: &Annotations) -> Self {
        let has_owner_references = object.owners() != Ok(Vec::new());
        let labels = object.labels().ok().filter(|_| !source.is_csi);
        let tracked_by = TRACKERS.into_iter().find_map(|(key, tool)| {
            let value = annotations.get(key).or_else(|| labels.as_ref()?.get(key))?;
            let application = value.split(':').next().unwrap_or_default();
            Some(format!("{tool} ({})", common::values::text::name(application)).into())
        });
        Self { source, labels, has_owner_references, tracked_by }
    }
}
