//! Folded stacks.

use std::os::unix::process::CommandExt;

use npu_trace_tests::*;

use crate::support::*;

fn stacks(trace: &Trace) -> Vec<(Vec<String>, u64)> {
    let parse = |line: &str| {
        let (stack, ns) = line.rsplit_once(' ').unwrap();
        (stack.split(';').map(str::to_owned).collect(), ns.parse().unwrap())
    };
    text(&mut exporting(&[&trace.recording], "folded")).lines().map(parse).collect()
}

#[test]
fn a_frame_is_as_wide_as_the_kernel_timed_its_api() {
    let trace = trace(&mut job(1, "plain"), &["--stacks=cudaLaunchKernel"]);
    let stacks = stacks(&trace);
    for api in rows(&trace.summary, "apis", json!({})) {
        let under =
            stacks.iter().filter(|(frames, _)| frames.iter().any(|frame| api["name"] == *frame));
        assert_eq!(under.map(|(_, ns)| ns).sum::<u64>(), number(&api["total_ns"]), "{api}");
    }
    let nested = ["cudaLaunchKernel", "cuLaunchKernel"].map(str::to_owned);
    let (frames, _) = stacks.iter().find(|(frames, _)| frames.ends_with(&nested)).unwrap();
    assert!(frames[0].starts_with("rank 1 "), "{frames:?}");
    assert!(frames.iter().any(|frame| frame.contains("main")), "{frames:?}");
}

#[test]
fn a_hostile_command_stays_one_frame() {
    let trace = trace(job(0, "plain").arg0("a;b 5\nc\x1b"), &[]);
    let stacks = stacks(&trace);
    let (frames, _) =
        stacks.iter().find(|(frames, _)| frames.last().unwrap() == "cudaMalloc").unwrap();
    assert_eq!(frames.len(), 2, "{frames:?}");
    assert!(stacks.iter().all(|(frames, _)| frames[0].contains(r"a,b 5\nc")), "{stacks:?}");
}
