//! The helper: device times, and an application that is none the worse for it.

use std::path::PathBuf;
use std::process::Command;

use npu_trace_tests::{
    Child, TempDir, Tracer, Value, json, npu_trace, number, of_type, row, run, tempdir, text,
};

use super::hip::assert_launches;
use super::rig::{
    NEW, OLD, answers, assert_device_times, assert_summary_counts, between_gates, calls_by_id,
    copies, executed, hip_tour, in_order, on, pair,
};
use crate::support::{assert_contains, assert_each_contains, by_queue, has_note};

/// Room for every event of the longest workload, however late the reader is.
const LARGE_RING: [&str; 2] = ["--ring-size", "64M"];

/// The helper, written out for a job that something else launches.
pub struct Helper {
    path: PathBuf,
    environment: Value,
    _folder: TempDir,
}

impl Helper {
    pub fn write() -> Self {
        let folder = tempdir().unwrap();
        let path = folder.path().join("helper.so");
        let answer = text(npu_trace().args(["hsa-helper", "--json", "-o"]).arg(&path));
        let environment = serde_json::from_str::<Value>(&answer).unwrap()["environment"].take();
        Self { path, environment, _folder: folder }
    }

    pub fn around(&self, mut workload: Command) -> Command {
        for (name, value) in self.environment.as_object().unwrap() {
            workload.env(name, value.as_str().unwrap());
        }
        workload
    }
}

fn flood_is_complete(version: &str) {
    let options = [&LARGE_RING[..], &["--hsa-helper"]].concat();
    let trace = run(&on(version, &["hsa_flood", "1", "5000"]), &options);
    let records = trace.records();
    let (kernels, calls) = (by_queue(&records), calls_by_id(&records));
    assert_eq!(kernels.len(), 20_000, "{}", trace.summary["dispatches"]);
    assert_each_contains(&kernels, &by_queue(&trace.answers));
    let pairs = pair(&kernels, &executed(&trace.answers, false));
    assert_device_times(&pairs);
    for kernel in &kernels {
        let caller = kernel["correlation_id"].as_u64().map(|id| number(&calls[&id]["tid"]));
        assert_eq!(caller, kernel["tid"].as_u64(), "{kernel}");
    }

    assert_summary_counts(&trace.summary, &kernels);
    let stamped =
        pairs.iter().map(|(_, line)| number(&line["end_boot_ns"]) - number(&line["start_boot_ns"]));
    row(&trace.summary, "kernels", json!({"device_ns": stamped.sum::<u64>()}));
    row(&trace.summary, "dispatches", json!({"queues": 4, "timed": 20_000, "helper": "active"}));
}

#[test]
fn twenty_thousand_dispatches_on_rocr_5() {
    flood_is_complete(OLD);
}

#[test]
fn twenty_thousand_dispatches_on_rocr_6() {
    flood_is_complete(NEW);
}

/// The workload and the packet processor abort if a signal fires early or twice.
#[test]
fn a_job_outlives_a_killed_tracer_and_takes_another() {
    const ROUND: u64 = 1000;
    let round_of = |line: &Value| (number(&line["global_size"][0]) - 1) / ROUND;
    let helper = Helper::write();
    for version in [OLD, NEW] {
        let flood = on(version, &["hsa_flood", "3", &ROUND.to_string()]);
        let mut target = Child::ready(&mut helper.around(flood));
        target.go();
        target.at_gate();

        let mut killed = Tracer::attach(target.pid(), &[]);
        target.go();
        target.stdout_line(|line| line.contains(&format!("[{},", ROUND + 100)));
        killed.child.signal(libc::SIGKILL);
        killed.child.wait();
        target.at_gate();

        let tracer = Tracer::attach(target.pid(), &LARGE_RING);
        let answers = answers(&mut target);
        let records = tracer.wait().records();
        let mut executed = executed(&answers, false);
        assert_eq!(executed.len() as u64, 3 * 4 * ROUND);
        for execution in executed.iter().filter(|line| round_of(line) != 1) {
            assert_eq!(execution["rewritten"], u8::from(round_of(execution) == 2), "{execution}");
        }
        let mut kernels = by_queue(&records);
        kernels.retain(|kernel| round_of(kernel) == 2);
        executed.retain(|execution| round_of(execution) == 2);
        assert!(kernels.iter().all(|kernel| kernel["name"] == "plain"));
        assert_device_times(&pair(&kernels, &executed));
    }
}

