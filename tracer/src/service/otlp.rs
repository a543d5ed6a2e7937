//! Pushes the metrics to an OpenTelemetry collector, as protobuf over HTTP.
//!
//! Values are cumulative, so a push that is dropped costs resolution and no counts.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::http::gzip;
use crate::report::metrics::{BOUNDS, Label, Registry, Series, Type, bound_seconds};

const MAX_QUEUED: usize = 16;
const TIMEOUT_SECONDS: u64 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A URL and a body.
type Push = Arc<(String, Vec<u8>)>;

#[derive(Default)]
struct Queue {
    /// The first is being sent.
    pushes: Mutex<VecDeque<Push>>,
    changed: Condvar,
    dropped: AtomicU64,
}

pub struct Pusher(Arc<Queue>);

impl Pusher {
    pub fn start() -> Self {
        let queue = Arc::<Queue>::default();
        let shared = queue.clone();
        std::thread::spawn(move || shared.send_all());
        Self(queue)
    }

    pub fn push(&self, endpoint: &str, host: &str, registry: &Registry) {
        let base = endpoint.trim_end_matches('/').trim_end_matches("/v1/metrics");
        let push = (format!("{base}/v1/metrics"), gzip(&request(host, registry).0));
        let mut pushes = self.0.pushes.lock().unwrap();
        // The endpoint has changed, most likely because the old one is dead.
        if pushes.front().is_some_and(|oldest| oldest.0 != push.0) {
            self.0.dropped.fetch_add(pushes.drain(..).count() as u64, Ordering::Relaxed);
        }
        if pushes.len() == MAX_QUEUED {
            pushes.pop_front();
            self.0.dropped.fetch_add(1, Ordering::Relaxed);
        }
        pushes.push_back(push.into());
        self.0.changed.notify_all();
    }

    /// Since the last time that it was asked.
    pub fn take_dropped(&self) -> u64 {
        self.0.dropped.swap(0, Ordering::Relaxed)
    }

    pub fn flush(&self, patience: Duration) {
        let pushes = self.0.pushes.lock().unwrap();
        drop(self.0.changed.wait_timeout_while(pushes, patience, |it| !it.is_empty()));
    }
}

impl Queue {
    fn send_all(&self) {
        let (mut pause, mut is_failing) = (FIRST_PAUSE, false);
        loop {
            let pushes = self.changed.wait_while(self.pushes.lock().unwrap(), |it| it.is_empty());
            let push = pushes.unwrap()[0].clone();
            let status = post(&push.0, &push.1);
            let is_taken = matches!(status, Ok(200..300));
            if !std::mem::replace(&mut is_failing, !is_taken) && !is_taken {
                let cause =
                    status.as_ref().map_or_else(|it| it.to_string(), |it| format!("status {it}"));
                log::warn!(
                    "a push to {} failed: {cause}; check the collector. Tracing goes on",
                    push.0
                );
            }
            // The statuses that the protocol says to try again after.
            if matches!(status, Err(_) | Ok(429 | 502..=504)) {
                let is_same = |it: &mut VecDeque<Push>| it.front().is_some_and(|it| it.0 == push.0);
                drop(self.changed.wait_timeout_while(self.pushes.lock().unwrap(), pause, is_same));
                pause = (pause * 2).min(LONGEST_PAUSE);
                continue;
            }
            pause = FIRST_PAUSE;
            if self.pushes.lock().unwrap().pop_front_if(|it| Arc::ptr_eq(it, &push)).is_some() {
                self.dropped.fetch_add((!is_taken).into(), Ordering::Relaxed);
            }
            self.changed.notify_all();
        }
    }
}

fn post(url: &str, body: &[u8]) -> Result<i32, minreq::Error> {
    let request = minreq::post(url)
        .with_header("Content-Type", "application/x-protobuf")
        .with_header("Content-Encoding", "gzip")
        .with_timeout(TIMEOUT_SECONDS)
        .with_follow_redirects(false)
        .with_max_status_line_length(1024)
        .with_max_headers_size(16384);
    Ok(request.with_body(body).send_lazy()?.status_code.into())
}

/// A protobuf message. The field numbers are those of opentelemetry/proto/metrics/v1.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, mut number: u64) -> Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    fn number(self, field: u64, number: u64) -> Self {
        self.varint(field << 3).varint(number)
    }

    fn fixed(self, field: u64, bits: u64) -> Self {
        let mut message = self.varint(field << 3 | 1);
        message.0.extend(bits.to_le_bytes());
        message
    }

    fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }

    fn each(self, field: u64, parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(self, |message, part| message.bytes(field, part.0))
    }

    fn packed(self, field: u64, words: impl Iterator<Item = u64>) -> Self {
        self.bytes(field, Vec::from_iter(words.flat_map(u64::to_le_bytes)))
    }
}

fn new() -> Message {
    Message::default()
}

fn attribute(name: &str, value: &str) -> Message {
    new().bytes(1, name).each(2, [new().bytes(1, value)])
}

fn point(labels: &[&Label], series: &Series, now: SystemTime) -> Message {
    let ns =
        |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let attributes = labels.iter().map(|(name, value)| attribute(name, value));
    let point = new().fixed(2, ns(series.since)).fixed(3, ns(now));
    if series.buckets.is_empty() {
        return point.fixed(4, series.value.to_bits()).each(7, attributes);
    }
    point
        .fixed(4, series.buckets.iter().sum())
        .fixed(5, series.value.to_bits())
        .packed(6, series.buckets.iter().copied())
        .packed(7, (0..BOUNDS).map(|index| bound_seconds(index).to_bits()))
        .each(9, attributes)
}

fn request(host: &str, registry: &Registry) -> Message {
    const CUMULATIVE: u64 = 2;
    let now = SystemTime::now();
    let metrics = registry.families().into_iter().map(|(family, members)| {
        let data = new().each(1, members.iter().map(|(labels, it)| point(labels, it, now)));
        let (field, data) = match family.kind() {
            Type::Counter => (7, data.number(2, CUMULATIVE).number(3, true.into())),
            Type::Histogram => (9, data.number(2, CUMULATIVE)),
            _ => (5, data),
        };
        new().bytes(1, family.name()).bytes(2, family.help()).each(field, [data])
    });
    let scope = new().bytes(1, "npu-trace").bytes(2, env!("CARGO_PKG_VERSION"));
    let resource =
        [("service.name", "npu-trace"), ("service.instance.id", host), ("host.name", host)];
    let resource = new().each(1, resource.map(|(name, value)| attribute(name, value)));
    new().each(1, [new().each(1, [resource]).each(2, [new().each(1, [scope]).each(2, metrics)])])
}
