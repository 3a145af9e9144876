//! What two or more pvkit services need, and nothing of their domains.

pub mod admission;
pub mod api;
pub mod cache;
pub mod condition;
pub mod crd;
pub mod events;
pub mod labels;
mod leader;
pub mod lean;
mod listener;
pub mod metrics;
mod probes;
pub mod quantity;
pub mod queue;
pub mod service;
pub mod settings;
pub mod text;
pub mod watch;
pub mod yaml;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex. A panic aborts a release build, so no poisoned lock is ever seen there.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
