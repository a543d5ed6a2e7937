//! The code objects that the HSA runtime has loaded, from the list that it keeps for debuggers.
//!
//! The reader of events lags behind the process, so unloaded objects are remembered for a while.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::elf::{Elf, Symbol};
use super::{AddressSpace, Function};
use crate::accelerators::amd::code_object::{self, DESCRIPTOR_BYTES};
use crate::base::bytes::{little_endian, text};
use crate::base::sync::lock;
use crate::catalog::Kind;
use crate::linux::clock::now_ns;
use crate::model::gpu_kernel::GpuKernel;

const LIST: &[u8] = b"_amdgpu_r_debug";
const MAX_RUNTIMES: usize = 8;
const MAX_LOADED: usize = 16384;
const MAX_UNLOADED: usize = 1024;
/// For the names and entries of all kernels of one process.
const MAX_BYTES: usize = 256 << 20;
const ENTRY_BYTES: usize = 128;
/// A scan reads no more new objects after this long, and leaves them for the next.
const MAX_SCAN_NS: u64 = 10_000_000_000;

/// Where a runtime's file has the list. The list takes no room in the file, so it has no offset of
/// its own, and is found from a function that has one.
#[derive(Clone, Copy)]
pub struct ListLocation {
    function_offset: u64,
    distance: u64,
}

impl ListLocation {
    pub fn find(elf: &Elf, functions: &[Function]) -> Option<Self> {
        let function = functions.iter().find(|function| function.api.kind == Kind::Code)?;
        let mut list = None;
        let _ = elf.variables(|symbol| {
            if symbol.name == LIST {
                list.get_or_insert(symbol.address);
            }
        });
        Some(Self {
            function_offset: function.offset,
            distance: list?.wrapping_sub(function.address),
        })
    }
}

/// The address of each runtime's list in a process.
fn lists_in(space: &AddressSpace) -> Vec<u64> {
    let lists = space.files.iter().filter_map(|(&key, file)| {
        let list = file.contents.gpu_code_list?;
        let function = space.code_of(key).find_map(|code| code.address_of(list.function_offset))?;
        Some(function.wrapping_add(list.distance))
    });
    lists.take(MAX_RUNTIMES).collect()
}

/// An entry of the list, which has the form of the loader's `link_map`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Node {
    address: u64,
    /// What was added to the object's own addresses.
    bias: u64,
    uri: Vec<u8>,
}

struct CodeObject {
    node: Node,
    /// When it was first found missing.
    gone_ns: Option<u64>,
    last_seen_ns: u64,
    /// By the address of their descriptor.
    kernels: FxHashMap<u64, Arc<GpuKernel>>,
    /// What they count towards [`MAX_BYTES`].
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
        lock(&self.0)
    }

    /// An object that was last seen before an unload may have lost its addresses to another.
    pub fn kernel_at(
        &self,
        address: u64,
        time_ns: u64,
        last_unload_ns: u64,
    ) -> Option<Arc<GpuKernel>> {
        let history = self.history();
        let mut credible = history.objects.iter().filter(|object| {
            object.last_seen_ns >= last_unload_ns
                && object.gone_ns.is_none_or(|gone| gone > time_ns)
        });
        credible.find_map(|object| object.kernels.get(&address)).cloned()
    }

    pub fn scanned_ns(&self) -> u64 {
        self.history().scanned_ns
    }

    /// Reads the objects that are new. `None` for a process that has no runtime, or is gone.
    pub fn scan(&self, space: &AddressSpace) -> Option<()> {
        let lists = lists_in(space);
        if lists.is_empty() {
            return None;
        }
        let mut history = self.history();
        history.scanned_ns = now_ns();
        let memory = File::open(space.thread?.path("mem")).ok()?;
        let nodes = lists.iter().map(|&list| walk(&memory, list)).collect::<Option<Vec<_>>>()?;
        history.update(space, &memory, &nodes.concat());
        Some(())
    }
}

