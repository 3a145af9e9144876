//! Pods, claims and Initializers, parsed into types that hold only what decisions read.

pub mod acl;
pub mod binding;
mod capped;
pub mod claim;
pub mod coverage;
pub mod expansion;
pub mod initializer;
pub mod names;
pub mod namespace;
pub mod ownership;
pub mod place;
pub mod pod;
pub mod progress;
pub mod rights;
pub mod rules;
pub mod selector;
