//! Programs built against the real headers, calling the real libcuda, libcudart and libcupti.

use std::path::{Path, PathBuf};
use std::process::Command;

use npu_trace_tests::{
    TempDir, assert_has, calls_named, json, of_type, row, rows, standin, tempdir, text, trace,
};

use super::{MAJOR_VERSIONS, driver, headers, library, source};
use crate::profiler::{assert_harvest, trace_in_one_burst};
use crate::support::{answer, assert_each_contains, outermost};

struct Program {
    folder: TempDir,
    major: u32,
}

impl Program {
    fn build(major: u32, file: &str, linked: &[PathBuf]) -> Self {
        let folder = tempdir().unwrap();
        let mut gcc = Command::new("gcc");
        gcc.args(["-Wl,--no-as-needed", "-I"]).arg(headers(major)).arg(source(file)).args(linked);
        text(gcc.args(["-pthread", "-ldl", "-lrt", "-o"]).arg(folder.path().join("program")));
        Self { folder, major }
    }

    fn profiled(major: u32) -> Self {
        // CUPTI would load the real driver anyway, and a load after the attach is a blind interval.
        let linked = [standin("nvidia/builtin.o"), library(major, "libcupti.so"), driver()];
        Self::build(major, "standins/nvidia/workloads/profiled.c", &linked)
    }

    fn command(&self) -> Command {
        let libraries = [driver(), library(self.major, "libcudart.so")];
        let folders = libraries.iter().map(PathBuf::as_path).filter_map(Path::parent);
        let mut command = Command::new(self.folder.path().join("program"));
        command.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
        // The calls pass made-up addresses, so they must fail on a machine with a GPU too.
        command.env("CUDA_VISIBLE_DEVICES", "");
        command
    }
}

#[test]
fn real_calls_give_their_true_arguments_and_errors() {
    let shared = MAJOR_VERSIONS.map(|major| (major, "libcudart.so"));
    for (major, runtime) in shared.into_iter().chain([(12, "libcudart_static.a")]) {
        println!("{runtime} {major}");
        let linked = [library(major, runtime), driver()];
        let program = Program::build(major, "workloads/nvidia_refused.c", &linked);
        let trace = trace(&mut program.command(), &[]);
        let records = trace.records();
        let calls = outermost(&records);
        assert_each_contains(&calls, &of_type(&trace.answers, "call"));
        for (call, error) in calls.iter().zip(of_type(&trace.answers, "error")) {
            assert_eq!(call["error"], error["name"], "{call}");
        }
        // The runtime finds the driver's functions through cuGetProcAddress.
        assert!(calls_named(&records, "cuInit").iter().any(|call| !call["parent_id"].is_null()));
        for table in ["memory", "copies", "kernels"] {
            assert_eq!(trace.summary[table], json!([]), "failed calls count in {table}");
        }
    }
}

#[test]
fn records_from_the_real_headers_come_out_field_for_field() {
    for major in MAJOR_VERSIONS {
        let program = Program::profiled(major);
        for clock in ["realtime", "ticks"] {
            println!("CUPTI {major}, {clock}");
            assert_harvest(&trace_in_one_burst(program.command().arg(clock)), clock);
        }
    }
}

#[test]
fn a_burst_of_100_000_records_loses_none() {
    let program = Program::profiled(12);
    let trace = trace_in_one_burst(program.command().arg("burst"));
    assert_eq!(answer(&trace.answers, "end")["walked"], 100_000);
    let summary = trace.summary;
    assert_has(&summary["coverage"], json!({"complete": true, "lost_events": 0}));
    row(&summary, "profilers", json!({"records": 100_000, "unjoined": 100_000, "implausible": 0}));
    for name in ["even", "odd"] {
        row(&summary, "kernels", json!({"name": name, "launches": 50_000}));
    }
    assert_eq!(rows(&summary, "kernels", json!({})).len(), 2);
}
