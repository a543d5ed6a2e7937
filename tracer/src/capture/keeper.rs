//! A thread for what must happen on time, whatever the reader is blocked in.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::linux::clock;
use crate::probes::{Attacher, Message};

const ROUND: Duration = Duration::from_millis(250);
const ROUNDS_PER_LOOK_AT_TABLES: u64 = 4;

#[derive(Default)]
struct End {
    deadline: Option<Instant>,
    is_stopped: Arc<AtomicBool>,
}

/// With the channel that tells it of the end, and whose closing stops it.
pub struct Keeper(Option<(JoinHandle<()>, Sender<End>)>);

impl Keeper {
    pub fn start(attacher: Arc<Mutex<Attacher>>) -> Self {
        let (sender, orders) = channel();
        let thread = std::thread::spawn(move || {
            let lock = || attacher.lock().unwrap_or_else(PoisonError::into_inner);
            let (mut end, mut was_due) = (End::default(), false);
            for round in 1.. {
                match orders.recv_timeout(ROUND) {
                    Ok(order) => end = order,
                    Err(RecvTimeoutError::Disconnected) => return,
                    // The reader has had a whole round to end the trace in good order.
                    Err(RecvTimeoutError::Timeout) if was_due => break,
                    Err(RecvTimeoutError::Timeout) => {}
                }
                was_due = end.is_stopped.load(Ordering::Relaxed)
                    || end.deadline.is_some_and(|deadline| Instant::now() >= deadline);
                if round % ROUNDS_PER_LOOK_AT_TABLES == 0 {
                    lock().refresh_changed_tables();
                }
            }
            let mut attacher = lock();
            attacher.close();
            attacher.context.outbox.send(Message::Closed(clock::sample()));
        });
        Self(Some((thread, sender)))
    }

    pub fn set_end(&self, duration: Option<Duration>, is_stopped: Arc<AtomicBool>) {
        let end = End { deadline: duration.map(|duration| Instant::now() + duration), is_stopped };
        self.0.as_ref().map(|(_, sender)| sender.send(end));
    }

    pub fn stop(&mut self) {
        if let Some((thread, sender)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
