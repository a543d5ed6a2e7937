//! How to read a call's result.

use std::sync::{Arc, OnceLock};

use npu_trace_common::failure;
use rustc_hash::FxHashMap;

use super::Vendor;
use crate::model::record::{Handle, Value};

/// The names of one runtime's error codes.
#[derive(Debug)]
pub struct ErrorTable {
    /// What a row's `result=` calls it.
    name: &'static str,
    /// A code and its name on each line.
    text: &'static str,
    parsed: OnceLock<FxHashMap<i32, Arc<str>>>,
}

impl ErrorTable {
    pub const fn new(name: &'static str, text: &'static str) -> Self {
        Self { name, text, parsed: OnceLock::new() }
    }

    fn name_of(&self, code: i32) -> Option<Arc<str>> {
        let entry = |line: &str| {
            let (code, name) = line.split_once(' ')?;
            Some((code.parse().ok()?, name.into()))
        };
        let names = self.parsed.get_or_init(|| self.text.lines().filter_map(entry).collect());
        names.get(&code).cloned()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum ResultType {
    /// Zero is success, and the table names the rest.
    Status(&'static ErrorTable),
    Int,
    Pointer,
    Value,
    Void,
}

impl ResultType {
    pub fn from_name(name: &str, vendors: &[&Vendor]) -> Option<Self> {
        Some(match name {
            "int" => Self::Int,
            "pointer" => Self::Pointer,
            "value" => Self::Value,
            "void" => Self::Void,
            _ => {
                let mut tables = vendors.iter().flat_map(|vendor| vendor.errors);
                Self::Status(tables.find(|table| table.name == name)?)
            }
        })
    }

    pub fn failure(self) -> u8 {
        match self {
            Self::Status(_) | Self::Int => failure::NONZERO,
            Self::Pointer => failure::NULL,
            Self::Value | Self::Void => failure::NEVER,
        }
    }

    pub fn is_success(self, register: u64) -> bool {
        match self.failure() {
            failure::NONZERO => register as i32 == 0,
            failure::NULL => register != 0,
            _ => true,
        }
    }

    pub fn value(self, register: u64) -> Value {
        match self {
            Self::Status(_) | Self::Int => Value::Signed((register as i32).into()),
            Self::Pointer => Value::Handle(Handle(register)),
            Self::Value => Value::Unsigned(register),
            Self::Void => Value::Unknown,
        }
    }

    pub fn error_name(self, register: u64) -> Arc<str> {
        let code = register as i32;
        let known = match self {
            Self::Status(table) => table.name_of(code),
            Self::Pointer => Some("null".into()),
            _ => None,
        };
        known.unwrap_or_else(|| format!("error {code}").into())
    }
}
