//! `daemon`.

use std::net::TcpListener;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::config::{self, Daemon};
use super::say;
use super::tracing::Trace;
use crate::capture::{Options, Session};
use crate::inspect::Scope;
use crate::linux::clock::now_ns;
use crate::linux::heap;
use crate::report::metrics::Family;
use crate::service::http::{self, Published};
use crate::service::incidents::Folder;
use crate::service::otlp::Pusher;
use crate::service::{CollectorConfig, MetricsCollector};

const BATCH: Duration = Duration::from_millis(250);
const ROUND: Duration = Duration::from_secs(1);
const LAST_PUSH: Duration = Duration::from_secs(3);

impl Daemon {
    fn watching(&self) -> CollectorConfig {
        CollectorConfig {
            budget: self.budget,
            max_series: self.max_series,
            linger: self.linger,
            kernel_names: self.kernel_names,
            container_logs: self.container_logs.clone(),
            stuck_after: self.stuck_after,
        }
    }

    fn folder(&self) -> Result<Option<Folder>> {
        self.incident_dir.as_deref().map(|it| Folder::open(it, self.incident_max_size)).transpose()
    }

    fn push(&self, pusher: &Pusher, collector: &MetricsCollector, published: &Published) {
        if let Some(endpoint) = &self.otlp_endpoint {
            collector.count(Family::DroppedPushes, Vec::new(), pusher.take_dropped());
            pusher.push(endpoint, &collector.meta.host, &published.snapshot());
        }
    }
}

pub fn daemon() -> Result<ExitCode> {
    heap::keep_little();
    let mut settings = config::load()?;
    let [is_stopped, must_reload] = [(); 2].map(|()| Arc::<AtomicBool>::default());
    for (signal, flag) in [
        (libc::SIGINT, &is_stopped),
        (libc::SIGTERM, &is_stopped),
        (libc::SIGHUP, &must_reload),
        (libc::SIGXFSZ, &Arc::default()),
    ] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    let (policy, targets) = (settings.choice.policy_without_profilers()?, &settings.targets);
    let scope = Scope::new(&targets.pids, &targets.cgroup, targets.all || targets.is_empty())?;
    let (budget, ring_bytes) = (Some(settings.budget), Some(settings.ring_size));
    let listener = TcpListener::bind(settings.listen).map_err(|error| {
        anyhow!(
            "cannot listen on {}: {error}; choose another address with --listen",
            settings.listen
        )
    })?;
    let mut session = Session::new(
        Options {
            policy,
            ring_bytes,
            with_children: true,
            budget,
            measures_cost: true,
            ..Options::default()
        },
        &scope,
    )?;
    let published = Arc::<Published>::default();
    let mut collector =
        MetricsCollector::new(settings.watching(), settings.folder()?, published.clone());
    let is_open = scope.is_open();
    session.follow(scope, true)?;
    session.stop_even_if_blocked(None, is_stopped.clone());
    published.heartbeat_ns.store(now_ns(), Ordering::Relaxed);
    say(&format!("listening on http://{}/metrics", listener.local_addr()?));
    http::serve(listener, published.clone());
    Trace::announce(&session);

    let (pusher, mut pushed, mut refreshed) = (Pusher::start(), Instant::now(), Instant::now());
    while !is_stopped.load(Ordering::Relaxed) && !session.has_ended() {
        session.pump(BATCH, &mut collector)?;
        if must_reload.swap(false, Ordering::Relaxed) {
            match reload(&settings, &session, &mut collector) {
                Ok(new) => settings = new,
                Err(error) => say(&format!("the settings stay as they were: {error:#}")),
            }
        }
        if refreshed.elapsed() >= ROUND {
            refreshed = Instant::now();
            // So that the totals in a recording cover its last call.
            if collector.has_incidents() {
                session.catch_up(&mut collector)?;
            }
            if collector.refresh() {
                heap::release_free_memory();
            }
            published.heartbeat_ns.store(now_ns(), Ordering::Relaxed);
        }
        if pushed.elapsed() >= settings.otlp_interval {
            pushed = Instant::now();
            settings.push(&pusher, &collector, &published);
        }
    }
    if is_open && session.has_ended() {
        return Err(anyhow!("the thread that follows processes failed; please report this"));
    }
    session.finish(&mut collector)?;
    collector.refresh();
    settings.push(&pusher, &collector, &published);
    pusher.flush(LAST_PUSH);
    Ok(ExitCode::SUCCESS)
}

/// Changes nothing unless it can change everything.
fn reload(old: &Daemon, session: &Session, collector: &mut MetricsCollector) -> Result<Daemon> {
    let new = config::load()?;
    let policy = new.choice.policy_without_profilers()?;
    if let Some(key) = new.needs_restart_after(old) {
        return Err(anyhow!("`{key}` cannot change while the daemon runs; restart it"));
    }
    if (&new.incident_dir, new.incident_max_size) != (&old.incident_dir, old.incident_max_size) {
        collector.folder = new.folder()?;
    }
    collector.settings = new.watching();
    let mut attacher = session.attacher();
    attacher.context.budget = Some(new.budget);
    attacher.change_selection(|selection| {
        *selection = policy.selection;
        Ok(())
    })?;
    say("the settings were read again");
    Ok(new)
}
