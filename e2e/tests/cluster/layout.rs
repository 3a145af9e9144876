//! The shape of the code: imports point one way.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use e2e::{SERVICES, tools};

type Module = Vec<String>;

/// `plan/mod.rs` is `[plan]`, and `main.rs` is `[]`.
fn module(file: &Path) -> Module {
    let parts = file.with_extension("").iter().map(|part| part.display().to_string()).collect::<Module>();
    parts.into_iter().filter(|part| !["mod", "main", "lib"].contains(&part.as_str())).collect()
}

/// `moves/` is divided as its service is, so `moves/plan/` counts as a part of `plan/`. `state.rs` is no directory, and
/// stands beside `moves/state.rs` in their room.
fn in_its_room(mut module: Module) -> Module {
    if module.first().is_some_and(|room| room == "state") {
        module.insert(1, "service".into());
    }
    if module.len() > 1 && module[0] == "moves" {
        module.swap(0, 1);
    }
    module
}

/// The paths in the `use` tree or the plain path that `text` starts with.
fn paths(text: &str) -> Vec<Module> {
    let (mut found, mut path, mut groups) = (Vec::new(), Module::new(), Vec::new());
    for piece in text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
        path.extend((!word.is_empty()).then(|| word.to_owned()));
        match (&piece[word.len()..], groups.last()) {
            (":", _) | (" " | "\n", Some(_)) => {}
            ("{", _) => groups.push(path.len()),
            (end @ ("," | "}"), Some(&start)) => {
                found.push(path.clone());
                path.truncate(start);
                if end == "}" {
                    groups.pop();
                }
            }
            _ => break,
        }
    }
    found.push(path);
    found
}

/// A crate's modules with their code. A link in a comment is no import, so comments are left out.
fn sources(folder: &str) -> BTreeMap<Module, String> {
    let without_comments =
        |code: &str| code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    tools::sources(folder).iter().map(|(file, code)| (module(file), without_comments(code))).collect()
}

/// What the module `from` names by `crate::` or `super::`, as paths from the crate's root.
fn named_paths(from: &Module, code: &str) -> Vec<Module> {
    let starts = [("crate::", &from[..0]), ("super::", &from[..from.len().saturating_sub(1)])];
    let of_start = |(word, base): (&str, &[String])| -> Vec<Module> {
        code.split(word).skip(1).flat_map(paths).map(|path| [base, &path].concat()).collect()
    };
    starts.into_iter().flat_map(of_start).collect()
}

/// For each module, the modules beside it that it, or anything inside it, imports.
fn imports(folder: &str) -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources(folder);
    let mut imports: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (from, code) in &sources {
        for to in named_paths(from, code) {
            let (from, to) = (in_its_room(from.clone()), in_its_room(to));
            let Some(fork) = from.iter().zip(&to).position(|(from, to)| from != to) else { continue };
            if to != ["moves"] && sources.keys().any(|module| in_its_room(module.clone()).starts_with(&to[..=fork])) {
                imports.entry(from[..=fork].to_vec()).or_default().insert(to[..=fork].to_vec());
            }
        }
    }
    imports
}

#[test]
fn each_room_imports_only_the_rooms_before_it() {
    // The rooms of one group are a service's commands, and know nothing of each other.
    let service: &[&[&str]] =
        &[&["model"], &["state"], &["fix"], &["plan"], &["load"], &["run", "agent", "explain", "check"]];
    let common: &[&[&str]] = &[&["values"], &["serve"], &["cluster"], &["admission"], &["check"]];
    for (folder, groups) in SERVICES.map(|name| (name, service)).into_iter().chain([("common", common)]) {
        let rank = |room: &Module| groups.iter().position(|group| group.contains(&&*room[0])).expect(&room[0]);
        let imports = imports(folder);
        let between_rooms: Vec<_> = imports.iter().filter(|(from, _)| from.len() == 1).collect();
        assert!(between_rooms.len() >= 3, "{folder}: {imports:?}");
        for (from, imported) in between_rooms {
            assert_eq!(imported.iter().find(|to| rank(to) >= rank(from)), None, "{folder}: imported by {from:?}");
        }
    }
}

#[test]
fn nothing_is_imported_from_main() {
    for service in SERVICES {
        let sources = sources(service);
        for (from, code) in &sources {
            let is_in_main = |to: &&Module| to.first().is_some_and(|name| !sources.contains_key(&vec![name.clone()]));
            assert_eq!(named_paths(from, code).iter().find(is_in_main), None, "{service}: imported by {from:?}");
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for folder in SERVICES.into_iter().chain(["common", "volume-init-webhook/fixer", "e2e"]) {
        // Take away modules that import none of those that are left. Only a circle can remain.
        let mut left = imports(folder);
        while let Some(leaf) = left.iter().find(|(_, to)| !to.iter().any(|to| left.contains_key(to))) {
            left.remove(&leaf.0.clone());
        }
        assert_eq!(left, BTreeMap::new(), "{folder}");
    }
}
