//! Reading from the cluster and writing to it.

pub mod api;
pub mod cache;
pub mod claim_ref;
pub mod condition;
pub mod connection;
pub(crate) mod elector;
mod error;
pub mod events;
pub mod kind;
mod leadership;
pub mod object;
pub mod query;
pub mod queue;
pub mod sources;
mod split;
mod unreadable;
pub mod watch;
