//! A thread for what must happen on time even while the consumer is blocked in its output: taking
//! the probes out at the end, and noticing that a process has changed a dispatch table.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use super::stop::StopCondition;
use crate::linux::clock;
use crate::probes::{Attacher, Message};

const ROUND: Duration = Duration::from_millis(250);
const ROUNDS_PER_LOOK_AT_TABLES: u64 = 4;

pub struct Watchdog {
    thread: JoinHandle<()>,
    /// Closing this ends the thread.
    conditions: Sender<StopCondition>,
}

impl Watchdog {
    pub fn start(attacher: Arc<Attacher>) -> Self {
        let (conditions, received) = channel();
        Self { thread: std::thread::spawn(move || watch(&attacher, &received)), conditions }
    }

    pub fn enforce(&self, condition: StopCondition) {
        // It fails only once the thread has taken the probes out.
        let _ = self.conditions.send(condition);
    }

    pub fn stop(self) {
        drop(self.conditions);
        let _ = self.thread.join();
    }
}

fn watch(attacher: &Attacher, conditions: &Receiver<StopCondition>) {
    let mut condition = StopCondition::default();
    let mut was_due = false;
    for round in 1.. {
        match conditions.recv_timeout(ROUND) {
            Ok(new) => condition = new,
            Err(RecvTimeoutError::Disconnected) => return,
            // The session has had a whole round to end the trace in good order.
            Err(RecvTimeoutError::Timeout) if was_due => break,
            Err(RecvTimeoutError::Timeout) => {}
        }
        was_due = condition.is_met();
        if round % ROUNDS_PER_LOOK_AT_TABLES == 0 {
            attacher.refresh_changed_tables();
        }
    }
    attacher.close();
    attacher.outbox().send(Message::Closed(clock::sample()));
}
