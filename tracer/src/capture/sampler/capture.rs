//! A thread's registers and stack at one moment, taken while it goes on.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::base::arch::Arch;
use crate::base::bytes::little_endian;
use crate::inspect::stacks::native::Registers;
use crate::linux::process::read_memory;
use crate::linux::procfs::Task;
use crate::linux::task_iterator::SavedRegisters;
use crate::linux::{SharedMemory, page_size, perf, wait_readable};

/// Makes unwinding fail where it needs the register. Zero would pass for the end of the stack.
const UNKNOWN: u64 = 1;
const SLEEPING_STACK_BYTES: usize = 512 << 10;
/// A perf record holds less than 64 KiB.
const RUNNING_STACK_BYTES: u32 = 63 << 10;

pub struct Capture {
    pub registers: Registers,
    /// From the stack pointer up.
    pub stack: Vec<u8>,
}

/// Stays the same for as long as a thread does not run.
#[derive(PartialEq)]
pub struct SleepState {
    switches: [Option<String>; 2],
    ip: u64,
    sp: u64,
}

impl SleepState {
    /// `None` for a thread that runs, or waits for a CPU.
    pub fn of(thread: Task) -> io::Result<Option<Self>> {
        let text = String::from_utf8_lossy(&thread.read("syscall")?).into_owned();
        let mut last = text.split_whitespace().rev();
        let mut next = || u64::from_str_radix(last.next()?.strip_prefix("0x")?, 16).ok();
        let switches = || {
            ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"].map(|it| thread.status(it))
        };
        Ok(next().zip(next()).map(|(ip, sp)| Self { switches: switches(), ip, sp }))
    }
}

/// Fails if the thread neither rests nor can be sampled within `patience`.
pub fn capture(
    thread: Task,
    mut saved: Option<&mut SavedRegisters>,
    patience: Duration,
) -> io::Result<Capture> {
    let deadline = Instant::now() + patience;
    let mut sampler = None;
    loop {
        if let Some(rest) = SleepState::of(thread)? {
            let (ip, sp) = (rest.ip, rest.sp);
            let others = saved.as_mut().and_then(|saved| saved.of(thread.0, ip, sp));
            let (fp, lr) = others.unwrap_or((UNKNOWN, UNKNOWN));
            let mut stack = vec![0; SLEEPING_STACK_BYTES];
            let length = read_memory(thread.0, sp, &mut stack).unwrap_or(0);
            stack.truncate(length);
            if SleepState::of(thread)? == Some(rest) {
                return Ok(Capture { registers: Registers { ip, sp, fp, lr }, stack });
            }
        }
        let sampled = match sampler.get_or_insert_with(|| Sampler::open(thread)) {
            Ok(sampler) => sampler.wait(),
            Err(error) => {
                return Err(io::Error::new(error.kind(), format!("perf events: {error}")));
            }
        };
        match sampled {
            Some(capture) => return Ok(capture),
            None if Instant::now() > deadline => return Err(io::Error::other("it got no CPU")),
            None => {}
        }
    }
}

/// A timer that copies a thread's registers and stack once it has run for a moment.
struct Sampler {
    event: OwnedFd,
    ring: SharedMemory,
}

impl Sampler {
    const RING_BYTES: usize = 64 << 10;
    const HEAD: usize = 1024;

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
            Arch::X86_64 => 0b111 << 6,
            Arch::Aarch64 => 0b1111 << 29,
        };
        let event = perf::open(&mut attributes, thread.0 as i32, -1).or_else(|_| {
            // All that an ordinary user may ask for.
            attributes.set_exclude_kernel(1);
            perf::open(&mut attributes, thread.0 as i32, -1)
        })?;
        // The ring is writable and never consumed, so the kernel leaves the first record alone.
        let ring = SharedMemory::map(event.as_fd(), 0, page_size() + Self::RING_BYTES, true)?;
        Ok(Self { event, ring })
    }

    fn wait(&self) -> Option<Capture> {
        wait_readable(&[self.event.as_raw_fd()], Duration::from_millis(10));
        let written = self.ring.word(Self::HEAD).load(Ordering::Acquire) as usize;
        // SAFETY: the kernel has finished with the bytes before the head, and the ring never wraps.
        let mut records = unsafe { self.ring.bytes(page_size(), written.min(Self::RING_BYTES)) };
        loop {
            const SAMPLE: u64 = 9;
            if little_endian(records, 0, 4)? == SAMPLE {
                return parse_sample(records);
            }
            records = records.get(little_endian(records, 6, 2)?.max(8) as usize..)?;
        }
    }
}

/// After the header: the ABI, the registers, the room for the stack, the stack, and its length.
fn parse_sample(record: &[u8]) -> Option<Capture> {
    const ABI_64: u64 = 2;
    let word = |index: usize| little_endian(record, 8 * index, 8);
    word(1).filter(|&abi| abi == ABI_64)?;
    let (registers, next) = match Arch::HOST {
        Arch::X86_64 => (Registers { fp: word(2)?, sp: word(3)?, ip: word(4)?, lr: 0 }, 5),
        Arch::Aarch64 => (Registers { fp: word(2)?, lr: word(3)?, sp: word(4)?, ip: word(5)? }, 6),
    };
    let length = word(next + 1 + word(next)? as usize / 8)? as usize;
    Some(Capture { registers, stack: record.get(8 * (next + 1)..)?.get(..length)?.to_vec() })
}
