//! PVs that others made, and whatever else names the old export.

use super::*;

/// As nfs-subdir-external-provisioner makes it, bound to [`holder`].
pub fn subdir() -> Value {
    volume("nfs-static-provision;namespace-uid").with(json!({
        "metadata": {"labels": {"tier": "a"}, "annotations": {"pv.kubernetes.io/provisioned-by": "example.com/subdir"}},
        "spec": {"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"uid": "new"}},
        "status": {"phase": "Bound"},
    }))
}

pub fn status(objects: &[Value]) -> Value {
    let scene = Scene::new(objects);
    let one = scene.state.moves.all.get("m").unwrap();
    let mut status = scene.planner().progress(one);
    scene.planner().list_surroundings(&mut status, one);
    json!(status)
}

#[test]
fn anothers_pv_moves_only_if_it_is_selected_and_its_data_is_safe() {
    let selecting = |tier| usual().with(json!({"spec": {"otherVolumes": {"matchLabels": {"tier": tier}}}}));
    let with = |change| subdir().with(change);
    let ended =
        |phase, policy| with(json!({"spec": {"persistentVolumeReclaimPolicy": policy}, "status": {"phase": phase}}));
    let nobody = || holder().with(json!({"metadata": {"name": "other"}}));
    for (objects, reason) in [
        ([subdir(), holder(), taking_all()], ""),
        ([subdir(), holder(), selecting("a")], ""),
        ([subdir().noted("reclaimable=true;nfs-static-provision=true"), holder(), taking_all()], ""),
        ([ended("Released", "Retain"), nobody(), taking_all()], ""),
        ([with(json!({"spec": {"claimRef": null}, "status": {"phase": "Available"}})), nobody(), taking_all()], ""),
        ([subdir(), holder(), usual()], "set spec.otherVolumes"),
        ([subdir(), holder(), selecting("b")], "does not select it"),
        ([with(json!({"metadata": {"ownerReferences": [{}]}})), holder(), taking_all()], "ownerReferences"),
        ([ended("Released", "Delete"), nobody(), taking_all()], "Released or Failed"),
        ([ended("Failed", "Recycle"), nobody(), taking_all()], "Released or Failed"),
        ([subdir(), nobody(), taking_all()], "its PVC is not bound to it"),
        ([subdir(), plain(), taking_all()], "its PVC is not bound to it"),
        ([subdir(), bound_to(plain(), "elsewhere"), taking_all()], "its PVC is not bound to it"),
        ([with(json!({"spec": {"nfs": {"path": "/"}}})), holder(), taking_all()], "above the prefix"),
    ] {
        let (step, status) = (next_step(&objects), status(&objects));
        let expected = if reason.is_empty() { ("save", "Moving") } else { ("nothing", "OldExportInUse") };
        assert_eq!((&*step, status["phase"].as_str().unwrap()), expected, "{objects:?}");
        assert!(status["skippedVolumes"].to_string().contains(reason), "{status}");
    }
    let empty_list = json!({"spec": {"otherVolumes": {"matchExpressions": [{"key": "a", "operator": "NotIn"}]}}});
    assert_eq!(status(&[subdir(), usual().with(empty_list)])["phase"], "Refused");
}

#[test]
fn a_pv_whose_claim_went_while_it_was_away_comes_back_as_retain() {
    let (copy, _) = copy_of(&subdir());
    assert_eq!(next_step(&[copy.clone(), holder()]), r#"create "Delete""#);
    assert_eq!(next_step(&[copy.clone(), holder().with(json!({"metadata": {"uid": "next"}}))]), r#"create "Retain""#);
    let terminating = holder().with(json!({"metadata": {"deletionTimestamp": time(1)}}));
    assert_eq!(next_step(&[copy.clone(), terminating]), r#"create "Retain""#);
    assert_eq!(next_step(&[copy]), r#"create "Retain""#);
    // Deleting a PV of ours touches no data.
    assert_eq!(next_step(&[copy_of(&made_for("", &[])).0]), r#"create "Delete""#);
}

#[test]
fn a_moved_pv_stays_anothers_and_its_claim_is_woken() {
    let (_, new) = copy_of(&subdir());
    let scene = Scene::new(&[new, holder().noted("reclaim-policy=Retain")]);
    assert!(scene.state.volumes.get("pv").unwrap().managed.is_none());
    assert_eq!(scene.claim().body()["metadata"]["annotations"], json!({"pvkit.dev/woken-for": "pv-2/3"}));
    Scene::new(&[subdir(), holder()]).claim().says("nothing", "");
}

#[test]
fn the_status_names_the_tool_that_would_create_a_pv_again() {
    for (field, key, value, tool) in [
        ("annotations", "argocd.argoproj.io/tracking-id", "shop:/PersistentVolume:/pv", "Argo CD (shop)"),
        ("labels", "app.kubernetes.io/instance", "shop", "perhaps Argo CD (shop)"),
        ("labels", "kustomize.toolkit.fluxcd.io/name", "shop", "Flux (shop)"),
        ("labels", "helm.toolkit.fluxcd.io/name", "shop", "Flux (shop)"),
        ("annotations", "meta.helm.sh/release-name", "shop", "Helm (shop)"),
    ] {
        let old = subdir().with(json!({"metadata": {field: {key: value}}}));
        for volume in [copy_of(&old).1, old] {
            let status = status(&[volume, holder(), disabled(taking_all())]);
            assert_eq!(status["trackedVolumes"], json!([format!("pv: {tool}")]));
        }
    }
    assert_eq!(status(&[subdir(), holder(), taking_all()])["trackedVolumes"], json!([]));
}

#[test]
fn a_move_is_not_complete_while_anything_names_the_old_export() {
    let csi =
        |attributes: Value| subdir().with(json!({"spec": {"nfs": null, "csi": {"volumeAttributes": attributes}}}));
    let pod = |volume: Value| json!({"kind": "Pod", "metadata": {"namespace": "a", "name": "p"}, "spec": {"volumes": [volume]}});
    let inline = |server, path| pod(json!({"nfs": {"server": server, "path": path}}));
    let others_class =
        |server| class().with(json!({"provisioner": "nfs.csi.k8s.io", "parameters": {"server": server}}));
    let from_ipv6 = usual().with(json!({"spec": {"from": {"server": "2001:db8::1"}}}));
    let same_server = || moving("m", "nas:/e nas:/n");
    for (objects, listed) in [
        ([taking_all(), csi(json!({"server": "NAS.", "share": "/e/x"}))], "pv: it is a CSI volume"),
        ([taking_all(), csi(json!({"Server": "nas", "share": "/0001-ceph"}))], "pv: it is a CSI volume"),
        ([taking_all(), csi(json!({"server": "new", "share": "/e"}))], ""),
        ([taking_all(), csi(json!({"dsm": "NAS", "protocol": "nfs"}))], "pv: it is a CSI volume"),
        ([taking_all(), csi(json!({"server": "other", "source": "//nas/e"}))], "pv: it is a CSI volume"),
        ([taking_all(), csi(json!({"export": "nas:/e"}))], "pv: it is a CSI volume"),
        ([taking_all(), csi(json!({"vendor.io/server": "nas"}))], "pv: it is a CSI volume"),
        ([taking_all(), csi(json!({"url": "nfs://nas:2049/e"}))], "pv: it is a CSI volume"),
        ([taking_all(), csi(json!({"portals": "other, nas"}))], "pv: it is a CSI volume"),
        ([from_ipv6, csi(json!({"at": "[2001:DB8::1]:2049"}))], "pv: it is a CSI volume"),
        ([taking_all(), csi(json!({"dsm": "nas2", "share": "/nas", "csi.storage.k8s.io/pvc/name": "nas"}))], ""),
        ([usual(), others_class("").with(json!({"parameters": {"server": null, "dsm": "nas"}}))], "StorageClass share"),
        ([usual(), inline("nas", "/x/../e")], "Pod a/p: an inline volume"),
        ([same_server(), csi(json!({"server": "nas", "share": "/e/"}))], "pv: it is a CSI volume"),
        ([same_server(), csi(json!({"server": "nas", "share": "/n"}))], ""),
        ([usual(), inline("nas", "/e/x")], "Pod a/p: an inline volume"),
        ([usual(), inline("nas", "/")], "Pod a/p: an inline volume"),
        ([usual(), pod(json!({"csi": {"volumeAttributes": {"server": "nas"}}}))], "Pod a/p: an inline volume"),
        ([usual(), inline("nas", "/e2")], ""),
        ([usual(), inline("nas", "/e").with(json!({"status": {"phase": "Succeeded"}}))], ""),
        ([usual(), others_class("nas")], "StorageClass share: its provisioner"),
        ([usual(), others_class("new")], ""),
        ([usual(), class()], ""),
    ] {
        let status = status(&objects);
        assert_eq!(status["phase"], if listed.is_empty() { "Complete" } else { "OldExportInUse" }, "{objects:?}");
        assert!(status.to_string().contains(listed), "{status}");
    }
}

#[test]
fn a_pv_or_pod_that_was_never_readable_keeps_a_move_from_being_complete() {
    let too_large = json!({"spec": {"padding": "x".repeat(600_000)}});
    let pod = json!({"kind": "Pod", "metadata": {"namespace": "a", "name": "p"}});
    for (object, listed) in [(subdir(), "pv: it cannot be read"), (pod, "Pod a/p: it cannot be read")] {
        let object = object.with(too_large.clone());
        assert!(Scene::new(std::slice::from_ref(&object)).state.work.contains(&crate::model::work::Work::MoveStatus));
        let status = status(&[usual(), object]);
        assert_eq!(status["phase"], "OldExportInUse");
        assert!(status.to_string().contains(listed), "{status}");
    }
}
