//! Every duration belongs to one entry and its own return.

use crate::support::*;

fn assert_pairing_recovers(method: Method, returns: &str) {
    let mut target = Child::ready(&mut linked("pairing"));
    let mut tracer = method.attach(&[target.pid()], &["--returns", returns]);
    let child = advance_for(&mut target, "forked");
    tracer.wait_for_probes(child, "libruntime.so");
    let answers = finish(&mut target);
    assert_tickets(&tracer.wait(), &answers, &["deep"]);
}

#[test]
fn smoke_exit_sites_recover_from_longjmp_tail_jumps_recursion_and_fork() {
    for &method in Method::all() {
        assert_pairing_recovers(method, "auto");
    }
}

#[test]
fn safe_returns_recover_from_longjmp_tail_jumps_recursion_and_fork() {
    assert_pairing_recovers(Method::Best, "safe");
}

#[test]
fn calls_that_span_the_attach_or_the_detach_get_no_duration() {
    for returns in ["auto", "safe"] {
        let scene = Scene::new();
        let mut target = scene.start(&format!("load ./first.so block call {STREAM} 6 block"));
        let pid = target.pid();
        let tracer = Tracer::attach(pid, &["--returns", returns]);
        advance(&mut target);
        let trace = tracer.stop();
        wait_until_unpatched(pid, "first.so");

        let answers = finish(&mut target);
        assert_eq!(answers.len(), 3);
        assert_counted(&trace.summary, &answers[1..]);
        let api = row(&trace.summary, "apis", json!({"name": STREAM}));
        assert_eq!((durations(api), &api["unpaired"]), (6, &json!(1)));
        row(&trace.summary, "in_flight", json!({"pid": pid, "tid": pid, "name": STREAM}));
        assert_eq!(trace.summary["coverage"]["unpaired_calls"], 1);
        assert_complete(&trace.summary);

        let records = trace.records();
        let ended: Vec<_> =
            calls_of(&records, STREAM).iter().map(|c| c["end_ns"].is_u64()).collect();
        assert_eq!(ended, [true, true, true, true, true, true, false]);
    }
}
