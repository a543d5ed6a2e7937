//! The parts of `bpf(2)` that aya lacks: uprobe_multi, and batch reads.

use std::ffi::CStr;
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use aya::maps::MapData;
use aya_obj::generated::{BPF_F_SLEEPABLE, bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type};

use super::{checked, new_fd};

const ATTACH_UPROBE_MULTI: u32 = 48;
/// The level of the verifier's log that leaves out its walk through the instructions.
const ONLY_VERDICT: u32 = 4;

fn attributes() -> bpf_attr {
    // SAFETY: the union holds only integers.
    unsafe { std::mem::zeroed() }
}

/// # Safety
/// Every pointer in `attributes` must be valid for what the command does with it.
unsafe fn bpf(command: bpf_cmd, attributes: &mut bpf_attr) -> i64 {
    // SAFETY: passed on to the caller.
    unsafe { libc::syscall(libc::SYS_bpf, command, attributes, size_of::<bpf_attr>()) }
}

/// How a program will be attached.
#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    PerfEvent,
    Multi,
    SleepableMulti,
}

/// `log` takes the verifier's reasons, if it is not empty.
pub fn load_program(
    name: &str,
    code: &[bpf_insn],
    license: &CStr,
    loading: Loading,
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    let mut attributes = attributes();
    // SAFETY: the fields are integers, and each pointer is to a slice of the length given with it.
    unsafe {
        let load = &mut attributes.__bindgen_anon_3;
        load.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
        load.insns = code.as_ptr() as u64;
        load.insn_cnt = code.len() as u32;
        load.license = license.as_ptr() as u64;
        load.expected_attach_type =
            if loading == Loading::PerfEvent { 0 } else { ATTACH_UPROBE_MULTI };
        load.prog_flags = if loading == Loading::SleepableMulti { BPF_F_SLEEPABLE } else { 0 };
        for (character, byte) in load.prog_name.iter_mut().zip(name.bytes().take(15)) {
            *character = byte as _;
        }
        if !log.is_empty() {
            load.log_level = ONLY_VERDICT;
            load.log_buf = log.as_mut_ptr() as u64;
            load.log_size = log.len() as u32;
        }
        new_fd(bpf(bpf_cmd::BPF_PROG_LOAD, &mut attributes))
    }
}

pub fn link_uprobe_multi(
    program: BorrowedFd,
    path: &CStr,
    offsets: &[u64],
    pid: u32,
) -> io::Result<OwnedFd> {
    let mut attributes = attributes();
    // SAFETY: the fields are integers, the path is a C string, and the offsets have their count.
    unsafe {
        let link = &mut attributes.link_create;
        link.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        link.attach_type = ATTACH_UPROBE_MULTI;
        let multi = &mut link.__bindgen_anon_3.uprobe_multi;
        multi.path = path.as_ptr() as u64;
        multi.pid = pid;
        multi.offsets = offsets.as_ptr() as u64;
        multi.cnt = offsets.len() as u32;
        new_fd(bpf(bpf_cmd::BPF_LINK_CREATE, &mut attributes))
    }
}

/// Loads a program for the iterator with this BTF id, and links it.
pub fn link_iterator(code: &[bpf_insn], target: u32) -> io::Result<OwnedFd> {
    const ATTACH_TRACE_ITER: u32 = 28;
    let mut loading = attributes();
    let mut linking = attributes();
    // SAFETY: the fields are integers, the code has the length given with it, and the license is
    // a C string.
    unsafe {
        let load = &mut loading.__bindgen_anon_3;
        load.prog_type = bpf_prog_type::BPF_PROG_TYPE_TRACING as u32;
        load.insns = code.as_ptr() as u64;
        load.insn_cnt = code.len() as u32;
        load.license = c"Dual MIT/GPL".as_ptr() as u64;
        load.expected_attach_type = ATTACH_TRACE_ITER;
        load.attach_btf_id = target;
        let program = new_fd(bpf(bpf_cmd::BPF_PROG_LOAD, &mut loading))?;
        linking.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        linking.link_create.attach_type = ATTACH_TRACE_ITER;
        new_fd(bpf(bpf_cmd::BPF_LINK_CREATE, &mut linking))
    }
}

/// Reading the result runs the iterator once.
pub fn start_iterator(link: BorrowedFd) -> io::Result<OwnedFd> {
    let mut attributes = attributes();
    attributes.iter_create.link_fd = link.as_raw_fd() as u32;
    // SAFETY: the command takes no pointers and returns a new descriptor.
    unsafe { new_fd(bpf(bpf_cmd::BPF_ITER_CREATE, &mut attributes)) }
}

