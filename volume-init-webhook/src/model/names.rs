//! The names that users and stored objects rely on.

// Annotations of pods.
pub const OPT_OUT: &str = "pvkit.dev/volume-init";
pub const SKIPPED: &str = "pvkit.dev/volume-init-skipped";
pub const MIRROR: &str = "kubernetes.io/config.mirror";

// Labels of namespaces.
pub const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
pub const WORKSPACE_LABEL: &str = "kubesphere.io/workspace";
