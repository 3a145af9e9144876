//! Reads from the cluster what decisions need. The webhook, the agent, `explain` and `check` share it.

pub mod document;
pub mod fetch;
pub mod snapshot;
pub mod stored;
pub mod workload;
