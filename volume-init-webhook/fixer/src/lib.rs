//! Gives the files and directories of a volume the owner and mode that their users need.
//!
//! [`run`] takes a [`Job`] and returns an [`Outcome`]. It runs as root among files that others control, so every step
//! goes by directory descriptor and follows no symlink.
//!
//! | File | Its job |
//! |---|---|
//! | `choice.rs` | The manual's ownership rules: what one entry should become. Start here |
//! | `named.rs` | The same, where the job names an owner or a mode |
//! | `finding.rs` | What to say of an entry that stays unusable |
//! | `volume.rs` | Finds or makes the places that the job names |
//! | `place_fixer.rs` | Fixes one place, and decides whether to walk (`walk.rs`) or only sample (`sample.rs`) what is below it |
//! | `visit.rs` | Reads one entry, and has it chosen for |
//! | `change.rs` | Changes one entry |

mod acl;
mod batch;
mod change;
mod choice;
mod context;
mod empty;
pub mod entry;
mod filesystem;
mod finding;
mod job;
pub mod modes;
mod named;
pub mod outcome;
mod pinned;
pub mod place;
mod place_fixer;
mod progress;
mod rights;
mod sample;
#[cfg(test)]
mod tests;
mod users;
mod visit;
mod volume;
mod walk;

pub use self::{
    job::{Job, OnNode, Owner, Recursive, parse_name},
    modes::Modes,
    outcome::{Outcome, Status},
    place::{Place, Purpose, User},
    progress::Progress,
    rights::Rights,
    volume::{preview, run},
};
