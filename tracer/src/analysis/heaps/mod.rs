//! The symmetric heap. It has a table of its own, because its memory also comes through the runtime.

use std::collections::BTreeMap;

use super::analyzer::{Analyzer, Context, End, Ended, Outcome};
use super::process::Process;
use super::tables::Tables;
use crate::base::bounded::Bounded;
use crate::catalog::{Api, Kind, Role, Step};
use crate::model::record::Handle;
use crate::model::summary::HeapRow;

fn state_after(step: Step) -> Option<&'static str> {
    Some(match step {
        Step::Init | Step::Create => "created",
        Step::Reserve => "reserved",
        Step::Allocate => "allocated",
        Step::Register => "registered",
        Step::Export => "exported",
        Step::Import => "imported",
        Step::RemoveImported => "import_removed",
        Step::SetContext => "context_set",
        Step::Map => "mapped",
        Step::Unmap => "unmapped",
        Step::Free => "freed",
        Step::Unreserve => "unreserved",
        Step::Destroy | Step::Finalize => "destroyed",
        _ => return None,
    })
}

#[derive(PartialEq, Eq, Hash)]
struct SliceKey {
    heap: u64,
    handle: u64,
}

struct Slice {
    bytes: u64,
    is_registered: bool,
}

#[derive(Default)]
pub struct Heaps {
    /// The number in `rows` of the heap that each entity stands for now.
    current: Bounded<Option<u64>, u64>,
    rows: Bounded<u64, HeapRow, 4096>,
    slices: Bounded<SliceKey, Slice, { 1 << 20 }>,
    next_row: u64,
}

fn total_of(row: &mut HeapRow, is_registered: bool) -> &mut u64 {
    if is_registered { &mut row.registered_bytes } else { &mut row.live_bytes }
}

fn empty(row: &mut HeapRow) {
    row.live_bytes = 0;
    row.registered_bytes = 0;
}

impl Analyzer for Heaps {
    fn follows(&self, api: &Api) -> bool {
        api.kind == Kind::Heap
    }

    fn ended(&mut self, &Ended { call, outcome, .. }: &Ended, context: &mut Context) {
        let Some(step) = call.api().step.filter(|_| outcome == Outcome::Done) else { return };
        let Some(state) = state_after(step) else { return };
        let entity = if step == Step::Create { call.result() } else { call.number(Role::Entity) };
        let piece = call.number(Role::Slice).or(call.number(Role::Address));
        if entity == Some(0) || (step == Step::Free && piece == Some(0)) {
            return;
        }
        if matches!(step, Step::Create | Step::Init) {
            self.current.remove(&entity);
        }
        self.next_row += 1;
        let Some(&mut heap) = self.current.get_or_insert_with(entity, || self.next_row) else {
            return;
        };
        let new = || HeapRow {
            entity: entity.map(Handle),
            rank: call.index(Role::Rank).or(context.process.info.rank),
            ..Default::default()
        };
        let Some(row) = self.rows.get_or_insert_with(heap, new) else { return };
        row.state = state;
        match step {
            Step::Init => row.size_bytes = call.number(Role::Bytes),
            Step::Export => row.exports += 1,
            Step::Import => row.imports += 1,
            Step::Allocate | Step::Register => {
                let Some(bytes) = call.number(Role::Bytes) else { return };
                let bytes = bytes.saturating_mul(call.number(Role::Count).unwrap_or(1));
                let is_registered = step == Step::Register;
                let total = total_of(row, is_registered);
                *total = total.saturating_add(bytes);
                row.allocations += u64::from(!is_registered);
                row.peak_bytes = row.peak_bytes.max(row.live_bytes);
                if let Some(handle) = call.result() {
                    self.slices.insert(SliceKey { heap, handle }, Slice { bytes, is_registered });
                }
            }
            Step::Free => {
                row.frees += 1;
                if let Some(slice) =
                    piece.and_then(|handle| self.slices.remove(&SliceKey { heap, handle }))
                {
                    let total = total_of(row, slice.is_registered);
                    *total = total.saturating_sub(slice.bytes);
                }
            }
            // A shutdown frees no slice by itself; they end with their entity.
            Step::Destroy | Step::Finalize => {
                empty(row);
                self.slices.retain(|slice, _| slice.heap != heap);
            }
            _ => {}
        }
    }

    fn program_ended(&mut self, end: End, _context: &mut Context) {
        self.current.clear();
        self.slices.clear();
        if let End::Exec { .. } = end {
            self.rows.values_mut().for_each(empty);
        }
    }

    fn evictions(&self) -> u64 {
        self.current.evictions + self.rows.evictions + self.slices.evictions
    }

    fn report(&self, _process: &Process, tables: &mut Tables) {
        let in_order = BTreeMap::from_iter(self.rows.iter());
        tables.add(|summary| &mut summary.heaps, in_order.into_values().cloned());
    }
}
