//! rocprofv3's CSV columns.

use std::collections::HashMap;
use std::path::Path;

use npu_trace_tests::{Value, npu_trace, number, of_type, run, text};

use super::rig::{executed, hip_tour};

const API: &str =
    "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp";
const KERNEL: &str = "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name \
    Correlation_Id Start_Timestamp End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count \
    Accum_VGPR_Count SGPR_Count Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z Grid_Size_X \
    Grid_Size_Y Grid_Size_Z";
const COPY: &str = "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id \
    Start_Timestamp End_Timestamp";
const ALLOCATION: &str = "Kind Operation Agent_Id Allocation_Size Address Correlation_Id \
    Start_Timestamp End_Timestamp";

type Row = HashMap<&'static str, String>;

fn cells(line: &str) -> Vec<String> {
    let mut is_quoted = false;
    let cells = line.split(|letter| {
        is_quoted ^= letter == '"';
        letter == ',' && !is_quoted
    });
    cells.map(|cell| cell.trim_matches('"').to_owned()).collect()
}

pub fn table(recording: &Path, columns: &str, header: &'static str) -> Vec<Row> {
    let mut export = npu_trace();
    export.args(["export", "--format", "csv", "--columns", &format!("rocprofv3-{columns}")]);
    let csv = text(export.arg(recording));
    let lines: Vec<_> = csv.lines().map(cells).collect();
    assert_eq!(lines[0].join(" "), header);
    assert!(lines.iter().all(|line| line.len() == lines[0].len()), "{csv}");
    lines.into_iter().skip(1).map(|line| header.split(' ').zip(line).collect()).collect()
}

fn integer(row: &Row, column: &str) -> u64 {
    row[column].parse().unwrap_or_else(|_| panic!("{column} in {row:?}"))
}

fn triple(row: &Row, prefix: &str) -> Value {
    ["X", "Y", "Z"].map(|axis| integer(row, &format!("{prefix}_Size_{axis}"))).into()
}

#[test]
fn a_hip_program_exports_as_rocprofv3_would_write_it() {
    let trace = run(&hip_tour(), &["--hsa-helper"]);
    let calls = table(&trace.recording, "api", API);
    let call_of = |row: &Row| {
        let call = calls.iter().find(|call| call["Correlation_Id"] == row["Correlation_Id"]);
        call.unwrap_or_else(|| panic!("no call for {row:?}"))
    };
    for (function, domain) in [
        ("hipMalloc", "HIP_RUNTIME_API"),
        ("hsa_queue_create", "HSA_CORE_API"),
        ("hsa_amd_memory_pool_allocate", "HSA_AMD_EXT_API"),
    ] {
        let call = calls.iter().find(|call| call["Function"] == function).expect(function);
        assert_eq!(call["Domain"], domain);
        assert!(integer(call, "Start_Timestamp") < integer(call, "End_Timestamp"));
    }

    let kernels = table(&trace.recording, "kernel", KERNEL);
    for execution in executed(&trace.answers, false) {
        let duration = number(&execution["end_boot_ns"]) - number(&execution["start_boot_ns"]);
        let is_it = |row: &Row| {
            triple(row, "Grid") == execution["global_size"]
                && triple(row, "Workgroup") == execution["block"]
                && integer(row, "LDS_Block_Size") == execution["shared_bytes"]
                && (call_of(row)["Function"] == "hipLaunchCooperativeKernel"
                    || integer(row, "End_Timestamp") - integer(row, "Start_Timestamp") == duration)
        };
        assert!(kernels.iter().any(is_it), "no row for {execution}");
    }
    let wide = kernels.iter().find(|row| row["Kernel_Name"] == "wide").unwrap();
    let columns = ["Kind", "Agent_Id", "VGPR_Count", "Accum_VGPR_Count", "SGPR_Count"];
    assert_eq!(columns.map(|column| &wide[column]), ["KERNEL_DISPATCH", "GPU 0", "200", "0", "80"]);
    assert!(call_of(wide)["Function"].contains("ModuleLaunchKernel"));

    let copies = table(&trace.recording, "copy", COPY);
    let direction = |copy: &Value| copy["direction"].as_str().unwrap().to_uppercase();
    let wanted = of_type(&trace.answers, "copy").into_iter();
    let mut wanted: Vec<_> =
        wanted.map(|copy| format!("MEMORY_COPY_{}", direction(copy))).collect();
    let mut found: Vec<_> = copies.iter().map(|row| row["Direction"].clone()).collect();
    wanted.sort();
    found.sort();
    assert_eq!(found, wanted);
    assert!(copies.iter().all(|row| call_of(row)["Function"].starts_with("hipMemcpy")));

    // The program does not announce its first allocation.
    let allocations = table(&trace.recording, "allocation", ALLOCATION);
    let wanted = of_type(&trace.answers, "memory");
    assert_eq!(allocations.len(), 1 + wanted.len());
    for (row, wanted) in allocations[1..].iter().zip(wanted) {
        let operation = wanted["operation"].as_str().unwrap().to_uppercase();
        assert_eq!(row["Operation"], format!("MEMORY_ALLOCATION_{operation}"));
        assert_eq!(row["Agent_Id"], if wanted["kind"] == "host" { "CPU" } else { "GPU 0" });
        assert_eq!(wanted["address"], row["Address"]);
        assert_eq!(wanted["bytes"], integer(row, "Allocation_Size"));
        assert!(call_of(row)["Function"].starts_with("hip"));
    }
}
