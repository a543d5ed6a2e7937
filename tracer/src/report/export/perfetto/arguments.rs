//! The arguments that Perfetto shows for a slice, which it calls debug annotations.

use std::io::Write;

use prost::encoding;

use super::messages::debug_annotation::*;
use super::messages::track_event::DEBUG_ANNOTATIONS;
use super::messages::{delimited, integer};
use super::names::Table;
use crate::model::record::fields::Field;
use crate::model::record::{Call, Value};
use crate::report::export::fields::json::{self, Json, Style};
use crate::report::export::fields::{Callers, Entries};

pub struct Arguments {
    pub names: Table,
    callers: Callers,
    json: Json,
}

impl Arguments {
    pub fn new() -> Self {
        Self {
            names: Table::default(),
            callers: Callers::default(),
            json: Json::new(Style::Sorted),
        }
    }

    /// Appends a call's arguments to its track event, and then what else is known of the call.
    pub fn of_call(&mut self, out: &mut Vec<u8>, call: &Call, correlation_id: Option<u64>) {
        for (name, value) in &call.args {
            self.value(out, name, value);
        }
        self.value(out, "correlation_id", &correlation_id.map_or(Value::Unknown, Value::Unsigned));
        self.value(out, "result", &call.result);
        let caller = self.callers.of(call.stacks.as_ref());
        for (name, text) in [("error", call.error.as_deref()), ("caller", caller)] {
            if let Some(text) = text {
                annotate(out, DEBUG_ANNOTATIONS, self.names.number(name), |out| string(out, text));
            }
        }
        for (name, is_set) in [("captured", call.captured), ("unfinished", call.end_ns.is_none())] {
            if is_set {
                self.field(out, DEBUG_ANNOTATIONS, name, Field::Bool(true));
            }
        }
    }

    /// Appends the fields of any other record to its track event.
    pub fn of_fields(&mut self, out: &mut Vec<u8>, mut fields: Entries) {
        fields.sorted().for_each(|(name, value)| self.field(out, DEBUG_ANNOTATIONS, name, value));
    }

    /// A call's value keeps its type, so that a handle is shown as a pointer.
    fn value(&mut self, out: &mut Vec<u8>, name: &str, value: &Value) {
        if matches!(value, Value::Unknown) {
            return;
        }
        annotate(out, DEBUG_ANNOTATIONS, self.names.number(name), |out| match value {
            Value::Signed(number) => integer(out, INT_VALUE, *number as u64),
            Value::Unsigned(number) => integer(out, UINT_VALUE, *number),
            Value::Float(number) => double(out, (*number).into()),
            Value::Handle(handle) => integer(out, POINTER_VALUE, handle.0),
            Value::Text(text) => string(out, text),
            Value::List(_) | Value::Unknown => delimited(out, STRING_VALUE, |out| {
                write!(out, "{value}").expect("writing to memory cannot fail");
            }),
        });
    }

    /// A field has the type that it has in JSON.
    fn field(&mut self, out: &mut Vec<u8>, tag: u32, name: &str, value: Field) {
        annotate(out, tag, self.names.number(name), |out| match value {
            Field::Bool(truth) => integer(out, BOOL_VALUE, truth.into()),
            Field::Signed(number @ ..0) => integer(out, INT_VALUE, number as u64),
            Field::Signed(number) => integer(out, UINT_VALUE, number as u64),
            Field::Unsigned(number) => integer(out, UINT_VALUE, number),
            Field::Float(number) => double(out, number.into()),
            Field::Double(number) => double(out, number),
            Field::Handle(handle) => {
                delimited(out, STRING_VALUE, |out| json::hexadecimal(out, handle))
            }
            Field::Text(text) => string(out, text),
            Field::Object(object) => {
                for (name, value) in Entries::of(object).sorted() {
                    self.field(out, DICT_ENTRIES, name, value);
                }
            }
            Field::Unknown | Field::List(_) | Field::Stack { .. } => {
                delimited(out, STRING_VALUE, |out| self.json.value(out, value))
            }
        });
    }
}

#[inline(always)]
fn annotate(out: &mut Vec<u8>, tag: u32, name: u64, write_value: impl FnOnce(&mut Vec<u8>)) {
    delimited(out, tag, |out| {
        integer(out, NAME_IID, name);
        write_value(out);
    });
}

fn double(out: &mut Vec<u8>, number: f64) {
    encoding::double::encode(DOUBLE_VALUE, &number, out);
}

fn string(out: &mut Vec<u8>, text: &str) {
    delimited(out, STRING_VALUE, |out| out.extend_from_slice(text.as_bytes()));
}
