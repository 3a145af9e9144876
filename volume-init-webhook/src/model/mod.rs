//! Pods, claims and Initializers, parsed into types that hold only what decisions read.

pub mod initializer;
pub mod pod;
pub mod rules;
pub mod selector;
