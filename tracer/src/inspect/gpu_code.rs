//! The code objects that the HSA runtime has loaded, from the list that it keeps for debuggers.
//!
//! The reader of events lags behind the process, so unloaded objects are remembered for a while.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::{FxHashMap, FxHashSet};

use super::elf::Elf;
use super::files::open_as_seen_by;
use super::{AddressSpace, Function};
use crate::accelerators::amd::code_object::{self, DESCRIPTOR_BYTES};
use crate::base::bytes::{little_endian, text};
use crate::catalog::Kind;
use crate::linux::clock::now_ns;
use crate::model::gpu_kernel::GpuKernel;

const LIST: &[u8] = b"_amdgpu_r_debug";
const MAX_LOADED: usize = 16384;
const MAX_UNLOADED: usize = 1024;
/// For the names and entries of all kernels of one process.
const MAX_BYTES: usize = 256 << 20;
const ENTRY_BYTES: usize = 128;
/// A scan reads no more new objects after this long, and leaves them for the next.
const MAX_SCAN_NS: u64 = 10_000_000_000;

/// For [`super::files::Contents::gpu_code_list`].
pub fn find_list(elf: &Elf, functions: &[Function]) -> Option<(u64, u64)> {
    let anchor = functions.iter().find(|function| function.api.kind == Kind::Code)?;
    let mut list = None;
    let _ = elf.variables(|it| list = list.or((it.name == LIST).then_some(it.address)));
    Some((anchor.offset, list?.wrapping_sub(anchor.address)))
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Node {
    address: u64,
    bias: u64,
    uri: Vec<u8>,
}

struct CodeObject {
    node: Node,
    /// When it was first found missing.
    gone_ns: Option<u64>,
    last_seen_ns: u64,
    kernels: FxHashMap<u64, Arc<GpuKernel>>,
    bytes: usize,
}

#[derive(Default)]
struct History {
    /// Oldest first.
    objects: Vec<CodeObject>,
    scanned_ns: u64,
}

#[derive(Default, Clone)]
pub struct GpuCode(Arc<Mutex<History>>);

impl GpuCode {
    fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// An object that was last seen before an unload may have lost its addresses to another.
    pub fn kernel_at(
        &self,
        address: u64,
        time_ns: u64,
        last_unload_ns: u64,
    ) -> Option<Arc<GpuKernel>> {
        let history = self.history();
        let mut credible = history.objects.iter().filter(|it| {
            it.last_seen_ns >= last_unload_ns && it.gone_ns.is_none_or(|gone| gone > time_ns)
        });
        credible.find_map(|object| object.kernels.get(&address)).cloned()
    }

    pub fn scanned_ns(&self) -> u64 {
        self.history().scanned_ns
    }

    /// Reads the objects that are new. It does nothing in a process without the runtime.
    pub fn scan(&self, space: &AddressSpace) -> Option<()> {
        let lists = space.files.iter().filter_map(|(&key, file)| {
            let (anchor, distance) = file.contents.gpu_code_list?;
            Some(space.code_of(key).find_map(|it| it.address_of(anchor))?.wrapping_add(distance))
        });
        let lists: Vec<_> = lists.take(8).collect();
        lists.first()?;
        let (mut history, now) = (self.history(), now_ns());
        history.scanned_ns = now;
        let memory = File::open(space.thread?.path("mem")).ok()?;
        let nodes = lists.iter().map(|&list| walk(&memory, list)).collect::<Option<Vec<_>>>()?;
        let nodes = nodes.concat();
        let mut fresh: FxHashSet<_> = nodes.iter().collect();
        for object in history.objects.iter_mut().filter(|object| object.gone_ns.is_none()) {
            match fresh.remove(&object.node) {
                true => object.last_seen_ns = now,
                false => object.gone_ns = Some(now),
            }
        }
        let mut room = history.forget_oldest();
        let places: Vec<_> = nodes.iter().map(|node| Place::parse(&node.uri)).collect();
        // A buffer may be freed once it is loaded, so it holds the last object that came from it.
        let buffers = places.iter().flatten().filter(|place| place.path.is_none());
        let last_lengths: FxHashMap<_, _> = buffers.map(|it| (it.start, it.length)).collect();
        for (node, place) in nodes.iter().zip(places).filter(|(node, _)| fresh.contains(node)) {
            if now_ns() - now > MAX_SCAN_NS {
                break;
            }
            let mut object = CodeObject {
                node: node.clone(),
                gone_ns: None,
                last_seen_ns: now,
                kernels: FxHashMap::default(),
                bytes: 0,
            };
            let is_intact =
                |it: &Place| it.path.is_some() || last_lengths.get(&it.start) == Some(&it.length);
            if let Some(place) = place.filter(is_intact) {
                object.read(space, &memory, &place, room);
            }
            room -= object.bytes;
            history.objects.push(object);
        }
        Some(())
    }
}

impl History {
    /// Gives the bytes that are free then.
    fn forget_oldest(&mut self) -> usize {
        let mut unloaded = self.objects.iter().filter(|object| object.gone_ns.is_some()).count();
        let mut bytes: usize = self.objects.iter().map(|object| object.bytes).sum();
        self.objects.retain(|object| {
            let goes =
                object.gone_ns.is_some() && (unloaded > MAX_UNLOADED || bytes > MAX_BYTES / 2);
            if goes {
                (unloaded, bytes) = (unloaded - 1, bytes - object.bytes);
            }
            !goes
        });
        MAX_BYTES.saturating_sub(bytes)
    }
}

impl CodeObject {
    fn read(
        &mut self,
        space: &AddressSpace,
        memory: &File,
        place: &Place,
        room: usize,
    ) -> Option<()> {
        let file = match &place.path {
            // The mapped file is the right one even if its name has gone to another.
            Some(path) => Some(match space.files.values().find(|file| file.path == *path) {
                Some(file) => file.handle.clone(),
                None => Arc::new(open_as_seen_by(space.thread?, path).ok()?),
            }),
            None => None,
        };
        let file = file.as_deref().unwrap_or(memory);
        let length = place.length.or_else(|| Some(file.metadata().ok()?.len()))?;
        let elf = Elf::open_part(file, place.start, length, object::elf::EM_AMDGPU).ok()??;
        let target: Option<Arc<str>> = code_object::target(elf.flags).map(Arc::from);
        let add = |symbol: super::elf::Symbol| {
            let Some(name) = symbol.name.strip_suffix(b".kd") else { return };
            let address = self.node.bias.wrapping_add(symbol.address);
            if self.bytes + name.len() + ENTRY_BYTES > room || self.kernels.contains_key(&address) {
                return;
            }
            self.bytes += name.len() + ENTRY_BYTES;
            let descriptor = elf.bytes(symbol.offset, DESCRIPTOR_BYTES).unwrap_or_default();
            let registers = target.as_ref().and_then(|it| code_object::registers(it, &descriptor));
            let kernel = GpuKernel { name: text(name), target: target.clone(), registers };
            self.kernels.insert(address, kernel.into());
        };
        elf.variables(add).ok()
    }
}

/// `None` if the process is gone. A list that is being changed gives what is sound of it.
fn walk(memory: &File, list: u64) -> Option<Vec<Node>> {
    let words = |address: u64| {
        let mut bytes = [0; 32];
        memory.read_exact_at(&mut bytes, address).ok()?;
        Some([0, 8, 24].map(|offset| little_endian(&bytes, offset, 8).unwrap_or(0)))
    };
    let [_, mut address, _] = words(list)?;
    let (mut nodes, mut visited) = (Vec::new(), FxHashSet::default());
    while address != 0 && nodes.len() < MAX_LOADED && visited.insert(address) {
        let Some([bias, name, next]) = words(address) else { break };
        let mut bytes = [0; 4096];
        let length = memory.read_at(&mut bytes, name).unwrap_or(0);
        let uri = bytes[..length].split(|&byte| byte == 0).next().unwrap_or_default().to_vec();
        nodes.push(Node { address, bias, uri });
        address = next;
    }
    Some(nodes)
}

/// Where a code object was loaded from: a file, or without a path the process's memory.
#[derive(Debug, PartialEq)]
struct Place {
    path: Option<PathBuf>,
    start: u64,
    length: Option<u64>,
}

impl Place {
    fn parse(uri: &[u8]) -> Option<Self> {
        let (scheme, rest) = std::str::from_utf8(uri).ok()?.split_once("://")?;
        let (path, range) = rest.split_once(['#', '?']).unwrap_or((rest, ""));
        let number = |name: &str| {
            let value = range.split('&').find_map(|part| part.strip_prefix(name))?;
            match value.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok(),
                None => value.parse().ok(),
            }
        };
        let (start, length) = (number("offset="), number("size="));
        match scheme {
            "file" => Some(Self { path: Some(unescape(path)?), start: start.unwrap_or(0), length }),
            "memory" => Some(Self { path: None, start: start?, length: Some(length?) }),
            _ => None,
        }
    }
}

