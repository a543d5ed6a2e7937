//! Finding things in a summary or an export.

use serde_json::{Value, json};

/// The rows of a summary's table whose fields equal those of `filter`.
#[track_caller]
pub fn rows<'a>(summary: &'a Value, table: &str, filter: Value) -> Vec<&'a Value> {
    let Some(all) = summary[table].as_array() else { panic!("no table {table} in {summary:#}") };
    let filter = filter.as_object().unwrap();
    all.iter().filter(|row| filter.iter().all(|(key, value)| row[key] == *value)).collect()
}

/// The one row that matches.
#[track_caller]
pub fn row<'a>(summary: &'a Value, table: &str, filter: Value) -> &'a Value {
    let found = rows(summary, table, filter.clone());
    let (all, coverage) = (&summary[table], &summary["coverage"]);
    assert_eq!(found.len(), 1, "rows of {table} matching {filter} in {all}\n{coverage}");
    found[0]
}

pub fn of_type<'a>(records: &'a [Value], record_type: &str) -> Vec<&'a Value> {
    records.iter().filter(|record| record["type"] == record_type).collect()
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    let Some(number) = value.as_u64() else { panic!("{value} is not a count") };
    number
}

/// Asserts the fields that `expected` names, and ignores the others.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(key), Some(value), "{key} in {actual}");
    }
}

/// Whether `actual` has the fields that `expected` names, at any depth.
fn has(actual: &Value, expected: &Value) -> bool {
    match expected.as_object() {
        Some(fields) => {
            fields.iter().all(|(key, value)| actual.get(key).is_some_and(|it| has(it, value)))
        }
        None => actual == expected,
    }
}

/// Like [`assert_fields`], but inner objects too may have more fields than expected.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    assert!(has(actual, &expected), "expected {expected}\n     got {actual}");
}

pub fn select(records: &[Value], filter: Value) -> Vec<&Value> {
    records.iter().filter(|record| has(record, &filter)).collect()
}

#[track_caller]
pub fn only(records: &[Value], filter: Value) -> &Value {
    let found = select(records, filter.clone());
    assert_eq!(found.len(), 1, "records matching {filter}: {found:?}");
    found[0]
}

pub fn calls_named<'a>(records: &'a [Value], name: &str) -> Vec<&'a Value> {
    select(records, json!({"type": "call", "name": name}))
}

#[track_caller]
pub fn call_with_id<'a>(records: &'a [Value], id: &Value) -> &'a Value {
    only(records, json!({"type": "call", "correlation_id": id}))
}
