//! A record as a list of named, borrowed values, from which the exports write it.
//!
//! The names, their order and the values are those of the record's JSON. Going through serde
//! instead would cost several times as much, since most exports need to pick and reorder fields.

use std::sync::Arc;

use super::{
    Activity, Direction, Dispatch, Execution, Handle, MemoryKind, Record, ThreadTrace, Value,
};
use crate::model::counters::Reading;
use crate::model::frames::{Frame, Stacks};

/// The value of a field. A float is always finite, as in JSON.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    Unknown,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f32),
    Double(f64),
    Handle(Handle),
    Text(&'a str),
    List(&'a dyn List),
    Object(&'a dyn Object),
    /// One of the two stacks of `owner`, which many records share.
    Stack {
        frames: &'a [Frame],
        owner: &'a Arc<Stacks>,
    },
}

pub trait List {
    fn for_each<'a>(&'a self, take: &mut dyn FnMut(Field<'a>));
}

/// Named values inside a field. The names may come from the job.
pub trait Object {
    fn for_each<'a>(&'a self, take: &mut dyn FnMut(&'a str, Field<'a>));
}

/// Takes the fields of a record in turn, unknown ones included.
pub trait Visitor<'a> {
    /// `name` needs no escaping in any format.
    fn field(&mut self, name: &'static str, value: Field<'a>);
}

/// A record, or a part of one.
pub trait Fields {
    fn visit<'a>(&'a self, visitor: &mut impl Visitor<'a>);
}

impl Fields for Record {
    fn visit<'a>(&'a self, visitor: &mut impl Visitor<'a>) {
        visitor.field("type", Field::Text(self.activity.kind()));
        match &self.activity {
            Activity::Call(call) => call.visit(visitor),
            Activity::Memory(memory) => memory.visit(visitor),
            Activity::Copy(copy) => copy.visit(visitor),
            Activity::Memset(memset) => memset.visit(visitor),
            Activity::Kernel(kernel) => kernel.visit(visitor),
            Activity::Collective(collective) => collective.visit(visitor),
            Activity::Marker(marker) => marker.visit(visitor),
            Activity::Profiler(record) => record.visit(visitor),
        }
        self.pid.visit_as("pid", visitor);
        self.tid.visit_as("tid", visitor);
        self.correlation_id.visit_as("correlation_id", visitor);
    }
}

/// What a payload may hold. Most members are one field; some are several, or none.
pub trait Member {
    fn visit_as<'a>(&'a self, name: &'static str, visitor: &mut impl Visitor<'a>);
}

impl<T: ToField> Member for T {
    #[inline(always)]
    fn visit_as<'a>(&'a self, name: &'static str, visitor: &mut impl Visitor<'a>) {
        visitor.field(name, self.to_field());
    }
}

impl Member for Execution {
    fn visit_as<'a>(&'a self, _: &'static str, visitor: &mut impl Visitor<'a>) {
        self.visit(visitor);
    }
}

impl Member for Option<Box<Dispatch>> {
    fn visit_as<'a>(&'a self, _: &'static str, visitor: &mut impl Visitor<'a>) {
        if let Some(dispatch) = self {
            dispatch.visit(visitor);
        }
    }
}

impl Member for Option<Arc<Stacks>> {
    fn visit_as<'a>(&'a self, _: &'static str, visitor: &mut impl Visitor<'a>) {
        let Some(owner) = self else { return };
        for (name, frames) in [("stack", &owner.stack), ("python_stack", &owner.python_stack)] {
            if !frames.is_empty() {
                visitor.field(name, Field::Stack { frames, owner });
            }
        }
    }
}

impl Member for Vec<Reading> {
    fn visit_as<'a>(&'a self, name: &'static str, visitor: &mut impl Visitor<'a>) {
        if !self.is_empty() {
            visitor.field(name, Field::Object(self));
        }
    }
}

impl Member for Option<ThreadTrace> {
    fn visit_as<'a>(&'a self, name: &'static str, visitor: &mut impl Visitor<'a>) {
        if let Some(trace) = self {
            visitor.field(name, Field::Object(trace));
        }
    }
}

pub trait ToField {
    fn to_field(&self) -> Field<'_>;
}

/// Each line gives a type, and the field that a reference to it becomes.
macro_rules! to_field {
    ($($type:ty: |$value:ident| $field:expr;)*) => {$(
        impl ToField for $type {
            #[inline(always)]
            fn to_field(&self) -> Field<'_> {
                let $value = self;
                $field
            }
        }
    )*};
}

to_field! {
    Field<'_>: |field| *field;
    bool: |truth| Field::Bool(*truth);
    i64: |number| Field::Signed(*number);
    u32: |number| Field::Unsigned((*number).into());
    u64: |number| Field::Unsigned(*number);
    usize: |number| Field::Unsigned(*number as u64);
    Handle: |handle| Field::Handle(*handle);
    &str: |text| Field::Text(text);
    String: |text| Field::Text(text);
    Arc<str>: |text| Field::Text(text);
    MemoryKind: |kind| Field::Text(kind.name());
    Direction: |direction| Field::Text(direction.name());
    [u32; 3]: |sizes| Field::List(sizes);
    [u64; 3]: |sizes| Field::List(sizes);
    Vec<(Arc<str>, Value)>: |pairs| Field::Object(pairs);
    Vec<(&'static str, Value)>: |pairs| Field::Object(pairs);
    Reading: |reading| match reading.value() {
        Some(number) if number.is_u64() => number.as_u64().map_or(Field::Unknown, Field::Unsigned),
        number => number.and_then(|number| number.as_f64()).map_or(Field::Unknown, Field::Double),
    };
    Value: |value| match value {
        Value::Signed(number) => Field::Signed(*number),
        Value::Unsigned(number) => Field::Unsigned(*number),
        Value::Float(number) if number.is_finite() => Field::Float(*number),
        Value::Float(_) | Value::Unknown => Field::Unknown,
        Value::Handle(handle) => Field::Handle(*handle),
        Value::Text(text) => Field::Text(text),
        Value::List(values) => Field::List(values),
    };
}

impl<T: ToField> ToField for Option<T> {
    #[inline(always)]
    fn to_field(&self) -> Field<'_> {
        match self {
            Some(value) => value.to_field(),
            None => Field::Unknown,
        }
    }
}

impl<T: ToField> List for [T; 3] {
    fn for_each<'a>(&'a self, take: &mut dyn FnMut(Field<'a>)) {
        self.iter().for_each(|item| take(item.to_field()));
    }
}

impl List for Vec<Value> {
    fn for_each<'a>(&'a self, take: &mut dyn FnMut(Field<'a>)) {
        self.iter().for_each(|item| take(item.to_field()));
    }
}

impl<Name: AsRef<str>> Object for Vec<(Name, Value)> {
    fn for_each<'a>(&'a self, take: &mut dyn FnMut(&'a str, Field<'a>)) {
        self.iter().for_each(|(name, value)| take(name.as_ref(), value.to_field()));
    }
}

impl Object for Vec<Reading> {
    fn for_each<'a>(&'a self, take: &mut dyn FnMut(&'a str, Field<'a>)) {
        self.iter().for_each(|reading| take(&reading.formula.name, reading.to_field()));
    }
}

impl Object for ThreadTrace {
    fn for_each<'a>(&'a self, mut take: &mut dyn FnMut(&'a str, Field<'a>)) {
        self.visit(&mut take);
    }
}

impl<'a, F: FnMut(&'a str, Field<'a>)> Visitor<'a> for F {
    #[inline(always)]
    fn field(&mut self, name: &'static str, value: Field<'a>) {
        self(name, value);
    }
}
