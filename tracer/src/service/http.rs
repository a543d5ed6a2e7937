//! Serves `/metrics` and `/healthz`. Clients are limited in number, in time and in what they send,
//! and none holds a lock while it is talked to.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::linux::clock::now_ns;
use crate::report::metrics::{Registry, text};

const MAX_CLIENTS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16384;
const TO_ASK: Duration = Duration::from_secs(10);
const TO_READ: Duration = Duration::from_secs(60);
const HEARTBEAT_NS: u64 = 60_000_000_000;

/// What the daemon shows.
#[derive(Default)]
pub struct Published {
    pub registry: Mutex<Registry>,
    /// When the tracing loop last came round.
    pub heartbeat_ns: AtomicU64,
}

impl Published {
    pub fn snapshot(&self) -> Registry {
        self.registry.lock().unwrap().clone()
    }
}

pub fn serve(listener: TcpListener, published: Arc<Published>) {
    std::thread::spawn(move || {
        let clients = Arc::new(());
        for stream in listener.incoming() {
            match stream {
                Ok(_) if Arc::strong_count(&clients) > MAX_CLIENTS => {}
                Ok(stream) => {
                    let (published, place) = (published.clone(), clients.clone());
                    let _ = std::thread::Builder::new().spawn(move || {
                        let _ = answer(stream, &published);
                        drop(place);
                    });
                }
                // Out of descriptors, most likely.
                Err(_) => std::thread::sleep(Duration::from_millis(100)),
            }
        }
    });
}

/// A timeout of zero is an error, so passing the deadline ends the exchange.
fn left(deadline: Instant) -> Option<Duration> {
    Some(deadline.saturating_duration_since(Instant::now()))
}

fn read_head(stream: &mut TcpStream) -> io::Result<String> {
    let (deadline, mut head, mut buffer) = (Instant::now() + TO_ASK, String::new(), [0; 2048]);
    while !head.contains("\r\n\r\n") && !head.contains("\n\n") {
        stream.set_read_timeout(left(deadline))?;
        let length = stream.read(&mut buffer)?;
        if length == 0 || head.len() > MAX_REQUEST_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        head += &String::from_utf8_lossy(&buffer[..length]);
    }
    Ok(head)
}

fn answer(mut stream: TcpStream, published: &Published) -> io::Result<()> {
    let head = read_head(&mut stream)?;
    let mut words = head.split([' ', '?']);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let age_ns = now_ns().saturating_sub(published.heartbeat_ns.load(Ordering::Relaxed));
    let (status, body) = match path {
        _ if !matches!(method, "GET" | "HEAD") => ("405 Method Not Allowed", "use GET\n".into()),
        "/metrics" => ("200 OK", text::render(&published.snapshot())),
        "/healthz" if age_ns < HEARTBEAT_NS => ("200 OK", "ok\n".into()),
        "/healthz" => ("503 Service Unavailable", "tracing has stalled\n".into()),
        _ => ("404 Not Found", "try /metrics or /healthz\n".into()),
    };
    let takes_gzip = |line: &str| line.starts_with("accept-encoding:") && line.contains("gzip");
    let (encoding, body) = match head.to_lowercase().lines().any(takes_gzip) {
        true => ("Content-Encoding: gzip\r\n", gzip(body.as_bytes())),
        false => ("", body.into_bytes()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n{encoding}Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let deadline = Instant::now() + TO_READ;
    for mut rest in [head.as_bytes(), if method == "HEAD" { &[] } else { &body }] {
        while !rest.is_empty() {
            stream.set_write_timeout(left(deadline))?;
            rest = &rest[stream.write(rest)?..];
        }
    }
    Ok(())
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
    let deflated = miniz_oxide::deflate::compress_to_vec(bytes, 2);
    let trailer = [crc32fast::hash(bytes), bytes.len() as u32].map(u32::to_le_bytes);
    [&HEADER[..], &deflated, trailer.as_flattened()].concat()
}
