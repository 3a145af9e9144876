//! Leader election by Lease. Only local clocks are compared, so skew between nodes does not matter.

use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::leadership::Leadership;
use crate::{
    cluster::{
        api::{
            Api, Error, {self},
        },
        kind,
        kind::Kind,
    },
    serve::metrics,
};

const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");

pub(crate) struct Elector {
    api: Api,
    key: String,
    identity: String,
    duration: Duration,
    until: watch::Sender<Instant>,
    /// The Lease's last version, and when this replica first saw it.
    seen: Option<(Option<String>, Instant)>,
}

impl Elector {
    /// `api` must be one that may always write.
    pub fn new(api: Api, key: String, duration: Duration) -> (Self, Leadership) {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "pvkit".into());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        let (until, leadership) = watch::channel(Instant::now());
        (Self { api, key, identity, duration, until, seen: None }, Leadership::until(leadership))
    }

    /// Leads or stands by until `resign`, then frees the Lease for the next replica.
    pub async fn run(mut self, resign: CancellationToken) {
        resign.run_until_cancelled(self.campaign()).await;
        self.until.send_replace(Instant::now());
        let mut released = self.release().await;
        // A renewal that was already on its way can land in between.
        if matches!(released, Err(Error::Stale(_))) {
            released = self.release().await;
        }
        if let Err(error) = released {
            tracing::warn!("cannot release the Lease {}: {error}", self.key);
        }
    }

    async fn campaign(&mut self) {
        let mut led = false;
        loop {
            match self.acquire().await {
                Ok(()) => {}
                // Another replica was quicker.
                Err(Error::Stale(_)) if self.seen.is_some() => {}
                Err(error) => tracing::warn!("cannot take or renew the Lease {}: {error}", self.key),
            }
            let leads = *self.until.borrow() > Instant::now();
            if leads != led {
                tracing::info!("{} the Lease {}", if leads { "leading: took" } else { "standing by: lost" }, self.key);
            }
            led = leads;
            metrics::leader(leads);
            // A standby looks often, so that a released Lease is taken at once.
            sleep(if leads { self.duration / 5 } else { (self.duration / 5).min(Duration::from_secs(1)) }).await;
        }
    }

    async fn acquire(&mut self) -> api::Result<()> {
        let lease: Option<Lease> = self.api.get(LEASE, &self.key).await?;
        let start = Instant::now();
        let now = MicroTime(Timestamp::now());
        let seconds = self.duration.as_millis().div_ceil(1000);
        let mut spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": now});
        if let Some(Lease { metadata, spec: held }) = lease {
            let (version, held) = (metadata.resource_version, held.unwrap_or_default());
            let since = self.seen.take().filter(|(seen, _)| *seen == version).map_or(start, |(_, since)| since);
            self.seen = Some((version.clone(), since));
            let holder = held.holder_identity.unwrap_or_default();
            if holder != self.identity {
                self.until.send_if_modified(|until| {
                    *until = start;
                    false
                });
                let lasts = Duration::from_secs(held.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
                if !holder.is_empty() && since.elapsed() < lasts {
                    return Ok(());
                }
                spec["acquireTime"] = json!(now);
                spec["leaseTransitions"] = json!(held.lease_transitions.unwrap_or(0).saturating_add(1));
            }
            let patch = json!({"metadata": {"resourceVersion": version}, "spec": spec});
            self.api.patch::<Lease>(LEASE, &self.key, &patch).await?;
        } else {
            // Whoever held a Lease that was deleted may still believe that it leads.
            if self.seen.as_ref().is_some_and(|(_, since)| since.elapsed() < self.duration) {
                return Ok(());
            }
            let (namespace, name) = kind::split(&self.key);
            spec["acquireTime"] = json!(now);
            let lease = json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
            self.api.create::<Lease>(LEASE, &lease).await?;
        }
        // The last third is the margin between this replica's last write and the next leader's first.
        self.until.send_replace(start + self.duration * 2 / 3);
        Ok(())
    }

    async fn release(&self) -> api::Result<()> {
        let Some(lease) = self.api.get::<Lease>(LEASE, &self.key).await? else { return Ok(()) };
        if lease.spec.and_then(|spec| spec.holder_identity).as_ref() == Some(&self.identity) {
            let version = lease.metadata.resource_version;
            let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": ""}});
            self.api.patch::<Lease>(LEASE, &self.key, &patch).await?;
        }
        Ok(())
    }
}
