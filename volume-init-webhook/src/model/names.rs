//! The names that users and stored objects rely on.

/// Of the program, and of its Deployment and its MutatingWebhookConfiguration.
pub const NAME: &str = "volume-init-webhook";

/// Of the node agent's DaemonSet and its admission policy.
pub const AGENT: &str = "volume-init-agent";

// Annotations of pods.
pub const OPT_OUT: &str = "pvkit.dev/volume-init";
pub const SKIPPED: &str = "pvkit.dev/volume-init-skipped";
pub const AGENT_STATUS: &str = "pvkit.dev/volume-init-status";
pub const MIRROR: &str = "kubernetes.io/config.mirror";
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// The Vertical Pod Autoscaler sets it when it changes the resources of a new pod.
pub const VPA_UPDATES: &str = "vpaUpdates";
pub const SCC: &str = "openshift.io/scc";

// Labels of pods and PVCs. `uid` or `gid` follows. On a pod, a volume's name and a dot may come first.
pub const OWNER_LABELS: &str = "volume.storage.kubesphere.io/";

// Annotations of namespaces.
pub const UID_RANGE: &str = "openshift.io/sa.scc.uid-range";
pub const GROUP_RANGE: &str = "openshift.io/sa.scc.supplemental-groups";

// Labels of namespaces.
pub const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
pub const WORKSPACE_LABEL: &str = "kubesphere.io/workspace";

// The node agent's defaults: where it has the node's directories mounted, and kubelet's directory on the node.
pub const HOST_ROOT: &str = "/host";
pub const KUBELET_ROOT: &str = "/var/lib/kubelet";

// Init containers.
pub const BUILT_IN: &str = "ownership";
/// Stands between the name of a rule's container and that of the volume.
pub const INFIX: &str = "-vol-";
/// The downward API volume through which waiters read the annotation of the node agent.
pub const STATUS_VOLUME: &str = "pvkit-volume-init-status";

// Termination messages of the built-in container. Under `onError: Continue` it exits with 0 whatever happens, so only
// the start of its message shows a failure in the pod's status.
/// The start of a message about something that was left undone.
pub const UNDONE: &str = "cannot ";
/// The start of a message about something that was left undone, but that the pod may not need.
pub const DOUBT: &str = "cannot tell whether";
