//! Pushes the metrics to an OpenTelemetry collector, as protobuf over HTTP.
//!
//! Values are cumulative, so a push that is dropped costs resolution and no counts.

mod endpoint;
mod messages;
mod queue;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
pub use endpoint::Endpoint;
use queue::{Push, Queue};
use reqwest::{Client, StatusCode, header, redirect};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Published;

const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The values change only once a second, and a mistaken interval should not take a whole core.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
/// How long the last push may keep the daemon from ending.
const LAST_PUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// Where to push, and how often.
#[derive(Clone)]
pub struct PushConfig {
    pub endpoint: Endpoint,
    pub interval: Duration,
}

pub struct Pusher {
    client: Client,
    published: watch::Receiver<Published>,
    /// A channel, so that the sending side can wait for it to change.
    queue: watch::Sender<Queue>,
    dropped: Arc<AtomicU64>,
}

impl Pusher {
    /// Pushes that never reach the collector are added to `dropped`.
    pub fn new(published: watch::Receiver<Published>, dropped: Arc<AtomicU64>) -> Result<Self> {
        let client = Client::builder()
            // Metrics go to the endpoint that was named, and nowhere else. A proxy in the
            // environment is usually meant for the internet.
            .no_proxy()
            .redirect(redirect::Policy::none())
            // Pushes are rare, and a collector that has moved is found again by its name.
            .pool_max_idle_per_host(0)
            .timeout(TIMEOUT)
            .build()
            .context("cannot make an HTTP client")?;
        Ok(Self { client, published, queue: Default::default(), dropped })
    }

    /// Pushes until the publisher has gone, and then once more, with its last values.
    pub async fn run(&self) {
        let produce = async {
            self.enqueue_regularly().await;
            self.enqueue().await;
            let mut queue = self.queue.subscribe();
            let emptied = queue.wait_for(|queue| queue.oldest().is_none());
            if timeout(LAST_PUSH_TIMEOUT, emptied).await.is_err() {
                log::debug!("the collector did not take the last push in time");
            }
        };
        tokio::select! {
            () = produce => {}
            () = self.deliver() => {}
        }
    }

    async fn enqueue_regularly(&self) {
        let mut published = self.published.clone();
        let mut last_push = Instant::now();
        loop {
            // A reload may have changed it, so it is read again with each publication.
            let interval = published.borrow().push.as_ref().map(|config| config.interval);
            let interval = interval.unwrap_or(Duration::MAX).max(SHORTEST_INTERVAL);
            tokio::select! {
                () = sleep(interval.saturating_sub(last_push.elapsed())) => {
                    last_push = Instant::now();
                    self.enqueue().await;
                }
                change = published.changed() => {
                    if change.is_err() {
                        return;
                    }
                }
            }
        }
    }

    async fn enqueue(&self) {
        let Published { snapshot, push, host, .. } = self.published.borrow().clone();
        let Some(PushConfig { endpoint, .. }) = push else { return };
        let encode = move || messages::body(&host, &snapshot, SystemTime::now());
        let Ok(Ok(body)) = tokio::task::spawn_blocking(encode).await else {
            log::warn!("the metrics could not be encoded for a push; please report this");
            return self.count_dropped(1);
        };
        self.queue.send_modify(|queue| {
            self.count_dropped(queue.add(Push { endpoint, body: body.into() }));
        });
    }

    fn count_dropped(&self, pushes: usize) {
        self.dropped.fetch_add(pushes as u64, Ordering::Relaxed);
    }

    /// Sends the oldest push, again and again. It never returns.
    async fn deliver(&self) {
        let mut queue = self.queue.subscribe();
        let mut pause = FIRST_PAUSE;
        let mut was_failing = false;
        loop {
            let Some(push) = queue.borrow_and_update().oldest().cloned() else {
                // The channel cannot close, since `self` has its sender.
                let _ = queue.changed().await;
                continue;
            };
            let outcome = self.post(&push).await;
            if let (Err(failure), false) = (&outcome, was_failing) {
                log::warn!(
                    "a push to {} failed: {}; check the collector. Tracing goes on",
                    push.endpoint,
                    failure.cause
                );
            }
            was_failing = outcome.is_err();
            if outcome.as_ref().is_err_and(|failure| failure.may_pass) {
                let endpoint_changed = queue.wait_for(|queue| !queue.goes_to(&push.endpoint));
                let _ = timeout(pause, endpoint_changed).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
                continue;
            }
            pause = FIRST_PAUSE;
            self.queue.send_modify(|queue| {
                if queue.remove(&push) && outcome.is_err() {
                    self.count_dropped(1);
                }
            });
        }
    }

    /// The answer's body is never read, so a collector cannot fill our memory.
    async fn post(&self, push: &Push) -> Result<(), Failure> {
        let request = self
            .client
            .post(push.endpoint.0.clone())
            .header(header::CONTENT_TYPE, "application/x-protobuf")
            .header(header::CONTENT_ENCODING, "gzip")
            .body(push.body.clone());
        let answer = request.send().await.map_err(|error| Failure {
            cause: anyhow::Error::from(error).root_cause().to_string(),
            may_pass: true,
        })?;
        let status = answer.status();
        if status.is_success() {
            return Ok(());
        }
        // The statuses that the protocol says to try again after.
        let may_pass = matches!(
            status,
            StatusCode::TOO_MANY_REQUESTS
                | StatusCode::BAD_GATEWAY
                | StatusCode::SERVICE_UNAVAILABLE
                | StatusCode::GATEWAY_TIMEOUT
        );
        Err(Failure { cause: format!("status {}", status.as_u16()), may_pass })
    }
}

struct Failure {
    cause: String,
    /// The same push may succeed later.
    may_pass: bool,
}
