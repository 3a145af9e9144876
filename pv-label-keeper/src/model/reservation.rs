//! A disk's reservation for one claim, and the claim that a PV names.

use common::values::text::{self, quote};

use super::spec::ClaimRef;

/// The key of the reservation in [`super::volume::Choices`], where it is merged like a label. No label key has an `@`.
pub const RESERVATION: &str = "@reservedFor";

/// What a PV's `pvkit.dev/reserved-for` annotation says.
#[derive(Debug, PartialEq)]
pub enum Annotation {
    /// `namespace/name`.
    Valid(Box<str>),
    /// Holds the message that says what is wrong.
    Malformed(Box<str>),
}

impl Annotation {
    pub fn new(value: &str) -> Self {
        check(value).map_or_else(|cause| Self::Malformed(cause.into()), |()| Self::Valid(value.into()))
    }
}

pub fn check(value: &str) -> Result<(), String> {
    match value.split_once('/') {
        Some((namespace, name)) if text::is_dns_label(namespace) && text::is_dns_subdomain(name) => Ok(()),
        _ => Err(format!("the reservation {} is not of the form NAMESPACE/CLAIM, such as db/data-0", quote(value))),
    }
}

/// A PV's `claimRef`.
#[derive(Debug, PartialEq)]
pub struct Claim {
    /// `namespace/name`.
    pub key: Box<str>,
    /// With a UID, the PV is being bound, is bound, or is Released. Without one, it is only reserved.
    pub uid: Box<str>,
}

impl Claim {
    pub fn new(ClaimRef { namespace, name, uid }: &ClaimRef) -> Self {
        Self { key: format!("{}/{}", text::name(namespace), text::name(name)).into(), uid: text::name(uid).into() }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_namespace_and_a_claim_make_a_reservation() {
        assert_eq!(super::check("db/data.0"), Ok(()));
        for value in ["", "data", "/data", "db/", "db/a/b", "DB/data", " db/data", "d.b/data", &"ä/".repeat(100_000)] {
            let cause = super::check(value).unwrap_err();
            assert!(cause.contains("NAMESPACE/CLAIM") && cause.len() < 500, "{cause}");
        }
    }
}
