//! The Kineto export, read by Holistic Trace Analysis.

use npu_trace_tests::*;

use super::tools::read_with;
use crate::support::*;

#[test]
fn holistic_trace_analysis_gives_each_ranks_kernel_breakdown() {
    let ranks = two_ranks();
    let parent = tempdir().unwrap();
    let folder = parent.path().join("traces");
    let mut export = exporting(&[&ranks[1].recording, &ranks[0].recording], "kineto");
    text(export.arg("-o").arg(&folder));
    let found = read_with("exports_hta.py", &folder);

    for (rank, trace) in ranks.iter().enumerate() {
        let kernels = kernels(trace);
        let job = facts(trace);
        let copy = ("Memcpy HtoD", (1, number(&job["copy_ns"])));
        assert_eq!(rows(&found, "kernels", json!({"rank": rank})).len(), kernels.len() + 1);
        for (name, (_, ns)) in kernels.into_iter().chain([copy]) {
            let kind = match name {
                "ncclDevKernel_Generic" => "COMMUNICATION",
                "Memcpy HtoD" => "MEMORY",
                _ => "COMPUTATION",
            };
            let kernel = json!({"rank": rank, "name": name, "kernel_type": kind});
            let micros = row(&found, "kernels", kernel)["sum (us)"].as_f64().unwrap();
            assert_device_time(1000.0 * micros, ns);
        }
        // It knows only the runtime's calls: these, and the copy.
        let launches =
            trace.answers.iter().filter(|answer| answer["call"] == "cudaLaunchKernel").count();
        assert_eq!(row(&found, "launches", json!({"rank": rank}))["joined"], launches + 1);
    }
}

#[test]
fn ranks_that_no_launcher_named_come_from_their_communicator() {
    let [one, zero] = [1, 0].map(|rank| trace(job(rank, "plain").env_remove("RANK"), &[]));
    let recordings = [&*one.recording, &zero.recording];
    let folder = tempdir().unwrap();
    let remark = stderr_of(exporting(&recordings, "kineto").arg("-o").arg(folder.path()), 0);
    assert!(remark.contains("no device times"), "{remark}");
    for (rank, trace) in [&zero, &one].into_iter().enumerate() {
        let pid = &facts(trace)["pid"];
        let file = json_file(&folder.path().join(format!("pid-{pid}.json")));
        assert_eq!(file["distributedInfo"]["rank"], rank);
    }
    let remark = stderr_of(&mut exporting(&recordings, "kineto"), 0);
    assert!(remark.contains("give -o a folder"), "{remark}");
}
