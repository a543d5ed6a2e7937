//! The symmetric heap. It has a table of its own, because its memory also comes through the runtime.

use std::collections::BTreeMap;

use crate::base::bounded::Bounded;
use crate::catalog::Role;
use crate::catalog::call::Call;
use crate::model::record::Handle;
use crate::model::summary::HeapRow;

const STATE_AFTER: &[(&str, &str)] = &[
    ("init", "created"),
    ("create", "created"),
    ("reserve", "reserved"),
    ("allocate", "allocated"),
    ("register", "registered"),
    ("export", "exported"),
    ("import", "imported"),
    ("remove_imported", "import_removed"),
    ("set_context", "context_set"),
    ("map", "mapped"),
    ("unmap", "unmapped"),
    ("free", "freed"),
    ("unreserve", "unreserved"),
    ("destroy", "destroyed"),
    ("finalize", "destroyed"),
];

struct Slice {
    bytes: u64,
    registered: bool,
}

#[derive(Default)]
pub struct Heaps {
    /// The number in `rows` of the heap that each entity stands for now.
    current: Bounded<Option<u64>, u64>,
    rows: Bounded<u64, HeapRow, 4096>,
    slices: Bounded<(u64, u64), Slice, { 1 << 20 }>,
    next_row: u64,
}

impl Heaps {
    /// Learns from a successful call.
    pub fn observe(&mut self, call: Call, process_rank: Option<u32>) -> Option<()> {
        let step = call.api().subject.as_str();
        let entity = if step == "create" { call.result() } else { call.number(Role::Entity) };
        let piece = call.number(Role::Slice).or(call.number(Role::Address));
        if entity == Some(0) || (step == "free" && piece == Some(0)) {
            return None;
        }
        if matches!(step, "create" | "init") {
            self.current.remove(&entity);
        }
        self.next_row += 1;
        let number = *self.current.get_or_insert_with(entity, || self.next_row)?;
        let row = self.rows.get_or_insert_with(number, || HeapRow {
            entity: entity.map(Handle),
            rank: call.index(Role::Rank).or(process_rank),
            ..Default::default()
        })?;
        row.state = STATE_AFTER.iter().find(|(name, _)| *name == step)?.1;
        match step {
            "init" => row.size_bytes = call.number(Role::Bytes),
            "export" => row.exports += 1,
            "import" => row.imports += 1,
            "allocate" | "register" => {
                let count = call.number(Role::Count).unwrap_or(1);
                let bytes = call.number(Role::Bytes)?.saturating_mul(count);
                let registered = step == "register";
                let sum = if registered { &mut row.registered_bytes } else { &mut row.live_bytes };
                *sum = sum.saturating_add(bytes);
                row.allocations += u64::from(!registered);
                row.peak_bytes = row.peak_bytes.max(row.live_bytes);
                self.slices.insert((number, call.result()?), Slice { bytes, registered });
            }
            "free" => {
                row.frees += 1;
                let Slice { bytes, registered } = self.slices.remove(&(number, piece?))?;
                let sum = if registered { &mut row.registered_bytes } else { &mut row.live_bytes };
                *sum = sum.saturating_sub(bytes);
            }
            // A shutdown frees no slice by itself; they end with their entity.
            "destroy" | "finalize" => {
                (row.live_bytes, row.registered_bytes) = (0, 0);
                self.slices.retain(|(heap, _), _| *heap != number);
            }
            _ => {}
        }
        None
    }

    pub fn rows(&self) -> impl Iterator<Item = HeapRow> {
        self.rows.iter().collect::<BTreeMap<_, _>>().into_values().cloned()
    }

    pub fn evictions(&self) -> u64 {
        self.current.evictions + self.rows.evictions + self.slices.evictions
    }
}
