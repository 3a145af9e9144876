//! Reading from the cluster and writing to it.

pub mod api;
pub mod cache;
pub mod condition;
pub mod crd;
pub mod events;
pub(crate) mod leader;
pub mod lean;
pub mod queue;
pub mod watch;
