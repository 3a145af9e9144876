//! A proxy between one service and the real API server, which can spoil a write or a watch.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use common::lock;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Method, Request, Response,
    body::{Bytes, Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    RUNTIME,
    cluster::{Cluster, kubeconfig},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillBefore,
    KillAfter,
    /// The write lands, and the connection breaks.
    LoseReply,
    /// The write does not land.
    Status(u16),
    /// The same, with 429 and a `Retry-After` of so many seconds.
    Busy(u64),
    /// The write does not land, and the connection stays open.
    NeverAnswer,
}

#[derive(Default)]
pub struct Log {
    /// Each write that the service tried, as `METHOD resource`.
    pub writes: Vec<String>,
    /// Those of the writes that the API server carried out, and the dry runs that it answered.
    pub landed: Vec<String>,
    /// How many lists the service has begun.
    pub lists: usize,
    /// How many watches [`Proxy::end_watches`] has ended.
    pub ended: usize,
    /// How many watch events were held back.
    pub held: usize,
    /// The fault for the nth write of that description. It is taken when it strikes.
    pub armed: Option<(String, usize, Fault)>,
    /// The process that a fault may kill.
    pub victim: Option<Pid>,
    /// How many calls the latest pause has stopped.
    pub stopped: usize,
}

#[derive(Clone, Default)]
struct Interference {
    /// The resource whose watch events are held back.
    held: Option<String>,
    hung: bool,
    /// The call that must wait.
    paused: Option<&'static str>,
    /// The call whose reply must wait.
    reply_paused: Option<&'static str>,
    /// How often the watches were ended, and whether the last time was by expiry.
    ended: (u32, bool),
}

struct Shared {
    upstream: kube::Client,
    log: Mutex<Log>,
    interference: watch::Sender<Interference>,
    /// Each open watch holds a reference.
    watches: Arc<()>,
}

pub struct Proxy {
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _running: DropGuard,
}

type Body = UnsyncBoxBody<Bytes, io::Error>;

impl Proxy {
    /// It passes requests on with the rights of the service's own ServiceAccount.
    pub fn start(cluster: &Cluster, service: &str) -> Self {
        Self::to(cluster, cluster.identity(service).raw)
    }

    /// Starts the controller manager again, behind a proxy.
    pub fn for_controller_manager(cluster: &Cluster) -> Self {
        let proxy = Self::to(cluster, cluster.admin.raw.clone());
        // Watches are passed on line by line, so they must not be protobuf.
        let kubeconfig = proxy.kubeconfig.display();
        cluster
            .restart_controller_manager(&format!("--kubeconfig={kubeconfig} --kube-api-content-type=application/json"));
        proxy
    }

