//! What users do. A flow names no write of the service: the sweep finds those in the clean run.

mod keeper;
mod nfs;
mod webhook;

use e2e::cluster::Cluster;

use super::run::Run;

pub struct Flow {
    pub name: &'static str,
    pub service: &'static str,
    pub flags: &'static [&'static str],
    /// The watches to hold back, one in each run.
    pub watches: &'static [&'static str],
    /// With its first watch held, only a guard keeps this flow right. The short sweep always includes that run.
    pub needs_guard: bool,
    pub prepare: fn(&Cluster),
    pub play: fn(&Run),
}

pub fn all() -> impl Iterator<Item = &'static Flow> {
    [nfs::FLOWS, keeper::FLOWS, webhook::FLOWS].into_iter().flatten()
}
