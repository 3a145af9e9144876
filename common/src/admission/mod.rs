//! A mutating admission webhook: its settings, its TLS server and its certificates.

mod body;
mod files;
mod issuer;
mod pair;
mod review;
mod secret;
mod server;

use std::{net::IpAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::bail;
use clap::Args;
pub use review::{Mutation, Mutator, Request};
pub use secret::CONFIGURATION;

use crate::{
    cluster::connection::Cluster,
    serve::{listener::Listener, metrics, settings},
};

const DEFAULT_PORT: u16 = 9443;

#[derive(Args, Clone, Debug)]
pub struct Admission {
    /// The port for admission reviews [default: 9443]
    #[arg(long)]
    port: Option<u16>,
    /// The address for admission reviews [default: every interface]
    #[arg(long, value_name = "IP")]
    bind_address: Option<IpAddr>,
    /// The serving certificate, read again when it changes [default: one kept in the Secret SERVICE-tls]
    #[arg(long, value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,
    /// The key of --tls-cert-file [default: one kept in the same Secret]
    #[arg(long, value_name = "FILE")]
    tls_private_key_file: Option<PathBuf>,
    /// How long a certificate of the service's own lasts; it is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = validity)]
    tls_validity: Duration,
    /// The MutatingWebhookConfiguration that must trust such a certificate [default: the service's name]
    #[arg(long, value_name = "NAME")]
    webhook_configuration: Option<String>,
    /// How long reviews are still taken after SIGTERM, while the pod leaves its Service
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = settings::delay)]
    shutdown_delay: Duration,
}

fn validity(value: &str) -> Result<Duration, &'static str> {
    Some(settings::delay(value)?).filter(|validity| validity.as_secs() >= 6).ok_or("expected at least 6s")
}

impl Admission {
    /// Whether a port or a certificate was given.
    pub fn is_requested(&self) -> bool {
        self.port.is_some() || self.tls_cert_file.is_some() || self.tls_private_key_file.is_some()
    }

    /// The name of the MutatingWebhookConfiguration.
    pub fn configuration(&self, cluster: &Cluster) -> &str {
        self.webhook_configuration.as_deref().unwrap_or(cluster.service.name)
    }

    pub fn serve<M: Mutator>(&self, cluster: &Cluster, mutator: Arc<M>) -> anyhow::Result<()> {
        let served = Arc::new(pair::Served::default());
        match (&self.tls_cert_file, &self.tls_private_key_file) {
            (Some(certificate), Some(key)) => files::spawn(certificate.clone(), key.clone(), served.clone())?,
            (None, None) => {
                secret::spawn(cluster, self.configuration(cluster), self.tls_validity, served.clone());
            }
            _ => bail!("give both --tls-cert-file and --tls-private-key-file, or neither"),
        }
        let host = self.bind_address.map(|address| address.to_string()).unwrap_or_default();
        let listener = Listener::bind(&host, self.port.unwrap_or(DEFAULT_PORT), "admission", "--port", server::LIMIT)?;
        std::sync::LazyLock::force(&metrics::ADMISSIONS);
        server::spawn(cluster, listener, served, self.shutdown_delay, mutator)
    }
}
