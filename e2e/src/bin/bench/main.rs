//! `just bench`: release builds against their baselines, on a real control plane with its default resync.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark fails by panicking")]

mod check;
mod claims;
mod fixer;
mod labels;
mod measure;
mod moves;
mod pods;
mod scale;

const PARTS: &[(&str, fn())] = &[
    ("claims", claims::run),
    ("policies", claims::policies),
    ("moves", moves::run),
    ("pods", pods::run),
    ("watching", pods::watching),
    ("labels", labels::run),
    ("reservations", labels::reservations),
    ("fixer", fixer::run),
    ("check", check::run),
    ("scale", scale::run),
];

fn main() -> std::process::ExitCode {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    if !wanted.iter().all(|wanted| PARTS.iter().any(|(name, _)| name == wanted)) {
        eprintln!("Usage: just bench [{}]...", PARTS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" | "));
        return std::process::ExitCode::from(2);
    }
    e2e::tools::binary(e2e::NFS);
    println!("| Work | Baseline | pvkit | Ratio | Goal | Holds |\n|---|---|---|---|---|---|");
    for &(name, run) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run();
        }
    }
    std::process::ExitCode::SUCCESS
}
