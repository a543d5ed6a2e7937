//! How much of long recordings has been read, on stderr.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::rc::Rc;

use crate::base::units;

/// Some hundred thousand calls, which take about a second.
const LONG_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct Progress {
    /// Unknown for a pipe.
    total_bytes: Option<u64>,
    read_bytes: u64,
    /// How much is read between two reports, if there are any.
    step_bytes: Option<u64>,
    is_terminal: bool,
    is_shown: bool,
}

impl Progress {
    /// One line that is rewritten on a terminal, and ten lines in a log.
    pub fn anywhere(files: &[PathBuf]) -> Self {
        let size =
            |file: &PathBuf| Some(file.metadata().ok().filter(|found| found.is_file())?.len());
        let total_bytes: Option<u64> = files.iter().map(size).sum();
        let is_terminal = io::stderr().is_terminal();
        let step_bytes = match total_bytes {
            Some(total) if total < LONG_BYTES => None,
            Some(total) => Some(total.div_ceil(if is_terminal { 100 } else { 10 })),
            None => Some(if is_terminal { LONG_BYTES } else { 16 * LONG_BYTES }),
        };
        Self { total_bytes, read_bytes: 0, step_bytes, is_terminal, is_shown: false }
    }

    pub fn on_terminal(files: &[PathBuf]) -> Self {
        if io::stderr().is_terminal() { Self::anywhere(files) } else { Self::default() }
    }

    fn advance(&mut self, bytes: u64) {
        let before = self.read_bytes;
        self.read_bytes += bytes;
        if self.step_bytes.is_none_or(|step| before / step == self.read_bytes / step) {
            return;
        }
        let amount = match self.total_bytes {
            // A recording may still be growing.
            Some(total) => {
                format!("{}% of {}", (100 * self.read_bytes / total).min(100), units::bytes(total))
            }
            None => units::bytes(self.read_bytes),
        };
        let (start, end) = if self.is_terminal { ("\r\x1b[K", "") } else { ("", "\n") };
        let _ = io::stderr().write_all(format!("{start}npu-trace: read {amount}{end}").as_bytes());
        self.is_shown = self.is_terminal;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
    }
}

/// One of the inputs whose bytes add up to the progress.
pub struct Counted<R> {
    pub input: R,
    pub progress: Rc<RefCell<Progress>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&bytes| self.progress.borrow_mut().advance(bytes as u64))
    }
}