#[test]
fn dispatches_of_every_shape_and_copies_get_device_times() {
    let helper = Helper::write();
    for (version, ending) in [(OLD, &[][..]), (NEW, &["shut_down"][..])] {
        let mut target = Child::ready(helper.around(on(version, &["hsa_tour"])).args(ending));
        let tracer = Tracer::attach(target.pid(), &[]);
        let answers = answers(&mut target);
        let trace = tracer.wait();
        let records = trace.records();
        let (kernels, mut wanted) = (by_queue(&records), of_type(&answers, "kernel"));
        // This one's code object may be gone before a tracer that holds nobody has read it.
        let mut late = wanted.pop().unwrap().clone();
        late.as_object_mut().unwrap().remove("name");
        let wanted: Vec<_> = wanted.into_iter().cloned().chain([late]).collect();
        assert_each_contains(&kernels, &by_queue(&wanted));
        assert_device_times(&pair(&kernels, &executed(&answers, false)));

        let copies = copies(&records);
        let directions =
            ["host_to_device", "device_to_host"].map(|direction| json!({"direction": direction}));
        assert_each_contains(&copies, &directions.each_ref());
        assert_device_times(&copies.into_iter().zip(executed(&answers, true)).collect::<Vec<_>>());
        assert_eq!(trace.summary["meta"]["device_times"], true);
    }
}

#[test]
fn a_kernel_still_waits_for_a_copy_that_waits_for_the_host() {
    for version in [OLD, NEW] {
        let trace = run(&on(version, &["hsa_scenes", "chain"]), &["--hsa-helper"]);
        let records = trace.records();
        let (copy, kernel) = (of_type(&records, "copy")[0], by_queue(&records)[0]);
        assert_contains(kernel, of_type(&trace.answers, "kernel")[0]);
        let [copied, ran] = [true, false].map(|internal| executed(&trace.answers, internal)[0]);
        assert_device_times(&[(copy, copied), (kernel, ran)]);
        assert!(number(&copy["device_end_ns"]) <= number(&kernel["device_start_ns"]));
    }
}

#[test]
fn hip_launches_and_graph_replays_get_device_times() {
    let helper = Helper::write();
    let mut target = Child::ready(&mut helper.around(hip_tour()));
    let tracer = Tracer::attach(target.pid(), &[]);
    let answers = answers(&mut target);
    let trace = tracer.wait();
    let records = trace.records();
    assert_launches(&records, &answers);
    let kernels = in_order(&records);
    // The runtime shares one queue among all cooperative launches, and the helper leaves it alone.
    let calls = calls_by_id(&records);
    let (untimed, timed): (Vec<_>, Vec<_>) =
        pair(&kernels, &executed(&answers, false)).into_iter().partition(|(kernel, _)| {
            calls[&number(&kernel["correlation_id"])]["name"] == "hipLaunchCooperativeKernel"
        });
    assert_device_times(&timed);
    row(&trace.summary, "dispatches", json!({"timed": timed.len(), "decoded": untimed.len()}));
    assert!(has_note(&trace.summary, "have no device times"), "{}", trace.summary["coverage"]);
    assert_summary_counts(&trace.summary, &kernels);
    assert!(!has_note(&trace.summary, "intercept queue"), "{}", trace.summary["coverage"]);

    let copies = copies(&records);
    assert_each_contains(&copies, &of_type(&answers, "copy"));
    let pinned = copies.iter().find(|copy| copy["bytes"] == 1 << 20).unwrap();
    let duration = number(&pinned["device_end_ns"]) - number(&pinned["device_start_ns"]);
    let lasted =
        |line: &&Value| number(&line["end_boot_ns"]) - number(&line["start_boot_ns"]) == duration;
    assert!(of_type(&answers, "executed").iter().any(lasted), "{pinned}");
}

#[test]
fn a_helper_without_a_queue_says_so() {
    let trace = run(&on(NEW, &["hsa_scenes", "idle"]), &["--hsa-helper"]);
    row(&trace.summary, "dispatches", json!({"helper": "no_queue"}));
    assert!(has_note(&trace.summary, "loaded, but no queue wrapped"), "{}", trace.stderr);

    let helper = Helper::write();
    let joined = between_gates(&mut helper.around(on(NEW, &["hsa_scenes", "idle"])), &[]);
    row(&joined.summary, "dispatches", json!({"helper": "no_queue"}));
}

#[test]
fn an_unknown_or_defective_runtime_is_left_alone() {
    let helper = Helper::write();
    let path = helper.path.to_str().unwrap();
    // A later major version, a size between the known ones, and the size of ROCm 7.2's table.
    for [major, bytes] in [["4", "560"], ["1", "440"], ["3", "640"]] {
        let mut target = Child::spawn(&mut on(NEW, &["hsa_tables", path, major, bytes]));
        assert_contains(&target.answer(), &json!({"stays": 1, "changed": 0}));
        let (status, _, stderr) = target.finish();
        assert!(status.success(), "{status}: {stderr}");
        assert!(stderr.starts_with("npu-trace: the HSA helper is off: "), "{stderr}");
    }
    let trace = run(&on(NEW, &["hsa_tables", path, "4", "560"]), &[]);
    row(&trace.summary, "dispatches", json!({"helper": "unknown_runtime"}));
    assert!(has_note(&trace.summary, "does not know this runtime"), "{}", trace.stderr);
}
