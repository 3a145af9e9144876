//! Whether a service has the rights that it needs. Without them it stays ready and keeps its Lease, but does no work.

use serde_json::{Value, json};

use super::{
    install::{Install, items, text},
    report::{Findings, Problem},
};
use crate::cluster::{
    api::{self, Error},
    kind::Kind,
};

const ACCOUNT: Kind = Kind::new("v1", "ServiceAccount", "serviceaccounts");
const REVIEW: Kind = Kind::new("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews");

impl Install {
    /// Asks the API server whether the ServiceAccount of `workload` may do all that the `ClusterRole` in `manifest`
    /// grants. Rules for named objects are left out, as an install may have renamed those.
    pub async fn rights(&self, workload: &Value, manifest: &str) -> Findings {
        let name = workload["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap_or("default");
        let key = format!("{}/{name}", self.namespace);
        let problem = |fault| Problem::new(format!("the ServiceAccount {key} {fault}"), "Apply the manifests again.");
        if self.api.get(ACCOUNT, &key).await?.is_none() {
            return Ok(vec![problem("does not exist".into())]);
        }
        let objects: Vec<Value> =
            serde_saphyr::from_str_multiple(manifest).map_err(|error| Error::Failed(error.to_string()))?;
        let roles = objects.iter().filter(|object| object["kind"] == "ClusterRole");
        let mut problems = Vec::new();
        for rule in roles.flat_map(|role| items(&role["rules"])).filter(|rule| rule["resourceNames"].is_null()) {
            for resource in items(&rule["resources"]).iter().map(text) {
                for verb in items(&rule["verbs"]).iter().map(text) {
                    if !self.may(name, verb, text(&rule["apiGroups"][0]), resource).await? {
                        problems.push(problem(format!("may not {verb} {resource}")));
                    }
                }
            }
        }
        Ok(problems)
    }

    async fn may(&self, account: &str, verb: &str, group: &str, resource: &str) -> api::Result<bool> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{account}", self.namespace),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{}", self.namespace)],
            "resourceAttributes": {"verb": verb, "group": group, "resource": resource, "subresource": subresource},
        }});
        Ok(self.api.dry_run(REVIEW, &review).await?.json()?["status"]["allowed"] == true)
    }
}
