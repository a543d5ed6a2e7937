//! One call, and its arguments as values.

use std::sync::Arc;

use npu_trace_common::flag;
use rustc_hash::FxHashMap;

use super::enums::EnumType;
use super::pairing::is_exit_of;
use super::{Api, Argument, Kind, Role, Source, Type};
use crate::base::bytes::{little_endian, text};
use crate::base::digest::digest;
use crate::model::event::ProbeEvent;
use crate::model::frames::Stacks;
use crate::model::record::{self, Activity, Handle, Record, Value};

/// A call whose entry was seen.
pub struct OpenCall {
    pub api: Arc<Api>,
    pub entry: ProbeEvent,
    pub id: u64,
    pub parent_id: Option<u64>,
    /// An outer call already stands for what this one does.
    pub covered: bool,
    /// Its stream was being captured into a graph, so nothing ran.
    pub captured: bool,
    /// The kernel's name, if only a launch inside this one knew it.
    pub inner_name: Option<Arc<str>>,
    /// For an operator, the call of its first phase.
    pub prepared_by: Option<u64>,
}

impl OpenCall {
    /// For decoding a call outside an analysis.
    pub fn alone(api: &Arc<Api>, entry: ProbeEvent) -> Self {
        Self {
            api: api.clone(),
            entry,
            id: 0,
            parent_id: None,
            covered: false,
            captured: false,
            inner_name: None,
            prepared_by: None,
        }
    }

    /// Reuses this value for another call, which is cheaper than making a new one.
    pub(super) fn start_over(&mut self, api: &Arc<Api>, entry: &ProbeEvent) {
        if !Arc::ptr_eq(&self.api, api) {
            self.api = api.clone();
        }
        self.entry.copy_from(entry);
        self.captured = false;
        self.inner_name = None;
        self.prepared_by = None;
    }

    pub fn is_ended_by(&self, event: &ProbeEvent) -> bool {
        is_exit_of(&self.entry, event)
    }

    /// Whether its return is sure to be seen, so that the lack of an exit means that it still runs.
    pub fn awaits_return(&self) -> bool {
        self.entry.flags & (flag::NO_RETURN | flag::MAY_RETURN_UNSEEN) == 0
    }

    /// No probe waits for its return, so its entry is all that there will be.
    pub fn is_only_counted(&self) -> bool {
        let is_by_design =
            self.api.kind == Kind::Doorbell || self.entry.flags & flag::MAY_RETURN_UNSEEN != 0;
        is_by_design && self.entry.flags & flag::NO_RETURN != 0
    }
}

/// A call's entry and, if it was seen, its exit. Arguments are decoded only when asked for.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub open: &'a OpenCall,
    pub exit: Option<&'a ProbeEvent>,
}

