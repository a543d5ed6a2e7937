//! Measures what a traced call costs on this host, with the real programs on functions of our own.

use std::arch::naked_asm;
use std::fmt;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use anyhow::{Context as _, Result};
use npu_trace_common::exits::Exit;
use npu_trace_common::{InProcess, MAX_COLD_CACHE_WEIGHT, Plan, ProbeSite, failure, role};

use super::link::{Link, Target};
use super::state::Context;
use super::{BpfMaps, host};
use crate::base::units;
use crate::inspect::Files;
use crate::linux::clock::now_ns;
use crate::linux::procfs::Mapping;

const BATCHES: usize = 9;
const CALLS_IN_BATCH: u32 = 8;
/// A trap also slows the code after it, which a tight loop of probed calls does not have.
const IN_REAL_CODE: f64 = 1.05;
/// What cold caches add to a call, as a multiple of its cost in a tight loop.
const USUAL_COLD_FACTOR: f64 = 6.0;
/// Where the kernel's probes are fast, misses in the caches take no less time.
const LEAST_USUAL_COLD_NS: f64 = 25e3;

/// Each returns zero, and has an exit that the kernel emulates. It steps the entry of the second.
macro_rules! subjects {
    ($($name:ident: $x86_64:literal, $aarch64:literal;)*) => {$(
        // SAFETY: the code keeps the stack and the saved registers as it found them.
        #[unsafe(naked)]
        extern "C" fn $name() -> i32 {
            #[cfg(target_arch = "x86_64")]
            naked_asm!($x86_64);
            #[cfg(target_arch = "aarch64")]
            naked_asm!($aarch64);
        }
    )*};
}

subjects! {
    emulated: "jmp 2f; 2: xor eax, eax; jmp 3f; 3: ret", "b 2f; 2: mov w0, wzr; ret";
    stepped: "xor eax, eax; jmp 3f; 3: ret", "mov w0, wzr; ret";
}
const SUBJECTS: [extern "C" fn() -> i32; 2] = [emulated, stepped];
const EXIT_OFFSETS: [u64; 2] = if cfg!(target_arch = "x86_64") { [4, 2] } else { [8, 4] };

/// What the probes have counted in one slot.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub calls: u64,
    pub traps: u64,
    steps: u64,
    cold_cache_weight: u64,
}

impl Usage {
    pub fn read(maps: &BpfMaps, slot: u32) -> Self {
        Self {
            calls: maps.calls(slot).load(Relaxed),
            traps: maps.traps(slot).load(Relaxed),
            steps: maps.steps(slot).load(Relaxed),
            cold_cache_weight: maps.cold_cache_weight(slot).load(Relaxed),
        }
    }

    pub fn since(self, before: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(before.calls),
            traps: self.traps.saturating_sub(before.traps),
            steps: self.steps.saturating_sub(before.steps),
            cold_cache_weight: self.cold_cache_weight.saturating_sub(before.cold_cache_weight),
        }
    }
}

/// In nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Costs {
    /// A call in a tight loop, where the kernel emulates the entry and where it steps it.
    emulated: f64,
    stepped: f64,
    /// What a call costs on top of that after a long pause.
    cold: f64,
}

impl Costs {
    pub fn of(self, usage: Usage) -> f64 {
        let trap_ns = self.emulated / 2.0;
        let step_ns = (self.stepped - self.emulated).max(0.0);
        (usage.traps as f64 * trap_ns + usage.steps as f64 * step_ns) * IN_REAL_CODE
            + usage.cold_cache_weight as f64 * self.cold / (2 * MAX_COLD_CACHE_WEIGHT) as f64
    }

    pub fn lowest(self) -> f64 {
        self.emulated.min(self.stepped)
    }

    pub fn highest(self) -> f64 {
        self.emulated.max(self.stepped).max(1.0)
    }

    pub fn approach(&mut self, measured: Self) {
        self.emulated += (measured.emulated - self.emulated) / 3.0;
        self.stepped += (measured.stepped - self.stepped) / 3.0;
        self.cold += (measured.cold - self.cold) / 8.0;
    }

    /// For the first measurement, which follows no pause.
    pub fn with_usual_cold_cost(self) -> Self {
        Self { cold: usual_cold_ns(self.lowest()), ..self }
    }
}

fn usual_cold_ns(warm_ns: f64) -> f64 {
    (USUAL_COLD_FACTOR * warm_ns).max(LEAST_USUAL_COLD_NS)
}

