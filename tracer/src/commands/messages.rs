//! What the commands say on stderr.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, Once};

use crate::base::sync::{lock, wait_while};
use crate::base::text::printable;

/// Log lines beyond these are dropped while stderr is blocked.
const MAX_WAITING: usize = 10_000;

static WAITING: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());
static HAS_NEWS: Condvar = Condvar::new();
/// Keeps the lines in order.
static WRITING: Mutex<()> = Mutex::new(());

/// One line on stderr. Unlike `eprintln`, it does not panic when nobody listens.
pub fn say(message: &str) {
    lock(&WAITING).push_back(message.to_owned());
    flush();
}

/// Returns when all that was logged so far has been written.
pub fn flush() {
    let _writing = lock(&WRITING);
    let next = || lock(&WAITING).pop_front();
    while let Some(message) = next() {
        let line = format!("{}npu-trace: {}\n", super::status::eraser(), printable(&message));
        if !crate::commands::terminal::hold_message(&line) {
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }
}

/// Those who log may be holding a thread of the job, or the lock that detaching needs. So they
/// never wait for stderr: a thread of its own does.
pub struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let message = match record.target().split("::").next() {
            Some("npu_trace_probes") => format!("probe: {}", record.args()),
            Some("npu_trace") => record.args().to_string(),
            _ => return,
        };
        // Not before the first line, since `run` forks at its start and must have one thread then.
        static WRITER: Once = Once::new();
        WRITER.call_once(|| _ = std::thread::spawn(write_for_ever));
        let mut waiting = lock(&WAITING);
        if waiting.len() < MAX_WAITING {
            waiting.push_back(message);
            HAS_NEWS.notify_one();
        }
    }

    fn flush(&self) {
        flush();
    }
}

fn write_for_ever() {
    loop {
        drop(wait_while(&HAS_NEWS, &WAITING, |waiting| waiting.is_empty()));
        flush();
    }
}