fn unescape(path: &str) -> Option<PathBuf> {
    let mut parts = path.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    Some(OsString::from_vec(bytes).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uris_name_a_file_or_memory() {
        let place = |path: Option<&str>, start, length| {
            Some(Place { path: path.map(PathBuf::from), start, length })
        };
        assert_eq!(Place::parse(b"file:///a%20b/k.co"), place(Some("/a b/k.co"), 0, None));
        assert_eq!(Place::parse(b"file:///a#offset=8&size=9"), place(Some("/a"), 8, Some(9)));
        assert_eq!(Place::parse(b"memory://7#offset=0x10&size=9"), place(None, 16, Some(9)));
        for bad in ["", "memory://7", "file:///%2", "file:///%\u{e9}a", "other:///a"] {
            assert_eq!(Place::parse(bad.as_bytes()), None, "{bad}");
        }
    }

    #[test]
    fn a_list_that_loops_or_dangles_ends() {
        let memory = File::open("/proc/self/mem").unwrap();
        let mut node = [7, c"file:///k".as_ptr() as u64, 0, 0];
        let list = [9, &raw const node as u64, 0, 0];
        for next in [list[1], 8] {
            node[3] = next;
            std::hint::black_box((&node, &list));
            let nodes = walk(&memory, &raw const list as u64).unwrap();
            assert_eq!((nodes.len(), nodes[0].bias, &nodes[0].uri[..]), (1, 7, &b"file:///k"[..]));
        }
    }
}
