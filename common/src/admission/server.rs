//! The HTTPS server for admission reviews. No client can hold much of its time or memory.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use hyper::{
    Method, StatusCode,
    body::Incoming,
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpStream,
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};
use tokio_util::sync::CancellationToken;

use super::{
    body::Budget,
    pair::{Served, provider},
    review::{self, Mutation, Mutator},
};
use crate::{
    cluster::connection::Cluster,
    serve::{
        listener::{Connection, ConnectionLimit, Listener, Response, plain, respond},
        metrics,
    },
};

/// The API server opens one connection for each review that it has in flight.
pub(super) const LIMIT: ConnectionLimit = ConnectionLimit { connections: 256, grace: Duration::from_secs(1) };
const LARGEST_HEAD: usize = 16 << 10;
/// The time for a handshake, and for a connection's first headers.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// If we closed an idle connection just as the API server sent a review on it, that review would fail. So this is
/// longer than the API server keeps one, and it always closes first.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);

struct Server<M> {
    cluster: Cluster,
    mutator: Arc<M>,
    tls: TlsAcceptor,
    budget: Budget,
    closing: CancellationToken,
}

pub(super) fn spawn<M: Mutator>(
    cluster: &Cluster,
    mut listener: Listener,
    certificate: Arc<Served>,
    shutdown_delay: Duration,
    mutator: Arc<M>,
) -> anyhow::Result<()> {
    let config = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    let tls = Arc::new(config.with_no_client_auth().with_cert_resolver(certificate)).into();
    let (budget, closing) = (Budget::default(), CancellationToken::new());
    let server = Arc::new(Server { cluster: cluster.clone(), mutator, tls, budget, closing });
    let tasks = cluster.service.tasks.clone();
    cluster.service.tasks.spawn(async move {
        let accept = async {
            loop {
                let ((stream, connection), server) = (listener.accept().await, server.clone());
                tasks.spawn(
                    async move { connection.evicted.run_until_cancelled(server.serve(stream, &connection)).await },
                );
            }
        };
        let stop = async {
            server.cluster.service.readiness.stopping.cancelled().await;
            sleep(shutdown_delay).await;
        };
        tokio::select! { () = accept => {}, () = stop => server.closing.cancel() }
    });
    Ok(())
}

impl<M: Mutator> Server<M> {
    async fn serve(&self, stream: TcpStream, connection: &Connection) {
        let Ok(Ok(stream)) = timeout(READ_TIMEOUT, self.tls.accept(stream)).await else {
            return metrics::outcome("HandshakeFailed");
        };
        let first_request = Notify::new();
        let handler = service_fn(|request| async {
            first_request.notify_one();
            connection.mark_idle();
            let mut response = self.answer(request, connection).await;
            connection.mark_idle();
            // The API server then connects again, to a replica that stays.
            if self.cluster.is_stopping() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(LARGEST_HEAD);
        let mut requests = pin!(http.serve_connection(TokioIo::new(stream), handler));
        tokio::select! {
            _ = &mut requests => {}
            Err(_) = timeout(READ_TIMEOUT, first_request.notified()) => {}
            () = self.closing.cancelled() => {
                requests.as_mut().graceful_shutdown();
                let _ = timeout(READ_TIMEOUT, requests).await;
            }
        }
    }

    async fn answer(&self, request: hyper::Request<Incoming>, connection: &Connection) -> Response {
        if request.uri().path().strip_prefix('/') != Some(M::KIND.plural) {
            return plain(StatusCode::NOT_FOUND, &format!("try /{}", M::KIND.plural));
        }
        if request.method() != Method::POST {
            return plain(StatusCode::METHOD_NOT_ALLOWED, "send an AdmissionReview with POST");
        }
        let start = Instant::now();
        let read = self.budget.read(request.into_body()).await;
        connection.mark_busy();
        let parse = |(body, share): (Vec<u8>, _)| match review::read(&*self.mutator, &body, start) {
            Ok(review) => Ok((review, share)),
            Err(cause) => Err((StatusCode::BAD_REQUEST, format!("malformed review: {cause}"))),
        };
        let ((uid, request), _share) = match read.and_then(parse) {
            Ok(review) => review,
            Err((status, cause)) => {
                // The cause can quote the object, so only its sender gets it.
                tracing::warn!("answered a review with {status}");
                metrics::outcome("BadReview");
                return plain(status, &cause);
            }
        };
        // A review can arrive before the first lists have ended. An answer from half-filled caches would admit the
        // object unchanged, even where the webhook is set to fail closed. An error leaves that to the failure policy.
        if timeout(Duration::from_secs(2), self.cluster.service.readiness.caches.released()).await.is_err() {
            return plain(StatusCode::SERVICE_UNAVAILABLE, "the caches are not full yet");
        }
        let mutation = match request {
            Some(request) => self.mutator.mutate(request).await,
            None => Mutation::default(),
        };
        let response = respond(StatusCode::OK, "application/json", review::allow(&uid, mutation));
        metrics::ADMISSIONS.observe(start.elapsed().as_secs_f64());
        response
    }
}
