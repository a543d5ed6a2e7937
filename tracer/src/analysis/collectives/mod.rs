//! Reports the collectives on each communicator, and the last one of each process.

use super::analyzer::{Analyzer, Context, End};
use super::process::Process;
use super::tables::Tables;
use crate::catalog::Kind;
use crate::model::summary::{CollectiveRow, SequenceFrom};

/// The counts are the process's own, since they number each collective's record.
#[derive(Default)]
pub struct Collectives;

impl Analyzer for Collectives {
    fn program_ended(&mut self, _end: End, _context: &mut Context) {}

    fn evictions(&self) -> u64 {
        0
    }

    fn report(&self, process: &Process, tables: &mut Tables) {
        tables.add(|summary| &mut summary.collectives, rows(process));
        tables.add(|summary| &mut summary.last_collectives, process.communicators.last.clone());
    }
}

pub fn rows(process: &Process) -> Vec<CollectiveRow> {
    let mut rows: Vec<_> = process.communicators.rows().collect();
    if process.sampling.touches(Kind::uses_communicator) {
        for row in &mut rows {
            row.sequence_from = SequenceFrom::Sampled;
            row.bytes = None;
        }
    }
    rows
}
