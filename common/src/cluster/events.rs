//! Events, sent one at a time in the background so that they never hold up the work they describe.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;

use super::kind::Target;
use crate::{
    cluster::{
        api::{
            Api, Error, {self},
        },
        kind,
        kind::Kind,
    },
    serve::metrics,
    values::text,
};

const EVENT: Kind = Kind::new("v1", "Event", "events");
const BACKLOG: usize = 20_000;
const ATTEMPTS: u32 = 5;

/// What an Event says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Note {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: false, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: true, reason, message: message.into() }
    }
}

struct Pending {
    subject: Target,
    note: Note,
    occasion: u64,
    time: Timestamp,
}

#[derive(Clone)]
pub struct Events(mpsc::Sender<Option<Pending>>);

impl Events {
    /// The future ends after [`Events::close`], once all that came before is sent.
    pub(crate) fn new(api: Api, reporter: &'static str) -> (Self, impl Future<Output = ()>) {
        let (sender, mut receiver) = mpsc::channel(BACKLOG);
        let deliver = async move {
            while let Some(Some(event)) = receiver.recv().await {
                send(&api, reporter, event).await;
            }
        };
        (Self(sender), deliver)
    }

    /// Logs and counts the note, and makes it an Event. The same note on the same `occasion` is the same Event,
    /// however often and by whichever replica it is published.
    pub fn publish(&self, subject: Target, note: Note, occasion: u64) {
        metrics::outcome(note.reason);
        let (kind, object) = (subject.kind.name, &*subject.key);
        if note.warning {
            tracing::warn!(kind, object, reason = note.reason, "{}", note.message);
        } else {
            tracing::info!(kind, object, reason = note.reason, "{}", note.message);
        }
        if self.0.try_send(Some(Pending { subject, note, occasion, time: Timestamp::now() })).is_err() {
            metrics::outcome("EventDropped");
        }
    }

    pub(crate) async fn close(&self) {
        let _ = self.0.send(None).await;
    }
}

async fn send(api: &Api, reporter: &str, Pending { subject, note, occasion, time }: Pending) {
    let (namespace, name) = kind::split(&subject.key);
    let suffix = text::digest(&[&subject.uid, note.reason, &note.message, &occasion.to_string()]);
    let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    let event = json!({
        "metadata": {"namespace": namespace.unwrap_or("default"), "name": format!("{stem}.{suffix}")},
        "involvedObject": {
            "apiVersion": subject.kind.api_version, "kind": subject.kind.name,
            "namespace": namespace, "name": name, "uid": subject.uid,
        },
        "type": if note.warning { "Warning" } else { "Normal" },
        "reason": note.reason,
        "message": text::shorten(&note.message, 1024),
        "source": {"component": reporter},
        "reportingComponent": reporter,
        "firstTimestamp": Time(time), "lastTimestamp": Time(time), "count": 1,
    });
    for attempt in 1..=ATTEMPTS {
        match api.create::<IgnoredAny>(EVENT, &event).await {
            Ok(_) | Err(Error::Stale(_) | Error::Standby) => return,
            Err(Error::Failed(_)) if attempt < ATTEMPTS => {
                tokio::time::sleep(api::backoff(attempt, Duration::from_secs(1))).await;
            }
            Err(error) => {
                metrics::outcome("EventDropped");
                return tracing::warn!("cannot create the Event {} on {}: {error}", note.reason, subject.key);
            }
        }
    }
}
