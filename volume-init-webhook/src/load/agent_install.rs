//! What the agent needs of its install: mounts, and an admission policy that confines it. `check` judges by the same.
//!
//! With `pods/status`, the agent's token could change any pod's labels and status. Only the policy prevents that, and
//! `kubectl apply` installs the rest even where it cannot install the policy, as before Kubernetes 1.30.

use common::{
    check::items,
    cluster::{
        api::{self, Api, Reply},
        kind::Kind,
    },
    values::text,
};

use crate::model::names::KUBELET_ROOT;

pub const MOUNT_IT: &str = "mount that directory in the DaemonSet volume-init-agent, as docs/node-agent.md shows";

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const POLICY: Kind = Kind::new(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
const BINDING: Kind = Kind::new(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
pub const POLICY_REMEDY: &str = "Delete the policy and its binding, and install again. Before Kubernetes 1.30, remove the \
                          node agent with its ClusterRoleBinding.";

/// What lets the agent see kubelet's mounts. It looks for them below `directory`, which may be mounted in it already.
pub fn kubelet_remedy(directory: &str, is_mounted: bool) -> &'static str {
    if is_mounted || !text::is_within(directory, KUBELET_ROOT) {
        "give the agent this node's --kubelet-root, such as /var/lib/k0s/kubelet, and mount the directory pods in that \
         with mountPropagation: HostToContainer"
    } else {
        "add the component node-agent-kubelet, or the chart's preset kubelet"
    }
}

/// Why the policy `name` and the binding of that name do not refuse what they should, if they do not.
pub async fn policy_flaw(api: &Api, name: &str) -> api::Result<Option<String>> {
    let spec = async |kind| {
        let object = api.get(kind, name).await?.map(Reply::json).transpose()?;
        api::Result::Ok(object.unwrap_or_default()["spec"].take())
    };
    let (policy, binding) = (spec(POLICY).await?, spec(BINDING).await?);
    let flaws = [
        (policy.is_null(), POLICY, "is missing"),
        (binding.is_null(), BINDING, "is missing"),
        (policy["failurePolicy"] != "Fail", POLICY, "lacks failurePolicy: Fail"),
        (binding["policyName"] != name, BINDING, "binds another policy"),
        (!items(&binding["validationActions"]).contains(&"Deny".into()), BINDING, "lacks the action Deny"),
        (!binding["matchResources"].is_null(), BINDING, "is narrowed by matchResources"),
    ];
    let first = flaws.into_iter().find(|(is_so, ..)| *is_so);
    Ok(first.map(|(_, kind, flaw)| format!("the {} {name} {flaw}, so an agent may change any pod's status", kind.name)))
}
