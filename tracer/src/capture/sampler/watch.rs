//! Samples some processes in rounds, and sends what was seen.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::identity::identify;
use super::process::{ProcessObservation, Target};
use crate::capture::{StopHandle, host_meta};
use crate::inspect::stacks::native::Unwinder;
use crate::linux::process::raise_limits;
use crate::linux::task_iterator::SavedRegisters;
use crate::model::event::{Consumer, Metadata};
use crate::model::snapshot::{Observation, Process};
use crate::probes::host;

const MIN_ROUNDS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(50);

/// Watches for `duration`, or until every process has moved on.
pub fn watch(
    targets: Vec<Target>,
    duration: Duration,
    stop: &StopHandle,
    consumer: &mut impl Consumer,
) -> Result<()> {
    raise_limits();
    let meta = host_meta("none");
    let host = meta.host.clone();
    consumer.metadata(&Metadata::Meta(meta))?;
    let pids: FxHashSet<_> = targets.iter().map(|target| target.pid).collect();
    let begin = |Target { pid, live_thread, space }| {
        ProcessObservation::new(identify(&host, pid, live_thread, &pids), space)
    };
    let processes = targets.into_iter().map(begin).collect();
    let mut sampler = Sampler { processes, unwinder: Unwinder::default(), saved_registers: None };
    match saved_registers() {
        Ok(saved) => sampler.saved_registers = Some(saved),
        Err(error) => consumer.metadata(&note(&host, &format!(
            "stacks may be cut short, since the registers of sleeping threads cannot be read ({error})."
        )))?,
    }
    let watched = sampler.run(duration, stop)?;
    sampler.send(watched, consumer)?;
    consumer.metadata(&Metadata::End)
}

fn saved_registers() -> io::Result<SavedRegisters> {
    if host::is_withheld("task_iterator") {
        return Err(ErrorKind::Unsupported.into());
    }
    SavedRegisters::new()
}

/// Notes from several hosts end up in one list, so each starts with its host.
fn note(host: &str, sentence: &str) -> Metadata {
    Metadata::Observation(Observation::Note { sentence: format!("{host}: {sentence}") })
}

struct Sampler {
    processes: Vec<ProcessObservation>,
    unwinder: Unwinder,
    saved_registers: Option<SavedRegisters>,
}

impl Sampler {
    /// Gives the time for which every process was watched.
    fn run(&mut self, duration: Duration, stop: &StopHandle) -> Result<Duration> {
        let mut first_round_end = None;
        let mut rounds = 0;
        loop {
            let round_start = Instant::now();
            self.look_at_all()?;
            let start = *first_round_end.get_or_insert_with(Instant::now);
            rounds += 1;
            if self.processes.iter().all(ProcessObservation::has_moved_or_exited) {
                return Ok(start.elapsed());
            }
            // A round takes time, and a count of entries may start late. Only the span in which
            // every thread was seen and counted supports a claim that nothing happened.
            let principals = self.processes.iter().filter_map(ProcessObservation::principal);
            let start = principals.filter_map(|thread| thread.counted_since).fold(start, Ord::max);
            let watched = round_start.saturating_duration_since(start);
            let is_over = watched >= duration || stop.is_stopped();
            if is_over && rounds >= MIN_ROUNDS {
                return Ok(watched);
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn look_at_all(&mut self) -> Result<()> {
        if let Some(saved) = &mut self.saved_registers {
            saved.forget();
        }
        for process in &mut self.processes {
            process.look(&mut self.unwinder, self.saved_registers.as_mut())?;
        }
        Ok(())
    }

    fn send(&mut self, watched: Duration, consumer: &mut impl Consumer) -> Result<()> {
        for process in &self.processes {
            let Process { host, pid, .. } = &process.identity;
            for problem in &process.problems {
                consumer.metadata(&note(host, problem))?;
            }
            let Some(principal) = process.principal() else {
                consumer
                    .metadata(&note(host, &format!("pid {pid} exited while it was watched.")))?;
                continue;
            };
            let observed = Process {
                tid: principal.task.0,
                watched_ns: watched.as_nanos() as u64,
                ..process.identity.clone()
            };
            consumer.metadata(&Metadata::Observation(Observation::Process(observed.into())))?;
            for thread in process.threads.values() {
                let observed = process.describe(thread, &mut self.unwinder);
                consumer.metadata(&Metadata::Observation(Observation::Thread(observed.into())))?;
                if let Some(problem) = &thread.problem {
                    consumer.metadata(&note(host, &format!("in pid {pid}, {problem}.")))?;
                }
            }
        }
        Ok(())
    }
}
