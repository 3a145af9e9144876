//! Reads from the cluster what decisions need. The webhook, the agent, `explain` and `check` share it.

pub mod agent_install;
pub mod caches;
pub mod document;
pub mod fetch;
pub mod stored;
pub mod workload;
