//! Pods, claims and Initializers, parsed into types that hold only what decisions read.

pub mod acl;
mod capped;
pub mod claim;
pub mod expansion;
pub mod initializer;
pub mod names;
pub mod namespace;
pub mod ownership;
pub mod place;
pub mod pod;
pub mod rights;
pub mod rules;
pub mod selector;
