//! The names that users and stored objects rely on.

/// On a PV, as a label or an annotation: `"false"` opts its disk out.
pub const OPT_OUT: &str = "pvkit.dev/keep-labels";
/// The annotation that holds a PV's marker.
pub const MARKER: &str = "pvkit.dev/applied-labels";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
