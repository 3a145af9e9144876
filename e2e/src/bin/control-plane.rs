//! The tests' control plane, for the node that `e2e/node/node-cluster` sets up. It runs until it is killed.
#![allow(clippy::unwrap_used, reason = "a harness fails by panicking")]

use std::{fs, path::Path, process::ExitCode};

use e2e::cluster::{Cluster, NodeNetwork};

fn main() -> ExitCode {
    let [folder, address, services] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        eprintln!("Usage: control-plane FOLDER NODE_ADDRESS SERVICE_NETWORK");
        return ExitCode::from(2);
    };
    let network = NodeNetwork { address: address.parse().unwrap(), services: services.parse().unwrap() };
    let cluster = Cluster::start_with("15s", Some(&network));
    // The kubeconfig comes last: it tells the script that all is up.
    for file in ["ca.crt", "kubeconfig"] {
        fs::hard_link(cluster.sandbox.folder.join(file), Path::new(folder).join(file)).unwrap();
    }
    loop {
        std::thread::park();
    }
}