    /// It passes requests on with the rights of `upstream`.
    pub fn to(cluster: &Cluster, upstream: kube::Client) -> Self {
        let shared = Arc::new(Shared {
            upstream,
            log: Mutex::default(),
            interference: watch::Sender::default(),
            watches: Arc::default(),
        });
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let file = cluster.sandbox.write(
            &format!("proxy-{}.kubeconfig", address.port()),
            kubeconfig(&format!("http://{address}"), "", "none"),
        );
        let (stop, accepting) = (CancellationToken::new(), shared.clone());
        let running = stop.clone().drop_guard();
        RUNTIME.spawn(stop.clone().run_until_cancelled_owned(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let shared = accepting.clone();
                let handler = service_fn(move |request| shared.clone().handle(request));
                let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), handler);
                tokio::spawn(stop.clone().run_until_cancelled_owned(connection));
            }
        }));
        Self { kubeconfig: file.into(), shared, _running: running }
    }

    pub fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        lock(&self.shared.log)
    }

    /// Gives the service's next write of this description a fault.
    pub fn spoil_next(&self, write: &str, fault: Fault) {
        let mut log = self.log();
        let before = log.writes.iter().filter(|earlier| *earlier == write).count();
        log.armed = Some((write.into(), before, fault));
    }

    /// Holds back one resource's watch events, or with `None` lets them all through again.
    pub fn hold(&self, resource: Option<&str>) {
        self.shared.interference.send_modify(|interference| interference.held = resource.map(String::from));
    }

    /// Makes the service's next calls of this description wait, until the result is dropped.
    pub fn pause_before(&self, call: &'static str) -> Pause<'_> {
        self.log().stopped = 0;
        self.shared.interference.send_modify(|interference| interference.paused = Some(call));
        Pause { proxy: self, call }
    }

    /// Lets the next calls of this description through, and makes their replies wait until the result is dropped.
    pub fn pause_after(&self, call: &'static str) -> Pause<'_> {
        self.log().stopped = 0;
        self.shared.interference.send_modify(|interference| interference.reply_paused = Some(call));
        Pause { proxy: self, call }
    }

    /// While hung, no request is answered and no event passes.
    pub fn hang(&self, hung: bool) {
        self.shared.interference.send_modify(|interference| interference.hung = hung);
    }

    /// Breaks every watch, or ends it with 410 so that the service must list again. Waits until it has struck.
    pub fn end_watches(&self, expired: bool) {
        let before = self.log().ended;
        let end = || {
            if self.log().ended == before && Arc::strong_count(&self.shared.watches) > 1 {
                self.shared
                    .interference
                    .send_modify(|interference| interference.ended = (interference.ended.0 + 1, expired));
            }
            self.log().ended
        };
        crate::until("a watch to end", end, |ended| *ended > before);
    }
}

pub struct Pause<'a> {
    proxy: &'a Proxy,
    call: &'static str,
}

impl Pause<'_> {
    /// Waits until it has stopped a call, and returns how many it has stopped by then.
    pub fn reached(&self) -> usize {
        crate::until(self.call, || self.proxy.log().stopped, |stopped| *stopped > 0)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.proxy
            .shared
            .interference
            .send_modify(|interference| (interference.paused, interference.reply_paused) = (None, None));
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let mut interference = self.interference.subscribe();
        let ended = interference.wait_for(|interference| !interference.hung).await.map_err(io::Error::other)?.ended.0;
        let (mut head, body) = request.into_parts();
        head.headers.remove("host");
        head.headers.remove("authorization");
        let query = head.uri.query().unwrap_or_default();
        let is_dry_run = query.contains("dryRun");
        let resource = resource(head.uri.path()) + if is_dry_run { " (dry run)" } else { "" };
        let (is_watch, is_write) = (query.contains("watch=true"), head.method != Method::GET);
        // A list of one item only asks for the cluster's version.
        let asks_version = query.split('&').any(|parameter| parameter == "limit=1");
        lock(&self.log).lists += usize::from(query.contains("limit=") && !asks_version);
        let fault = self.note(&head.method, &resource);
        let call = format!("{} {resource}", head.method);
        let request = Request::from_parts(head, body.collect().await.map_err(io::Error::other)?.to_bytes().into());
        if !is_watch && !asks_version && interference.borrow().paused == Some(&call) {
            lock(&self.log).stopped += 1;
            interference.wait_for(|interference| interference.paused != Some(&call)).await.map_err(io::Error::other)?;
        }
        match fault {
            Some(Fault::Status(code)) => return Ok(refusal(code)),
            Some(Fault::Busy(seconds)) => {
                let mut response = refusal(429);
                response.headers_mut().insert("retry-after", seconds.into());
                return Ok(response);
            }
            Some(Fault::NeverAnswer) => std::future::pending().await,
            Some(Fault::KillBefore) => return Err(self.kill()),
            _ => {}
        }
        let reply_waits = interference.borrow().reply_paused == Some(&call);
        let (head, body) = self.upstream.send(request).await.map_err(io::Error::other)?.into_parts();
        let body = body.map_err(io::Error::other).boxed_unsync();
        if is_write && (is_dry_run || head.status.is_success()) {
            lock(&self.log).landed.push(call.clone());
        }
        if reply_waits {
            lock(&self.log).stopped += 1;
            interference
                .wait_for(|interference| interference.reply_paused != Some(&call))
                .await
                .map_err(io::Error::other)?;
        }
        match fault {
            Some(Fault::KillAfter) => Err(self.kill()),
            Some(_) => Err(io::Error::other("the reply is lost")),
            None if is_watch && head.status.is_success() => {
                Ok(Response::from_parts(head, self.relay(body, resource, ended)))
            }
            None => Ok(Response::from_parts(head, body)),
        }
    }

    fn note(&self, method: &Method, resource: &str) -> Option<Fault> {
        let mut log = lock(&self.log);
        if method == Method::GET {
            return None;
        }
        let write = format!("{method} {resource}");
        let before = log.writes.iter().filter(|earlier| **earlier == write).count();
        let fault = log.armed.take_if(|(target, nth, _)| *target == write && *nth == before);
        log.writes.push(write);
        fault.map(|(.., fault)| fault)
    }

    fn kill(&self) -> io::Error {
        if let Some(victim) = lock(&self.log).victim.take() {
            let _ = kill_process(victim, Signal::KILL);
        }
        io::Error::other("killed")
    }
}

