//! All of `NfsExportMove`, which points PVs at a new server. It is divided as the service is. Its `state.rs` is a
//! part of the service's, and its `plan/` and `run/` extend the service's. Start at `plan/steps.rs`.

pub mod model;
pub mod plan;
pub mod run;
pub mod state;
