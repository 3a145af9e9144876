//! What `check` says about policies, classes and claims. It plans them anew, so it is right while the service is down.

use common::check::Problem;

use super::{Planner, REFUSED};
use crate::model::{
    claim::{Claim, Phase},
    names, problem,
};

impl Planner<'_> {
    pub fn check_policies(self) -> Vec<Problem> {
        if let Some(why) = self.why_unprotected() {
            let remedy = "Apply what `nfs-provisioner suggest-policies` prints. Then delete any policy that grants every \
                          server to every namespace, and run the service with --policy=require.";
            return vec![Problem::new(format!("any tenant may claim any export: {why}"), remedy)];
        }
        // A StorageClass that names an export is a grant too.
        let has_class = self.state.classes.iter().any(|(_, class)| matches!(class.offer, Some(Ok(_))));
        if has_class || self.state.policies.iter().next().is_some() {
            return Vec::new();
        }
        let remedy = "Put your server into manifests/examples/nfs-policy.yaml, and apply it.";
        vec![Problem::new("no NfsExportPolicy exists, so every new PVC is refused", remedy)]
    }

    pub fn invalid_classes(self) -> Vec<Problem> {
        let invalid =
            self.state.classes.iter().filter_map(|(name, class)| Some(format!("{name}: {}", class.problem()?)));
        let remedy = "Delete the StorageClass, and create it again, corrected.";
        invalid.map(|message| Problem::new(message, remedy)).collect()
    }

    pub fn refused_claims(self) -> Vec<Problem> {
        let unbound = self.state.claims.iter().filter(|(_, claim)| claim.phase != Phase::Bound);
        let refused = unbound.filter_map(|(key, claim)| Some(format!("{key}: {}", self.refusal(claim)?)));
        refused.map(|message| Problem::new(message, "Follow the message. The PVC is then bound by itself.")).collect()
    }

    fn refusal(self, claim: &Claim) -> Option<String> {
        // No plan can know that the API server refuses the PV, but the service has noted it on the claim.
        let noted = || claim.annotation(names::PROBLEM).filter(|noted| noted.contains(REFUSED)).map(String::from);
        self.plan_claim(&claim.key).problems.first().map(problem::line).or_else(noted)
    }

    pub fn claims_without_grant(self) -> Vec<Problem> {
        let remedy = "Apply what `nfs-provisioner suggest-policies` prints for them, or have the PVCs deleted.";
        let keys = self.state.claims.iter().map(|(key, _)| key).filter(|key| self.has_lost_grant(key));
        keys.map(|key| Problem::new(format!("{key} is bound to an export that its namespace is not granted"), remedy))
            .collect()
    }

    /// The move itself may have been deleted, and then shows nothing.
    pub fn half_moved_volumes(self) -> Vec<Problem> {
        let remedy = "Keep the NfsVolumeCopy. Check again in a moment: if it lasts, the service's log says what \
                      refuses the PV.";
        let names = self.state.moves.copies.iter().map(|(name, _)| name).filter(|name| self.is_lost(name));
        names.map(|name| Problem::new(format!("the PV {name} exists only in its NfsVolumeCopy"), remedy)).collect()
    }
}
