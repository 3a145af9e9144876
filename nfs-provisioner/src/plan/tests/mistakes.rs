use super::{bound::made_for, *};

#[test]
fn a_mistake_refuses_a_new_claim_and_only_warns_one_that_was_bound() {
    let annotation = |name: &str| json!({"metadata": {"annotations": {name: "true"}}});
    for (change, reason, words) in [
        (annotation("storage.kubesphere.io/nfs-read-only"), "UnknownAnnotation", names::READ_ONLY),
        (annotation(names::BETA_MOUNT_OPTIONS), "UnsupportedClaim", names::MOUNT_OPTIONS),
        (json!({"spec": {"dataSource": {"name": "a"}}}), "UnsupportedClaim", "dataSource"),
        (json!({"spec": {"dataSourceRef": {"name": "a"}}}), "UnsupportedClaim", "dataSourceRef"),
    ] {
        let (claim, told) = (claim("").with(change), format!("tell {reason}"));
        Scene::new(std::slice::from_ref(&claim)).claim().says(&told, words);
        Scene::new(&[claim.clone(), volume("")]).claim().says(&told, words);
        Scene::new(&[bound_to(claim.clone(), "pv"), made_for("", &[])]).claim().says(&told, "stays bound");
        Scene::new(&[bound_to(claim, "pv")]).claim().says("create PVRecovered", "");
    }
}

#[test]
fn a_claim_that_asks_nothing_of_us_is_warned_only_in_our_class() {
    let of_class = |claim: Value, class| claim.with(json!({"spec": {"storageClassName": class}}));
    let reserved = volume("nfs-static-provision").with(json!({"spec": {"claimRef": {"uid": null}}}));
    for (objects, summary, words) in [
        (vec![plain()], "tell NoExportNamed", names::SERVER),
        (vec![plain().noted("nfs-sever=nas")], "tell UnknownAnnotation", names::SERVER),
        (vec![claim("nfs-static-provision;nfs-static-provisioner=true")], "tell UnknownAnnotation", names::ENABLED),
        (vec![plain(), reserved], "nothing", ""),
        (vec![of_class(plain(), "")], "nothing", ""),
        (vec![of_class(plain().noted("nfs-read-only=true"), "fast")], "nothing", ""),
    ] {
        Scene::new(&objects).claim().says(summary, words);
    }
}

#[test]
fn an_annotation_on_a_pv_that_has_no_effect_gets_a_warning() {
    for (volume, words) in [
        (volume("retain-for=soon"), "not a duration"),
        (volume("retain-for=1s;reclaimable=true"), "never deletes"),
        (volume("retain-for=1s").with(json!({"status": {"lastPhaseTransitionTime": null}})), "when it was released"),
        (volume("reclaimable=ture"), "not a boolean"),
        (volume("nfs-static-provision;reclaimable=ture"), "not a boolean"),
        (volume("hand-over-to=b"), "NAMESPACE/CLAIM"),
        (volume("reclaimable=true").with(json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}})), "Retain"),
    ] {
        Scene::new(&[volume]).volume().says("nothing AnnotationIgnored", words);
    }
}
