//! What a service must have before it counts as ready.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub(crate) struct Readiness {
    /// Each watch holds it until it has listed its kind.
    pub caches: Gate,
    /// A webhook holds it until the API server trusts its certificate.
    pub certificate: Gate,
    /// Cancelled by SIGTERM or SIGINT.
    pub stopping: CancellationToken,
}

/// Open once every hold on it is dropped.
#[derive(Clone, Default)]
pub(crate) struct Gate(watch::Sender<()>);

pub(crate) type Hold = watch::Receiver<()>;

impl Gate {
    pub fn hold(&self) -> Hold {
        self.0.subscribe()
    }

    pub fn is_held(&self) -> bool {
        !self.0.is_closed()
    }

    pub async fn released(&self) {
        self.0.closed().await;
    }
}
