//! A disk's reservation for one claim.

use common::{cluster::claim_ref, values::text::quote};

/// The key of the reservation in [`super::volume::Choices`], where it is merged like a label. No label key has an `@`.
pub const RESERVATION: &str = "@reservedFor";

pub fn check(value: &str) -> Result<(), String> {
    let flaw = || format!("the reservation {} is not of the form NAMESPACE/CLAIM, such as db/data-0", quote(value));
    if claim_ref::is_key(value) { Ok(()) } else { Err(flaw()) }
}
