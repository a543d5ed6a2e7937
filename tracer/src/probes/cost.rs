//! Measures what a hit costs on this host, with the real programs on functions of our own.

use std::arch::naked_asm;
use std::fmt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use anyhow::{Context as _, Result};
use npu_trace_common::exits::Exit;
use npu_trace_common::{FULL_CHILL, InProcess, Plan, Site, failure, role};

use super::link::{Link, Target};
use super::{BpfMaps, Context, host};
use crate::base::units;
use crate::linux::clock::now_ns;

const BATCHES: usize = 9;
const CALLS_IN_BATCH: u32 = 8;
/// A trap also slows the code after it, which a tight loop of probed calls does not have.
const IN_REAL_CODE: f64 = 1.05;
/// What cold caches add to a call, as a multiple of its cost in a tight loop.
const USUAL_CHILL: f64 = 6.0;
/// Where the kernel's probes are fast, misses in the caches take no less time.
const LEAST_USUAL_CHILL_NS: f64 = 25e3;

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
    chill: u64,
}

impl Usage {
    pub fn read(kernel: &BpfMaps, slot: u32) -> Self {
        let counts = [BpfMaps::calls, BpfMaps::traps, BpfMaps::steps, BpfMaps::chill];
        let [calls, traps, steps, chill] = counts.map(|count| count(kernel, slot).load(Relaxed));
        Self { calls, traps, steps, chill }
    }

    pub fn since(self, before: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(before.calls),
            traps: self.traps.saturating_sub(before.traps),
            steps: self.steps.saturating_sub(before.steps),
            chill: self.chill.saturating_sub(before.chill),
        }
    }
}

/// In nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Costs {
    /// A call of each subject in a tight loop.
    warm: [f64; 2],
    /// What a call costs on top of that after a long pause.
    cold: f64,
}

impl Costs {
    pub fn of(self, usage: Usage) -> f64 {
        let (trap_ns, step_ns) = (self.warm[0] / 2.0, (self.warm[1] - self.warm[0]).max(0.0));
        (usage.traps as f64 * trap_ns + usage.steps as f64 * step_ns) * IN_REAL_CODE
            + usage.chill as f64 * self.cold / (2 * FULL_CHILL) as f64
    }

    pub fn lowest(self) -> f64 {
        self.warm.into_iter().fold(f64::MAX, f64::min)
    }

    pub fn highest(self) -> f64 {
        self.warm.into_iter().fold(1.0, f64::max)
    }

    pub fn approach(&mut self, measured: Self) {
        self.warm
            .iter_mut()
            .zip(measured.warm)
            .for_each(|(cost, now)| *cost += (now - *cost) / 3.0);
        self.cold += (measured.cold - self.cold) / 8.0;
    }

    /// For the first measurement, which follows no pause.
    pub fn with_usual_chill(self) -> Self {
        Self { cold: usual_chill_ns(self.lowest()), ..self }
    }
}

fn usual_chill_ns(warm_ns: f64) -> f64 {
    (USUAL_CHILL * warm_ns).max(LEAST_USUAL_CHILL_NS)
}

impl fmt::Display for Costs {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [low, high] = [self.lowest(), self.highest()].map(|ns| units::duration(ns as u64));
        write!(formatter, "{low} to {high}")
    }
}

/// Keeps the subjects probed.
pub struct CostCalibrator(Link);

impl CostCalibrator {
    pub fn new(context: &mut Context) -> Result<Self> {
        let me = host::own_task();
        let key = context.tables.process_key(me.0, me).context("too many PID namespaces")?;
        // The reader knows no such slot, and drops its events.
        let slot = context.tables.slot().context("no slot is free")?;
        context.kernel.enabled_ns(slot).store(0, SeqCst);
        let typical = Plan { words: 6, failure: failure::NONZERO, ..Plan::default() };
        let plan = context.tables.plan(&typical).context("no plan is free")?;
        let exit = context.tables.exits(&[Exit::AT_RETURN]).context("no exit is free")?;
        let entry =
            Site { slot, plan, role: role::ENTRY | role::TIMED, layer: 1, ..Site::default() };

        let starts = SUBJECTS.map(|subject| subject as usize as u64);
        let holds_us = |it: &crate::linux::procfs::Mapping| (it.start..it.end).contains(&starts[0]);
        let code = me.mappings()?.into_iter().find(holds_us).context("our code is in no file")?;
        let file = context.files.open(me, &code)?.handle;
        let mut offsets = Vec::new();
        for (start, exit_offset) in starts.into_iter().zip(EXIT_OFFSETS) {
            for (address, site) in
                [(start, entry), (start + exit_offset, Site { slot, exit, ..Site::default() })]
            {
                context.kernel.set_site(InProcess { process: key, value: address }, site)?;
                offsets.push(address - code.start + code.offset);
            }
        }
        Ok(Self(context.linker.link(&file, &offsets, Target { pid: me.0, thread: me })?))
    }

    pub fn close(self, context: &Context) {
        context.closer.close(self.0);
    }
}

// Each of these needs a `CostCalibrator` to be open.

/// The thread should have slept before, so that its first call is a cold one.
pub fn measure() -> Costs {
    let first_ns = time(SUBJECTS[0], 1);
    // The median leaves out the batches that were preempted.
    let warm = SUBJECTS.map(|subject| {
        let mut batches = [(); BATCHES].map(|()| time(subject, CALLS_IN_BATCH));
        batches.sort_by(f64::total_cmp);
        batches[BATCHES / 2]
    });
    Costs { warm, cold: (first_ns - warm[0]).clamp(0.0, 2.0 * usual_chill_ns(warm[0])) }
}

/// For a trace that measures only once. A single cold call would say little.
pub fn measure_after_pauses() -> Costs {
    let mut cold_ns = [(); 5].map(|()| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        time(SUBJECTS[0], 1)
    });
    cold_ns.sort_by(f64::total_cmp);
    let costs = measure();
    Costs { cold: (cold_ns[2] - costs.warm[0]).max(0.0), ..costs }
}

/// Makes calls of the cheapest kind, and gives the time that the fastest batch took for each.
pub fn least_ns() -> u64 {
    (0..BATCHES).map(|_| time(SUBJECTS[0], CALLS_IN_BATCH) as u64).min().unwrap_or(0)
}

/// How many times dearer than `costs` a call is here and now.
pub fn surcharge(costs: Costs) -> f64 {
    time(SUBJECTS[0], 2);
    let mut batches = [(); 3].map(|()| time(SUBJECTS[0], 4));
    batches.sort_by(f64::total_cmp);
    (batches[1] / costs.warm[0]).clamp(0.5, 2.0)
}

fn time(subject: extern "C" fn() -> i32, calls: u32) -> f64 {
    let start = now_ns();
    (0..calls).for_each(|_| _ = std::hint::black_box(subject)());
    (now_ns() - start) as f64 / f64::from(calls)
}
