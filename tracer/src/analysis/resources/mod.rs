//! Jobs run out of streams, events and graphs, so their numbers are followed.

use std::collections::BTreeMap;

use super::analyzer::{Analyzer, Context, End, Ended, Outcome};
use super::process::Process;
use super::tables::Tables;
use crate::base::bounded::Bounded;
use crate::catalog::{Api, Kind, Resource, Role};
use crate::model::summary::ResourceRow;

#[derive(Default)]
pub struct Resources {
    live: Bounded<(Resource, u64), (), { 1 << 20 }>,
    rows: BTreeMap<Resource, ResourceRow>,
}

/// What an API makes or destroys, and the argument that has its handle.
fn resource_of(api: &Api) -> Option<(Resource, Role)> {
    let resource = match api.kind {
        Kind::EndCapture => Resource::Graph,
        Kind::Create | Kind::Destroy => api.resource?,
        _ => return None,
    };
    let role = match resource {
        Resource::Stream => Role::Stream,
        Resource::Event => Role::Event,
        Resource::Graph => Role::Graph,
        // The dispatches count these.
        Resource::Queue => return None,
    };
    Some((resource, role))
}

impl Analyzer for Resources {
    fn follows(&self, api: &Api) -> bool {
        resource_of(api).is_some()
    }

    fn ended(&mut self, &Ended { call, outcome, .. }: &Ended, _context: &mut Context) {
        let Some((resource, role)) = resource_of(call.api()) else { return };
        let Some(handle) = call.number(role).filter(|_| outcome == Outcome::Done) else { return };
        let new = || ResourceRow { kind: resource.name().to_owned(), ..ResourceRow::default() };
        let row = self.rows.entry(resource).or_insert_with(new);
        if call.api().kind == Kind::Destroy {
            row.destroyed += 1;
            row.live -= u64::from(self.live.remove(&(resource, handle)).is_some());
        } else {
            row.created += 1;
            row.live += u64::from(self.live.insert((resource, handle), ()).is_none());
            row.peak = row.peak.max(row.live);
        }
    }

    fn program_ended(&mut self, end: End, _context: &mut Context) {
        self.live.clear();
        if let End::Exec { .. } = end {
            self.rows.values_mut().for_each(|row| row.live = 0);
        }
    }

    fn evictions(&self) -> u64 {
        self.live.evictions
    }

    fn report(&self, _process: &Process, tables: &mut Tables) {
        tables.add(|summary| &mut summary.resources, self.rows.values().cloned());
    }
}