impl<'a> Call<'a> {
    pub fn api(self) -> &'a Api {
        &self.open.api
    }

    pub fn tid(self) -> u32 {
        self.open.entry.tid
    }

    pub fn start_ns(self) -> u64 {
        self.open.entry.time_ns
    }

    pub fn end_ns(self) -> Option<u64> {
        self.exit.map(|exit| exit.time_ns)
    }

    pub fn duration_ns(self) -> Option<u64> {
        self.end_ns()?.checked_sub(self.start_ns())
    }

    /// The id of its stacks, or zero.
    pub fn stacks(self) -> u32 {
        self.open.entry.stacks.max(self.exit.map_or(0, |exit| exit.stacks))
    }

    /// The address to which the call returns.
    pub fn caller(self) -> u64 {
        self.open.entry.first
    }

    pub fn result(self) -> Option<u64> {
        self.exit?.words().first().copied()
    }

    pub fn succeeded(self) -> bool {
        self.result().is_some_and(|result| self.api().result.is_success(result))
    }

    /// It has no exit only because no probe could see that. Most calls succeed.
    pub fn has_returned_unseen(self) -> bool {
        self.exit.is_none() && self.open.entry.flags & flag::MAY_RETURN_UNSEEN != 0
    }

    /// Neither a success nor an error, such as "not ready" or "in progress".
    pub fn is_benign(self) -> bool {
        let benign = self.api().plan.benign;
        benign != 0 && self.result().is_some_and(|result| result as i32 == benign)
    }

    /// Its result, if that is an error.
    #[inline]
    pub fn failure(self) -> Option<u64> {
        self.result().filter(|_| !self.succeeded() && !self.is_benign())
    }

    pub fn error(self) -> Option<Arc<str>> {
        Some(self.api().result.error_name(self.failure()?))
    }

    fn words(self, first: usize, count: usize) -> Option<&'a [u64]> {
        let entry = &self.open.entry;
        let unread = entry.flags & flag::NO_STACK != 0 && first >= self.api().register_words;
        entry.words().get(first..first + count).filter(|_| !unread)
    }

    fn bytes_of(self, argument: &Argument) -> Option<&'a [u8]> {
        let Source::Blob { index, offset } = argument.source else { return None };
        self.open.entry.blobs[index].as_ref()?.get(offset..)
    }

    #[inline]
    fn number_of(self, argument: &Argument) -> Option<u64> {
        match argument.source {
            // The upper half of a register that holds a narrow argument is unspecified.
            Source::Words { first, .. } if !matches!(argument.value_type, Type::Id) => {
                Some(self.words(first, 1)?[0] & mask(argument.value_type))
            }
            _ => self.indirect_number_of(argument),
        }
    }

    /// For an argument that is not simply a register or a word on the stack.
    fn indirect_number_of(self, argument: &Argument) -> Option<u64> {
        let is_digest = argument.is_secret && self.open.entry.flags & flag::DIGESTED != 0;
        match (argument.source, argument.value_type) {
            (Source::Words { first, .. }, _) if is_digest => Some(self.words(first, 1)?[0]),
            (Source::Blob { .. }, _) if is_digest => little_endian(self.bytes_of(argument)?, 0, 8),
            (Source::Words { first, count }, _) => {
                Some(digest(self.words(first, count)?.iter().flat_map(|word| word.to_le_bytes())))
            }
            (Source::Blob { .. }, Type::Id | Type::Text) => {
                Some(digest(self.bytes_of(argument)?.iter().copied()))
            }
            (Source::Blob { .. }, plain) => {
                little_endian(self.bytes_of(argument)?, 0, width(plain))
            }
            (Source::Output(index), plain) => {
                let exit = self.exit.filter(|exit| exit.flags & flag::OUTPUT[index] != 0)?;
                Some(exit.words().get(1 + index)? & mask(plain))
            }
        }
    }

    fn dim3_of(self, argument: &Argument) -> Option<[u32; 3]> {
        match argument.source {
            Source::Words { first, .. } => {
                let words = self.words(first, 2)?;
                Some([words[0] as u32, (words[0] >> 32) as u32, words[1] as u32])
            }
            _ => dim3(self.bytes_of(argument)?),
        }
    }

    /// An integer or a handle; for a string or an id, its digest.
    #[inline]
    pub fn number(self, role: Role) -> Option<u64> {
        self.number_of(self.api().argument(role)?)
    }

    /// A rank or a device. Negative ones stand for "none".
    pub fn index(self, role: Role) -> Option<u32> {
        self.number(role).map(|number| number as u32).filter(|&number| number as i32 >= 0)
    }

    pub fn handle(self, role: Role) -> Option<Handle> {
        self.number(role).map(Handle)
    }

    pub fn enumerated(self, role: Role) -> Option<(&'static EnumType, u32)> {
        let Type::Enum(enum_type) = self.api().argument(role)?.value_type else { return None };
        Some((enum_type, self.number(role)? as u32))
    }

    pub fn dim3(self, role: Role) -> Option<[u32; 3]> {
        self.dim3_of(self.api().argument(role)?)
    }

    pub fn bytes(self, role: Role) -> Option<&'a [u8]> {
        self.bytes_of(self.api().argument(role)?)
    }

    pub fn text(self, role: Role) -> Option<Arc<str>> {
        self.bytes(role).map(text)
    }

    pub fn numbers(self, role: Role) -> Option<impl Iterator<Item = u64> + 'a> {
        Some(self.bytes(role)?.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)))
    }

    pub fn value(self, role: Role) -> Value {
        self.api().argument(role).and_then(|argument| self.value_of(argument)).unwrap_or_default()
    }

    #[inline(always)]
    fn value_of(self, argument: &Argument) -> Option<Value> {
        Some(match argument.value_type {
            _ if argument.is_secret => Value::Handle(Handle(self.number_of(argument)?)),
            Type::Text => Value::Text(text(self.bytes_of(argument)?)),
            Type::Dim3 => dim3_value(self.dim3_of(argument)?),
            Type::Array(element) => {
                let elements = self.bytes_of(argument)?.chunks_exact(element.bytes);
                Value::List(elements.filter_map(element.decode).collect())
            }
            scalar => scalar_value(scalar, self.number_of(argument)?),
        })
    }

    /// The record of an activity, with this call's thread and correlation id.
    #[inline]
    pub fn caused(self, pid: u32, activity: Activity) -> Record {
        Record { activity, pid, tid: Some(self.tid()), correlation_id: Some(self.open.id) }
    }

    /// `record` must be of the same API.
    fn fill_in(self, record: &mut record::Call) {
        record.parent_id = self.open.parent_id;
        record.prepared_by = self.open.prepared_by;
        record.start_ns = self.start_ns();
        record.end_ns = self.end_ns();
        record.captured = self.open.captured;
    }

    fn fill_in_arguments(self, record: &mut record::Call) {
        let api = self.api();
        record.result = self.result().map(|result| api.result.value(result)).unwrap_or_default();
        record.error = self.error();
        record.stream = self.handle(Role::Stream);
        for (argument, (_, value)) in api.arguments.iter().zip(&mut record.args) {
            match (argument.value_type, value) {
                // Each launch has two of these, and new lists would have to be allocated.
                (Type::Dim3, Value::List(list)) if let Some(sizes) = self.dim3_of(argument) => {
                    list.clear();
                    list.extend(dim3_values(sizes));
                }
                (_, value) => *value = self.value_of(argument).unwrap_or_default(),
            }
        }
    }
}

