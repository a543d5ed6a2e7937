//! Copies, fills and kernels: reading them from calls, naming them, and adding them up.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::counters::CounterTotals;
use super::ledger::Ledger;
use crate::accelerators::ascend::structs::{ACL_COPY_ATTRIBUTE, acl_batch_direction};
use crate::base::bounded::{Bounded, add_known};
use crate::base::text::demangle;
use crate::catalog::call::Call;
use crate::catalog::{Kind, Role};
use crate::model::record::{Activity, Direction, Kernel, Memcpy, Memset};
use crate::model::summary::{CopyRow, KernelRow};

/// The size of a block, a copy or a fill, in however many dimensions the call gives it.
pub fn extent(call: Call) -> Option<u64> {
    let api = call.api();
    let first = [Role::Bytes, Role::Width, Role::Pitch].into_iter().find(|&role| api.has(role))?;
    // An allocation is as wide as its pitch, while a copy leaves the padding out.
    let first =
        if api.kind == Kind::Allocate && api.has(Role::Pitch) { Role::Pitch } else { first };
    let mut others = [Role::Height, Role::Depth].into_iter().filter(|&role| api.has(role));
    let width = call.number(first)?.checked_mul(api.element_bytes)?;
    others.try_fold(width, |bytes, role| bytes.checked_mul(call.number(role)?))
}

fn direction(call: Call, ledger: &Ledger) -> Direction {
    let given = call.enumerated(Role::Direction).map(|(kinds, value)| kinds.direction(value));
    let on_device = |memory_type, address| {
        let typed = call.enumerated(memory_type).and_then(|(types, value)| types.on_device(value));
        typed.or_else(|| ledger.is_on_device(call.number(address)?))
    };
    match call.api().direction.or(given) {
        Some(direction) if direction != Direction::Unknown => direction,
        _ => Direction::between(
            on_device(Role::SrcType, Role::Src),
            on_device(Role::DstType, Role::Dst),
        ),
    }
}

/// Gives each copy that a call asked for.
pub fn copies(call: Call, ledger: &Ledger, mut each: impl FnMut(Memcpy)) {
    let asynchronous = call.api().asynchronous;
    let mut copy =
        |bytes, direction| each(Memcpy { bytes, direction, asynchronous, ..Default::default() });
    let Some(sizes) = call.numbers(Role::Sizes) else {
        return copy(extent(call), direction(call, ledger));
    };
    let starts: Vec<_> = call.numbers(Role::AttributeStarts).into_iter().flatten().collect();
    let attributes = call.bytes(Role::Attributes).unwrap_or_default();
    for (index, bytes) in (0..).zip(sizes) {
        let position = starts.iter().rposition(|&start| start <= index);
        let offset = position.map(|position| position * ACL_COPY_ATTRIBUTE.bytes);
        let attribute = offset.and_then(|offset| attributes.get(offset..));
        copy(Some(bytes), attribute.map(acl_batch_direction).unwrap_or_default());
    }
}

pub fn memset(call: Call) -> Memset {
    let (bytes, value, asynchronous) =
        (extent(call), call.value(Role::Value), call.api().asynchronous);
    Memset { bytes, value, asynchronous, ..Default::default() }
}

pub fn kernel(call: Call, name: Arc<str>) -> Kernel {
    let sizes = |whole, [x, y, z]: [Role; 3]| {
        let later_axis = |role| call.number(role).unwrap_or(1) as u32;
        call.dim3(whole).or_else(|| Some([call.number(x)? as u32, later_axis(y), later_axis(z)]))
    };
    let shared_bytes = call.number(Role::SharedBytes);
    let mut kernel = Kernel { name, shared_bytes, ..Default::default() };
    kernel.set_shape(
        sizes(Role::Grid, [Role::GridX, Role::GridY, Role::GridZ]),
        sizes(Role::Block, [Role::BlockX, Role::BlockY, Role::BlockZ]),
    );
    if let Some((items, block)) = kernel.grid.zip(kernel.block).filter(|_| call.api().work_items) {
        kernel.set_work_items(items, block);
    }
    kernel
}

/// What is known about addresses in the target.
#[derive(Default)]
pub struct Names {
    /// Still mangled: a program registers many thousands of kernels and launches few.
    functions: Bounded<u64, Arc<str>, { 1 << 18 }>,
    shown: Bounded<u64, Arc<str>>,
    callers: Bounded<u64, Arc<str>>,
    /// By handle and caller. Only a cache.
    stand_in_names: Bounded<(Option<u64>, u64), Arc<str>>,
}