/// # Safety
/// The type must have no padding and be valid for any bytes.
pub unsafe trait Plain: Copy + Default {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: integers, and the shared structs, which promise this.
        unsafe impl Plain for $type {}
    )*};
}
use npu_trace_common::{HistogramPage, InProcess, Namespace, Plan, ProbeSite};
plain!((), u32, u64, InProcess, Namespace, HistogramPage, Plan, ProbeSite);
plain!(npu_trace_common::exits::Exit, npu_trace_common::stacks::PythonLayout);

/// A map that several threads can use, whose values may be read only in part.
pub struct Map<K, V> {
    data: MapData,
    value_bytes: usize,
    types: PhantomData<(K, V)>,
}

impl<K: Plain, V: Plain> Map<K, V> {
    pub fn new(data: MapData, key_bytes: usize, value_bytes: usize) -> Self {
        assert!(key_bytes == size_of::<K>() && value_bytes >= size_of::<V>());
        Self { data, value_bytes, types: PhantomData }
    }

    pub fn into_data(self) -> MapData {
        self.data
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.data.fd().as_fd()
    }

    /// `value` is null, or as large as the command needs.
    fn element(&self, command: bpf_cmd, key: Option<&K>, value: *const u8) -> io::Result<()> {
        let mut attributes = attributes();
        // SAFETY: the key has the map's key size, and each caller below sizes `value`.
        unsafe {
            let element = &mut attributes.__bindgen_anon_2;
            element.map_fd = self.fd().as_raw_fd() as u32;
            element.key = key.map_or(0, |key| key as *const K as u64);
            element.__bindgen_anon_1.value = value as u64;
            checked(bpf(command, &mut attributes)).map(drop)
        }
    }

    /// The start of the value.
    pub fn get(&self, key: K) -> io::Result<V> {
        let mut value = vec![0u8; self.value_bytes];
        self.element(bpf_cmd::BPF_MAP_LOOKUP_ELEM, Some(&key), value.as_mut_ptr())?;
        // SAFETY: the buffer is at least as large as `V`, which is valid for any bytes.
        Ok(unsafe { value.as_ptr().cast::<V>().read_unaligned() })
    }

    pub fn insert(&self, key: K, value: V) -> io::Result<()> {
        assert_eq!(self.value_bytes, size_of::<V>());
        self.element(bpf_cmd::BPF_MAP_UPDATE_ELEM, Some(&key), (&raw const value).cast())
    }

    /// Fills a map of global data, and lets the verifier take it as constant.
    pub fn set_constants(&self, bytes: &[u8]) -> io::Result<()> {
        assert_eq!(self.value_bytes, bytes.len());
        self.element(bpf_cmd::BPF_MAP_UPDATE_ELEM, Some(&K::default()), bytes.as_ptr())?;
        self.element(bpf_cmd::BPF_MAP_FREEZE, None, std::ptr::null())
    }

    pub fn remove(&self, key: K) {
        let _ = self.element(bpf_cmd::BPF_MAP_DELETE_ELEM, Some(&key), std::ptr::null());
    }

    /// Visits the entries of a hash map, with the start of each value.
    pub fn for_each(&self, mut visit: impl FnMut(K, V)) {
        const BATCH: usize = 512;
        let mut keys = vec![K::default(); BATCH];
        let mut values = vec![0u8; BATCH * self.value_bytes];
        let mut position = 0u64;
        let mut is_first = true;
        loop {
            let mut attributes = attributes();
            // SAFETY: both buffers have room for `BATCH` entries, and a position is one integer.
            let (result, count) = unsafe {
                let batch = &mut attributes.batch;
                batch.map_fd = self.fd().as_raw_fd() as u32;
                batch.out_batch = &raw mut position as u64;
                batch.in_batch = if is_first { 0 } else { batch.out_batch };
                batch.keys = keys.as_mut_ptr() as u64;
                batch.values = values.as_mut_ptr() as u64;
                batch.count = BATCH as u32;
                let result = checked(bpf(bpf_cmd::BPF_MAP_LOOKUP_BATCH, &mut attributes));
                (result, attributes.batch.count)
            };
            // The last batch comes with the error "not found".
            if result.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
                return;
            }
            for (key, value) in
                keys.iter().zip(values.chunks(self.value_bytes)).take(count as usize)
            {
                // SAFETY: the chunk is at least as large as `V`, which is valid for any bytes.
                visit(*key, unsafe { value.as_ptr().cast::<V>().read_unaligned() });
            }
            if result.is_err() {
                return;
            }
            is_first = false;
        }
    }
}
