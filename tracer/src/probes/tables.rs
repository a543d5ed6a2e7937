//! Hands out the entries of the kernel's tables: slots, plans, exits and PID namespaces.

use std::sync::{Arc, Mutex};

use npu_trace_common::exits::{Exit, MAX_EXITS};
use npu_trace_common::{MAX_NAMESPACES, MAX_PLANS, Namespace, Plan, process_key};
use rustc_hash::FxHashMap;

use super::host;
use super::maps::BpfMaps;
use crate::base::sync::lock;
use crate::linux::procfs::Task;

/// Slots that the reader has taken the last totals from.
pub type FreedSlots = Arc<Mutex<Vec<u32>>>;

struct NamespaceUse {
    namespace: Namespace,
    processes: usize,
}

pub struct Tables {
    maps: Arc<BpfMaps>,
    next_slot: u32,
    pub freed_slots: FreedSlots,
    plans: FxHashMap<Plan, u16>,
    exits: FxHashMap<Exit, u16>,
    /// `None` for a tracer on the host.
    namespaces: Option<Vec<NamespaceUse>>,
}

impl Tables {
    pub fn new(maps: Arc<BpfMaps>) -> Self {
        let namespaces = host::is_in_pid_namespace().then(Vec::new);
        Self {
            maps,
            next_slot: 0,
            freed_slots: Arc::default(),
            plans: FxHashMap::default(),
            exits: FxHashMap::default(),
            namespaces,
        }
    }

    pub fn slot(&mut self) -> Option<u32> {
        let freed = lock(&self.freed_slots).pop();
        if freed.is_some() || self.next_slot == self.maps.slot_count {
            return freed;
        }
        self.next_slot += 1;
        Some(self.next_slot - 1)
    }

    pub fn plan(&mut self, plan: &Plan) -> Option<u16> {
        if let Some(&index) = self.plans.get(plan) {
            return Some(index);
        }
        let index = Some(self.plans.len() as u32).filter(|&index| index < MAX_PLANS)?;
        self.maps.plans.insert(index, *plan).ok()?;
        self.plans.insert(*plan, index as u16);
        Some(index as u16)
    }

    /// The index of the first, which leads on to the others. Zero stands for none.
    pub fn exits(&mut self, exits: &[Exit]) -> Option<u16> {
        exits.iter().rev().try_fold(0, |next, exit| {
            let exit = Exit { next, ..*exit };
            if let Some(&index) = self.exits.get(&exit) {
                return Some(index);
            }
            let index = Some(self.exits.len() as u32 + 1).filter(|&index| index < MAX_EXITS)?;
            self.maps.exits.insert(index, exit).ok()?;
            self.exits.insert(exit, index as u16);
            Some(index as u16)
        })
    }

    /// How the probes will know a process. Outside the host's namespace they can learn only the
    /// id that a process has in its own.
    pub fn process_key(&mut self, pid: u32, thread: Task) -> Option<u64> {
        let Some(known) = &mut self.namespaces else { return Some(process_key(0, pid)) };
        let own_pid = *thread.namespace_pids().last()?;
        let (device, inode) = thread.pid_namespace().ok()?;
        let device = u64::from(libc::major(device)) << 20 | u64::from(libc::minor(device));
        let namespace = Namespace { device, inode };
        let same = known.iter().position(|used| used.namespace == namespace);
        let index =
            same.or(known.iter().position(|used| used.processes == 0)).unwrap_or(known.len());
        if index == MAX_NAMESPACES as usize {
            return None;
        }
        if index == known.len() {
            known.push(NamespaceUse { namespace, processes: 0 });
        }
        self.maps.namespaces.insert(index as u32, namespace).ok()?;
        known[index].namespace = namespace;
        known[index].processes += 1;
        Some(process_key(index as u32, own_pid))
    }

    pub fn release_process_key(&mut self, key: u64) {
        if let Some(known) = &mut self.namespaces {
            known[(key >> 32) as usize].processes -= 1;
        }
    }
}