impl Names {
    pub fn name_function(&mut self, function: u64, name: Option<Arc<str>>) {
        self.shown.remove(&function);
        match name {
            Some(name) => self.functions.insert(function, name),
            None => self.functions.remove(&function),
        };
    }

    /// A name that the runtime was told is better than a symbol's.
    pub fn offer_symbol(&mut self, address: u64, name: &str) {
        self.functions.get_or_insert_with(address, || name.into());
    }

    pub fn name_caller(&mut self, address: u64, library: &str) {
        self.callers.insert(address, library.into());
        self.stand_in_names = Bounded::default();
    }

    pub fn observe(&mut self, call: Call) -> Option<()> {
        let of_source = || self.functions.get(&call.number(Role::Source)?).cloned();
        self.name_function(call.number(Role::Function)?, call.text(Role::Name).or_else(of_source));
        None
    }

    pub fn function(&mut self, function: u64) -> Option<Arc<str>> {
        if let Some(name) = self.shown.get(&function) {
            return Some(name.clone());
        }
        let name = demangle(self.functions.get(&function)?);
        self.shown.insert(function, name.clone());
        Some(name)
    }

    pub fn caller(&self, call: Call) -> Option<&Arc<str>> {
        self.callers.get(&call.caller())
    }

    pub fn unnamed(&mut self, call: Call) -> Arc<str> {
        let key = (call.number(Role::Function), call.caller());
        if let Some(name) = self.stand_in_names.get(&key) {
            return name.clone();
        }
        let handle = call.value(Role::Function);
        let name: Arc<str> = match self.caller(call) {
            Some(library) => format!("{handle} (from {library})").into(),
            None => handle.to_string().into(),
        };
        self.stand_in_names.insert(key, name.clone());
        name
    }

    pub fn evictions(&self) -> u64 {
        self.functions.evictions + self.callers.evictions
    }
}

#[derive(Default)]
pub struct WorkTotals {
    copies: BTreeMap<Direction, CopyRow>,
    kernels: Bounded<Arc<str>, (KernelRow, CounterTotals)>,
    pub has_device_times: bool,
    pub small_copies: u64,
}

impl WorkTotals {
    /// `executions` is 0 for a profiler's record of work that was counted already.
    pub fn add(&mut self, activity: &mut Activity, executions: u64) {
        let device_ns = activity
            .execution_mut()
            .and_then(|execution| execution.device_end_ns?.checked_sub(execution.device_start_ns?));
        self.has_device_times |= device_ns.is_some();
        match activity {
            Activity::Copy(Memcpy { direction, bytes, .. }) if executions > 0 => {
                let empty = CopyRow { direction: *direction, count: 0, bytes: Some(0) };
                let row = self.copies.entry(*direction).or_insert(empty);
                row.count += 1;
                self.small_copies += u64::from(bytes.is_some_and(|bytes| bytes < 4096));
                add_known(&mut row.bytes, *bytes);
            }
            Activity::Kernel(kernel) => {
                let name = &kernel.name;
                let empty =
                    || (KernelRow { name: name.clone(), ..Default::default() }, Default::default());
                let Some((row, counters)) = self.kernels.get_or_insert_with(name.clone(), empty)
                else {
                    return;
                };
                row.launches += executions;
                kernel.counters().iter().for_each(|reading| counters.add(reading));
                if let Some(device_ns) = device_ns {
                    row.device_ns = Some(row.device_ns.unwrap_or(0).saturating_add(device_ns));
                }
            }
            _ => {}
        }
    }

    pub fn copies(&self) -> impl Iterator<Item = CopyRow> {
        self.copies.values().cloned()
    }

    pub fn kernels(&self) -> impl Iterator<Item = KernelRow> {
        let row = |(row, counters): &(KernelRow, CounterTotals)| KernelRow {
            counters: counters.rows(),
            ..row.clone()
        };
        let mut rows: Vec<_> = self.kernels.values().map(row).collect();
        rows.sort_by(|a, b| {
            (b.device_ns, b.launches, &a.name).cmp(&(a.device_ns, a.launches, &b.name))
        });
        rows.into_iter()
    }

    pub fn evictions(&self) -> u64 {
        self.kernels.evictions
    }
}
