//! Collects the outcome while workers run. Other threads can read the counts, and stop the job.

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed},
};

use crate::outcome::{Outcome, PlaceChange, Status, Why};

/// By then the cause is the volume, not a file, and a large share would take an hour to fail in full.
const MOST_REFUSALS: u64 = 100;

#[derive(Default)]
pub struct Progress {
    checked: AtomicU64,
    changed: AtomicU64,
    /// The entries on which no call had any effect.
    refused: AtomicU64,
    /// That of the outcome's `undone`.
    gravity: AtomicU8,
    is_stopped: AtomicBool,
    /// The rest, which changes seldom enough for a lock.
    outcome: Mutex<Outcome>,
}

impl Progress {
    pub fn checked(&self) -> u64 {
        self.checked.load(Relaxed).max(self.changed())
    }

    pub fn changed(&self) -> u64 {
        self.changed.load(Relaxed)
    }

    /// Ends the run early, as SIGTERM would.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    fn lock(&self) -> MutexGuard<'_, Outcome> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn count_checked(&self, entries: u64) {
        self.checked.fetch_add(entries, Relaxed);
    }

    /// Returns how many entries have changed, this one included.
    pub(crate) fn count_change(&self) -> u64 {
        self.changed.fetch_add(1, Relaxed) + 1
    }

    pub(crate) fn count_refusal(&self) {
        self.refused.fetch_add(1, Relaxed);
    }

    pub(crate) fn record(&self, place: PlaceChange) {
        self.lock().places.push(place);
    }

    /// Whether this is graver than all that was left undone so far.
    pub(crate) fn is_gravest(&self, why: &Why) -> bool {
        why.gravity() > self.gravity.load(Relaxed)
    }

    /// Notes something that is left undone. Finding its path takes a system call, so that is done only if it is needed.
    pub(crate) fn leave(&self, why: Why, path: impl FnOnce() -> String) {
        let mut outcome = self.lock();
        outcome.failed += u64::from(why.status() == Status::Failed);
        if self.is_gravest(&why) {
            self.gravity.store(why.gravity(), Relaxed);
            outcome.undone = Some((path(), why));
        }
    }

    pub(crate) fn has_failures(&self) -> bool {
        self.lock().failed > 0
    }

    pub(crate) fn is_hopeless(&self) -> bool {
        self.is_stopped() || self.refused.load(Relaxed) >= MOST_REFUSALS
    }

    pub(crate) fn outcome(&self) -> Outcome {
        Outcome { checked: self.checked(), changed: self.changed(), gave_up: self.is_hopeless(), ..self.lock().clone() }
    }
}
