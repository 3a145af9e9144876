use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

pub fn class() -> Value {
    json!({
        "kind": "StorageClass", "metadata": {"name": "share"}, "provisioner": names::PROVISIONER,
        "parameters": {"server": "nas", "path": "/e"}, "mountOptions": ["nosuid", "spread_reads"], "reclaimPolicy": "Retain",
    })
}

pub fn parameter(name: &str, value: impl Into<Value>) -> Value {
    class().with(json!({"parameters": {name: value.into()}}))
}

pub fn of_class(object: Value) -> Value {
    object.with(json!({"spec": {"storageClassName": "share"}}))
}

#[test]
fn a_class_serves_plain_claims_without_a_policy_or_says_what_is_wrong_with_it() {
    let with = |change| class().with(change);
    let for_one = |path, selector| with(json!({"parameters": {"path": path, "namespaceSelector": selector}}));
    for (class, summary, words) in [
        (parameter("path", "/{namespace}/{claim}"), "create PVCreated", "nas:/a/data."),
        (parameter("readOnly", "True"), "create PVCreated", "(read-only)"),
        (with(json!({"mountOptions": ["ro"]})), "create PVCreated", "(read-only)"),
        (parameter("namespaceSelector", "!tier"), "create PVCreated", ""),
        (parameter("namespaceSelector", "tier=team"), "tell ExportNotGranted", "does not select the namespace a"),
        (parameter("path", "/{namespace}/{ordinal}"), "tell ParsePVFailed", "ends in -NUMBER"),
        (parameter("path", "/{namespace}_{claim}"), "create PVCreated", "nas:/a_data."),
        (parameter("path", "/{namespace}-{claim}"), "tell InvalidStorageClass", "another's directory"),
        (parameter("path", "/{claim}"), "tell InvalidStorageClass", "another's directory"),
        (
            with(json!({"parameters": {"path": "/{claim}", "namespaceSelector": "!tier"}})),
            "create PVCreated",
            "nas:/data.",
        ),
        (
            for_one("/lab-{namespace}-{claim}", "kubernetes.io/metadata.name=b"),
            "tell ExportNotGranted",
            "does not select",
        ),
        (
            for_one("/lab-{namespace}-{claim}", "kubernetes.io/metadata.name in (a,b)"),
            "tell InvalidStorageClass",
            "another's",
        ),
        (
            for_one("/lab-{namespace}-{claim}", "kubernetes.io/metadata.name!=b"),
            "tell InvalidStorageClass",
            "another's",
        ),
        (for_one("/lab-{namespace}-{claim}", "kubernetes.io/metadata.name=a"), "create PVCreated", "nas:/lab-a-data."),
        (
            parameter("path", "/{namespace}/${pvc.metadata.name}"),
            "tell InvalidStorageClass",
            "Write {namespace} or {claim}",
        ),
        (parameter("share", "/e"), "tell InvalidStorageClass", "\"share\" is no parameter"),
        (parameter("server", Value::Null), "tell InvalidStorageClass", "parameters.server is missing"),
        (parameter("server", "nas:/e"), "tell InvalidStorageClass", "the path goes in path"),
        (parameter("path", "/{team}"), "tell InvalidStorageClass", "cannot be filled in"),
        (parameter("readOnly", "ro"), "tell InvalidStorageClass", "not a boolean"),
        (
            parameter("readOnly", "true").with(json!({"mountOptions": ["rw"]})),
            "tell InvalidStorageClass",
            "contradicts",
        ),
        (parameter("namespaceSelector", "tier: team"), "tell InvalidStorageClass", "is no selector"),
        (with(json!({"mountOptions": ["bind"]})), "tell InvalidStorageClass", "\"bind\""),
        (with(json!({"allowedTopologies": [{}]})), "tell InvalidStorageClass", "allowedTopologies"),
        (with(json!({"volumeBindingMode": "WaitForFirstConsumer"})), "nothing", ""),
        (with(json!({"provisioner": "example.com/csi"})), "nothing", ""),
    ] {
        Scene::new(&[of_class(plain()), class]).requiring().claim().says(summary, words);
    }
}

