//! The two promises to users of a release: what it offered keeps working, and what it stored opens whole.

mod offered;
mod upgrade;
