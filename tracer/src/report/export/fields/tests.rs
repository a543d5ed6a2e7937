//! The fields of random records, against what serde makes of the same records.

use std::sync::Arc;

use fastrand::Rng;

use super::Entries;
use super::json::{Json, Style};
use crate::model::counters::{Formula, Reading};
use crate::model::frames::{Frame, Stacks};
use crate::model::record::*;

fn text(random: &mut Rng) -> Arc<str> {
    let pieces = [
        "a",
        "b",
        "size",
        "more_than_one_block",
        "\"",
        "\\",
        "\n",
        "\u{7f}",
        "\u{9b}",
        "é",
        "{",
        "[",
        " ",
    ];
    (0..random.usize(..4)).filter_map(|_| random.choice(pieces)).collect::<String>().into()
}

/// Of any number of digits.
fn number(random: &mut Rng) -> u64 {
    random.u64(..) >> random.u32(..64)
}

fn maybe<T>(random: &mut Rng, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    random.bool().then(|| make(random))
}

fn some<T>(random: &mut Rng, make: impl Fn(&mut Rng) -> T) -> Vec<T> {
    (0..random.usize(..4)).map(|_| make(random)).collect()
}

fn value(random: &mut Rng) -> Value {
    match random.u8(..8) {
        0 => Value::Unknown,
        1 => Value::Signed(random.i64(..) >> random.u32(..64)),
        2 => Value::Unsigned(number(random)),
        3 => Value::Float(f32::from_bits(random.u32(..))),
        4 => Value::Float(f32::NAN),
        5 => Value::Handle(Handle(number(random))),
        6 => Value::Text(text(random)),
        _ => Value::List(some(random, value)),
    }
}

fn frame(random: &mut Rng) -> Frame {
    Frame { function: maybe(random, text), file: maybe(random, text), ..Default::default() }
}

fn reading(random: &mut Rng) -> Reading {
    let definition = random.choice(["B=SQ:4:sum", "A=1,SQ:4:sum,/"]).unwrap();
    let formula = Formula::parse(definition).unwrap().into();
    Reading { formula, operands: [number(random)].into() }
}

fn activity(random: &mut Rng) -> Activity {
    let execution = Execution {
        stream: maybe(random, number).map(Handle),
        start_ns: maybe(random, number),
        join: maybe(random, |_| "exact"),
        ..Default::default()
    };
    match random.u8(..8) {
        0 => Activity::Call(Call {
            name: text(random),
            result: value(random),
            args: some(random, |random| (text(random), value(random))),
            stacks: maybe(random, |random| {
                Stacks { stack: some(random, frame), python_stack: some(random, frame) }.into()
            }),
            ..Default::default()
        }),
        1 => Activity::Memory(Memory { bytes: maybe(random, number), ..Default::default() }),
        2 => Activity::Copy(Memcpy { execution, ..Default::default() }),
        3 => Activity::Memset(Memset { value: value(random), execution, ..Default::default() }),
        4 => Activity::Kernel(Kernel {
            grid: maybe(random, |random| [random.u32(..), 1, 2]),
            global_size: maybe(random, |random| [number(random), 1, 2]),
            dispatch: maybe(random, |random| {
                let counters = some(random, reading);
                let thread_trace = maybe(random, |_| ThreadTrace::default());
                Dispatch { counters, thread_trace, ..Default::default() }.into()
            }),
            execution,
            ..Default::default()
        }),
        5 => Activity::Collective(Collective { execution, ..Default::default() }),
        6 => Activity::Marker(Marker { text: maybe(random, text), ..Default::default() }),
        _ => Activity::Profiler(ProfilerRecord {
            fields: some(random, |random| (random.choice(["z", "a"]).unwrap(), value(random))),
            ..Default::default()
        }),
    }
}

fn records() -> impl Iterator<Item = Record> {
    let mut random = Rng::with_seed(1);
    (0..5000).map(move |pid| Record {
        activity: activity(&mut random),
        pid,
        tid: maybe(&mut random, |random| random.u32(..)),
        correlation_id: maybe(&mut random, number),
    })
}

#[test]
fn the_declared_style_is_what_serde_writes() {
    let mut json = Json::new(Style::Declared);
    for record in records() {
        let mut text = b"{".to_vec();
        json.fields(&mut text, &record);
        text.push(b'}');
        assert_eq!(String::from_utf8(text).unwrap(), serde_json::to_string(&record).unwrap());
    }
}

#[test]
fn the_sorted_style_is_what_a_json_value_without_unknown_fields_prints() {
    let mut json = Json::new(Style::Sorted);
    for record in records() {
        let mut text = Vec::new();
        json.sorted_object(&mut text, Entries::known(&record));
        let mut expected = serde_json::to_value(&record).unwrap();
        expected.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        assert_eq!(String::from_utf8(text).unwrap(), expected.to_string());
    }
}
