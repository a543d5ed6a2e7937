//! Measures what a hit costs on this host, with the real programs on functions of our own.

use std::arch::naked_asm;
use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use anyhow::{Context as _, Result};
use npu_trace_common::{FULL_CHILL, InProcess, Plan, Site, failure, role};

use crate::attach::link::{Link, Target};
use crate::attach::{Context, Kernel, entry_role, host};
use crate::catalog::Arch;
use crate::discover::{Function, MappedFile};
use crate::output::units;
use crate::sys::clock::now_ns;

const BATCHES: usize = 9;
const CALLS_IN_BATCH: u32 = 8;
/// A trap also slows the code after it, which a tight loop of probed calls does not have.
const IN_REAL_CODE: f64 = 1.05;
/// What cold caches add to a call, as a multiple of its cost in a tight loop.
const USUAL_CHILL: f64 = 6.0;
/// Where the kernel's probes are fast, misses in the caches take no less time.
const LEAST_USUAL_CHILL_NS: f64 = 25e3;

/// Each returns zero. The kernel emulates the first instruction of the first, and steps the others'.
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
    emulated: "push rbp; xor eax, eax; pop rbp; ret", "b 1f; 1: mov w0, wzr; ret";
    stepped: "xor eax, eax; ret", "mov w0, wzr; ret";
    with_ret: "sub eax, eax; ret", "sub w0, w0, w0; ret";
}
const SUBJECTS: [extern "C" fn() -> i32; 3] = [emulated, stepped, with_ret];
const RET_OFFSET: u64 = if cfg!(target_arch = "x86_64") { 2 } else { 4 };

/// How many times one call meets each of the subjects' kinds of probes.
#[derive(Clone, Copy, Default)]
pub struct Hits([f64; 3]);

impl Hits {
    pub const DEAREST: Self = Self([0.0, 0.0, 1.0]);

    /// A call may pass through every function that has its name.
    pub fn of(layers: &[(&MappedFile, &Function)], safe_returns: bool) -> Self {
        let mut hits = [0.0; 3];
        for (file, function) in layers {
            let is_emulated = is_emulated(&file.handle, function.offset + function.sites.entry);
            match entry_role(function, safe_returns) {
                Some(role::ENTRY_WITH_RET) if !is_emulated => hits[2] += 1.0,
                Some(role::ENTRY_WITH_RET) => hits[1] += 1.0,
                Some(_) => hits[usize::from(!is_emulated)] += 1.0,
                None => {}
            }
        }
        if hits == [0.0; 3] { Self::DEAREST } else { Self(hits) }
    }
}

/// True for `push`, `nop` and relative branches. On arm64 functions hardly ever start with a branch.
fn is_emulated(file: &File, offset: u64) -> bool {
    let mut code = [0; 2];
    Arch::HOST == Arch::X86_64
        && file.read_exact_at(&mut code, offset).is_ok()
        && matches!(
            code,
            [0x50..=0x57 | 0x70..=0x7f | 0x90 | 0xe8 | 0xe9 | 0xeb, _]
                | [0x41, 0x50..=0x57]
                | [0x0f, 0x80..=0x8f]
        )
}

/// What the probes have counted in one slot.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub calls: u64,
    chill: u64,
}

impl Usage {
    pub fn read(kernel: &Kernel, slot: u32) -> Self {
        Self { calls: kernel.calls(slot).load(Relaxed), chill: kernel.chill(slot).load(Relaxed) }
    }

    pub const ONE_CALL: Self = Self { calls: 1, chill: 0 };

    pub fn since(self, before: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(before.calls),
            chill: self.chill.saturating_sub(before.chill),
        }
    }
}

/// In nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Costs {
    /// A call of each subject in a tight loop.
    warm: [f64; 3],
    /// What a call costs on top of that after a long pause.
    cold: f64,
}

