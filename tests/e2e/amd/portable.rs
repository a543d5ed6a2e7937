//! What needs none of AMD's software, and so runs on every kernel and processor.

use npu_trace_tests::{json, number, of_type, row, trace, workload};

use crate::support::{assert_contains, assert_each_contains, by_queue};

#[test]
fn smoke_doorbells_give_dispatches_and_count_what_they_miss() {
    let trace = trace(&mut workload("amd/doorbells", &["amd/lib"]), &[]);
    assert_each_contains(&by_queue(&trace.records()), &by_queue(&trace.answers));
    let dispatches = row(&trace.summary, "dispatches", json!({}));
    assert_contains(dispatches, of_type(&trace.answers, "dispatches")[0]);
    assert_contains(&trace.summary["coverage"], &json!({"complete": false, "lost_events": 0}));
}

#[test]
fn rccl_collectives_lie_inside_roctx_ranges() {
    let trace = trace(&mut workload("amd/ranges", &["amd/lib"]), &[]);
    let records = trace.records();
    let collectives = of_type(&records, "collective");
    assert_each_contains(&collectives, &of_type(&trace.answers, "collective"));
    row(&trace.summary, "processes", json!({"vendors": ["AMD"]}));

    let markers = of_type(&records, "marker");
    let span = |text: &str| {
        let marker = markers.iter().find(|marker| marker["text"] == text).expect(text);
        (number(&marker["start_ns"]), number(&marker["end_ns"]))
    };
    let [epoch, step, exchange, sent] = ["epoch", "step", "=exchange, \"all\"", "sent"].map(span);
    let (first, last) = (number(&collectives[0]["start_ns"]), number(&collectives[2]["end_ns"]));
    let times = [epoch.0, step.0, exchange.0, first, last, sent.0, exchange.1, epoch.1, step.1];
    assert!(times.is_sorted(), "{times:?}");
    assert_eq!((markers.len(), sent.0), (4, sent.1));
}
