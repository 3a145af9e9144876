//! Pods, claims and Initializers, parsed into types that hold only what decisions read.

pub mod binding;
mod capped;
pub mod claim;
pub mod coverage;
pub mod expansion;
pub mod initializer;
pub mod limit_range;
pub mod names;
pub mod namespace;
pub mod pod;
pub mod pod_field;
pub mod progress;
pub mod pull_secret;
pub mod rules;
pub mod security;
pub mod selector;
pub mod waiter;
