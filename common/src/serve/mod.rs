//! A running program: its settings, start-up, probes and metrics.

pub(crate) mod listener;
pub mod metrics;
mod probes;
pub(crate) mod readiness;
pub mod service;
pub mod settings;
