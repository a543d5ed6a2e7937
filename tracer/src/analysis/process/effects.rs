//! What a call changes in its process, and which activities it stands for.

use std::sync::Arc;

use super::Process;
use super::ledger::{Block, BlockKey, Ledger};
use crate::accelerators::ascend::structs::{ACL_COPY_ATTRIBUTE, acl_batch_direction};
use crate::accelerators::is_out_of_memory;
use crate::analysis::analyzer::Outcome;
use crate::base::cache::Cache;
use crate::catalog::call::Call;
use crate::catalog::{Kind, Resource, Role};
use crate::model::record::{
    Activity, Direction, Handle, Kernel, Memcpy, Memory, MemoryKind, Memset,
};

/// The size behind each shareable handle of a host, which its importer is not told. Nothing says
/// when a handle is dead, so old ones make room. An import of one of those has an unknown size.
pub type ExportedSizes = Cache<u64, u64, 65536>;

impl Process {
    /// Takes a call that has ended, and adds what it did to `activities`.
    pub fn apply(
        &mut self,
        call: Call,
        outcome: Outcome,
        exported_sizes: &mut ExportedSizes,
        activities: &mut Vec<Activity>,
    ) {
        match (outcome, call.api().kind) {
            (Outcome::Covered, _) => self.pass_name_out(call),
            // A capture ends even when ending it fails.
            (_, Kind::EndCapture) => self.captures.end(call),
            (Outcome::Done, _) => self.apply_success(call, exported_sizes, activities),
            (Outcome::Failed, Kind::Free) => self.ledger.undo_free(call.open.id, call.start_ns()),
            (Outcome::Failed, Kind::Allocate) => {
                if call.error().is_some_and(|error| is_out_of_memory(&error)) {
                    self.ledger.note_out_of_memory(call, extent(call));
                }
            }
            (Outcome::Failed | Outcome::Captured, _) => {}
        }
    }

    /// A runtime's launch may have a handle whose name only the driver's launch under it knows.
    fn pass_name_out(&mut self, call: Call) {
        if let Some(name) = self.names.function_of(call) {
            for outer in self.open.on_thread(call.tid()) {
                outer.inner_name = Some(name.clone());
            }
        }
    }

    fn apply_success(
        &mut self,
        call: Call,
        exported_sizes: &mut ExportedSizes,
        activities: &mut Vec<Activity>,
    ) {
        let api = call.api();
        match api.kind {
            Kind::Allocate | Kind::Free => {
                activities.extend(self.change_memory(call, exported_sizes).map(Activity::Memory));
            }
            Kind::Map | Kind::Unmap => self.change_mapping(call),
            Kind::Export => {
                let block = BlockKey::of(call).and_then(|key| self.ledger.block(key));
                if let Some(bytes) = block.and_then(|block| block.bytes)
                    && let Some(shareable) = call.number(Role::Shareable)
                {
                    exported_sizes.put(shareable, bytes);
                }
            }
            Kind::Copy => copies(call, &self.ledger, |copy| activities.push(Activity::Copy(copy))),
            Kind::Memset => activities.push(Activity::Memset(memset(call))),
            Kind::Launch | Kind::Operator => {
                activities.push(Activity::Kernel(kernel(call, self.kernel_name(call))));
            }
            Kind::Collective => {
                activities
                    .push(Activity::Collective(self.communicators.count(call, self.info.rank)));
            }
            Kind::Join | Kind::Query | Kind::Leave => self.communicators.observe(call),
            Kind::Name => self.names.register(call),
            Kind::Prepare => {
                if let Some(executor) = call.number(Role::Executor) {
                    self.prepared.insert(executor, call.open.id);
                }
            }
            Kind::SetDevice
            | Kind::CreateContext
            | Kind::SetContext
            | Kind::PushContext
            | Kind::PopContext => self.devices.observe(call),
            Kind::Create | Kind::Destroy if api.resource == Some(Resource::Stream) => {
                self.devices.observe_stream(call)
            }
            Kind::BeginCapture | Kind::RecordEvent | Kind::WaitEvent => self.captures.observe(call),
            _ => {}
        }
    }

