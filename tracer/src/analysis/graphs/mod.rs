//! Graphs: the launches that each one captured, and how often it was replayed.

use std::collections::BTreeMap;

use super::analyzer::{Analyzer, Context, End, Ended, Outcome};
use super::process::{Process, StreamKey};
use super::tables::Tables;
use crate::base::bounded::Bounded;
use crate::catalog::call::Call;
use crate::catalog::{Api, Kind, Resource, Role};
use crate::model::record::Handle;
use crate::model::summary::GraphRow;

#[derive(Default)]
pub struct Graphs {
    /// For each capture that is going on.
    launches: Bounded<StreamKey, u64>,
    /// The number in `rows` of the graph that each handle stands for now.
    current: Bounded<u64, u64>,
    rows: Bounded<u64, GraphRow>,
    next_row: u64,
}

impl Analyzer for Graphs {
    fn follows(&self, api: &Api) -> bool {
        use Kind::{BeginCapture, EndCapture, Launch, Operator, Replay};
        matches!(api.kind, BeginCapture | EndCapture | Launch | Operator | Replay)
            || api.resource == Some(Resource::Graph)
    }

    fn ended(&mut self, &Ended { call, outcome, .. }: &Ended, context: &mut Context) {
        match (outcome, call.api().kind) {
            (Outcome::Captured, Kind::Launch | Kind::Operator) => {
                let capture = context.process.captures.of(call);
                if let Some(launches) = capture.and_then(|capture| self.launches.get_mut(&capture))
                {
                    *launches += 1;
                }
            }
            (Outcome::Done, Kind::BeginCapture) => {
                if let Some(capture) = StreamKey::of(call) {
                    self.launches.insert(capture, 0);
                }
            }
            // A capture ends even when ending it fails.
            (Outcome::Done | Outcome::Failed, Kind::EndCapture) => {
                let launches =
                    StreamKey::of(call).and_then(|capture| self.launches.remove(&capture));
                if let Some(graph) = call.number(Role::Graph) {
                    self.add_row(graph, launches);
                }
            }
            (Outcome::Done, Kind::Create | Kind::Destroy | Kind::Replay) => self.use_graph(call),
            _ => {}
        }
    }

    fn program_ended(&mut self, _end: End, _context: &mut Context) {
        self.launches.clear();
        self.current.clear();
    }

    fn evictions(&self) -> u64 {
        self.launches.evictions + self.current.evictions + self.rows.evictions
    }

    fn report(&self, _process: &Process, tables: &mut Tables) {
        let in_order = BTreeMap::from_iter(self.rows.iter());
        tables.add(|summary| &mut summary.graphs, in_order.into_values().cloned());
    }
}

impl Graphs {
    fn add_row(&mut self, graph: u64, captured_launches: Option<u64>) {
        self.next_row += 1;
        self.current.insert(graph, self.next_row);
        let row = GraphRow { graph: Handle(graph), captured_launches, replays: 0 };
        self.rows.insert(self.next_row, row);
    }

    fn row_of(&mut self, graph: u64) -> Option<&mut GraphRow> {
        self.rows.get_mut(self.current.get(&graph)?)
    }

    fn use_graph(&mut self, call: Call) {
        let Some(graph) = call.number(Role::Graph) else { return };
        match call.api().kind {
            // An executable graph, or a clone, holds what its source does.
            Kind::Create => {
                if let Some(source) = call.number(Role::Source) {
                    let launches = self.row_of(source).and_then(|row| row.captured_launches);
                    self.add_row(graph, launches);
                }
            }
            // Frameworks make and destroy many graphs that never run, and those need no row.
            Kind::Destroy => {
                let was_replayed = self.row_of(graph).is_some_and(|row| row.replays > 0);
                if let Some(number) = self.current.remove(&graph).filter(|_| !was_replayed) {
                    self.rows.remove(&number);
                }
            }
            _ => {
                if !self.current.contains_key(&graph) {
                    self.add_row(graph, None);
                }
                if let Some(row) = self.row_of(graph) {
                    row.replays += 1;
                }
            }
        }
    }
}
