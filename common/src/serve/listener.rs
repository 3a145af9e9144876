//! Listening sockets.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use anyhow::Context;
use tokio::net::{TcpListener, TcpStream};

pub(crate) struct Listener(TcpListener);

impl Listener {
    /// An empty `host` means every interface. `setting` is the flag to blame.
    pub fn bind(host: &str, port: u16, purpose: &str, setting: &str) -> anyhow::Result<Self> {
        let listener = match host {
            "" => std::net::TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
                .or_else(|_| std::net::TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))),
            _ => std::net::TcpListener::bind((host, port)),
        };
        let listener = listener.with_context(|| format!("{setting}: cannot listen on {host}:{port}"))?;
        listener.set_nonblocking(true)?;
        tracing::info!("serving {purpose} on {}", listener.local_addr()?);
        Ok(Self(TcpListener::from_std(listener)?))
    }

    pub async fn accept(&self) -> TcpStream {
        loop {
            match self.0.accept().await {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    return stream;
                }
                // Out of descriptors, most likely. Time-outs will free some.
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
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
