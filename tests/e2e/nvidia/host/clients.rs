//! numba-cuda and tinygrad, unmodified, over the stand-in driver.

use std::process::Command;

use npu_trace_tests::{
    Trace, assert_has, installed, json, number, of_type, row, rows, run, standin,
};

use super::source;
use crate::support::{answer, assert_books};

/// Traces a client, and compares the summary with its own account and with the driver's.
fn run_client(script: &str, environment: &[(&str, &str)], shown: fn(&str) -> &str) -> Trace {
    let mut python = Command::new(installed("nvidia/python/bin/python"));
    python.arg(source(script)).env("LD_LIBRARY_PATH", standin("nvidia/lib"));
    let trace = run(python.envs(environment.iter().copied()), &[]);
    assert_books(&trace.summary, &trace.answers, shown);

    let account = answer(&trace.answers, "account");
    for (direction, total) in [("host_to_device", "to_device"), ("device_to_host", "to_host")] {
        row(&trace.summary, "copies", json!({"direction": direction, "bytes": account[total]}));
    }
    let kernels = rows(&trace.summary, "kernels", json!({}));
    let launches: u64 = kernels.iter().map(|kernel| number(&kernel["launches"])).sum();
    assert_eq!(launches, account["launches"]);
    trace
}

#[test]
fn numba_gives_exact_allocations_bytes_launches_and_names() {
    let shown: fn(&str) -> &str =
        |name| if name.contains("9increment") { "__main__::increment" } else { "__main__::add" };
    let trace = run_client("workloads/nvidia_numba.py", &[], shown);
    let live_bytes = &answer(&trace.answers, "account")["live_bytes"];
    row(&trace.summary, "memory", json!({"live_bytes": live_bytes, "device_source": "seen"}));
    let records = trace.records();
    let kernels = of_type(&records, "kernel");
    assert_has(kernels[0], json!({"grid": [4, 1, 1], "block": [256, 1, 1]}));
    assert_has(kernels[5], json!({"grid": [2, 3, 1], "block": [8, 4, 2]}));
}

#[test]
fn tinygrad_gives_exact_allocations_bytes_launches_and_names() {
    let environment = [("DEV", "CUDA:PTX"), ("CACHELEVEL", "0")];
    run_client("workloads/nvidia_tinygrad.py", &environment, |name| name);
}
