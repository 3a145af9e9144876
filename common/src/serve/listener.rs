//! Listening sockets, each with a bound on its connections.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, Ipv6Addr},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Context;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::lock;

/// When all seats are taken, a new connection gets that of the client which has kept the server waiting longest.
/// Turning the new one away would let idle clients lock out kubelet or the API server.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub seats: usize,
    /// For how long a client may keep the server waiting without losing its seat.
    pub grace: Duration,
}

/// The connections on which the server waits for its client: since when, and how to end each.
type Quiet = Arc<Mutex<HashMap<u64, (Instant, CancellationToken)>>>;

pub(crate) struct Listener {
    socket: TcpListener,
    grace: Duration,
    seats: Arc<Semaphore>,
    quiet: Quiet,
    accepted: u64,
}

/// One connection's place. Dropping it frees the place.
pub(crate) struct Seat {
    number: u64,
    quiet: Quiet,
    /// Cancelled when the connection must end.
    pub lost: CancellationToken,
    _permit: OwnedSemaphorePermit,
}

impl Seat {
    /// From now on, the server waits for the client.
    pub fn await_client(&self) {
        lock(&self.quiet).insert(self.number, (Instant::now(), self.lost.clone()));
    }

    /// The client waits for the server, and cannot lose its seat meanwhile.
    pub fn keep(&self) {
        lock(&self.quiet).remove(&self.number);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.keep();
    }
}

impl Listener {
    /// An empty `host` means every interface. `setting` is the flag to blame.
    pub fn bind(host: &str, port: u16, purpose: &str, setting: &str, room: Room) -> anyhow::Result<Self> {
        let listener = match host {
            "" => std::net::TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
                .or_else(|_| std::net::TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))),
            _ => std::net::TcpListener::bind((host, port)),
        };
        let listener = listener.with_context(|| format!("{setting}: cannot listen on {host}:{port}"))?;
        listener.set_nonblocking(true)?;
        tracing::info!("serving {purpose} on {}", listener.local_addr()?);
        Ok(Self {
            socket: TcpListener::from_std(listener)?,
            grace: room.grace,
            seats: Arc::new(Semaphore::new(room.seats)),
            quiet: Quiet::default(),
            accepted: 0,
        })
    }

    pub async fn accept(&mut self) -> (TcpStream, Seat) {
        let stream = self.next_stream().await;
        let permit = self.free_seat().await;
        self.accepted += 1;
        let seat =
            Seat { number: self.accepted, quiet: self.quiet.clone(), lost: CancellationToken::new(), _permit: permit };
        seat.await_client();
        (stream, seat)
    }

    async fn free_seat(&self) -> OwnedSemaphorePermit {
        loop {
            if self.seats.available_permits() == 0
                && let Some((since, lost)) = lock(&self.quiet).values().min_by_key(|(since, _)| *since)
                && since.elapsed() > self.grace
            {
                lost.cancel();
                super::metrics::outcome("ConnectionEvicted");
            }
            if let Ok(Ok(permit)) = timeout(self.grace / 10, self.seats.clone().acquire_owned()).await {
                return permit;
            }
        }
    }

    async fn next_stream(&self) -> TcpStream {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    return stream;
                }
                // Out of descriptors, most likely. Time-outs will free some.
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    super::metrics::outcome("AcceptFailed");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

pub(crate) type Response = hyper::Response<String>;

pub(crate) fn respond(status: hyper::StatusCode, media: &'static str, body: String) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(hyper::header::CONTENT_TYPE, hyper::header::HeaderValue::from_static(media));
    response
}

pub(crate) fn plain(status: hyper::StatusCode, message: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{message}\n"))
}
