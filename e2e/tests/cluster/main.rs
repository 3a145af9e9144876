//! The real binaries on a real control plane. One test program, since each costs a link.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod agent_speed;
mod alerts;
mod certificates;
mod chart;
mod check;
mod events;
mod faults;
mod guides;
mod hostile;
mod install;
mod installing;
mod keeper;
mod layout;
mod manifests;
mod nfs;
mod nfs_speed;
mod node;
mod operating;
mod outages;
mod push;
mod release;
mod scripts;
mod uninstalling;
mod walk_speed;
mod webhook;
