//! The fields of a pod that a variable's `fieldRef` can name, as far as they are settled before the pod starts.

use std::collections::HashMap;

use common::cluster::object::{Object, Unreadable};

use super::pod::Spec;

/// Whether [`values`] knows this path. The others are the pod's and the node's addresses, in its status.
pub fn is_known(path: &str) -> bool {
    path.starts_with("metadata.") || path.starts_with("spec.")
}

/// The value of each such field, by its `fieldPath`.
pub fn values(pod: &Object, spec: &Spec) -> Result<HashMap<String, String>, Unreadable> {
    let (labels, annotations) = (pod.labels().unwrap_or_default(), pod.annotations(|_| true)?);
    let plain = [
        ("metadata.name", pod.name()),
        ("metadata.namespace", pod.namespace()),
        ("metadata.uid", pod.uid()),
        ("spec.nodeName", spec.node_name.as_deref().unwrap_or_default()),
        ("spec.serviceAccountName", spec.service_account_name.as_deref().unwrap_or_default()),
    ];
    let mut values: HashMap<_, _> = plain.into_iter().map(|(path, value)| (path.into(), value.into())).collect();
    values.extend(labels.iter().map(|(key, value)| (format!("metadata.labels['{key}']"), value.into())));
    values.extend(annotations.iter().map(|(key, value)| (format!("metadata.annotations['{key}']"), value.into())));
    Ok(values)
}
