//! The probe programs and their maps, loaded into the kernel.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use aya::maps::MapData;
use aya_obj::{EbpfSectionKind, Object};
use npu_trace_common::exits::Exit;
use npu_trace_common::stacks::PythonLayout;
use npu_trace_common::{
    Counts, HistogramPage, InProcess, Namespace, Plan, ProbeSite, counter, role,
};
use rustc_hash::FxHashMap;

use super::slot_table::SlotTable;
use super::{StackPolicy, host};
use crate::base::problem::Problem;
use crate::linux::bpf::{self, Loading, Map, Plain};
use crate::linux::btf::Btf;
use crate::linux::{SharedMemory, cpu_count, page_size, process};

#[cfg(target_arch = "x86_64")]
const OBJECT: &[u8] = aya::include_bytes_aligned!("../../probes/x86_64.o");
#[cfg(target_arch = "aarch64")]
const OBJECT: &[u8] = aya::include_bytes_aligned!("../../probes/aarch64.o");

pub struct BpfMaps {
    object: Object,
    pub ring_bytes: usize,
    pub slot_count: u32,
    pub events: Map<u32, u32>,
    sites: Map<InProcess, ProbeSite>,
    pub plans: Map<u32, Plan>,
    pub exits: Map<u32, Exit>,
    pub namespaces: Map<u32, Namespace>,
    pub octaves: SlotTable<HistogramPage>,
    /// The value is only the start of a thread's state: whether it is resident.
    pub threads: SlotTable<u64>,
    pub rank_counts: Map<InProcess, u32>,
    pub interpreters: Map<u64, PythonLayout>,
    counts: SharedMemory,
    counters: SharedMemory,
    _other_maps: Vec<MapData>,
}

impl BpfMaps {
    pub fn load(
        ring_bytes: usize,
        with_log: bool,
        stacks: &StackPolicy,
        holds: bool,
    ) -> Result<Self> {
        for check in host::CHECKS {
            (check.run)()?;
        }
        process::raise_limits();
        // Maps must be allocated up front, since old kernels warn otherwise. A large host has
        // many ranks with many workers, and each has every operator probed.
        let scale = if cpu_count() > 32 { 8 } else { 1 };
        let slot_count = 65536 * scale;
        let ring_bytes = ring_bytes.max(page_size()).next_power_of_two();
        let octave_count = 16384 * scale;
        let thread_count = 4096 * scale.min(2);
        let sizes = [
            ("EVENTS", ring_bytes as u32),
            ("SITES", slot_count),
            ("COUNTS", slot_count),
            ("OCTAVES", octave_count),
            ("OCTAVE_OWNERS", octave_count),
            ("THREADS", thread_count),
            ("THREAD_OWNERS", thread_count),
        ];
        let mut object = Object::parse(OBJECT)?;
        let wake_bytes = (ring_bytes as u64 / 4).to_ne_bytes();
        let in_namespace = [host::is_in_pid_namespace().into()];
        let log_level = [if with_log { u8::MAX } else { 0 }];
        let with_native = [stacks.native.is_some().into()];
        let slow_ns = stacks.slower_than_ns.unwrap_or(0).to_ne_bytes();
        let masks = [octave_count, thread_count].map(|count| (count - 1).to_ne_bytes());
        let signals = holds.then(signal_layout).flatten().unwrap_or_default().map(u32::to_ne_bytes);
        let globals = [
            ("IN_NAMESPACE", &in_namespace[..]),
            (aya_log::LEVEL, &log_level),
            ("WAKE_BYTES", &wake_bytes),
            ("WITH_NATIVE_STACKS", &with_native),
            ("SLOW_NS", &slow_ns),
            ("SIGNAL_LAYOUT", signals.as_flattened()),
            ("OCTAVE_MASK", &masks[0]),
            ("THREAD_MASK", &masks[1]),
        ];
        object.patch_map_data(
            globals.into_iter().map(|(name, bytes)| (name, (bytes, true))).collect(),
        )?;

        // `Ebpf::load` would do this too, but cannot load for uprobe_multi, and reads all of the
        // kernel's BTF, which these programs do not need.
        let mut maps = FxHashMap::default();
        for (name, mut definition) in std::mem::take(&mut object.maps) {
            if let Some(&(_, size)) = sizes.iter().find(|(sized, _)| *sized == name) {
                definition.set_max_entries(size);
            }
            let data =
                MapData::create(definition.clone(), &name, None).map_err(explain_map_error)?;
            maps.insert(name, (data, definition));
        }
        let text_sections = object.functions.keys().map(|(section, _)| *section).collect();
        let relocations = maps.iter().map(|(name, (data, definition))| {
            (name.as_str(), data.fd().as_fd().as_raw_fd(), definition)
        });
        object.relocate_maps(relocations, &text_sections)?;
        object.relocate_calls(&text_sections)?;

        let mut other_maps = Vec::new();
        for (_, (data, definition)) in
            maps.extract_if(|_, (_, map)| map.section_kind() == EbpfSectionKind::Rodata)
        {
            let map = Map::<u32, ()>::new(data, 4, definition.data().len());
            map.set_constants(definition.data())?;
            other_maps.push(map.into_data());
        }
        let shared = |name: &str, bytes: usize| {
            SharedMemory::map(
                maps[name].0.fd().as_fd(),
                0,
                bytes.next_multiple_of(page_size()),
                true,
            )
        };
        let counts = shared("COUNTS", slot_count as usize * size_of::<Counts>())?;
        let counters = shared("COUNTERS", counter::COUNT as usize * 8)?;
        let octave_owners = shared("OCTAVE_OWNERS", octave_count as usize * 8)?;
        let thread_owners = shared("THREAD_OWNERS", thread_count as usize * 8)?;
        let (events, _) = maps.remove("EVENTS").context("no ring")?;
        Ok(Self {
            object,
            ring_bytes,
            slot_count,
            events: Map::new(events, 4, 4),
            sites: typed(&mut maps, "SITES"),
            plans: typed(&mut maps, "PLANS"),
            exits: typed(&mut maps, "EXITS"),
            namespaces: typed(&mut maps, "NAMESPACES"),
            octaves: SlotTable {
                owners: octave_owners,
                count: octave_count,
                values: typed(&mut maps, "OCTAVES"),
            },
            threads: SlotTable {
                owners: thread_owners,
                count: thread_count,
                values: typed(&mut maps, "THREADS"),
            },
            rank_counts: typed(&mut maps, "RANK_COUNTS"),
            interpreters: typed(&mut maps, "INTERPRETERS"),
            counts,
            counters,
            _other_maps: maps.into_values().map(|(data, _)| data).chain(other_maps).collect(),
        })
    }

