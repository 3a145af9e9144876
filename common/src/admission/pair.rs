//! A certificate with its key, and the one that is being served.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Context;
use tokio_rustls::rustls::{
    RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::{ClientHello, ParsedCertificate, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{
    lock,
    serve::metrics::{self, Gauge},
};

/// In a burst, the API server opens many connections. rustls would prefer P-384 to the X25519
/// that it is offered, which costs one more round trip and a quarter of the webhook's CPU. Every client has P-256.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but kube links it already and it is small")]
pub(super) fn provider() -> CryptoProvider {
    CryptoProvider { kx_groups: vec![ring::kx_group::X25519, ring::kx_group::SECP256R1], ..ring::default_provider() }
}

#[derive(Clone, Debug)]
pub(super) struct Pair {
    key: Arc<CertifiedKey>,
    /// In seconds since 1970.
    pub expires: i64,
}

impl Pair {
    pub fn read(certificate: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<Vec<_>, _>>();
        let chain = chain.context("the certificate is not PEM")?;
        let (_, leaf) = x509_parser::parse_x509_certificate(chain.first().context("found no certificate")?)?;
        let expires = leaf.validity().not_after.timestamp();
        let key = PrivateKeyDer::from_pem_slice(key).context("found no private key")?;
        let key = CertifiedKey::from_der(chain, key, &provider()).context("the key does not fit")?;
        Ok(Self { key: Arc::new(key), expires })
    }

    /// Whether a client that trusts `authorities` would take this pair for each of `hosts` at the time `now`.
    pub fn verifies(&self, authorities: &[&str], hosts: &[String], now: i64) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            authorities.iter().flat_map(|pem| CertificateDer::from_pem_slice(pem.as_bytes())),
        );
        let Some((leaf, intermediates)) = self.key.cert.split_first() else { return false };
        let now = UnixTime::since_unix_epoch(Duration::from_secs(now.unsigned_abs()));
        let algorithms = provider().signature_verification_algorithms.all;
        let Ok(leaf) = ParsedCertificate::try_from(leaf) else { return false };
        let is_for = |host: &str| host.try_into().is_ok_and(|name| verify_server_name(&leaf, &name).is_ok());
        hosts.iter().all(|host| is_for(host))
            && verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, now, algorithms).is_ok()
    }
}

#[derive(Debug)]
pub(super) struct Served {
    key: Mutex<Option<Arc<CertifiedKey>>>,
    expiry: Gauge,
}

impl Default for Served {
    fn default() -> Self {
        let expiry = metrics::gauge("certificate_expiry_timestamp_seconds", "When the served certificate expires");
        Self { key: Mutex::default(), expiry }
    }
}

impl Served {
    pub fn set(&self, pair: &Pair) {
        let before = lock(&self.key).replace(pair.key.clone());
        self.expiry.set(pair.expires);
        if before.is_none_or(|before| before.cert != pair.key.cert) {
            tracing::info!("loaded a certificate");
        }
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        lock(&self.key).clone()
    }
}
