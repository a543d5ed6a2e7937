//! `daemon`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::config::{self, Daemon};
use super::say;
use super::status::announce;
use crate::capture::{Options, Session};
use crate::service::{CollectorConfig, Folder, MetricsCollector, PushConfig, Service, Tracer};

pub fn daemon() -> Result<ExitCode> {
    let mut settings = config::load()?;
    let options = Options {
        policy: settings.choice.policy_without_profilers()?,
        ring_bytes: Some(settings.ring_size),
        with_children: true,
        budget: Some(settings.budget),
        measures_cost: true,
        ..Options::default()
    };
    let scope = settings.targets.scope_or_all()?;
    let service = Service::open(settings.listen)?;
    let mut session = Session::new(options, &scope)?;
    let tracer = Tracer {
        collector: MetricsCollector::new(collector_config(&settings), incident_folder(&settings)?),
        push: push_config(&settings),
    };
    session.follow(scope, true)?;
    say(&format!("listening on http://{}/metrics", service.address()?));
    announce(&session);

    service.run(&mut session, tracer, |session, tracer| {
        match reload(&settings, session, tracer) {
            Ok(new) => {
                settings = new;
                say("the settings were read again");
            }
            Err(error) => say(&format!("the settings stay as they were: {error:#}")),
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Changes nothing unless it can change everything.
fn reload(old: &Daemon, session: &Session, tracer: &mut Tracer) -> Result<Daemon> {
    let new = config::load()?;
    let policy = new.choice.policy_without_profilers()?;
    if let Some(key) = new.needs_restart_after(old) {
        bail!("`{key}` cannot change while the daemon runs; restart it");
    }
    if new.incident_dir != old.incident_dir || new.incident_max_size != old.incident_max_size {
        tracer.collector.folder = incident_folder(&new)?;
    }
    tracer.collector.configure(collector_config(&new));
    tracer.push = push_config(&new);
    session.set_budget(new.budget);
    session.set_selection(policy.selection);
    Ok(new)
}

fn collector_config(settings: &Daemon) -> CollectorConfig {
    CollectorConfig {
        budget: settings.budget,
        max_series: settings.max_series,
        linger: settings.linger,
        kernel_names: settings.kernel_names,
        container_logs: settings.container_logs.clone(),
        stuck_after: settings.stuck_after,
    }
}

fn push_config(settings: &Daemon) -> Option<PushConfig> {
    let endpoint = settings.otlp_endpoint.clone()?;
    Some(PushConfig { endpoint, interval: settings.otlp_interval })
}

fn incident_folder(settings: &Daemon) -> Result<Option<Folder>> {
    let open = |path| Folder::open(path, settings.incident_max_size);
    settings.incident_dir.as_deref().map(open).transpose()
}