    fn load_program(&self, name: &str, loading: Loading, log: &mut [u8]) -> io::Result<OwnedFd> {
        let program = &self.object.programs[if host::has_empty_probes() { "empty" } else { name }];
        let code = &self.object.functions[&program.function_key()].instructions;
        bpf::load_program(name, code, &program.license, loading, log)
    }

    fn program(&self, name: &str, loading: Loading) -> Result<OwnedFd> {
        self.load_program(name, loading, &mut []).map_err(|error| {
            let mut log = vec![0; 1 << 16];
            let _ = self.load_program(name, loading, &mut log);
            let log = String::from_utf8_lossy(&log);
            let lines = log.trim_end_matches('\0').lines();
            let reasons = lines.take_while(|line| !line.starts_with("verification time"));
            let reason = Vec::from_iter(reasons).join(", ");
            let cause = format!("the kernel refused the probe program: {error} {reason}");
            Problem::new(cause, "please report this with the output of `npu-trace doctor`").into()
        })
    }

    pub fn probe_program(&self, for_multi: bool) -> Result<OwnedFd> {
        if !for_multi {
            return self.program("on_hit", Loading::PerfEvent);
        }
        self.load_program("on_hit_sleepable", Loading::SleepableMulti, &mut []).or_else(|error| {
            log::info!("the program is loaded without sleeping, since the kernel says: {error}");
            self.program("on_hit", Loading::Multi)
        })
    }

    /// Early kernels with uprobe_multi take its PID for one thread. The fix also began to refuse
    /// a negative PID, which can be tried without probing anything.
    pub fn has_uprobe_multi(&self) -> bool {
        let Ok(program) = self.program("empty", Loading::Multi) else { return false };
        let error =
            |pid| bpf::link_uprobe_multi(program.as_fd(), c"/", &[0], pid).err()?.raw_os_error();
        !host::is_withheld("uprobe_multi")
            && error(0) == Some(libc::EBADF)
            && error(u32::MAX) == Some(libc::EINVAL)
    }

