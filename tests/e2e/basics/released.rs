//! Recordings of every released format read as they did when they were made.

use std::fs;

use npu_trace_tests::*;

/// Later releases may add fields, at any depth.
fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => expected
            .iter()
            .all(|(key, value)| actual.get(key).is_some_and(|found| has(found, value))),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| has(a, b))
        }
        // jq writes 2.0 as 2, and may round what a double cannot hold.
        (Value::Number(actual), Value::Number(expected)) => actual.as_f64() == expected.as_f64(),
        _ => actual == expected,
    }
}

mod host {
    use super::*;

    /// Where a release gave a wrong figure: the sample, the place in its JSON, and the right value.
    const CORRECTIONS: [(&str, &str, u64); 1] = [
        // Both of its blocks of 4 KiB were live at the peak, before the exec freed them.
        ("v1/exec.npt", "/summary/allocation_sites/0/bytes_at_peak", 8192),
    ];

    #[test]
    fn every_sample_reads_as_it_did() {
        let paths_in = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let files = paths_in(repository().join("tests/recordings")).flat_map(paths_in);
        let samples = Vec::from_iter(files.filter(|path| path.extension().unwrap() == "npt"));
        assert!(samples.len() >= 9, "{samples:?}");
        for sample in samples {
            let mut then: Value =
                fs::read_to_string(sample.with_extension("json")).unwrap().parse().unwrap();
            for (_, place, right) in CORRECTIONS.iter().filter(|(name, ..)| sample.ends_with(name))
            {
                *then.pointer_mut(place).unwrap() = json!(right);
            }
            let (summary, records) = (report(&sample), export(&sample));
            for (key, table) in then["summary"].as_object().unwrap() {
                assert!(
                    has(&summary[key], table),
                    "{sample:?}, {key}: {table}\nis now {}",
                    summary[key]
                );
            }
            for (kind, count) in then["counts"].as_object().unwrap() {
                assert_eq!(
                    of_type(&records, kind).len() as u64,
                    number(count),
                    "{sample:?}, {kind}"
                );
            }
            for record in then["records"].as_array().unwrap() {
                assert!(
                    records.iter().any(|found| has(found, record)),
                    "{sample:?} lacks {record}"
                );
            }
        }
    }
}
