//! Decides which PVs move, the next step for each, and what the status of a move shows.

mod progress;
mod selection;
pub mod steps;
mod surroundings;
#[cfg(test)]
mod tests;