impl History {
    /// `nodes` are all that were loaded at `scanned_ns`.
    fn update(&mut self, space: &AddressSpace, memory: &File, nodes: &[Node]) {
        let now = self.scanned_ns;
        let mut new_nodes: FxHashSet<_> = nodes.iter().collect();
        for object in self.objects.iter_mut().filter(|object| object.gone_ns.is_none()) {
            if new_nodes.remove(&object.node) {
                object.last_seen_ns = now;
            } else {
                object.gone_ns = Some(now);
            }
        }
        let mut room = self.forget_oldest();
        let sources: Vec<_> = nodes.iter().map(|node| Source::parse(&node.uri)).collect();
        // A buffer may be reused once it is loaded, so it holds only the last object that came from it.
        let buffers = sources.iter().flatten().filter(|source| source.path.is_none());
        let last_lengths: FxHashMap<_, _> =
            buffers.map(|buffer| (buffer.start, buffer.length)).collect();
        let is_intact = |source: &Source| {
            source.path.is_some() || last_lengths.get(&source.start) == Some(&source.length)
        };
        for (node, source) in nodes.iter().zip(sources).filter(|(node, _)| new_nodes.contains(node))
        {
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
            if let Some(source) = source.filter(is_intact)
                && let Err(error) = object.read(space, memory, &source, room)
            {
                let uri = String::from_utf8_lossy(&node.uri);
                log::debug!("the kernels of {uri:?} may have no names: {error:#}");
            }
            room -= object.bytes;
            self.objects.push(object);
        }
    }

    /// Gives the bytes that are free then.
    fn forget_oldest(&mut self) -> usize {
        let mut unloaded = self.objects.iter().filter(|object| object.gone_ns.is_some()).count();
        let mut bytes: usize = self.objects.iter().map(|object| object.bytes).sum();
        self.objects.retain(|object| {
            let is_forgotten =
                object.gone_ns.is_some() && (unloaded > MAX_UNLOADED || bytes > MAX_BYTES / 2);
            if is_forgotten {
                unloaded -= 1;
                bytes -= object.bytes;
            }
            !is_forgotten
        });
        MAX_BYTES.saturating_sub(bytes)
    }
}

impl CodeObject {
    /// Adds its kernels, as far as they fit into `room` bytes.
    fn read(
        &mut self,
        space: &AddressSpace,
        memory: &File,
        source: &Source,
        room: usize,
    ) -> Result<()> {
        let file = source.path.as_ref().map(|path| open(space, path)).transpose()?;
        let file = file.as_deref().unwrap_or(memory);
        let length = match source.length {
            Some(length) => length,
            None => file.metadata()?.len(),
        };
        let elf = Elf::open_part(file, source.start, length, object::elf::EM_AMDGPU)?
            .context("it is no code object")?;
        let target: Option<Arc<str>> = code_object::target(elf.flags).map(Arc::from);
        let add = |symbol: Symbol| {
            let Some(name) = symbol.name.strip_suffix(b".kd") else { return };
            let address = self.node.bias.wrapping_add(symbol.address);
            if self.bytes + name.len() + ENTRY_BYTES > room || self.kernels.contains_key(&address) {
                return;
            }
            self.bytes += name.len() + ENTRY_BYTES;
            let descriptor = elf.bytes(symbol.offset, DESCRIPTOR_BYTES).unwrap_or_default();
            let registers =
                target.as_ref().and_then(|target| code_object::registers(target, &descriptor));
            let kernel = GpuKernel { name: text(name), target: target.clone(), registers };
            self.kernels.insert(address, kernel.into());
        };
        elf.variables(add)
    }
}

/// A mapped file is the right one even if its name has since gone to another.
fn open(space: &AddressSpace, path: &Path) -> Result<Arc<File>> {
    if let Some(mapped) = space.files.values().find(|file| file.path == path) {
        return Ok(mapped.handle.clone());
    }
    Ok(space.root.as_ref().context("the process is gone")?.open(path)?.into())
}

/// `None` if the process is gone. A list that is being changed gives what is sound of it.
fn walk(memory: &File, list: u64) -> Option<Vec<Node>> {
    let words = |address: u64| {
        let mut bytes = [0; 32];
        memory.read_exact_at(&mut bytes, address).ok()?;
        Some([0, 8, 24].map(|offset| little_endian(&bytes, offset, 8).unwrap_or(0)))
    };
    // The list's second word points to its first node.
    let [_, mut address, _] = words(list)?;
    let mut nodes = Vec::new();
    let mut visited = FxHashSet::default();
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
struct Source {
    path: Option<PathBuf>,
    start: u64,
    length: Option<u64>,
}

impl Source {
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
        let start = number("offset=");
        let length = number("size=");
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
        let source = |path: Option<&str>, start, length| {
            Some(Source { path: path.map(PathBuf::from), start, length })
        };
        assert_eq!(Source::parse(b"file:///a%20b/k.co"), source(Some("/a b/k.co"), 0, None));
        assert_eq!(Source::parse(b"file:///a#offset=8&size=9"), source(Some("/a"), 8, Some(9)));
        assert_eq!(Source::parse(b"memory://7#offset=0x10&size=9"), source(None, 16, Some(9)));
        for bad in ["", "memory://7", "file:///%2", "file:///%\u{e9}a", "other:///a"] {
            assert_eq!(Source::parse(bad.as_bytes()), None, "{bad}");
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
