//! What a claim's annotations ask for.

use std::time::Duration;

use common::{
    cluster::{claim_ref, events::Note},
    values::text,
};

use crate::model::{
    claim::{Claim, Phase},
    export::{Export, Path, Server, Source},
    names::{
        self, BOUND_EXPORT, ENABLED, HAND_OVER, MOUNT_OPTIONS, PATH, READ_ONLY, RECLAIM_POLICY, RETAIN_FOR, SERVER,
    },
    options,
    problem::Reason::{CreatePVFailed, ParsePVFailed, UnsafeValue},
    volume::ReclaimPolicy,
};

/// Whether the claim asks for an NFS export.
pub fn is_enabled(claim: &Claim) -> Result<bool, Note> {
    match claim.annotation(ENABLED) {
        Some(value) => boolean(ENABLED, value),
        None if claim.value(SERVER).is_some() && claim.value(PATH).is_some() => {
            Err(ParsePVFailed.because(format!("{ENABLED} is missing. Set it to \"true\" to get this export.")))
        }
        None => Ok(false),
    }
}

fn boolean(name: &str, value: &str) -> Result<bool, Note> {
    text::boolean(value)
        .ok_or_else(|| ParsePVFailed.about(name, value, "is not a boolean. Write \"true\" or \"false\"."))
}

pub fn names_export(claim: &Claim) -> bool {
    claim.value(SERVER).is_some() || claim.value(PATH).is_some()
}

/// The export that the annotations name now.
pub fn annotated_export(claim: &Claim) -> Result<Export, Note> {
    let required = |name, what| {
        claim.annotation(name).ok_or_else(|| ParsePVFailed.because(format!("{name} is missing. Set it to {what}.")))
    };
    let server = required(SERVER, "the NFS server's host name or IP address")?;
    let path = required(PATH, "the export's absolute path")?;
    Ok(Export {
        server: Server::parse(server).map_err(|flaw| flaw.of(SERVER, server))?,
        path: Path::fill(path, &claim.placeholders()).map_err(|flaw| flaw.of(PATH, path))?,
        read_only: read_only(claim)?,
    })
}

/// The same, if the claim is switched on and the annotations are valid.
pub fn asked_export(claim: &Claim) -> Option<Export> {
    is_enabled(claim).ok().filter(|enabled| *enabled).and_then(|_| annotated_export(claim).ok())
}

pub fn read_only(claim: &Claim) -> Result<bool, Note> {
    claim.value(READ_ONLY).map_or(Ok(false), |value| boolean(READ_ONLY, value))
}

/// The export that the claim is to get. One that has lost its PV gets the same again, whatever was edited since.
pub fn export(claim: &Claim) -> Result<Export, Note> {
    bound_export(claim).map_or_else(|| annotated_export(claim), Ok)
}

/// The export that the claim had, if that was not the one it asks for. A tenant can forge this
/// annotation, so the export still needs a grant.
pub fn bound_export(claim: &Claim) -> Option<Export> {
    let json = claim.value(BOUND_EXPORT).filter(|_| claim.phase != Phase::Waiting)?;
    serde_json::from_str::<Source>(json).ok()?.export().ok()
}

/// `None` leaves the choice open. Asking for an expiry is asking for Retain.
pub fn policy(claim: &Claim) -> Result<Option<ReclaimPolicy>, Note> {
    let expires = claim.value(RETAIN_FOR).is_some();
    let Some(value) = claim.annotation(RECLAIM_POLICY) else {
        return retain_for(claim).map(|duration| duration.map(|_| ReclaimPolicy::Retain)).or(Ok(None));
    };
    let refuse = |reason: crate::model::problem::Reason, advice: &str| Err(reason.about(RECLAIM_POLICY, value, advice));
    match value.trim().to_ascii_lowercase().as_str() {
        "retain" => Ok(Some(ReclaimPolicy::Retain)),
        "delete" if expires => {
            refuse(ParsePVFailed, &format!("contradicts {RETAIN_FOR}. Write Retain, or remove that."))
        }
        "delete" => Ok(Some(ReclaimPolicy::Delete)),
        "recycle" => refuse(UnsafeValue, "would wipe the export. Write Retain or Delete: neither touches the data."),
        _ => refuse(ParsePVFailed, "is not a reclaim policy. Write Retain or Delete."),
    }
}

/// Whether the claim comes from the Go provisioner with `Recycle`, which that accepted and we refuse. The sign is a
/// `volumeName` as it would have written one. Such a claim gets Retain instead of a refusal.
pub fn inherits_recycle(claim: &Claim) -> bool {
    let generated = |name: &str| name.strip_prefix("pvc-").is_some_and(|uuid| uuid.len() == 36);
    let named =
        claim.volume.as_deref().is_some_and(|name| generated(name) || claim.value(names::PV_NAME) == Some(name));
    named && claim.annotation(RECLAIM_POLICY) == Some("Recycle")
}

pub fn mount_options(claim: &Claim) -> Result<Option<Vec<String>>, Note> {
    let parse = |value| options::parse(value).map_err(|flaw| flaw.of(MOUNT_OPTIONS, value));
    claim.annotation(MOUNT_OPTIONS).map(parse).transpose()
}

pub fn hand_over(claim: &Claim) -> Result<Option<String>, Note> {
    let Some(value) = claim.value(HAND_OVER) else { return Ok(None) };
    if !claim_ref::is_key(value) {
        return Err(ParsePVFailed.about(HAND_OVER, value, "does not name a claim. Write NAMESPACE/CLAIM."));
    }
    Ok(Some(value.into()))
}

/// The duration as it was written.
pub fn retain_for(claim: &Claim) -> Result<Option<String>, Note> {
    match claim.value(RETAIN_FOR) {
        Some(value) if duration(value).is_none() => {
            Err(ParsePVFailed.about(RETAIN_FOR, value, "is not a duration. Write one such as 7d, 12h or 30s."))
        }
        value => Ok(value.map(String::from)),
    }
}

/// Ignores case, but refuses the unit `M`, which could mean minutes or months.
pub fn duration(text: &str) -> Option<Duration> {
    let ambiguous = text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "M");
    text::duration(&text.trim().to_ascii_lowercase()).filter(|_| !ambiguous)
}

/// The name for a new PV.
pub fn volume_name(claim: &Claim) -> Result<String, Note> {
    let Some(name) = claim.named() else { return Ok(claim.default_volume()) };
    let source = if claim.volume.is_some() { "spec.volumeName" } else { names::PV_NAME };
    if !text::is_dns_subdomain(name) {
        let advice = "cannot name a PV. Use at most 253 lower-case letters, digits, dots and hyphens.";
        return Err(CreatePVFailed.about(source, name, advice));
    }
    if name.starts_with("local-pv-") {
        return Err(UnsafeValue.about(source, name, "could take the name of a local disk. Choose another name."));
    }
    Ok(name.to_owned())
}
