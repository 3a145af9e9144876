//! The names that users and stored objects rely on.

pub const CLASS: &str = "nfs-static";
pub const PROVISIONER: &str = "pvkit.dev/nfs-provisioner";

// On claims. The first also marks a PV as ours.
pub const ENABLED: &str = "storage.kubesphere.io/nfs-static-provision";
pub const SERVER: &str = "storage.kubesphere.io/nfs-server";
pub const PATH: &str = "storage.kubesphere.io/nfs-path";
pub const READ_ONLY: &str = "storage.kubesphere.io/nfs-readonly";
pub const RECLAIM_POLICY: &str = "storage.kubesphere.io/reclaim-policy";
pub const MOUNT_OPTIONS: &str = "storage.kubesphere.io/mount-options";
pub const PV_NAME: &str = "storage.kubesphere.io/pv-name";
pub const PROBLEM: &str = "pvkit.dev/problem";
/// The export of the claim's PV, for as long as the claim's own annotations name another.
pub const BOUND_EXPORT: &str = "pvkit.dev/bound-export";
/// Written only so that Kubernetes looks at the claim again before its next resync.
pub const WOKEN: &str = "pvkit.dev/woken-for";

// On claims, and copied to their PVs.
pub const HAND_OVER: &str = "pvkit.dev/hand-over-to";
pub const RETAIN_FOR: &str = "pvkit.dev/retain-for";

/// Those of a claim that its tenant writes, and those that the service writes.
pub const FROM_TENANTS: [&str; 9] =
    [ENABLED, SERVER, PATH, READ_ONLY, RECLAIM_POLICY, MOUNT_OPTIONS, PV_NAME, HAND_OVER, RETAIN_FOR];
pub const FROM_US: [&str; 3] = [PROBLEM, BOUND_EXPORT, WOKEN];

// On PVs.
pub const RECLAIMABLE: &str = "pvkit.dev/reclaimable";
pub const TENANT: &str = "pvkit.dev/namespace-uid";
pub const APPLIED: &str = "pvkit.dev/applied";
pub const PREVIOUS: &str = "pvkit.dev/previous-owner";
/// Set when a move creates the PV again. It holds what the new object's own times no longer tell.
pub const MOVED: &str = "pvkit.dev/moved";
/// On the new PV of a move, until it has the old one's `managedFields`.
pub const MOVING: &str = "pvkit.dev/moving";
/// Those that belong to one owner, and are replaced when the PV passes to the next.
pub const TENANCY: [&str; 4] = [TENANT, HAND_OVER, RETAIN_FOR, APPLIED];

// Kubernetes' own.
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub const BETA_MOUNT_OPTIONS: &str = "volume.beta.kubernetes.io/mount-options";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const STORAGE_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
/// Those of the above that decisions read on a claim.
pub const OF_KUBERNETES: [&str; 5] =
    [BIND_COMPLETED, BETA_CLASS, BETA_MOUNT_OPTIONS, SELECTED_NODE, STORAGE_PROVISIONER];
/// kubectl and Helm leave one of these on what they apply from a manifest.
pub const APPLIED_BY_TOOL: [&str; 2] =
    ["kubectl.kubernetes.io/last-applied-configuration", "meta.helm.sh/release-name"];
pub const PROTECTION: &str = "kubernetes.io/pv-protection";
/// The finalizer that stays until the garbage collector has set free what an object owned.
pub const ORPHAN: &str = "orphan";
