//! The slowest calls of a trace that was made with `--slower-than`.

use std::collections::BTreeMap;

use super::analyzer::{Analyzer, Context, End, Ended};
use super::process::Process;
use super::tables::Tables;
use crate::catalog::Api;
use crate::model::summary::SlowCallRow;

const KEPT: usize = 1000;

#[derive(Default)]
pub struct SlowCalls {
    /// By duration and id, without the time in UTC.
    calls: BTreeMap<(u64, u64), SlowCallRow>,
}

impl Analyzer for SlowCalls {
    fn follows(&self, _api: &Api) -> bool {
        true
    }

    fn reads_slow_calls_only(&self) -> bool {
        true
    }

    fn ended(&mut self, &Ended { call, .. }: &Ended, context: &mut Context) {
        let Some(duration_ns) = call.duration_ns() else { return };
        let row = SlowCallRow {
            tid: call.tid(),
            name: call.api().name.clone(),
            start_ns: call.start_ns(),
            utc: None,
            duration_ns,
            stacks: context.process.stacks(call.stacks()).cloned().unwrap_or_default(),
        };
        self.calls.insert((duration_ns, call.open.id), row);
        if self.calls.len() > KEPT {
            self.calls.pop_first();
        }
    }

    fn program_ended(&mut self, _end: End, _context: &mut Context) {}

    /// The table is of the slowest calls, so a faster one that leaves it is no loss.
    fn evictions(&self) -> u64 {
        0
    }

    fn report(&self, _process: &Process, tables: &mut Tables) {
        let meta = tables.meta;
        let dated =
            |call: &SlowCallRow| SlowCallRow { utc: meta.utc_of(call.start_ns), ..call.clone() };
        tables.add(|summary| &mut summary.slow_calls, self.calls.values().rev().map(dated));
    }
}
