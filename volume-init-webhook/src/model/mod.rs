//! Pods, claims and Initializers, parsed into types that hold only what decisions read.

mod capped;
pub mod claim;
pub mod initializer;
pub mod names;
pub mod ownership;
pub mod pod;
pub mod rules;
pub mod selector;
