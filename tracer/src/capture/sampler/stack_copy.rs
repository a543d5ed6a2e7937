//! A thread's registers and stack at one moment, taken without stopping it.
//!
//! No one way serves every thread: `/proc` gives the registers only of one that sleeps, and a perf
//! timer only of one that runs.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use crate::base::arch::Arch;
use crate::base::bytes::little_endian;
use crate::inspect::stacks::native::Registers;
use crate::linux::process::read_memory;
use crate::linux::procfs::Task;
use crate::linux::task_iterator::{FrameRegisters, SavedRegisters};
use crate::linux::{perf, wait_readable};

/// Makes unwinding fail where it needs the register. Zero would pass for the end of the stack.
const UNKNOWN: u64 = 1;
const SLEEPING_STACK_BYTES: usize = 512 << 10;
/// A perf record holds less than 64 KiB.
const RUNNING_STACK_BYTES: u32 = 63 << 10;

pub struct StackCopy {
    pub registers: Registers,
    /// From the stack pointer up.
    pub stack: Vec<u8>,
}

/// Stays the same for as long as a thread does not run.
#[derive(PartialEq)]
pub struct SleepState {
    voluntary_switches: Option<String>,
    involuntary_switches: Option<String>,
    ip: u64,
    sp: u64,
}

impl SleepState {
    /// `None` for a thread that runs, or waits for a CPU.
    pub fn of(thread: Task) -> io::Result<Option<Self>> {
        let text = String::from_utf8_lossy(&thread.read("syscall")?).into_owned();
        // The line ends with the stack pointer and the instruction pointer, or says "running".
        let mut from_end = text
            .split_whitespace()
            .rev()
            .map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let Some(ip) = from_end.next() else { return Ok(None) };
        let Some(sp) = from_end.next() else { return Ok(None) };
        Ok(Some(Self {
            voluntary_switches: thread.status("voluntary_ctxt_switches"),
            involuntary_switches: thread.status("nonvoluntary_ctxt_switches"),
            ip,
            sp,
        }))
    }
}

impl StackCopy {
    /// Fails if the thread neither sleeps nor gets a CPU within `patience`.
    pub fn take(
        thread: Task,
        mut saved: Option<&mut SavedRegisters>,
        patience: Duration,
    ) -> io::Result<Self> {
        let deadline = Instant::now() + patience;
        let mut timer = None;
        loop {
            if let Some(copy) = Self::of_sleeping(thread, saved.as_deref_mut())? {
                return Ok(copy);
            }
            let timer = match &mut timer {
                Some(timer) => timer,
                None => timer.insert(SamplingTimer::open(thread).map_err(|error| {
                    io::Error::new(error.kind(), format!("perf events: {error}"))
                })?),
            };
            if let Some(copy) = timer.wait() {
                return Ok(copy);
            }
            if Instant::now() > deadline {
                return Err(io::Error::other("it got no CPU"));
            }
        }
    }

    /// `None` if the thread runs, or ran while its stack was being read.
    fn of_sleeping(thread: Task, saved: Option<&mut SavedRegisters>) -> io::Result<Option<Self>> {
        let Some(sleep) = SleepState::of(thread)? else { return Ok(None) };
        let SleepState { ip, sp, .. } = sleep;
        let FrameRegisters { fp, lr } = saved
            .and_then(|saved| saved.of(thread.0, ip, sp))
            .unwrap_or(FrameRegisters { fp: UNKNOWN, lr: UNKNOWN });
        let mut stack = vec![0; SLEEPING_STACK_BYTES];
        let length = read_memory(thread.0, sp, &mut stack).unwrap_or(0);
        stack.truncate(length);
        let has_slept_on = SleepState::of(thread)? == Some(sleep);
        Ok(has_slept_on.then_some(Self { registers: Registers { ip, sp, fp, lr }, stack }))
    }
}

/// A timer that copies a thread's registers and stack once it has run for a moment.
struct SamplingTimer(perf::Ring);

impl SamplingTimer {
    const RING_BYTES: usize = 64 << 10;

    fn open(thread: Task) -> io::Result<Self> {
        const TASK_CLOCK: u64 = 1;
        const REGS_USER: u64 = 1 << 12;
        const STACK_USER: u64 = 1 << 13;
        let mut attributes = perf::attributes(perf::TYPE_SOFTWARE, TASK_CLOCK);
        attributes.__bindgen_anon_1.sample_period = 250_000;
        attributes.__bindgen_anon_2.wakeup_events = 1;
        attributes.sample_type = REGS_USER | STACK_USER;
        attributes.sample_stack_user = RUNNING_STACK_BYTES;
        attributes.sample_regs_user = match Arch::HOST {
            // bp, sp and ip.
            Arch::X86_64 => 0b111 << 6,
            // x29, x30, sp and pc.
            Arch::Aarch64 => 0b1111 << 29,
        };
        let event = perf::open(&mut attributes, thread.0 as i32, -1).or_else(|_| {
            // All that an ordinary user may ask for.
            attributes.set_exclude_kernel(1);
            perf::open(&mut attributes, thread.0 as i32, -1)
        })?;
        perf::Ring::map(event, Self::RING_BYTES).map(Self)
    }

    fn wait(&mut self) -> Option<StackCopy> {
        const SAMPLE: u32 = 9;
        wait_readable(&[self.0.as_fd().as_raw_fd()], Duration::from_millis(10));
        let records = self.0.take();
        let mut samples = records.iter().filter(|record| record.kind == SAMPLE);
        samples.find_map(|sample| parse_sample(sample.bytes))
    }
}

/// After the header: the ABI, the registers, the room for the stack, the stack, and its length.
fn parse_sample(record: &[u8]) -> Option<StackCopy> {
    const ABI_64: u64 = 2;
    let word = |index: usize| little_endian(record, 8 * index, 8);
    if word(1)? != ABI_64 {
        return None;
    }
    let (registers, room_word) = match Arch::HOST {
        Arch::X86_64 => (Registers { fp: word(2)?, sp: word(3)?, ip: word(4)?, lr: 0 }, 5),
        Arch::Aarch64 => (Registers { fp: word(2)?, lr: word(3)?, sp: word(4)?, ip: word(5)? }, 6),
    };
    let stack_word = room_word + 1;
    let length = word(stack_word + word(room_word)? as usize / 8)? as usize;
    Some(StackCopy { registers, stack: record.get(8 * stack_word..)?.get(..length)?.to_vec() })
}
