//! Exit sites and dispatch tables in the real HIP and ROCr.

use npu_trace_tests::*;

use super::rig::{NEW, OLD, built, hip_tour, on};

/// Its exports all jump through tables, and it runs only without a device.
const WITH_TABLES: &str = "6.3.3";
const DOORBELLS: [&str; 2] = ["hsa_signal_store_relaxed", "hsa_signal_store_screlease"];

#[test]
fn every_function_but_the_doorbells_has_times_before_any_table_is_filled() {
    for (version, library) in [
        (OLD, "libamdhip64.so.5"),
        (NEW, "libhsa-runtime64.so.1"),
        (WITH_TABLES, "libamdhip64.so.6"),
    ] {
        let folder = installed(&format!("rocm/{version}/lib"));
        let list = list_loaded(&[folder.join(library)], &[built("lib"), folder]);
        assert!(rows(&list, "apis", json!({})).len() > 60);
        assert_eq!(without_times(&list), DOORBELLS, "{version}");
    }
}

#[test]
fn exit_sites_give_what_the_returns_give() {
    for mut workload in [hip_tour(), on(OLD, &["hsa_tour"]), on(NEW, &["hsa_tour"])] {
        let trace =
            trace_both_ways(&mut workload, &["--also", "hip*,hsa_signal_store*,hsa_queue_*"]);
        let records = trace.records();
        let failures =
            of_type(&records, "call").into_iter().filter(|call| !call["error"].is_null());
        assert!(failures.count() > 0);
        assert_eq!(trace.summary["coverage"]["unpaired_calls"], 0, "{}", trace.summary["apis"]);
    }
}

#[test]
fn the_very_first_call_through_a_table_has_its_result() {
    let folder = tempdir().unwrap();
    let hip = installed(&format!("rocm/{WITH_TABLES}/lib/libamdhip64.so.6"));
    let names = [
        "hipGetLastError",
        "hipMalloc",
        "hipLaunchKernel",
        "hipMemcpyAsync",
        "hsa_init",
        "hsa_amd_memory_pool_free",
    ];
    let mut workload = calls_by_name(&folder, &hip, &names);
    let options = ["--also", "hipGetLastError"];
    assert_results_by_name(&trace_both_ways(&mut workload, &options));
    assert_results_by_name(&run(&workload, &options));
}

#[test]
fn a_launch_takes_no_single_step() {
    let mut target = Child::ready(&mut on(OLD, &["hip_launches"]));
    let launch = |target: &mut Child| {
        target.say("calls 100 1");
        target.stdout_line(|_| true);
    };
    launch(&mut target);
    let tracer = Tracer::attach(target.pid(), &[]);
    launch(&mut target);
    assert!(!has_been_stepped(target.pid()));
    let summary = tracer.stop().summary;
    row(&summary, "dispatches", json!({"decoded": 100, "gaps": 0}));
    assert_fields(
        &summary["coverage"],
        json!({"complete": true, "unpaired_calls": 0, "notes": []}),
    );
}