    fn change_memory(&mut self, call: Call, exported_sizes: &mut ExportedSizes) -> Option<Memory> {
        let api = call.api();
        let key = BlockKey::of(call);
        // Freeing null is a way to start the runtime, and an empty allocation may give null.
        if key == Some(BlockKey::Address(0)) {
            return None;
        }
        let location = call.enumerated(Role::Location);
        let on_host = location.and_then(|(names, value)| names.on_device(value)) == Some(false);
        let kind = if on_host { MemoryKind::Host } else { api.memory.unwrap_or_default() };
        let device =
            self.devices.of(call).filter(|_| !matches!(kind, MemoryKind::Host | MemoryKind::Pool));
        let mut block = Block { kind, device, bytes: None, origin: Default::default() };
        let (operation, time_ns) = if api.kind == Kind::Allocate {
            let end_ns = call.end_ns()?;
            let exported = || exported_sizes.get(&call.number(Role::Shareable)?).copied();
            block.bytes = extent(call).or_else(exported);
            let stacks = self.stacks.get(&call.stacks());
            block.origin = self.ledger.sites.origin(call, kind, self.names.caller(call), stacks);
            self.ledger.allocate(key, block, end_ns);
            ("allocate", end_ns)
        } else {
            block = self.ledger.end_free(call.open.id, block);
            ("free", call.start_ns())
        };
        Some(Memory {
            operation,
            kind: block.kind,
            address: call.number(Role::Address).or(call.number(Role::Handle)).map(Handle),
            bytes: block.bytes,
            device: block.device.map(|device| device.index),
            stream: call.handle(Role::Stream),
            time_ns,
        })
    }

    fn change_mapping(&mut self, call: Call) {
        let bytes = call.number(Role::Bytes);
        match (call.api().kind, call.number(Role::Address), bytes.zip(call.number(Role::Handle))) {
            (Kind::Unmap, Some(address), _) => {
                self.ledger.unmap(address, bytes.unwrap_or(0), call.start_ns())
            }
            (Kind::Map, Some(address), Some((bytes, handle))) => {
                self.ledger.map(address, bytes, handle, call.start_ns())
            }
            _ => self.ledger.doubt = Some("the arguments of a mapping could not be read"),
        }
    }

    fn kernel_name(&mut self, call: Call) -> Arc<str> {
        if call.api().kind == Kind::Operator {
            return call.api().name.clone();
        }
        let name = self.names.function_of(call).or_else(|| call.open.inner_name.clone());
        name.unwrap_or_else(|| self.names.unnamed(call))
    }
}

/// The size of a block, a copy or a fill, in however many dimensions the call gives it.
fn extent(call: Call) -> Option<u64> {
    let api = call.api();
    // An allocation is as wide as its pitch, while a copy leaves the padding out.
    let is_padded = api.kind == Kind::Allocate && api.has(Role::Pitch);
    let width = if api.has(Role::Bytes) && !is_padded {
        Role::Bytes
    } else if api.has(Role::Width) && !is_padded {
        Role::Width
    } else {
        Role::Pitch
    };
    let factor = |role| if api.has(role) { call.number(role) } else { Some(1) };
    let row_bytes = call.number(width)?.checked_mul(api.element_bytes)?;
    row_bytes.checked_mul(factor(Role::Height)?)?.checked_mul(factor(Role::Depth)?)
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
fn copies(call: Call, ledger: &Ledger, mut each: impl FnMut(Memcpy)) {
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

fn memset(call: Call) -> Memset {
    Memset {
        bytes: extent(call),
        value: call.value(Role::Value),
        asynchronous: call.api().asynchronous,
        ..Default::default()
    }
}

fn kernel(call: Call, name: Arc<str>) -> Kernel {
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