    pub fn set_site(&self, place: InProcess, site: ProbeSite) -> io::Result<()> {
        self.sites.insert(place, site).inspect(|()| self.outdate_copies_of_sites())
    }

    pub fn remove_site(&self, place: InProcess) {
        self.sites.remove(place);
        self.outdate_copies_of_sites();
    }

    fn outdate_copies_of_sites(&self) {
        self.counter(counter::SITES_VERSION).fetch_add(1, Ordering::SeqCst);
    }

    pub fn counter(&self, index: u32) -> &AtomicU64 {
        self.counters.word(index as usize * 8)
    }

    fn count(&self, slot: u32, field: usize) -> &AtomicU64 {
        self.counts.word(slot as usize * size_of::<Counts>() + field)
    }

    pub fn calls(&self, slot: u32) -> &AtomicU64 {
        self.count(slot, offset_of!(Counts, calls))
    }

    pub fn lost_events(&self, slot: u32) -> &AtomicU64 {
        self.count(slot, offset_of!(Counts, lost_events))
    }

    pub fn unsure_calls(&self, slot: u32) -> &AtomicU64 {
        self.count(slot, offset_of!(Counts, unsure_calls))
    }

    pub fn counted_calls(&self, slot: u32) -> &AtomicU64 {
        self.count(slot, offset_of!(Counts, counted_calls))
    }

    /// Makes a slot's counts as good as new.
    pub fn clear_counts(&self, slot: u32) {
        (0..offset_of!(Counts, cpu))
            .step_by(8)
            .for_each(|field| self.count(slot, field).store(0, Ordering::Relaxed));
    }

    pub fn traps(&self, slot: u32) -> &AtomicU64 {
        self.count(slot, offset_of!(Counts, traps))
    }

    pub fn steps(&self, slot: u32) -> &AtomicU64 {
        self.count(slot, offset_of!(Counts, steps))
    }

    pub fn cold_cache_weight(&self, slot: u32) -> &AtomicU64 {
        self.count(slot, offset_of!(Counts, cold_cache_weight))
    }

    pub fn recent_cpu(&self, slot: u32) -> usize {
        self.count(slot, offset_of!(Counts, cpu)).load(Ordering::Relaxed) as usize
    }

    pub fn enabled_ns(&self, slot: u32) -> &AtomicU64 {
        self.count(slot, offset_of!(Counts, enabled_ns))
    }
}

pub fn is_entry(site: &ProbeSite) -> bool {
    site.role & role::ENTRY != 0
}

/// The fields of a [`npu_trace_common::SignalLayout`].
fn signal_layout() -> Option<[u32; 3]> {
    let btf = Btf::load().ok().filter(|_| !host::is_withheld("btf"))?;
    let in_task = |member| btf.member_offset("task_struct", member);
    Some([in_task("blocked")?, in_task("sighand")?, btf.member_offset("sighand_struct", "action")?])
}

fn typed<K: Plain, V: Plain>(
    maps: &mut FxHashMap<String, (MapData, aya_obj::Map)>,
    name: &str,
) -> Map<K, V> {
    let (data, definition) = maps.remove(name).expect("the embedded object has this map");
    Map::new(data, definition.key_size() as usize, definition.value_size() as usize)
}

fn explain_map_error(error: aya::maps::MapError) -> anyhow::Error {
    let aya::maps::MapError::CreateError { io_error, .. } = &error else { return error.into() };
    let problem = match io_error.raw_os_error() {
        Some(libc::EPERM) if host::kernel_version() < [5, 11, 0] => Problem::new(
            "the memlock limit is too low for the probes' maps",
            "raise it with `ulimit -l unlimited`, or grant CAP_SYS_RESOURCE",
        ),
        Some(libc::EPERM | libc::ENOSYS | libc::EACCES) => Problem::new(
            format!("the bpf system call is refused ({io_error})"),
            "allow it in the seccomp profile or security policy, and use a kernel with CONFIG_BPF_SYSCALL",
        ),
        _ => Problem::new(
            format!("the kernel has no room for the probes' maps ({io_error})"),
            "lower --ring-size, or raise the memory limit",
        ),
    };
    problem.into()
}
