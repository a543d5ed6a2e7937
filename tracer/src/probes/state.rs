//! The probes as they are now, in all processes. The attacher and the budget share this.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::link_reaper::LinkReaper;
use super::tables::Tables;
use super::traced::Traced;
use super::{BpfMaps, Linker, Outbox};
use crate::model::event::ProcessId;

/// What it takes to change the probes of any process.
pub struct Context {
    pub maps: Arc<BpfMaps>,
    pub linker: Linker,
    pub reaper: LinkReaper,
    pub tables: Tables,
    pub outbox: Outbox,
}

pub struct ProbeState {
    pub context: Context,
    pub processes: FxHashMap<u32, Traced>,
    /// The share of wall time that probes may add to a process, where a `BudgetController` runs.
    pub budget: Option<f64>,
    pub last_id: ProcessId,
    pub is_closed: bool,
}

impl ProbeState {
    pub fn new(maps: Arc<BpfMaps>, outbox: Outbox) -> Result<Self> {
        let context = Context {
            linker: Linker::new(maps.clone())?,
            reaper: LinkReaper::new(maps.clone()),
            tables: Tables::new(maps.clone()),
            maps,
            outbox,
        };
        let processes = FxHashMap::default();
        Ok(Self { context, processes, budget: None, last_id: 0, is_closed: false })
    }

    /// For those who let go of the lock in between: by now the pid may be another process's.
    pub fn same_process(&mut self, pid: u32, id: ProcessId) -> Option<(&mut Traced, &mut Context)> {
        let traced = self.processes.get_mut(&pid).filter(|traced| traced.id() == id)?;
        Some((traced, &mut self.context))
    }
}
