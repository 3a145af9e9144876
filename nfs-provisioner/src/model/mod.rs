//! Claims, PVs, exports and policies, parsed into types that hold only what decisions read.

pub mod annotations;
pub mod claim;
pub mod class;
pub mod export;
pub mod names;
pub mod namespace;
pub mod options;
pub mod policy;
pub mod problem;
pub mod request;
pub mod spelling;
pub mod volume;
pub mod work;