/// `persistentvolumeclaims`, or `persistentvolumeclaims/status`.
fn resource(path: &str) -> String {
    let parts: Vec<_> = path.split('/').skip(if path.starts_with("/apis") { 4 } else { 3 }).collect();
    match parts[..] {
        ["namespaces", _, resource, _, part] | [resource, _, part @ "status"] => format!("{resource}/{part}"),
        ["namespaces", _, resource, ..] | [resource, ..] => resource.to_owned(),
        [] => String::new(),
    }
}

fn status(code: u16) -> serde_json::Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "a fault of the test"})
}

fn refusal(code: u16) -> Response<Body> {
    let body = Full::new(Bytes::from(status(code).to_string())).map_err(io::Error::other).boxed_unsync();
    Response::builder().status(code).body(body).unwrap()
}

/// A watch's whole events.
fn lines(body: Body) -> BoxStream<'static, Bytes> {
    let next = async |mut body: Body| {
        let mut buffer = Vec::new();
        while !buffer.ends_with(b"\n") {
            buffer.extend(body.frame().await?.ok()?.into_data().unwrap_or_default());
        }
        Some((Bytes::from(buffer), body))
    };
    stream::unfold(body, next).boxed()
}

impl Shared {
    /// Passes a watch on as the interference allows. `ended` is how often watches had been ended when this one began.
    fn relay(self: Arc<Self>, body: Body, resource: String, ended: u32) -> Body {
        let frames = stream::unfold(Some((lines(body), self.watches.clone())), move |state| {
            let (shared, resource) = (self.clone(), resource.clone());
            async move {
                let (mut lines, open) = state?;
                let mut interference = shared.interference.subscribe();
                let expired =
                    async { interference.wait_for(|now| now.ended.0 != ended).await.is_ok_and(|now| now.ended.1) };
                tokio::select! {
                    biased;
                    expired = expired => {
                        lock(&shared.log).ended += 1;
                        let event = Frame::data(format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into());
                        Some((if expired { Ok(event) } else { Err(io::Error::other("cut")) }, None))
                    }
                    line = shared.next_line(&mut lines, &resource) => Some((Ok(Frame::data(line?)), Some((lines, open)))),
                }
            }
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn next_line(&self, lines: &mut BoxStream<'static, Bytes>, resource: &str) -> Option<Bytes> {
        let line = lines.next().await;
        let is_held = |now: &Interference| now.held.as_deref() == Some(resource);
        if line.is_some() && is_held(&self.interference.borrow()) {
            lock(&self.log).held += 1;
        }
        let _ = self.interference.subscribe().wait_for(|now| !now.hung && !is_held(now)).await;
        line
    }
}
