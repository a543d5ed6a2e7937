//! The `jsonl` export, which names each record's host where recordings are merged.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use super::{Ending, Event, Format, Out};
use crate::base::text::terminal_safe_json;
use crate::model::record::Record;
use crate::model::summary::RecordingId;

pub struct Jsonl(pub Out);

#[derive(Serialize)]
struct Merged<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(flatten)]
    origin: &'a RecordingId,
    process_rank: Option<u32>,
}

impl Format for Jsonl {
    fn event(&mut self, Event { record, process, .. }: Event) -> Result<()> {
        let (origin, process_rank) = (&process.origin, process.info.rank);
        let line = match process.is_merged {
            true => serde_json::to_string(&Merged { record: &record, origin, process_rank }),
            false => serde_json::to_string(&record),
        };
        Ok(writeln!(self.0, "{}", terminal_safe_json(line?))?)
    }

    fn finish(mut self: Box<Self>, _: &Ending) -> Result<Option<String>> {
        Ok(self.0.flush().map(|()| None)?)
    }
}
