//! Every name in `0.3.0.txt` is still there.

use std::fs;

use e2e::{SERVICES, tools};
use serde_json::Value;

use crate::operating::run;

fn read(file: &str) -> String {
    fs::read_to_string(tools::repository().join(file)).unwrap()
}

/// Whether a string literal in the crate's own code, not in its tests, starts with `name`.
fn code_has(folder: &str, name: &str) -> bool {
    let end = if name.ends_with('/') { "" } else { "\"" };
    tools::sources(folder).values().any(|code| code.contains(&format!("\"{name}{end}")))
}

fn has_flag(command: &[&str], flag: &str) -> bool {
    let help = run(command[0], &[&command[1..], &["-h"]].concat(), &[]).unwrap();
    let options = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    options.flat_map(|line| line.split([' ', ',']).take(3)).any(|word| word == flag)
}

/// `field` is a dotted path, in which lists do not show, and may end in `=VALUE` for one value of an enum.
fn has_field(crds: &[Value], name: &str, field: &str) -> bool {
    let Some(crd) = crds.iter().find(|crd| crd["metadata"]["name"] == name) else { return false };
    let versions = crd["spec"]["versions"].as_array().unwrap();
    let Some(version) = versions.iter().find(|version| version["name"] == "v1alpha1") else { return false };
    let (path, value) = field.split_once('=').unwrap_or((field, ""));
    let mut schema = &version["schema"]["openAPIV3Schema"];
    for part in path.split('.') {
        schema = &schema.get("items").unwrap_or(schema)["properties"][part];
    }
    let takes_value = schema["enum"].as_array().is_some_and(|values| values.contains(&value.into()));
    schema.is_object() && (value.is_empty() || takes_value)
}

/// `value` is a dotted path into the chart's values, and may end in `=CHOICE` for one of its choices.
fn has_value(value: &str) -> bool {
    let (path, choice) = value.split_once('=').unwrap_or((value, ""));
    let root: Value = serde_json::from_str(&read("manifests/chart/values.schema.json")).unwrap();
    let mut schema = &root;
    for part in path.split('.') {
        let definition = schema["$ref"].as_str().and_then(|reference| root.pointer(&reference[1..]));
        schema = &definition.unwrap_or(schema)["properties"][part];
    }
    let choices = schema.get("items").unwrap_or(schema)["enum"].as_array();
    schema.is_object() && (choice.is_empty() || choices.is_some_and(|choices| choices.contains(&choice.into())))
}

fn is_offered(line: &str, manifests: &[Value]) -> bool {
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["flag", ref command @ .., flag] => has_flag(command, flag),
        ["variable", service, name] => {
            has_flag(&[service], &name.replace("PVKIT_", "--").replace('_', "-").to_lowercase())
        }
        ["key" | "reason", folder, name] => code_has(folder, name),
        ["metric", name] => {
            let name = name.trim_start_matches("pvkit_").trim_end_matches("_total");
            SERVICES.into_iter().chain(["common"]).any(|folder| code_has(folder, name))
        }
        ["alert", name] => read("manifests/base/optional/alerts.yaml").contains(&format!("alert: {name}\n")),
        ["webhook", service, path] => manifests.iter().any(|object| {
            object["metadata"]["name"] == service && object["webhooks"][0]["clientConfig"]["service"]["path"] == path
        }),
        ["path", path] => tools::repository().join(path).is_file(),
        ["recipe", name] => read("justfile").lines().any(|line| line.split([' ', ':']).next() == Some(name)),
        ["field", crd, field] => has_field(manifests, crd, field),
        ["value", path] => has_value(path),
        _ => panic!("cannot read the line {line:?}"),
    }
}

#[test]
fn all_that_the_release_offered_is_still_offered() {
    let manifests = tools::kustomize("manifests/overlays/all");
    let lines = include_str!("0.3.0.txt").lines().filter(|line| !line.starts_with('#'));
    let gone: Vec<_> = lines.filter(|line| !is_offered(line, &manifests)).collect();
    assert_eq!(gone, [""; 0]);

    for never_offered in [
        "flag nfs-provisioner --polic",
        "variable nfs-provisioner PVKIT_POLICIES",
        "key nfs-provisioner pvkit.dev/proble",
        "metric pvkit_claims_wait",
        "alert Pvkit",
        "webhook volume-init-webhook /mutate",
        "path manifests/overlays/none/kustomization.yaml",
        "recipe benc",
        "value nfs-provisioner.image.name",
        "field nfsexportpolicies.pvkit.dev spec.exports.host",
        "field initializers.storage.kubesphere.io spec.pvcInitializers.ownership.onError=Ignore",
    ] {
        assert!(!is_offered(never_offered, &manifests), "{never_offered}");
    }
}
