//! The library's interface: a subscription to another process, and reading a recording.

use std::collections::VecDeque;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use crate::analysis::{Analysis, Sink};
use crate::base::problem::Problem;
use crate::capture::{Options, Session};
use crate::catalog::Selection;
use crate::inspect::Scope;
use crate::model::record::{Activity, Call, Record};

/// Records that wait for `Subscriber::records`. Further ones are dropped and counted.
const MAX_QUEUED: usize = 1 << 20;

/// What went wrong and what to do about it. It is displayed as one line.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    remedy: Option<String>,
}

/// The causes of an [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The probes cannot be loaded here, for lack of privilege or of a kernel feature.
    Host,
    /// The process does not exist, is not a process, or cannot be looked at.
    Process,
    /// No domain, API or activity has that name.
    UnknownName,
    /// The file cannot be read, or is not a recording.
    Recording,
    /// A subscription that had begun could not go on.
    Tracing,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What to do about it, where that is known apart from the cause. The message holds it too.
    pub fn remedy(&self) -> Option<&str> {
        self.remedy.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// For `map_err`.
fn caused_by(kind: ErrorKind) -> impl Fn(anyhow::Error) -> Error {
    move |error| Error {
        kind,
        message: format!("{error:#}"),
        remedy: error.downcast_ref::<Problem>().map(|problem| problem.remedy.clone()),
    }
}

/// Which end of a call a callback is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// The call began. It has no outputs, result or end yet.
    Enter,
    /// The call returned, or is known never to: then it has no `end_ns`.
    Exit,
}

type Callback = Box<dyn FnMut(Site, &Record, &Call) + Send>;

#[derive(Default)]
struct Delivery {
    callback: Option<Callback>,
    kinds: Vec<&'static str>,
    queue: VecDeque<Record>,
    dropped: u64,
}

impl Delivery {
    fn call_back(&mut self, site: Site, record: &Record) {
        if let (Some(callback), Activity::Call(call)) = (&mut self.callback, &record.activity) {
            callback(site, record, call);
        }
    }
}

impl Sink for Delivery {
    fn record(&mut self, record: &Record) {
        self.call_back(Site::Exit, record);
        if !self.kinds.contains(&record.activity.kind()) {
            return;
        }
        if self.queue.len() < MAX_QUEUED {
            self.queue.push_back(record.clone());
        } else {
            self.dropped += 1;
        }
    }

    fn wants_entries(&self) -> bool {
        self.callback.is_some()
    }

    fn entered(&mut self, call: Record) {
        self.call_back(Site::Enter, &call);
    }
}

/// A subscription to a process and its descendants. Dropping it unsubscribes.
///
/// Nothing is probed until an API is enabled. Callbacks and records are delivered inside
/// [`poll`](Self::poll) and [`flush`](Self::flush), shortly after the calls: the target never waits.
///
/// A child that the calling program forks inherits the probes' descriptors. The breakpoints stay
/// in the target until that child has called exec or has ended.
pub struct Subscriber {
    session: Session,
    analysis: Analysis<Delivery>,
}

impl Subscriber {
    /// Loads the probe programs, and begins to follow the process.
    ///
    /// This raises the calling process's `RLIMIT_MEMLOCK` and `RLIMIT_NOFILE` as far as it may, and
    /// they stay raised: old kernels charge BPF maps to the first, and each probed file and process
    /// takes descriptors. It also starts threads, which end with the subscription.
    pub fn subscribe(pid: u32) -> Result<Self, Error> {
        let scope = Scope::new(&[pid], &[], false).map_err(caused_by(ErrorKind::Process))?;
        let options =
            Options { with_children: true, changes_selection: true, ..Options::default() };
        let mut session = Session::new(options, &scope).map_err(caused_by(ErrorKind::Host))?;
        session.follow(scope, true).map_err(caused_by(ErrorKind::Process))?;
        Ok(Self { session, analysis: Analysis::new(Delivery::default()) })
    }

    fn select(
        &self,
        change: impl FnOnce(&mut Selection) -> anyhow::Result<()>,
    ) -> Result<(), Error> {
        self.session.change_selection(change).map_err(caused_by(ErrorKind::UnknownName))
    }

