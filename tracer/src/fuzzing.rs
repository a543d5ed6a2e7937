//! Entry points for the targets under `fuzz/`. Not a stable interface.

use crate::analysis::{Analysis, Sink};
#[cfg(feature = "fuzzing")]
pub use crate::inspect::code::exercise as code;
use crate::model::record::Record;
use crate::recording::{read_from, with_content};
use crate::report::text::screen;

struct Discard;

impl Sink for Discard {
    fn record(&mut self, _record: &Record) {}
}

/// Reads any bytes as a recording, and again as the content of one sound chunk.
pub fn recording(bytes: &[u8]) {
    for file in [bytes, &with_content(bytes)] {
        let mut analysis = Analysis::new(Discard);
        let _ = read_from(file, &mut analysis);
        analysis.finish();
        let _ = screen::render(&analysis.summary(), &Default::default());
    }
}
