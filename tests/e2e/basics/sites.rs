//! A probe moves to an instruction that the kernel emulates, but only where that is sound.

use npu_trace_tests::*;

use crate::support::*;

/// The functions of `prologues.S`, and how far past its symbol each one's probe belongs on x86-64.
const MOVES: [(&str, u64); 7] = [
    ("aclrtHostUnregister", 0),
    ("aclrtSynchronizeStream", 4),
    ("aclrtSynchronizeEvent", 3),
    ("aclrtDestroyContext", 0),
    ("aclrtMemFlush", 0),
    ("aclrtMemInvalidate", 0),
    ("aclrtResetEvent", 0),
];

#[test]
fn probes_move_only_where_no_call_or_argument_is_lost() {
    let mut target = Child::ready(classic("sites").args(MOVES.map(|(name, _)| name)));
    let found = parsed(npu_trace().args(["list", "--json", "-p", &target.pid().to_string()]));
    let tracer = Tracer::attach(target.pid(), &[]);
    succeed(&mut target);
    let trace = tracer.wait();
    let records = trace.records();

    for (name, distance) in MOVES {
        let site = api(&found, name);
        let distance = if cfg!(target_arch = "x86_64") { distance } else { 0 };
        assert_eq!(number(&site["offset"]) - number(&site["symbol_offset"]), distance, "{site}");
        assert_fields(api(&trace.summary, name), json!({"calls": 100, "errors": 50}));
        let first = site["arguments"][0]["name"].as_str().unwrap();
        let calls = of_type(&records, "call").into_iter().filter(|call| call["name"] == name);
        let seen: Vec<_> = calls.map(|call| json!([call["args"][first], call["result"]])).collect();
        let made: Vec<_> = (1..=100).map(|i| json!([format!("{i:#x}"), i & 1])).collect();
        assert_eq!(seen, made, "{name}");
    }
    assert_complete(&trace.summary);
}