/// What the records of all calls to an API have in common.
fn blank_record(api: &Api) -> record::Call {
    let unknown = |argument: &Argument| (argument.name.clone(), Value::Unknown);
    record::Call {
        name: api.name.clone(),
        domain: api.domain.clone(),
        args: api.arguments.iter().map(unknown).collect(),
        ..Default::default()
    }
}

/// What a call's record holds that the call itself does not know.
pub struct Surroundings<'a> {
    pub pid: u32,
    pub device: Option<u32>,
    pub stacks: Option<&'a Arc<Stacks>>,
}

/// One record for each API, which is written over for each call.
///
/// Making and dropping a new record, with a shared name for each argument, would take longer than
/// decoding and analysing the call.
#[derive(Default)]
pub struct CallRecords {
    /// By the API's address. Holding the API keeps another from getting that address.
    by_api: FxHashMap<usize, (Arc<Api>, Record)>,
}

impl CallRecords {
    /// Without `with_arguments`, the arguments, result, error and stream are not to be read.
    pub fn of(&mut self, call: Call, around: Surroundings, with_arguments: bool) -> &Record {
        let api = &call.open.api;
        let blank = || (api.clone(), call.caused(around.pid, Activity::Call(blank_record(api))));
        let (_, record) = self.by_api.entry(Arc::as_ptr(api).addr()).or_insert_with(blank);
        record.pid = around.pid;
        record.tid = Some(call.tid());
        record.correlation_id = Some(call.open.id);
        if let Activity::Call(payload) = &mut record.activity {
            call.fill_in(payload);
            if with_arguments {
                call.fill_in_arguments(payload);
            }
            payload.device = around.device;
            if payload.stacks.as_ref().map(Arc::as_ptr) != around.stacks.map(Arc::as_ptr) {
                payload.stacks = around.stacks.cloned();
            }
        }
        record
    }
}

/// Replaces each secret argument by its digest, so that the entry can be stored or passed on.
pub fn replace_secrets(api: &Arc<Api>, entry: &mut ProbeEvent) {
    let open = OpenCall::alone(api, entry.clone());
    // A register that holds no argument may still hold a piece of one that was copied to the stack.
    entry.words = Default::default();
    for argument in &api.arguments {
        let digest =
            argument.is_secret.then(|| Call { open: &open, exit: None }.number_of(argument));
        match (argument.source, digest) {
            (Source::Words { first, .. }, Some(digest)) => entry.words[first] = digest.unwrap_or(0),
            (Source::Words { first, count }, None) => {
                entry.words[first..][..count].copy_from_slice(&open.entry.words[first..][..count]);
            }
            (Source::Blob { index, .. }, Some(digest)) => {
                entry.blobs[index] = digest.map(|digest| digest.to_le_bytes().into());
            }
            _ => {}
        }
    }
    entry.flags |= flag::DIGESTED;
}

fn width(value_type: Type) -> usize {
    match value_type {
        Type::U8 => 1,
        Type::U16 => 2,
        Type::I32 | Type::U32 | Type::F32 | Type::Enum(_) => 4,
        _ => 8,
    }
}

fn mask(value_type: Type) -> u64 {
    u64::MAX >> (64 - 8 * width(value_type))
}

fn dim3(bytes: &[u8]) -> Option<[u32; 3]> {
    Some(bytes.as_chunks().0.first_chunk()?.map(u32::from_le_bytes))
}

fn dim3_values(sizes: [u32; 3]) -> [Value; 3] {
    sizes.map(|size| Value::Unsigned(size.into()))
}

fn dim3_value(sizes: [u32; 3]) -> Value {
    Value::List(dim3_values(sizes).into())
}

#[inline]
fn scalar_value(value_type: Type, number: u64) -> Value {
    match value_type {
        Type::I32 => Value::Signed((number as i32).into()),
        Type::F32 => Value::Float(f32::from_bits(number as u32)),
        Type::Pointer | Type::Id => Value::Handle(Handle(number)),
        Type::Enum(enum_type) => match enum_type.name(number as u32) {
            Some(name) => Value::Text(name.into()),
            None => Value::Signed((number as i32).into()),
        },
        _ => Value::Unsigned(number),
    }
}

/// Decodes a field of a struct.
pub fn decode_plain(value_type: Type, bytes: &[u8]) -> Option<Value> {
    match value_type {
        Type::Dim3 => dim3(bytes).map(dim3_value),
        scalar => Some(scalar_value(scalar, little_endian(bytes, 0, width(scalar))?)),
    }
}
