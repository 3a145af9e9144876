//! Whether a LimitRange could refuse a container for asking too little.

use common::cluster::{
    kind::Kind,
    object::{Object, Trimmed},
};
use k8s_openapi::api::core::v1::{LimitRangeItem, LimitRangeSpec};

pub const LIMIT_RANGE: Kind = Kind::new("v1", "LimitRange", "limitranges");

/// Keeps only those that could. One that cannot be read counts among them.
#[expect(clippy::unnecessary_wraps, reason = "a cache takes this signature")]
pub fn trim(object: &Object) -> Trimmed<()> {
    let has_floor = |item: &LimitRangeItem| {
        item.type_ != "PersistentVolumeClaim" && (item.min.is_some() || item.max_limit_request_ratio.is_some())
    };
    let is_harmless = object.spec().is_ok_and(|spec: LimitRangeSpec| !spec.limits.iter().any(has_floor));
    Ok((!is_harmless).then_some(()))
}
