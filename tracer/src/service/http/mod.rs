//! Serves `/metrics` and `/healthz`.
//!
//! Clients are bounded in number, time and memory, and none can keep the liveness probe from its
//! answer. All that they see comes from the latest [`Published`] value, so none can hold up tracing.

mod clients;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use clients::{Client, Clients, Scrape};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Mutex, watch};
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use super::Published;
use crate::report::metrics::prometheus;

const BACKLOG: u32 = 4096;
/// Limits a request's head, and how much of an answer is queued in this process.
const BUFFER_BYTES: usize = 16 << 10;
/// Left to itself, the kernel would queue megabytes for each client that does not read.
const SEND_BUFFER_BYTES: u32 = 128 << 10;
/// The text repeats itself so much that higher levels only cost time.
const GZIP_LEVEL: i32 = 2;
/// Tracing has stalled if nothing was published for this long.
const STALLED_AFTER: Duration = Duration::from_secs(60);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
struct Shared {
    published: watch::Receiver<Published>,
    /// Scrapes take turns to render, so that a crowd of them uses one thread and little memory.
    turn_to_render: Arc<Mutex<()>>,
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Never returns.
pub async fn serve(listener: TcpListener, published: watch::Receiver<Published>) {
    let gzip = CompressionLayer::new().quality(CompressionLevel::Precise(GZIP_LEVEL));
    let router = Router::new()
        .route("/metrics", get(metrics).layer(gzip))
        .route("/healthz", get(health))
        .fallback((StatusCode::NOT_FOUND, "try /metrics or /healthz\n"))
        .with_state(Shared { published, turn_to_render: Arc::default() });
    let clients = Arc::new(Clients::new(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)));
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                drop(tokio::spawn(converse(stream, clients.admit(), router.clone())))
            }
            Err(error) => {
                log::debug!("cannot accept a client: {error}");
                // The pause also lets the clients that were just accepted get their answers.
                tokio::time::sleep(ACCEPT_PAUSE).await;
                if Errno::from_io_error(&error) == Some(Errno::MFILE) {
                    clients.evict_waiting();
                }
            }
        }
        // In a burst of connections, this lets each new client be heard before the next ones take
        // its place, and the evicted one close its descriptor.
        tokio::task::yield_now().await;
    }
}

async fn converse(mut stream: TcpStream, client: Arc<Client>, router: Router) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<_>| {
        client.note_request();
        request.extensions_mut().insert(client.clone());
        router.call(request)
    });
    // The last part of an answer would otherwise wait for the acknowledgement of the one before.
    let _ = stream.set_nodelay(true);
    let connection = http1::Builder::new()
        // `nc` and its like close their side as soon as they have asked.
        .half_close(true)
        .max_buf_size(BUFFER_BYTES)
        // This would not cover a client that asks and never reads. `dismissed` covers both.
        .header_read_timeout(None)
        .serve_connection(TokioIo::new(&mut stream), service);
    let outcome = tokio::select! {
        outcome = connection => Some(outcome),
        () = client.dismissed() => None,
    };
    client.leave();
    match outcome {
        Some(Ok(())) => {}
        Some(Err(error)) => log::debug!("a client's connection failed: {error}"),
        // After an orderly close, the kernel would keep what the client has not read for minutes.
        None => drop(stream.set_zero_linger()),
    }
}

async fn health(State(shared): State<Shared>) -> (StatusCode, &'static str) {
    if shared.published.borrow().at.elapsed() < STALLED_AFTER {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "tracing has stalled\n")
    }
}

/// The text of a scrape, which keeps its client's place for as long as it is in memory.
struct Answer {
    text: String,
    _scrape: Scrape,
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

async fn metrics(State(shared): State<Shared>, client: Extension<Arc<Client>>) -> Response {
    let scrape = client.begin_scrape();
    let turn = shared.turn_to_render.lock_owned().await;
    let snapshot = shared.published.borrow().snapshot.clone();
    // Megabytes of text take long enough to delay the other clients.
    let rendered = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        prometheus::render(&snapshot)
    });
    let Ok(Ok(text)) = rendered.await else {
        let message = "the metrics could not be encoded; please report this\n";
        return (StatusCode::INTERNAL_SERVER_ERROR, message).into_response();
    };
    let body = Bytes::from_owner(Answer { text, _scrape: scrape });
    ([(header::CONTENT_TYPE, prometheus::CONTENT_TYPE)], body).into_response()
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[tokio::test]
    async fn health_fails_once_nothing_was_published_for_a_minute() {
        for (age_seconds, expected) in [(0, 200), (61, 503)] {
            let at = Instant::now() - Duration::from_secs(age_seconds);
            let latest = Published { snapshot: Arc::default(), at, push: None, host: "".into() };
            let (_publisher, published) = watch::channel(latest);
            let (status, _) =
                health(State(Shared { published, turn_to_render: Arc::default() })).await;
            assert_eq!(status, expected);
        }
    }
}
