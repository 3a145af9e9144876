//! Whether the CRDs and images of an install belong to one release.
//!
//! That release must be this program's own. The other checks use this program's defaults and decisions, and could be
//! wrong about another release.

use super::{
    Service,
    install::{Install, text},
    report::{Findings, Problem},
};
use crate::cluster::kind::{DAEMON_SET, Kind};

/// The annotation that `just generate` puts on each CRD.
const CRD_VERSION: &str = "pvkit.dev/version";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");

pub(super) async fn check(install: &Install, service: &Service) -> Findings {
    let mut messages = Vec::new();
    for kind in service.kinds_with_ready.iter().chain(service.other_kinds) {
        let name = format!("{}.{}", kind.plural, kind.group());
        let Some(crd) = install.api.get(CRD, &name).await? else {
            messages.push(format!("the CRD {name} is not installed"));
            continue;
        };
        let annotations = crd.require(|object| object.annotations(|key| key == CRD_VERSION))?;
        let version = annotations.get(CRD_VERSION).unwrap_or("an older release");
        messages.extend((version != VERSION).then(|| format!("the CRD {name} is of {version}")));
    }

    let daemon_sets = install.parts(DAEMON_SET).await?;
    let workloads = std::iter::once(install.deployment()?).chain(&daemon_sets);
    let mut images: Vec<_> =
        workloads.map(|one| text(&one["spec"]["template"]["spec"]["containers"][0]["image"]).to_owned()).collect();
    for flag in service.image_flags {
        images.extend(install.setting(flag)?);
    }
    images.dedup();
    messages.extend(compare(&images));
    let remedy = format!(
        "This program is {VERSION}. Apply the manifests and images of one release together, and run that release's check."
    );
    Ok(messages.into_iter().map(|message| Problem::new(message, &remedy)).collect())
}

/// Users choose their own tags. One such as `20261228` names no release, and need only be the same on all images.
fn compare(images: &[String]) -> Option<String> {
    let tags: Vec<_> = images.iter().map(|image| tag(image)).collect();
    if tags.iter().any(|tag| *tag != tags[0]) {
        return Some(format!("the images differ: {}", images.join(", ")));
    }
    let release = tags.first()?.trim_start_matches('v').split(['-', '@']).next()?;
    let is_release = release.split('.').map(|part| part.parse::<u8>().is_ok()).eq([true; 3]);
    (is_release && release != VERSION).then(|| format!("the image {} is of {release}", images[0]))
}

/// The tag and the digest. A registry's port has a colon too, but comes before the last slash.
fn tag(image: &str) -> &str {
    image.rsplit('/').next().and_then(|name| name.split_once(':')).map_or("latest", |(_, tag)| tag)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_agree_by_their_tags_and_only_a_tag_like_a_release_must_be_ours() {
        for (images, expected) in [
            (format!("a:5000/x:{VERSION} mirror/x:{VERSION}"), ""),
            (format!("x:v{VERSION}-patched@sha256:1"), ""),
            ("x:2026.12.28".into(), ""),
            ("a:5000/x x:latest".into(), ""),
            ("x:v0.1.0".into(), "the image x:v0.1.0 is of 0.1.0"),
            ("x:new x:old".into(), "the images differ: x:new, x:old"),
            ("x@sha256:1 x@sha256:2".into(), "the images differ: x@sha256:1, x@sha256:2"),
        ] {
            let images: Vec<_> = images.split(' ').map(String::from).collect();
            assert_eq!(compare(&images).unwrap_or_default(), expected);
        }
    }
}
