//! Runs a session as a daemon: feeds the collector, and publishes it once a second.

use std::io;
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tokio::sync::watch;

use super::network::{Network, News};
use super::{MetricsCollector, Published, PushConfig};
use crate::capture::{Session, StopHandle};
use crate::linux::heap;
use crate::model::event::{Consumer, Metadata, ProbeEvent};

const BATCH: Duration = Duration::from_millis(250);

/// The state of the tracing thread that new settings may change.
pub struct Tracer {
    pub collector: MetricsCollector,
    pub push: Option<PushConfig>,
}

impl Tracer {
    fn refresh(&mut self, news: &News) -> Published {
        if self.push.is_some() {
            self.collector.count_dropped_pushes(news.dropped_pushes.swap(0, Ordering::Relaxed));
        }
        self.collector.refresh();
        Published {
            snapshot: Arc::new(self.collector.snapshot()),
            at: Instant::now(),
            push: self.push.clone(),
            host: self.collector.host().into(),
        }
    }
}

impl Consumer for Tracer {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        self.collector.metadata(metadata)
    }

    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        self.collector.event(event)
    }
}

pub struct Service {
    network: Network,
}

impl Service {
    /// Takes the address and the signals, so that a mistake shows before anything is probed.
    pub fn open(address: SocketAddr) -> Result<Self> {
        heap::keep_little();
        Ok(Self { network: Network::open(address)? })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.network.address()
    }

    /// Returns at SIGINT or SIGTERM, or when the session's processes have ended. After a SIGHUP it
    /// calls `reload`, on this thread and between two batches.
    pub fn run(
        self,
        session: &mut Session,
        mut tracer: Tracer,
        mut reload: impl FnMut(&Session, &mut Tracer),
    ) -> Result<()> {
        let stop = StopHandle::new()?;
        session.stop_when(&stop, None)?;
        let news = Arc::<News>::default();
        // The first batch names the host, which the first push needs.
        session.pump(Duration::ZERO, &mut tracer)?;
        let (publisher, published) = watch::channel(tracer.refresh(&news));
        let network = self.network.start(published, news.clone(), stop)?;

        let ending = session.run(&mut tracer, BATCH, |session, tracer| {
            if news.must_reload.swap(false, Ordering::Relaxed) {
                reload(session, tracer);
            }
            if tracer.collector.is_refresh_due() {
                // So that the totals in a recording cover its last call.
                if tracer.collector.has_incidents() {
                    session.catch_up(tracer)?;
                }
                publisher.send_replace(tracer.refresh(&news));
                if tracer.collector.take_ended_processes() > 0 {
                    heap::release_free_memory();
                }
            }
            Ok(ControlFlow::Continue(()))
        });

        publisher.send_replace(tracer.refresh(&news));
        drop(publisher);
        network.join().map_err(|_| anyhow!("the network's thread failed; please report this"))?;
        ending.map(drop)
    }
}
