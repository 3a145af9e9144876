//! Pods, claims and Initializers, parsed into types that hold only what decisions read.

pub mod claim;
pub mod initializer;
pub mod ownership;
pub mod pod;
pub mod rules;
pub mod selector;
