//! The bytes copied, collectives and launches that the analysis finds in calls.

use std::sync::Arc;

use crate::analysis::Sink;
use crate::model::record::{Activity, Record};
use crate::report::metrics::Family;

/// A counter of a process. The label's value is still as the job gave it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub family: Family,
    pub label_name: &'static str,
    pub label_value: Arc<str>,
}

pub struct Amount {
    pub pid: u32,
    pub subject: Subject,
    pub value: u64,
}

/// Holds what the analysis has found, until the collector takes it after each event.
#[derive(Default)]
pub struct Amounts {
    pub wants_kernels: bool,
    pub found: Vec<Amount>,
}

impl Sink for Amounts {
    fn record(&mut self, record: &Record) {
        let mut add = |family, label_name, label_value, value| {
            let subject = Subject { family, label_name, label_value };
            self.found.push(Amount { pid: record.pid, subject, value });
        };
        match &record.activity {
            Activity::Copy(copy) => {
                let direction = copy.direction.name().into();
                add(Family::CopyBytes, "direction", direction, copy.bytes.unwrap_or(0));
            }
            Activity::Collective(collective) => {
                add(Family::Collectives, "api", collective.name.clone(), 1)
            }
            Activity::Kernel(kernel) if self.wants_kernels => {
                add(Family::Launches, "kernel", kernel.name.clone(), 1);
            }
            _ => {}
        }
    }

    fn wants_calls(&self) -> bool {
        false
    }

    fn wants_device_times(&self) -> bool {
        false
    }
}
