//! The `jsonl` export, which names each record's host where recordings are merged.

use std::io::Write;

use anyhow::Result;

use super::fields::json::{self, Json, Style};
use super::{Ending, Event, Format, Needs, Out};
use crate::model::record::fields::ToField;

pub struct Jsonl {
    out: Out,
    json: Json,
    line: Vec<u8>,
}

impl Jsonl {
    pub fn new(out: Out) -> Self {
        Self { out, json: Json::new(Style::Declared), line: Vec::new() }
    }
}

impl Format for Jsonl {
    fn needs(&self) -> Needs {
        Needs::RECORDS
    }

    fn event(&mut self, event: Event) -> Result<()> {
        let Self { out, json, line } = self;
        line.clear();
        line.push(b'{');
        json.fields(line, event.record);
        if event.process.is_merged {
            json.member(line, "recording", event.process.origin.recording.to_field());
            json.member(line, "host", event.process.origin.host.to_field());
            json.member(line, "process_rank", event.process.info.rank.to_field());
        }
        line.extend_from_slice(b"}\n");
        json::make_terminal_safe(line);
        Ok(out.write_all(line)?)
    }

    fn finish(mut self: Box<Self>, _: &Ending) -> Result<Option<String>> {
        self.out.flush()?;
        Ok(None)
    }
}
