//! The thread that serves, pushes and takes signals, on a tokio runtime of its own.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use super::otlp::Pusher;
use super::{Published, http};
use crate::capture::StopHandle;

/// One renders a scrape, one encodes a push, and the others may be stuck in looking up a name.
const MAX_BLOCKING_THREADS: usize = 8;

/// What the network thread has to tell the tracing thread, which looks after each batch.
#[derive(Default)]
pub struct News {
    pub must_reload: AtomicBool,
    pub dropped_pushes: Arc<AtomicU64>,
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl Signals {
    fn register() -> io::Result<Self> {
        // A limit on the size of files must fail the write of an incident, not end the daemon. The
        // handler outlives the stream.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// Never returns.
    async fn forward(mut self, stop: &StopHandle, news: &News) {
        loop {
            tokio::select! {
                _ = self.interrupt.recv() => stop.stop(),
                _ = self.terminate.recv() => stop.stop(),
                _ = self.hangup.recv() => news.must_reload.store(true, Ordering::Relaxed),
            }
        }
    }
}

/// Clients and signals that come before [`Self::start`] wait for it.
pub struct Network {
    listener: TcpListener,
    signals: Signals,
    runtime: Runtime,
}

impl Network {
    pub fn open(address: SocketAddr) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .thread_name("network-worker")
            .build()
            .context("cannot start the network's runtime")?;
        let context = runtime.enter();
        let signals = Signals::register().context("cannot handle signals")?;
        let listener = http::listen(address).map_err(|error| {
            anyhow!("cannot listen on {address}: {error}; choose another address with --listen")
        })?;
        drop(context);
        Ok(Self { listener, signals, runtime })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// The thread ends after its last push, which it makes when the publisher has gone.
    pub fn start(
        self,
        published: watch::Receiver<Published>,
        news: Arc<News>,
        stop: StopHandle,
    ) -> Result<JoinHandle<()>> {
        let Self { listener, signals, runtime } = self;
        let pusher = Pusher::new(published.clone(), news.dropped_pushes.clone())?;
        let run = move || {
            let stop = StopOnDrop(stop);
            runtime.block_on(async {
                tokio::select! {
                    () = http::serve(listener, published) => {}
                    () = signals.forward(&stop.0, &news) => {}
                    () = pusher.run() => {}
                }
            });
            // Dropping it would wait for a name to be looked up, however long that takes.
            runtime.shutdown_background();
        };
        let thread = thread::Builder::new().name("network".to_owned()).spawn(run);
        thread.context("cannot start the network's thread")
    }
}

/// If the thread panicked, no signal could end the daemon any more. So it ends with the thread.
struct StopOnDrop(StopHandle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}
