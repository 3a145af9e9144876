//! The work on one volume. Each has a thread, so that a huge tree or a hung server holds up no other pod.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use common::{
    cluster::{
        api,
        events::{Events, Note},
    },
    serve::metrics,
};

use super::{order::Order, reach};
use crate::fix::{
    self, Report,
    beacon::{Beacon, News},
};

/// Dropping it stops the work, and takes the news for the waiter away.
pub struct Job {
    /// It began before the waiter ran.
    pub is_early: bool,
    shared: Arc<Shared>,
    _keep_showing: mpsc::Sender<()>,
}

#[derive(Default)]
struct Shared {
    report: Report,
    has_found_volume: AtomicBool,
}

impl Job {
    pub fn start(order: Order, is_early: bool, host_root: PathBuf, events: Events) -> api::Result<Self> {
        let (shared, (keep_showing, ended)) = (Arc::<Shared>::default(), mpsc::channel());
        let job = Self { is_early, shared: shared.clone(), _keep_showing: keep_showing };
        let work = move || {
            let warn = |reason, cause: &str| {
                let note = Note::warning(reason, format!("Volume {}: {cause}", order.volume));
                events.publish_lasting(order.pod.clone(), note, &order.volume);
            };
            match prepare(&order, &host_root, &shared, |cause| warn("VolumeNotPrepared", cause)) {
                Ok(_beacon) => drop(ended.recv()),
                // kubelet may be about to make the folder. There is another try when the waiter runs.
                Err(_) if is_early => {}
                Err(cause) => warn("VolumeOutOfReach", &cause),
            }
        };
        thread::Builder::new()
            .spawn(work)
            .map_err(|error| api::Error::Failed(format!("cannot start a thread: {error}")))?;
        Ok(job)
    }

    pub fn has_found_volume(&self) -> bool {
        self.shared.has_found_volume.load(Relaxed)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.shared.report.stop();
    }
}

/// Returns the beacon that shows the result, or why the waiter cannot be told anything.
fn prepare(order: &Order, host_root: &Path, shared: &Shared, warn: impl Fn(&str)) -> Result<Beacon, String> {
    let top = reach::open(host_root, &order.location.clone()?)?;
    let beacon = Beacon::open(&top, &order.pod.uid, &order.volume)
        .map_err(|errno| format!("root may not read its top folder, as under root squash: {errno}"))?;
    let show = |news| beacon.show(news).map_err(|errno| format!("its top folder takes no lock: {errno}"));
    show(News::Working)?;
    shared.has_found_volume.store(true, Relaxed);

    let (news, message) = match order.work.as_ref().map(|work| fix::fix_open_volume(work, &top, &shared.report)) {
        _ if shared.report.is_stopped() => return Ok(beacon),
        Ok(Ok(message)) if !shared.report.has_remark() => (News::Ready, message),
        Ok(Ok(message)) => (News::ReadyInPart, message),
        Ok(Err(message)) => (News::Failed, message),
        Err(why) => (News::ReadyInPart, format!("left as it is: {why}")),
    };
    if news == News::Ready {
        tracing::info!(pod = &*order.pod.key, "{message}");
        metrics::outcome("VolumePrepared");
    } else {
        warn(&message);
    }
    show(news)?;
    Ok(beacon)
}
