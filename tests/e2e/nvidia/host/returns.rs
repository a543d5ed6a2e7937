//! Exit sites in the real libcuda and cudart.

use npu_trace_tests::*;

use super::{MAJOR_VERSIONS, driver, library};

const DRIVER_CALLS: [&str; 5] =
    ["cuDriverGetVersion", "cuInit", "cuLaunchKernel", "cuMemcpyHtoDAsync_v2", "cuStreamQuery"];
const RUNTIME_CALLS: [&str; 5] = [
    "cudaRuntimeGetVersion",
    "cudaMalloc",
    "cudaLaunchKernel",
    "cudaMemcpyAsync",
    "cudaDeviceSynchronize",
];

#[test]
fn every_function_has_times() {
    let runtimes = MAJOR_VERSIONS
        .map(|major| vec![library(major, "libcudart.so"), library(major, "libcupti.so")]);
    for libraries in runtimes.into_iter().chain([vec![driver()]]) {
        let list = list_loaded(&libraries, &[]);
        assert!(rows(&list, "apis", json!({})).len() > 140);
        assert_eq!(without_times(&list), [""; 0], "{libraries:?}");
    }
}

#[test]
fn exit_sites_give_what_the_returns_give() {
    let (folder, runtimes) =
        (tempdir().unwrap(), [12, 13].map(|major| (library(major, "libcudart.so"), RUNTIME_CALLS)));
    for (library, names) in runtimes.into_iter().chain([(driver(), DRIVER_CALLS)]) {
        // Without a device, only a function outside the catalog can succeed.
        let probe = format!("{}:{}", library.display(), names[0]);
        let options = ["--probe", &probe, "--also", "cuStreamQuery"];
        let mut workload = calls_by_name(&folder, &library, &names);
        let trace = trace_both_ways(workload.env("LD_PRELOAD", driver()), &options);
        assert_results_by_name(&trace);
        assert_eq!(select(&trace.answers, json!({"result": 0})).len(), 3, "{library:?}");
    }
}

#[test]
fn a_launch_or_a_copy_is_one_call_and_takes_no_single_step() {
    let (folder, runtime) = (tempdir().unwrap(), library(13, "libcudart.so"));
    for (library, called, counted) in [
        (driver(), ["cuLaunchKernel", "cuMemcpyHtoDAsync_v2"], "cuLaunchKernel"),
        (runtime, ["__cudaLaunchKernel", "cudaMemcpyAsync"], "cudaLaunchKernel"),
    ] {
        let mut target = Child::ready(&mut calls_by_name(&folder, &library, &called));
        let tracer = Tracer::attach(target.pid(), &[]);
        target.go();
        target.at_gate();
        assert!(!has_been_stepped(target.pid()), "{called:?}");
        let summary = tracer.stop().summary;
        assert_fields(
            row(&summary, "apis", json!({"kind": "launch"})),
            json!({"name": counted, "calls": 3, "errors": 3}),
        );
    }
}
