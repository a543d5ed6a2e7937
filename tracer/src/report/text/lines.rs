//! A line for each call: `--print`.

use std::io::{self, Write};

use anyhow::Result;

use crate::analysis::Sink;
use crate::base::text::printable;
use crate::base::units;
use crate::model::record::{Activity, Call, Record, Value};

pub struct Lines<W> {
    pub out: W,
    /// Taking a record cannot fail, so the first error waits here for `check`.
    error: Option<io::Error>,
}

impl<W: Write> Lines<W> {
    pub fn new(out: W) -> Self {
        Self { out, error: None }
    }
}

impl<W: Write> Sink for Lines<W> {
    fn record(&mut self, record: &Record) {
        let Activity::Call(call) = &record.activity else { return };
        let line = call_line(record, call);
        if let Err(error) = writeln!(self.out, "{line}") {
            self.error.get_or_insert(error);
        }
    }

    fn check(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), |error| Err(error.into()))
    }
}

fn call_line(record: &Record, call: &Call) -> String {
    let arguments: Vec<_> =
        call.args.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let result = match (&call.result, &call.error) {
        (Value::Unknown, _) => String::new(),
        (result, Some(error)) => format!(" = {result} {error}"),
        (result, None) => format!(" = {result}"),
    };
    let length = match call.end_ns {
        Some(end_ns) => units::duration(end_ns.saturating_sub(call.start_ns)),
        None => "no return seen".to_owned(),
    };
    let caller = call.stacks.as_ref().and_then(|stacks| stacks.caller());
    let caller = caller.map(|caller| format!(", at {caller}")).unwrap_or_default();
    let seconds = call.start_ns / 1_000_000_000;
    let micros = call.start_ns / 1000 % 1_000_000;
    printable(&format!(
        "{seconds}.{micros:06} {}/{} {}({}){result}  <{length}{caller}>",
        record.pid,
        record.tid.unwrap_or(0),
        call.name,
        arguments.join(", ")
    ))
}
