//! The HTTPS server for admission reviews. No client can hold much of its time or memory.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    Method, StatusCode,
    body::{Body, Bytes, Incoming},
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpStream,
    sync::{Notify, Semaphore},
    time::{Instant, sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};
use tokio_util::sync::CancellationToken;

use super::{
    pair::{Served, provider},
    review::{self, Mutation, Mutator},
};
use crate::{
    cluster::connection::Cluster,
    serve::{
        listener::{Listener, Response, plain, respond},
        metrics,
    },
};

const LARGEST_BODY: usize = 7 << 20;
/// What bodies have beyond this size comes out of one budget, to bound memory. Smaller ones never wait.
const LARGE_BODY: usize = 256 << 10;
const BUDGET: usize = 32 << 20;
/// The time for a handshake, for a connection's first headers, and for a body.
const PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the API server keeps an idle connection, so that it never sends on one that we are closing.
const IDLE: Duration = Duration::from_mins(2);

struct Server<M> {
    cluster: Cluster,
    mutator: Arc<M>,
    tls: TlsAcceptor,
    large: Semaphore,
    closing: CancellationToken,
}

pub(super) fn spawn<M: Mutator>(
    cluster: &Cluster,
    listener: Listener,
    certificate: Arc<Served>,
    shutdown_delay: Duration,
    mutator: Arc<M>,
) -> anyhow::Result<()> {
    let config = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    let tls = Arc::new(config.with_no_client_auth().with_cert_resolver(certificate)).into();
    let (large, closing) = (Semaphore::new(BUDGET), CancellationToken::new());
    let server = Arc::new(Server { cluster: cluster.clone(), mutator, tls, large, closing });
    cluster.service.tasks.spawn(async move {
        let accept = async {
            loop {
                server.cluster.service.tasks.spawn(server.clone().converse(listener.accept().await));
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
    async fn converse(self: Arc<Self>, stream: TcpStream) {
        let Ok(Ok(stream)) = timeout(PATIENCE, self.tls.accept(stream)).await else {
            return metrics::outcome("HandshakeFailed");
        };
        let asked = Notify::new();
        let handler = service_fn(|request| async {
            asked.notify_one();
            let mut response = self.answer(request).await;
            // The API server then connects again, to a replica that stays.
            if self.cluster.service.readiness.stopping.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(64 << 10);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), handler));
        tokio::select! {
            _ = &mut connection => {}
            Err(_) = timeout(PATIENCE, asked.notified()) => {}
            () = self.closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                let _ = timeout(PATIENCE, connection).await;
            }
        }
    }

    async fn answer(&self, request: hyper::Request<Incoming>) -> Response {
        if request.uri().path().strip_prefix('/') != Some(M::KIND.plural) {
            return plain(StatusCode::NOT_FOUND, &format!("try /{}", M::KIND.plural));
        }
        if request.method() != Method::POST {
            return plain(StatusCode::METHOD_NOT_ALLOWED, "send an AdmissionReview with POST");
        }
        let start = Instant::now();
        let read = timeout(PATIENCE, self.read(request.into_body())).await;
        let read = read.unwrap_or(Err((StatusCode::REQUEST_TIMEOUT, "the body came too slowly".into())));
        let parse = |body: Bytes| {
            review::read(&*self.mutator, &body, start)
                .map_err(|cause| (StatusCode::BAD_REQUEST, format!("malformed review: {cause}")))
        };
        let (uid, request) = match read.and_then(parse) {
            Ok(review) => review,
            Err((status, cause)) => {
                // The cause can quote the object, so only its sender gets it.
                tracing::warn!("answered a review with {status}");
                metrics::outcome("BadReview");
                return plain(status, &cause);
            }
        };
        // An answer from half-filled caches would look right and be wrong. The failure policy decides instead.
        if timeout(Duration::from_secs(2), self.cluster.service.readiness.caches.released()).await.is_err() {
            return plain(StatusCode::SERVICE_UNAVAILABLE, "the caches are not full yet");
        }
        let mutation = match request {
            Some(request) => self.mutator.mutate(request).await,
            None => Mutation::default(),
        };
        let response = respond(StatusCode::OK, "application/json", review::allow(&uid, mutation));
        metrics::admitted(start.elapsed());
        response
    }

    async fn read(&self, mut body: Incoming) -> Result<Bytes, (StatusCode, String)> {
        let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 7 MiB".into());
        if body.size_hint().lower() > LARGEST_BODY as u64 {
            // A client that is still sending would see a reset instead of the answer.
            let _ = timeout(Duration::from_secs(1), async { while let Some(Ok(_)) = body.frame().await {} }).await;
            return Err(too_large());
        }
        let (mut body, mut bytes, mut shares) = (Limited::new(body, LARGEST_BODY), Vec::new(), Vec::new());
        while let Some(frame) = body.frame().await {
            let data = match frame {
                Ok(frame) => frame.into_data().unwrap_or_default(),
                Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
                Err(error) => return Err((StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))),
            };
            if bytes.len() > LARGE_BODY {
                shares.push(self.large.acquire_many(data.len().try_into().unwrap_or(u32::MAX)).await);
            }
            bytes.extend_from_slice(&data);
        }
        Ok(bytes.into())
    }
}
