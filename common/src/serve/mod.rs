//! A running program: its settings, start-up, probes and metrics.

pub(crate) mod listener;
pub mod metrics;
pub(crate) mod probes;
pub mod service;
pub mod settings;
