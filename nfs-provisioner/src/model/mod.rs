//! Claims, PVs, exports and policies, parsed into types that hold only what decisions read.

mod annotations;
pub mod claim;
pub mod export;
pub mod names;
pub mod options;
pub mod policy;
pub mod problem;
pub mod request;
pub mod volume;
