//! What the tracer says when it cannot keep everything.

use crate::support::*;

#[test]
fn an_overflowing_ring_leaves_totals_exact_and_calls_no_lost_free_a_leak() {
    const FLOOD: u64 = 3000;
    let scene = Scene::new();
    let mut target = scene.start(&format!(
        "load ./first.so gate allocate 20 gate call {STREAM} {FLOOD} free gate call {DEVICE} 5"
    ));
    // Not a power of two, nor a multiple of any page size.
    let tracer = Tracer::attach(target.pid(), &["--ring-size", "30K"]);
    advance(&mut target);
    wait_until_recorded(&tracer.recording, "aclrtMalloc", 20);

    // That the target gets through shows that it never waits for the tracer.
    suspend(&tracer.child);
    advance(&mut target);
    tracer.child.signal(libc::SIGCONT);
    wait_until("the ring has been drained", || {
        !calls_of(&export(&tracer.recording), STREAM).is_empty()
            && report(&tracer.recording)["coverage"]["lost_events"] != 0
    });
    let answers = finish(&mut target);
    let trace = tracer.wait();

    for summary in [&trace.summary, &report(&trace.recording)] {
        assert_counted(summary, &answers);
        for api in rows(summary, "apis", json!({})) {
            assert_eq!(durations(api), number(&api["calls"]), "{api}");
        }
        assert_eq!(summary["coverage"]["complete"], false);
        assert_noted(summary, "lost");
        let memory = row(summary, "memory", json!({"kind": "device"}));
        assert_eq!(memory["live_bytes"], Value::Null, "{memory}");
    }

    // Each call is two events. A record stands for one or both, and the rest were lost.
    let issued: u64 = counts(&answers).values().sum();
    let records = trace.records();
    let recorded = of_type(&records, "call");
    let halves = recorded.iter().filter(|call| call["end_ns"].is_null()).count() as u64;
    let missing = issued - recorded.len() as u64;
    let lost = number(&trace.summary["coverage"]["lost_events"]);
    assert!(missing > FLOOD / 2, "only {missing} calls went missing");
    assert!(
        (missing + halves..=2 * (missing + halves)).contains(&lost),
        "{lost}, {missing}, {halves}"
    );
    assert!(calls_of(&records, DEVICE).iter().filter(|call| call["end_ns"].is_u64()).count() == 5);
}

mod host {
    use crate::support::*;

    #[test]
    fn a_full_table_of_kernel_names_counts_what_it_turns_away() {
        let trace = trace(linked("crowd").args(["names", "70000"]), &["--ring-size", "64M"]);
        let summary = &trace.summary;
        assert_exact(summary, &trace.answers);
        let kernels = rows(summary, "kernels", json!({}));
        let launches: u64 = kernels.iter().map(|kernel| number(&kernel["launches"])).sum();
        assert!(kernels.len() < 70000);
        assert_eq!(launches + number(&summary["coverage"]["evictions"]), 70000);
        assert_eq!(summary["coverage"]["complete"], false);
    }
}