impl Costs {
    pub fn of(self, hits: Hits, usage: Usage) -> f64 {
        let call_ns: f64 = self.warm.iter().zip(hits.0).map(|(cost, count)| cost * count).sum();
        usage.calls as f64 * call_ns * IN_REAL_CODE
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

pub struct Meter {
    links: Vec<Link>,
    pub stopwatch: Stopwatch,
}

impl Meter {
    pub fn new(context: &mut Context) -> Result<Self> {
        let me = host::own_task();
        let safe_returns = host::uretprobes_trip_seccomp() && me.is_seccomp_filtered();
        let key = context.tables.process_key(me.0, me).context("too many PID namespaces")?;
        // The reader knows no such slot, and drops its events.
        let slot = context.tables.slot().context("no slot is free")?;
        context.kernel.enabled_ns(slot).store(0, SeqCst);
        let typical = Plan { words: 6, failure: failure::NONZERO, ..Plan::default() };
        let plan = context.tables.plan(&typical).context("no plan is free")?;

        let [emulated, stepped, with_ret] = SUBJECTS.map(|subject| subject as usize as u64);
        let mut sites = vec![(with_ret, role::ENTRY_WITH_RET), (with_ret + RET_OFFSET, role::RET)];
        if !safe_returns {
            sites.extend([emulated, stepped].map(|address| (address, role::ENTRY_WITH_TRAMPOLINE)));
        }
        let holds_us = |it: &crate::discover::Mapping| (it.start..it.end).contains(&with_ret);
        let code = me.mappings()?.into_iter().find(holds_us).context("our code is in no file")?;
        let file = context.files.open(me, &code)?.handle;
        let mut offsets = Vec::new();
        for (address, role) in sites {
            let site = Site { slot, plan, role, layer: 1 };
            context.kernel.set_site(InProcess { process: key, value: address }, site)?;
            offsets.push(address - code.start + code.offset);
        }
        let target = Target { pid: me.0, thread: me };
        let mut links = vec![context.linker.link(&file, &offsets, false, target)?];
        if !safe_returns {
            links.push(context.linker.link(&file, &offsets[2..], true, target)?);
        }
        Ok(Self { links, stopwatch: Stopwatch { safe_returns } })
    }

    pub fn close(self, context: &Context) {
        self.links.into_iter().for_each(|link| context.closer.close(link));
    }
}

/// Times calls of the subjects, which a [`Meter`] keeps probed.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    /// Under a seccomp filter, some kernels would kill us for a uretprobe.
    safe_returns: bool,
}

impl Stopwatch {
    /// The thread should have slept before, so that its first call is a cold one.
    pub fn measure(self) -> Costs {
        let first_ns = self.time(SUBJECTS[0], 1);
        // The median leaves out the batches that were preempted.
        let warm = SUBJECTS.map(|subject| {
            let mut batches = [(); BATCHES].map(|()| self.time(subject, CALLS_IN_BATCH));
            batches.sort_by(f64::total_cmp);
            batches[BATCHES / 2]
        });
        Costs { warm, cold: (first_ns - warm[0]).clamp(0.0, 2.0 * usual_chill_ns(warm[0])) }
    }

    /// Makes calls of the cheapest kind, and gives the time that the fastest batch took for each.
    pub fn least_ns(self) -> u64 {
        (0..BATCHES).map(|_| self.time(SUBJECTS[0], CALLS_IN_BATCH) as u64).min().unwrap_or(0)
    }

    /// How many times dearer than `costs` a call is here and now.
    pub fn surcharge(self, costs: Costs) -> f64 {
        self.time(SUBJECTS[0], 2);
        let mut batches = [(); 3].map(|()| self.time(SUBJECTS[0], 4));
        batches.sort_by(f64::total_cmp);
        (batches[1] / costs.warm[0]).clamp(0.5, 2.0)
    }

    fn time(self, subject: extern "C" fn() -> i32, calls: u32) -> f64 {
        let (subject, start) = (if self.safe_returns { with_ret } else { subject }, now_ns());
        (0..calls).for_each(|_| _ = std::hint::black_box(subject)());
        (now_ns() - start) as f64 / f64::from(calls)
    }
}
