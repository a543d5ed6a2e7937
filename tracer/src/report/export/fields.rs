//! What a record holds beyond its name and times.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::model::frames::Stacks;
use crate::model::record::Record;

/// The fields that are known, as `jsonl` names them. A new one thus reaches every export by itself.
pub fn known(record: &Record) -> Map<String, Value> {
    let Ok(Value::Object(mut fields)) = serde_json::to_value(record) else { return Map::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

/// A key that compares by address, since a recording defines each stack once.
#[derive(Clone)]
pub struct SameStacks(pub Arc<Stacks>);

impl PartialEq for SameStacks {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SameStacks {}

impl Hash for SameStacks {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}
