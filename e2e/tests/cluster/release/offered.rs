//! Every name in `0.3.0.txt` is still there.
//!
//! A key or reason counts only if a test that CI runs names it. If one is reported as gone, give it such a test.

use std::{collections::BTreeSet, env, fs, process::Command};

use e2e::{KEEPER, NFS, SERVICES, WEBHOOK, cluster::Cluster, objects::nfs_claim, tools};
use serde_json::Value;

use crate::operating::run;

fn read(file: &str) -> String {
    fs::read_to_string(tools::repository().join(file)).unwrap()
}

/// The tests of this program that CI runs: those that are not ignored, and those that only need root.
fn tests_in_ci() -> Vec<String> {
    let list = |flags: &[&str]| -> BTreeSet<String> {
        let text = tools::output(Command::new(env::current_exe().unwrap()).arg("--list").args(flags), "").unwrap();
        text.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect()
    };
    let ignored = list(&["--ignored"]);
    list(&[]).into_iter().filter(|test| !ignored.contains(test) || test.contains("::as_root_")).collect()
}

/// A function at the top level of `source`, without its comments, and those of the file that it comes to call.
fn code_of(source: &str, function: &str) -> String {
    let body = |function: &str| -> String {
        let (_, rest) = source.split_once(&format!("\nfn {function}(")).unwrap_or_default();
        rest.lines().take_while(|line| *line != "}").map(|line| line.split(" //").next().unwrap()).collect()
    };
    let mut code = body(function);
    let mut left: Vec<_> =
        source.lines().filter_map(|line| Some(line.strip_prefix("fn ")?.split_once('(')?.0)).collect();
    while let Some(called) = left.iter().position(|name| code.contains(&format!(" {name}("))) {
        code += &body(left.swap_remove(called));
    }
    code
}

/// The module and the code of each test that CI runs, other than those of this file.
fn code_of_tests() -> Vec<(String, String)> {
    let code = |test: &String| {
        let (module, function) = test.rsplit_once("::").filter(|(module, _)| *module != "release::offered")?;
        let path = tools::repository().join("e2e/tests/cluster").join(module.replace("::", "/"));
        let source = fs::read_to_string(path.with_extension("rs")).or_else(|_| fs::read_to_string(path.join("mod.rs")));
        Some((module.to_owned(), code_of(&source.ok()?, function)))
    };
    tests_in_ci().iter().filter_map(code).collect()
}

/// Whether one of the `tests` has `name` in quotes, so that it fails once the running service has dropped the name.
/// A test in the folder of another service does not count. A name that ends in `/` is the start of a key.
fn is_tested(tests: &[(String, String)], service: &str, name: &str) -> bool {
    let is_about_another = |module: &str| {
        let folders = [(NFS, "nfs::"), (WEBHOOK, "webhook::"), (KEEPER, "keeper::")];
        service != "common" && folders.iter().any(|(owner, folder)| *owner != service && module.starts_with(folder))
    };
    let ends: &[&str] = if name.ends_with('/') { &[""] } else { &["\"", "\\\""] };
    let names = |code: &str| ends.iter().any(|end| code.contains(&format!("\"{name}{end}")));
    tests.iter().any(|(module, code)| !is_about_another(module) && names(code))
}

/// Whether the scrape has a sample of this name, or the count of such a histogram.
fn has_metric(scrape: &str, name: &str) -> bool {
    let is_histogram = scrape.contains(&format!("# TYPE {name} histogram\n"));
    let sample = format!("{name}{}", if is_histogram { "_count" } else { "" });
    scrape.lines().any(|line| line.split([' ', '{']).next() == Some(&sample))
}

/// What the three running services serve, once they have done the work that some metrics appear with.
fn scrape() -> String {
    let cluster = Cluster::with("all", &[]);
    let services = SERVICES.map(|service| cluster.run(service, &[]));
    cluster.refusal(&cluster.create(&nfs_claim("default/data", &[])), "ExportNotGranted");
    cluster.catch_up();
    services.iter().map(|service| service.probe("/metrics").1).collect()
}

/// What the lines are checked against.
struct Product {
    manifests: Vec<Value>,
    tests: Vec<(String, String)>,
    scrape: String,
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

fn is_offered(line: &str, Product { manifests, tests, scrape }: &Product) -> bool {
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["flag", ref command @ .., flag] => has_flag(command, flag),
        ["variable", service, name] => {
            has_flag(&[service], &name.replace("PVKIT_", "--").replace('_', "-").to_lowercase())
        }
        ["key" | "reason", service, name] => is_tested(tests, service, name),
        ["metric", name] => has_metric(scrape, name),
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
    let product = Product { manifests, tests: code_of_tests(), scrape: scrape() };
    let lines = include_str!("0.3.0.txt").lines().filter(|line| !line.starts_with('#'));
    let gone: Vec<_> = lines.filter(|line| !is_offered(line, &product)).collect();
    assert_eq!(gone, [""; 0]);

    for never_offered in [
        "flag nfs-provisioner --polic",
        "variable nfs-provisioner PVKIT_POLICIES",
        "key nfs-provisioner pvkit.dev/proble",
        "key pv-label-keeper pvkit.dev/bound-export",
        "reason nfs-provisioner PVCreate",
        "metric pvkit_claims_wait",
        "metric pvkit_outcomes",
        "alert Pvkit",
        "webhook volume-init-webhook /mutate",
        "path manifests/overlays/none/kustomization.yaml",
        "recipe benc",
        "value nfs-provisioner.image.name",
        "field nfsexportpolicies.pvkit.dev spec.exports.host",
        "field initializers.storage.kubesphere.io spec.pvcInitializers.ownership.onError=Ignore",
    ] {
        assert!(!is_offered(never_offered, &product), "{never_offered}");
    }
}

#[test]
fn comments_other_functions_and_ignored_tests_prove_nothing() {
    let source = "\nfn a() {\n    // One\n    b(Two); // Three\n}\nfn b() {\n    Four\n}\nfn c() {\n    Five\n}\n";
    let code = code_of(source, "a");
    assert_eq!(
        ["One", "Two", "Three", "Four", "Five"].map(|word| code.contains(word)),
        [false, true, false, true, false]
    );
    let tests = code_of_tests();
    let counts = |name| tests.iter().any(|(module, _)| module == name);
    assert_eq!(["webhook::agent::answers", "release::upgrade", "release::offered"].map(counts), [true, false, false]);
}