#[test]
fn a_claim_that_tries_to_overrule_its_class_is_refused_and_a_bound_one_is_warned() {
    let class = parameter("readOnly", "true");
    let made = Scene::new(&[of_class(plain()), class.clone()]).claim().body();
    let bound = volume("").with(made).with(json!({"metadata": {"name": "pv"}, "status": {"phase": "Bound"}}));
    for annotation in ["nfs-server=other", "nfs-path=/", "mount-options=soft", "nfs-readonly=false", "pv-name=x"] {
        let (claim, name) = (of_class(plain().noted(annotation)), annotation.split('=').next().unwrap());
        for objects in
            [[claim.clone(), class.clone(), class.clone()], [bound_to(claim, "pv"), bound.clone(), class.clone()]]
        {
            Scene::new(&objects).claim().says("tell FixedByStorageClass", name);
        }
    }
    let narrowed = class.with(json!({"parameters": {"namespaceSelector": "tier"}}));
    Scene::new(&[bound_to(of_class(plain()), "pv"), bound, narrowed])
        .claim()
        .says("tell GrantWithdrawn", "namespaceSelector");
}

#[test]
fn a_released_pv_goes_to_its_old_claim_or_its_heir_with_the_options_of_today() {
    let old = || {
        of_class(volume(r#"applied={"policyOptions":["suid"]}"#))
            .with(json!({"spec": {"mountOptions": ["suid", "hard"]}}))
    };
    let plan = Scene::new(&[of_class(plain()), class(), old()]).requiring().claim();
    assert_eq!(plan.body()["spec"]["mountOptions"], json!(["hard", "nosuid", "spread_reads"]));

    let elsewhere = || old().with(json!({"spec": {"nfs": {"path": "/other"}}}));
    let gift = || elsewhere().noted("hand-over-to=a/data").with(json!({"spec": {"claimRef": {"namespace": "b"}}}));
    let naming = || of_class(plain()).with(json!({"spec": {"volumeName": "pv"}}));
    for (objects, summary) in [
        ([of_class(plain()), class(), old()], "patch PVReclaimed"),
        ([of_class(plain()), class(), volume("")], "create PVCreated"),
        ([of_class(plain()), class(), elsewhere()], "create PVCreated"),
        ([naming(), class(), elsewhere()], "tell ReclaimRefused"),
        ([naming(), class(), gift()], "patch PVHandedOver"),
        ([naming(), parameter("namespaceSelector", "tier"), gift()], "tell ExportNotGranted"),
        ([naming().noted("mount-options=soft"), class(), old()], "tell FixedByStorageClass"),
    ] {
        Scene::new(&objects).claim().says(summary, "");
    }
}

#[test]
fn settings_that_have_no_effect_on_the_plain_class_are_a_problem() {
    let plain =
        class().with(json!({"metadata": {"name": names::CLASS}, "parameters": null, "reclaimPolicy": "Delete"}));
    let problem = |class| Scene::new(&[class]).state.classes.get(names::CLASS).unwrap().problem();
    assert!(problem(plain.clone()).unwrap().contains("have no effect"));
    assert_eq!(problem(plain.with(json!({"mountOptions": null}))), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn nothing_a_tenant_writes_changes_what_a_class_gives(
        annotations in prop::collection::vec(select(vec![
            "nfs-static-provision=true", "nfs-static-provision=false", "nfs-server=other", "nfs-path=/", "nfs-readonly=false",
            "nfs-readonly=", "mount-options=suid", "mount-options=", "reclaim-policy=Delete", "retain-for=1s",
            r#"bound-export={"server":"other","path":"/","readOnly":false}"#,
            r#"bound-export={"server":"nas","path":"/e","readOnly":false}"#,
        ]), 0..4),
        shape in select(vec![json!({}), json!({"spec": {"volumeName": "pv"}}), bound_to(json!({}), "pv")]),
    ) {
        let claim = of_class(plain().noted(&annotations.join(";"))).with(shape);
        let plan = Scene::new(&[claim, parameter("readOnly", "true")]).claim();
        if let Some(Write::CreateVolume(_)) = plan.write {
            prop_assert_eq!(&plan.body()["spec"]["nfs"], &json!({"server": "nas", "path": "/e", "readOnly": true}));
            prop_assert_eq!(&plan.body()["spec"]["mountOptions"], &json!(["ro", "nosuid", "spread_reads"]));
        } else {
            prop_assert!(!annotations.is_empty());
        }
    }
}

#[test]
fn a_classs_options_hold_while_it_is_gone_and_its_rw_lets_a_claim_only_read() {
    let made = Scene::new(&[of_class(plain()), class()]).claim().body();
    let bound = volume("").with(made).with(json!({"metadata": {"name": "pv"}, "status": {"phase": "Bound"}}));
    Scene::new(&[bound_to(of_class(plain().noted("mount-options=soft")), "pv"), bound]).claim().says("nothing", "");

    let writable = class().with(json!({"mountOptions": ["rw", "hard"]}));
    let plan = Scene::new(&[of_class(plain().noted("nfs-readonly=true")), writable]).claim();
    assert_eq!(plan.body()["spec"]["mountOptions"], json!(["ro", "hard"]));
}
