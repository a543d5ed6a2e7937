//! What the calls of one process have made known about it. Analyzers read this, and never write it.

mod captures;
mod communicators;
mod devices;
mod effects;
pub mod ledger;
mod names;
mod sampling;
mod slowdown;

use std::sync::Arc;

use captures::Captures;
pub use captures::StreamKey;
use communicators::Communicators;
pub use communicators::is_point_to_point;
use devices::Devices;
pub use effects::ExportedSizes;
use ledger::{BlockKey, Ledger};
use names::Names;
use npu_trace_common::flag;
use sampling::Sampling;
use slowdown::ThreadShares;

use super::analyzer::End;
use super::latency::ApiTally;
use super::trace::TraceInfo;
use crate::base::bounded::Bounded;
use crate::catalog::call::{Call, OpenCall};
use crate::catalog::pairing::OpenCalls;
use crate::catalog::{Kind, Role};
use crate::model::event::{Metadata, ProbeEvent, ProcessInfo};
use crate::model::frames::Stacks;
use crate::model::summary::PerProcess;

#[derive(Default)]
pub struct Process {
    /// How the summary's rows name it.
    pub owner: PerProcess<()>,
    pub info: Arc<ProcessInfo>,
    /// When it was met, and when it ended.
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub apis: Vec<ApiTally>,
    pub sampling: Sampling,
    pub threads: ThreadShares,
    /// What the probes have cost its threads.
    pub added_ns: Option<u64>,
    pub open: OpenCalls,
    /// The calls that were open when the process or the trace ended, oldest first.
    left_open: Vec<OpenCall>,
    pub devices: Devices,
    pub names: Names,
    pub ledger: Ledger,
    pub captures: Captures,
    pub communicators: Communicators,
    stacks: Bounded<u32, Arc<Stacks>>,
    /// The first phase of each operator that has not run yet, by executor.
    prepared: Bounded<u64, u64>,
}

impl Process {
    pub fn new(owner: PerProcess<()>, start_ns: u64) -> Self {
        Self { owner, start_ns, ..Self::default() }
    }

    pub fn describe(&mut self, info: &Arc<ProcessInfo>) {
        self.info = info.clone();
        self.owner.pid = info.pid;
        self.devices.from_outside = info.inferred_device;
    }

    pub fn learn(&mut self, metadata: &Metadata) {
        match metadata {
            Metadata::Symbol { address, name, .. } => self.names.name_symbol(*address, name),
            Metadata::Caller { address, library, .. } => self.names.name_caller(*address, library),
            Metadata::Stacks { id, stacks, .. } => _ = self.stacks.insert(*id, stacks.clone()),
            Metadata::Overhead { added_ns, .. } => self.added_ns = Some(*added_ns),
            _ => {}
        }
    }

    /// Opens a call of the API at this place in `apis`.
    #[inline]
    pub fn enter(&mut self, api: usize, entry: &ProbeEvent, id: u64, trace: &TraceInfo) {
        self.threads.count(entry);
        let open = self.open.begin(&self.apis[api].api, entry, id);
        // Taken at the entry: the operator frees its executor, which another thread may then get.
        if open.api.kind == Kind::Operator {
            let executor = Call { open, exit: None }.number(Role::Executor);
            open.prepared_by = executor.and_then(|executor| self.prepared.remove(&executor));
        }
        open.captured = self.captures.takes(Call { open, exit: None });
        open.covered |= self.info.traces_launcher && entry.flags & flag::FROM_ABOVE != 0;
        if open.api.kind == Kind::Free
            && !(open.covered || open.captured || trace.has_only_slow_calls())
            && let Some(key) = BlockKey::of(Call { open, exit: None })
        {
            self.ledger.begin_free(id, key, entry.time_ns);
        }
    }

    /// The call ended in a way that was not seen, so it may have taken effect after all.
    pub fn missed_result_of(&mut self, call: Call) {
        if matches!(call.api().kind, Kind::Allocate | Kind::Free) {
            self.ledger.doubt = Some("the result of an allocation or a free was not seen");
        }
    }

    /// `open_calls` are those that the end cut short, newest first.
    pub fn end_program(&mut self, end: End, open_calls: Vec<OpenCall>) {
        match end {
            End::Exec { .. } => {
                self.ledger.free_everything();
                self.names.forget_registered();
            }
            End::Stop => {
                self.left_open.extend(open_calls.into_iter().rev());
                self.ledger.forget_blocks();
                self.names.forget_all();
            }
        }
        self.devices.forget_all();
        self.captures.forget_all();
        self.communicators.forget_all();
        self.prepared.clear();
    }

    pub fn stacks(&self, id: u32) -> Option<&Arc<Stacks>> {
        self.stacks.get(&id)
    }

    pub fn device_of(&self, call: Call) -> Option<u32> {
        self.devices.of(call).map(|device| device.index)
    }

    /// Outermost first.
    pub fn calls_on(&self, tid: u32) -> impl DoubleEndedIterator<Item = Call<'_>> + Clone {
        self.open.of_thread(tid).iter().map(|open| Call { open, exit: None })
    }

    pub fn innermost_call(&self, tid: u32) -> Option<Call<'_>> {
        self.calls_on(tid).next_back()
    }

    /// The calls that are running, or were when the process or the trace ended.
    pub fn running_calls(&self) -> impl Iterator<Item = &OpenCall> {
        self.left_open.iter().chain(self.open.iter()).filter(|open| open.awaits_return())
    }

    pub fn evictions(&self) -> u64 {
        self.devices.evictions()
            + self.names.evictions()
            + self.ledger.evictions()
            + self.ledger.sites.evictions()
            + self.captures.evictions()
            + self.communicators.evictions()
            + self.stacks.evictions
            + self.prepared.evictions
    }
}