    /// Probes all APIs of a domain, such as `"acl"` or `"cuda"`, except the hot ones.
    pub fn enable_domain(&mut self, domain: &str) -> Result<(), Error> {
        self.select(|selection| selection.set_domain(domain, true))
    }

    /// Removes the probes of a domain.
    pub fn disable_domain(&mut self, domain: &str) -> Result<(), Error> {
        self.select(|selection| selection.set_domain(domain, false))
    }

    /// Probes the APIs that match a name or a glob. Every call after this returns is seen.
    pub fn enable_api(&mut self, pattern: &str) -> Result<(), Error> {
        self.select(|selection| selection.set_pattern(pattern, true))
    }

    /// Removes the probes of the APIs that match. No call after this returns is seen.
    pub fn disable_api(&mut self, pattern: &str) -> Result<(), Error> {
        self.select(|selection| selection.set_pattern(pattern, false))
    }

    /// Sets the callback for both ends of every enabled call. The [`Call`] is the record's own.
    pub fn on_call(&mut self, callback: impl FnMut(Site, &Record, &Call) + Send + 'static) {
        self.analysis.sink.callback = Some(Box::new(callback));
    }

    /// Keeps records of this [`kind`](Activity::kind) from now on. They come from enabled APIs.
    pub fn enable_activity(&mut self, kind: &str) -> Result<(), Error> {
        self.disable_activity(kind)?;
        self.analysis.sink.kinds.extend(Activity::KINDS.into_iter().filter(|known| *known == kind));
        Ok(())
    }

    /// Keeps no more records of this kind.
    pub fn disable_activity(&mut self, kind: &str) -> Result<(), Error> {
        if !Activity::KINDS.contains(&kind) {
            let cause = format!("there is no activity `{kind}`");
            let remedy = format!("choose from {}", Activity::KINDS.join(", "));
            return Err(caused_by(ErrorKind::UnknownName)(Problem::new(cause, remedy).into()));
        }
        self.analysis.sink.kinds.retain(|known| *known != kind);
        Ok(())
    }

    /// Waits up to `timeout` and delivers what has come. False once all processes have ended and
    /// every record has been taken.
    pub fn poll(&mut self, timeout: Duration) -> Result<bool, Error> {
        let step = self.session.step(timeout, &mut self.analysis);
        if step.map_err(caused_by(ErrorKind::Tracing))?.is_none() {
            return Ok(true);
        }
        self.flush()?;
        Ok(!self.analysis.sink.queue.is_empty())
    }

    /// Delivers everything that has happened so far, also work still waiting for a profiler's times.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.session.catch_up(&mut self.analysis).map_err(caused_by(ErrorKind::Tracing))?;
        self.analysis.flush();
        Ok(())
    }

    /// Takes the records that have been delivered, oldest first. Those not taken stay.
    pub fn records(&mut self) -> impl Iterator<Item = Record> + '_ {
        std::iter::from_fn(|| self.analysis.sink.queue.pop_front())
    }

    /// Events and records lost to a full buffer, as of the last flush or the last second.
    pub fn dropped(&self) -> u64 {
        self.analysis.lost_events() + self.analysis.sink.dropped
    }

    /// Removes every probe, and gives the last records.
    pub fn unsubscribe(mut self) -> Result<Vec<Record>, Error> {
        self.session.finish(&mut self.analysis).map_err(caused_by(ErrorKind::Tracing))?;
        self.analysis.finish();
        Ok(self.records().collect())
    }
}

/// The time now, on the clock of the records.
pub fn timestamp_ns() -> u64 {
    crate::linux::clock::now_ns()
}

/// Gives each record of a recording to `each`, and returns a sentence for each gap in it.
pub fn read_recording(
    path: impl AsRef<Path>,
    each: impl FnMut(Record),
) -> Result<Vec<String>, Error> {
    struct Each<F>(F);
    impl<F: FnMut(Record)> Sink for Each<F> {
        fn record(&mut self, record: &Record) {
            self.0(record.clone());
        }
    }
    let mut analysis = Analysis::new(Each(each));
    crate::recording::read(path.as_ref(), &mut analysis)
        .map_err(caused_by(ErrorKind::Recording))?;
    analysis.finish();
    Ok(analysis.summary().coverage.notes)
}
