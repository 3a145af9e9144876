//! A service's connection to its cluster: the client, the Events and the Lease, and the order in which they end.

use std::time::Duration;

use kube::Client;
use tokio::{task::JoinHandle, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    api::{self, Api},
    elector::Elector,
    events::Events,
};
use crate::serve::{
    metrics,
    service::Service,
    settings::{Common, Election},
};

/// The time for each step of a shutdown: work, Events, Lease. Every write is safe to cut short.
const SHUTDOWN_STEP: Duration = Duration::from_millis(800);

/// How a service appears in the cluster.
pub struct Identity<'a> {
    /// The source that Events show.
    pub reporter: &'static str,
    /// The name of the Lease and the settings for it, if replicas can take turns.
    pub lease: Option<(&'static str, &'a Election)>,
}

#[derive(Clone)]
pub struct Cluster {
    /// Writes only while this replica leads.
    pub api: Api,
    pub events: Events,
    pub(crate) service: Service,
    /// Where the Lease and the certificate Secret are.
    pub namespace: String,
    /// How many keys a queue works on at once.
    pub(crate) workers: usize,
    /// The queues, which finish their work when the service stops.
    pub(crate) queues: TaskTracker,
    /// Ends the work that did not finish in time, before the Lease is freed.
    pub(crate) abort_work: CancellationToken,
}

impl Cluster {
    pub async fn connect(service: &Service, settings: &Common, identity: Identity<'_>) -> anyhow::Result<Self> {
        let client = api::connect(settings.kubeconfig.as_deref()).await?;
        let namespace = settings.namespace.clone().unwrap_or_else(|| own_namespace(&client, service.name));
        let mut api = Api::new(client.clone(), service.name, settings.api_timeout, settings.api_concurrency);

        let resign = CancellationToken::new();
        let mut campaign = None;
        if let Some((lease, election)) = identity.lease.filter(|(_, election)| election.leader_elect) {
            let duration = election.leader_elect_lease_duration;
            // A client of its own, so that a renewal never waits behind other calls.
            let own_api = Api::new(client, service.name, duration / 3, 1);
            let (elector, leadership) = Elector::new(own_api, format!("{namespace}/{lease}"), duration);
            api.leadership = leadership;
            campaign = Some(tokio::spawn(elector.run(resign.clone())));
        }
        metrics::LEADER.set(campaign.is_none().into());

        // Watches report unreadable objects before any replica leads, so Events do not wait for the Lease. If two
        // replicas send the same Event, it has the same name, and only one is stored.
        let (events, delivery) = Events::new(api.without_election(), identity.reporter, settings.event_ttl);
        let cluster = Self {
            api,
            events,
            service: service.clone(),
            namespace,
            workers: settings.api_concurrency.into(),
            queues: TaskTracker::new(),
            abort_work: CancellationToken::new(),
        };
        service.tasks.spawn(cluster.clone().shut_down(tokio::spawn(delivery), resign, campaign));
        Ok(cluster)
    }

    /// After SIGTERM, work has less than a second left. A job of many steps should then begin no new one.
    pub fn is_stopping(&self) -> bool {
        self.service.readiness.stopping.is_cancelled()
    }

    /// The Lease is freed last, so that no write of this replica can follow the next leader's first.
    async fn shut_down(self, delivery: JoinHandle<()>, resign: CancellationToken, campaign: Option<JoinHandle<()>>) {
        self.service.readiness.stopping.cancelled().await;
        self.queues.close();
        let _ = timeout(SHUTDOWN_STEP, self.queues.wait()).await;
        self.abort_work.cancel();
        let _ = timeout(SHUTDOWN_STEP, async { tokio::join!(self.events.close(), delivery) }).await;
        resign.cancel();
        if let Some(campaign) = campaign {
            let _ = timeout(SHUTDOWN_STEP, campaign).await;
        }
    }
}

/// The pod's or the context's namespace. Outside a pod, `default` only means that the context names none.
fn own_namespace(client: &Client, service: &str) -> String {
    match client.default_namespace() {
        "default" if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() => format!("{service}-system"),
        namespace => namespace.to_owned(),
    }
}
