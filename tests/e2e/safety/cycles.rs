//! Attaching and detaching over and over, under load.

use crate::support::*;

const LIBRARY: &str = "libruntime.so";

/// The pattern of four cycles has two clean ends, a kill while tracing and a kill while attaching.
fn assert_cycles_leave_no_trace(cycles: usize) {
    let digests = |answers: Vec<Value>| -> Vec<u64> {
        answers.iter().filter_map(|answer| answer["digest"].as_u64()).collect()
    };
    let untraced = digests(finish(&mut Child::spawn(linked("busy").arg("1"))));
    assert_eq!(untraced.len(), 16);
    let mut target = Child::ready(linked("busy").arg((cycles - cycles / 4 + 1).to_string()));
    let pid = target.pid();

    for cycle in 0..cycles {
        // The last cycles of a run use tracefs, so that the very last sweeps up after the kills.
        let method = Method::all()[cycle / 4 % Method::all().len()];
        let options = ["--returns", ["auto", "safe", "auto"][cycle % 3]];
        if cycle % 4 == 1 {
            let mut attach = method.choose(npu_trace());
            let mut tracer =
                Child::spawn(attach.args(["attach", "-p", &pid.to_string()]).args(options));
            wait_until("the first breakpoint is in", || patched_bytes(pid, LIBRARY) > 0);
            kill(&mut tracer);
        } else {
            let mut tracer = method.attach(&[pid], &options);
            target.go();
            let at_least = number(&target.answer()["at_least"]);
            target.at_gate();
            if cycle % 4 == 2 {
                kill(&mut tracer.child);
            } else {
                let summary = tracer.stop().summary;
                let api = row(&summary, "apis", json!({"pid": pid, "name": DEVICE}));
                assert!(durations(api) >= at_least, "cycle {cycle}: {api}");
                assert!(durations(api) <= number(&api["calls"]), "cycle {cycle}: {api}");
                assert_eq!(api["errors"], 0, "cycle {cycle}");
            }
        }
        wait_until_unpatched(pid, LIBRARY);
    }
    assert_eq!(digests(finish(&mut target)), untraced);
}

#[test]
fn four_cycles_leave_a_busy_target_unchanged() {
    assert_cycles_leave_no_trace(4);
}

mod full {
    #[test]
    fn two_hundred_cycles_leave_a_busy_target_unchanged() {
        super::assert_cycles_leave_no_trace(200);
    }
}
