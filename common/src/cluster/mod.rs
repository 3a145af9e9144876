//! Reading from the cluster and writing to it.

pub mod api;
pub mod cache;
pub mod condition;
pub mod connection;
pub mod crd;
mod elector;
pub mod events;
pub mod kind;
mod leadership;
pub mod lean;
pub mod queue;
pub mod watch;