impl fmt::Display for Costs {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [low, high] = [self.lowest(), self.highest()].map(|ns| units::duration(ns as u64));
        write!(formatter, "{low} to {high}")
    }
}

/// Keeps the subjects probed.
pub struct CostCalibrator(Link);

/// Where the subjects lie in this program.
pub(super) struct OwnCode {
    mapping: Mapping,
    file: Arc<File>,
}

impl CostCalibrator {
    pub(super) fn find_own_code(files: &mut Files) -> Result<OwnCode> {
        let me = host::own_task();
        let address = SUBJECTS[0] as usize as u64;
        let holds_us = |mapping: &Mapping| (mapping.start..mapping.end).contains(&address);
        let mapping =
            me.mappings()?.into_iter().find(holds_us).context("our code is in no file")?;
        Ok(OwnCode { file: files.open(me, &mapping)?.handle, mapping })
    }

    pub(super) fn new(code: &OwnCode, context: &mut Context) -> Result<Self> {
        let me = host::own_task();
        let key = context.tables.process_key(me.0, me).context("too many PID namespaces")?;
        // The reader knows no such slot, and drops its events.
        let slot = context.tables.slot().context("no slot is free")?;
        context.maps.enabled_ns(slot).store(0, SeqCst);
        let typical = Plan { words: 6, failure: failure::NONZERO, ..Plan::default() };
        let plan = context.tables.plan(&typical).context("no plan is free")?;
        let exit = context.tables.exits(&[Exit::AT_RETURN]).context("no exit is free")?;
        let entry = ProbeSite {
            slot,
            plan,
            role: role::ENTRY | role::TIMED,
            layer: 1,
            ..ProbeSite::default()
        };

        let starts = SUBJECTS.map(|subject| subject as usize as u64);
        let mut offsets = Vec::new();
        for (start, exit_offset) in starts.into_iter().zip(EXIT_OFFSETS) {
            for (address, site) in [
                (start, entry),
                (start + exit_offset, ProbeSite { slot, exit, ..ProbeSite::default() }),
            ] {
                context.maps.set_site(InProcess { process: key, value: address }, site)?;
                offsets.push(address - code.mapping.start + code.mapping.offset);
            }
        }
        Ok(Self(context.linker.link(&code.file, &offsets, Target { pid: me.0, thread: me })?))
    }

    pub(super) fn close(self, context: &Context) {
        context.reaper.close(self.0);
    }
}

// Each of these needs a `CostCalibrator` to be open.

/// The thread should have slept before, so that its first call is a cold one.
pub fn measure() -> Costs {
    let first_ns = time(emulated, 1);
    let [emulated, stepped] =
        SUBJECTS.map(|subject| median_of::<BATCHES>(|| time(subject, CALLS_IN_BATCH)));
    let cold = (first_ns - emulated).clamp(0.0, 2.0 * usual_cold_ns(emulated));
    Costs { emulated, stepped, cold }
}

/// For a trace that measures only once. A single cold call would say little.
pub fn measure_after_pauses() -> Costs {
    let cold_ns = median_of::<5>(|| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        time(emulated, 1)
    });
    let costs = measure();
    Costs { cold: (cold_ns - costs.emulated).max(0.0), ..costs }
}

/// Makes calls of the cheapest kind, and gives the time that the fastest batch took for each.
pub fn least_ns() -> u64 {
    (0..BATCHES).map(|_| time(emulated, CALLS_IN_BATCH) as u64).min().unwrap_or(0)
}

/// How many times dearer than `costs` a call is here and now.
pub fn surcharge(costs: Costs) -> f64 {
    time(emulated, 2);
    (median_of::<3>(|| time(emulated, 4)) / costs.emulated).clamp(0.5, 2.0)
}

/// A measurement that was preempted is far too long, and the median leaves it out. A histogram
/// would allocate on the real-time threads, and round what the budget is computed from.
fn median_of<const COUNT: usize>(mut measure: impl FnMut() -> f64) -> f64 {
    let mut values = [(); COUNT].map(|()| measure());
    values.sort_by(f64::total_cmp);
    values[COUNT / 2]
}

fn time(subject: extern "C" fn() -> i32, calls: u32) -> f64 {
    let start = now_ns();
    (0..calls).for_each(|_| _ = std::hint::black_box(subject)());
    (now_ns() - start) as f64 / f64::from(calls)
}
