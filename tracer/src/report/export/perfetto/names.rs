//! Names, each written once and then referred to by number, and the arguments that use them.

use rustc_hash::FxHashMap;
use serde_json::Value as Json;

use super::messages::{DebugAnnotation, InternedData, InternedName};
use crate::model::record::Value;

/// Beyond this, all are forgotten, and written again under new numbers.
const MAX_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub struct Table {
    numbers: FxHashMap<Box<str>, u64>,
    bytes: usize,
    count: u64,
    unwritten: Vec<InternedName>,
}

impl Table {
    pub fn number(&mut self, name: &str) -> u64 {
        if let Some(&number) = self.numbers.get(name) {
            return number;
        }
        if self.bytes > MAX_BYTES {
            self.numbers.clear();
            self.bytes = 0;
        }
        self.bytes += name.len() + ENTRY_BYTES;
        self.count += 1;
        self.numbers.insert(name.into(), self.count);
        self.unwritten.push(InternedName { iid: Some(self.count), name: Some(name.to_owned()) });
        self.count
    }
}

#[derive(Default)]
pub struct Names {
    pub categories: Table,
    pub events: Table,
    arguments: Table,
}

impl Names {
    pub fn take_unwritten(&mut self) -> Option<InternedData> {
        let tables = [&mut self.categories, &mut self.events, &mut self.arguments];
        tables.iter().any(|table| !table.unwritten.is_empty()).then(|| {
            let [event_categories, event_names, debug_annotation_names] =
                tables.map(|table| std::mem::take(&mut table.unwritten));
            InternedData { event_categories, event_names, debug_annotation_names }
        })
    }

    fn named(&mut self, name: &str) -> DebugAnnotation {
        DebugAnnotation { name_iid: Some(self.arguments.number(name)), ..Default::default() }
    }

    pub fn argument(&mut self, name: &str, value: &Value) -> DebugAnnotation {
        let mut argument = self.named(name);
        match value {
            Value::Signed(number) => argument.int_value = Some(*number),
            Value::Unsigned(number) => argument.uint_value = Some(*number),
            Value::Float(number) => argument.double_value = Some((*number).into()),
            Value::Handle(handle) => argument.pointer_value = Some(handle.0),
            other => argument.string_value = Some(other.to_string()),
        }
        argument
    }

    pub fn field(&mut self, name: &str, value: Json) -> DebugAnnotation {
        let mut field = self.named(name);
        match value {
            Json::Bool(truth) => field.bool_value = Some(truth),
            Json::Number(number) if number.is_u64() => field.uint_value = number.as_u64(),
            Json::Number(number) if number.is_i64() => field.int_value = number.as_i64(),
            Json::Number(number) => field.double_value = number.as_f64(),
            Json::String(text) => field.string_value = Some(text),
            Json::Object(entries) if !entries.is_empty() => {
                let entries = entries.into_iter().map(|(name, value)| self.field(&name, value));
                field.dict_entries = entries.collect();
            }
            other => field.string_value = Some(other.to_string()),
        }
        field
    }
}
