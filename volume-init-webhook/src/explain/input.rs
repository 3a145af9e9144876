//! Reads objects from files as people save them.

use std::{
    fs::File,
    io::{IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::reading;
use crate::load::document::Document;

const LARGEST_FILE: u64 = 64 << 20;

pub fn read(files: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    ensure!(!files.is_empty() || !std::io::stdin().is_terminal(), "name a file, or pipe one in");
    let standard_input = [PathBuf::from("-")];
    let mut documents = Vec::new();
    for file in if files.is_empty() { &standard_input } else { files } {
        let origin = if file == Path::new("-") { "standard input".to_owned() } else { file.display().to_string() };
        let objects = bytes(file).and_then(|bytes| parse(&bytes)).context(origin.clone())?;
        documents.extend(objects.into_iter().map(|object| Document { origin: origin.clone(), object }));
    }
    Ok(documents)
}

fn bytes(file: &Path) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if file == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is over the limit of {} MiB", LARGEST_FILE >> 20);
    Ok(bytes)
}

fn parse(bytes: &[u8]) -> anyhow::Result<Vec<Value>> {
    let mut objects = Vec::new();
    for document in reading::documents(bytes)? {
        flatten(document, None, &mut objects)?;
    }
    Ok(objects)
}

/// Adds the object, or the items of a list. Those of a `PodList` and the like name no kind, so theirs is `implied`.
fn flatten(mut document: Value, implied: Option<&str>, objects: &mut Vec<Value>) -> anyhow::Result<()> {
    let kind = document["kind"].as_str().or(implied).unwrap_or_default().to_owned();
    let items = match &mut document {
        Value::Array(items) => std::mem::take(items),
        Value::Object(list) if kind.ends_with("List") && list.contains_key("items") => {
            list["items"].as_array_mut().map(std::mem::take).unwrap_or_default()
        }
        Value::Object(object) if !kind.is_empty() => {
            object.insert("kind".into(), kind.into());
            drop_nulls(&mut document);
            objects.push(document);
            return Ok(());
        }
        _ => bail!("object {} has no kind, so it is not a Kubernetes object", objects.len() + 1),
    };
    items.into_iter().try_for_each(|item| flatten(item, kind.strip_suffix("List"), objects))
}

/// The API server treats a field that is null as left out, and Helm templates write many.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn files_are_read_however_they_were_saved() {
        let yaml = "# two\nkind: Pod\n---\n---\nkind: Job\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{yaml}").encode_utf16().flat_map(unit).collect();
        for bytes in [
            yaml.into(),
            format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into_bytes(),
            "\u{feff}kind: Pod\n---\n\u{feff}kind: Job".into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            r#"{"kind": "Pod"} {"kind": "Job"}"#.into(),
            r#"[{"kind": "PodList", "items": [{}]}, {"kind": "Job"}]"#.into(),
            "kind: List\nitems: [&pod {kind: Pod}, {<<: *pod, kind: Job}]".into(),
        ] {
            let kinds: Vec<_> = parse(&bytes).unwrap().iter().map(|object| object["kind"].clone()).collect();
            assert_eq!(kinds, ["Pod", "Job"], "{}", String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn what_is_no_object_is_refused_with_the_cause() {
        for (bytes, cause) in [(&b"hello"[..], "has no kind"), (b"kind: [", "line"), (b"<<: 1", "takes a map")] {
            assert!(format!("{:#}", parse(bytes).unwrap_err()).contains(cause), "{cause}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_is_read_has_a_kind(text in "(kind: |items: |List|Pod|- |\n|---\n|\\[|\\]|\\{|\\}|~|&a |\\*a){0,9}") {
            for object in parse(text.as_bytes()).unwrap_or_default() {
                prop_assert!(object["kind"].is_string());
            }
        }
    }
}
