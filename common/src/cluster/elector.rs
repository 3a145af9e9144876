//! Leader election by Lease. Only local clocks are compared, so skew between nodes does not matter.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::leadership::Leadership;
use crate::{
    cluster::{
        api::{self, Api, Error},
        kind,
        kind::Kind,
    },
    serve::metrics,
};

pub(crate) const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    #[serde(skip)]
    version: u64,
    holder_identity: String,
    lease_duration_seconds: u32,
    lease_transitions: i32,
}

pub(crate) struct Elector {
    api: Api,
    key: String,
    identity: String,
    duration: Duration,
    until: watch::Sender<Instant>,
    /// The Lease's last version, and when this replica first saw it.
    seen: Option<(u64, Instant)>,
}

impl Elector {
    /// `api` must not depend on the election itself, or a standby could never write the Lease.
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
        // A renewal that was cancelled in flight can still land between the release's read and its patch. The patch
        // then conflicts, and the next leader would have to wait for the Lease to expire. So try once more.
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
            let mut least_pause = Duration::ZERO;
            match self.acquire().await {
                Ok(()) => {}
                // Another replica was quicker.
                Err(Error::Stale(_)) if self.seen.is_some() => {}
                Err(error) => {
                    tracing::warn!("cannot take or renew the Lease {}: {error}", self.key);
                    least_pause = error.retry_after();
                }
            }
            let leads = *self.until.borrow() > Instant::now();
            if leads != led {
                tracing::info!("{} the Lease {}", if leads { "leading: took" } else { "standing by: lost" }, self.key);
            }
            led = leads;
            metrics::LEADER.set(leads.into());
            // A standby polls often, so that a released Lease is taken at once.
            let pause = if leads { self.duration / 5 } else { (self.duration / 5).min(Duration::from_secs(1)) };
            sleep(pause.max(least_pause)).await;
        }
    }

    async fn read(&self) -> api::Result<Option<LeaseSpec>> {
        let Some(reply) = self.api.get(LEASE, &self.key).await? else { return Ok(None) };
        reply.require(|object| Ok(Some(LeaseSpec { version: object.version(), ..object.spec()? })))
    }

    async fn acquire(&mut self) -> api::Result<()> {
        let lease = self.read().await?;
        let start = Instant::now();
        let now = MicroTime(Timestamp::now());
        let seconds = self.duration.as_millis().div_ceil(1000);
        let mut spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": now});
        if let Some(lease) = lease {
            let unchanged_for = self.unchanged_for(&lease);
            if lease.holder_identity != self.identity {
                self.stand_by();
                let lasts = Duration::from_secs(lease.lease_duration_seconds.into());
                if !lease.holder_identity.is_empty() && unchanged_for < lasts {
                    return Ok(());
                }
                spec["acquireTime"] = json!(now);
                spec["leaseTransitions"] = json!(lease.lease_transitions.saturating_add(1));
            }
            self.update(&lease, &spec).await?;
        } else {
            // If somebody deleted the Lease, its holder goes on writing until its own time is up. Creating a new one
            // at once would make two leaders, so wait as if the old one still existed.
            if self.seen.as_ref().is_some_and(|(_, since)| since.elapsed() < self.duration) {
                return Ok(());
            }
            let (namespace, name) = kind::split(&self.key);
            spec["acquireTime"] = json!(now);
            self.api.create(LEASE, &json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec})).await?;
        }
        // The last third is the margin between this replica's last write and the next leader's first.
        self.until.send_replace(start + self.duration * 2 / 3);
        Ok(())
    }

    /// For how long this replica has seen the Lease at its present version.
    fn unchanged_for(&mut self, lease: &LeaseSpec) -> Duration {
        self.seen.take_if(|(version, _)| *version != lease.version);
        self.seen.get_or_insert((lease.version, Instant::now())).1.elapsed()
    }

    /// Stops this replica's writes. Receivers are not notified, as they take that for a renewal of the Lease and would
    /// retry the work that waits for this replica to lead.
    fn stand_by(&self) {
        self.until.send_if_modified(|until| {
            *until = Instant::now();
            false
        });
    }

    async fn release(&self) -> api::Result<()> {
        match self.read().await? {
            Some(lease) if lease.holder_identity == self.identity => {
                self.update(&lease, &json!({"holderIdentity": ""})).await
            }
            _ => Ok(()),
        }
    }

    async fn update(&self, lease: &LeaseSpec, spec: &serde_json::Value) -> api::Result<()> {
        let patch = json!({"metadata": {"resourceVersion": lease.version.to_string()}, "spec": spec});
        self.api.patch(LEASE, &self.key, &patch).await.map(drop)
    }
}
