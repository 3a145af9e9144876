//! Until when this replica may write. The elector decides it, and every write asks.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

#[derive(Clone)]
pub(crate) struct Leadership {
    /// `None` where there is no election.
    until: Option<watch::Receiver<Instant>>,
}

impl Leadership {
    pub fn unconditional() -> Self {
        Self { until: None }
    }

    pub fn until(until: watch::Receiver<Instant>) -> Self {
        Self { until: Some(until) }
    }

    /// When a write that starts now must end, or `None` on a standby.
    pub fn deadline(&self, timeout: Duration) -> Option<Instant> {
        let now = Instant::now();
        let end = match &self.until {
            Some(until) => (*until.borrow()).min(now + timeout),
            None => now + timeout,
        };
        (end > now).then_some(end)
    }

    /// Ends when the Lease has been taken or renewed, and never where there is no election.
    pub async fn renewed(&mut self) {
        if let Some(until) = &mut self.until
            && until.changed().await.is_ok()
        {
            return;
        }
        std::future::pending::<()>().await;
    }
}
