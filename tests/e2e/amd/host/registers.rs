//! Register counts from kernel descriptors, against the compiler's metadata.

use std::collections::HashMap;
use std::process::Command;

use npu_trace_tests::{Value, json, of_type, text};

use super::rig::{NEW, between_gates, built, on};
use crate::support::{assert_contains, by_queue};

#[rustfmt::skip]
const TARGETS: [&str; 10] = [
    "gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1030-wave64", "gfx1100",
    "gfx1201", "gfx1250",
];

/// The numbers in one kernel's metadata note.
fn metadata(code: &str, kernel: &str) -> HashMap<String, u64> {
    let file = built(&format!("code/{code}.co"));
    let notes = text(Command::new("llvm-readelf-22").arg("--notes").arg(file));
    let entry =
        notes.split("\n  - ").find(|entry| entry.contains(&format!(" {kernel}.kd\n"))).unwrap();
    let fields = entry.lines().filter_map(|line| line.trim().split_once(':'));
    fields.filter_map(|(key, value)| Some((key.to_owned(), value.trim().parse().ok()?))).collect()
}

/// The metadata counts the registers that a kernel uses, and a GPU allocates them in granules.
fn allocated(target: &str, used: &HashMap<String, u64>) -> Value {
    let (all, wave_size) = (used[".vgpr_count"], used[".wavefront_size"]);
    let (arch_vgprs, agprs) = match target {
        "gfx900" => (all.next_multiple_of(4), 0),
        "gfx908" => (all.next_multiple_of(4), all.next_multiple_of(4)),
        "gfx90a" | "gfx942" | "gfx950" => {
            let arch = (all - used[".agpr_count"]).next_multiple_of(4);
            (arch, all.next_multiple_of(8) - arch)
        }
        "gfx1250" => (all.next_multiple_of(16), 0),
        _ => (all.next_multiple_of(if wave_size == 32 { 8 } else { 4 }), 0),
    };
    let is_gfx9 = target.starts_with("gfx9");
    let sgprs = if is_gfx9 { used[".sgpr_count"].max(1).next_multiple_of(16) } else { 128 };
    json!({
        "target": target, "arch_vgprs": arch_vgprs, "agprs": agprs, "sgprs": sgprs,
        "wave_size": wave_size,
    })
}

#[test]
fn every_target_agrees_with_the_compilers_metadata() {
    let trace = between_gates(on(NEW, &["hsa_targets"]).args(TARGETS), &[]);
    let records = trace.records();
    let (kernels, wanted) = (by_queue(&records), of_type(&trace.answers, "kernel"));
    // Two kernels for each target, and a third where there are AGPRs.
    assert_eq!([kernels.len(), wanted.len()], [2 * TARGETS.len() + 4; 2]);
    for (kernel, wanted) in kernels.into_iter().zip(wanted) {
        let [code, name] = ["code", "name"].map(|key| wanted[key].as_str().unwrap());
        let used = metadata(code, name);
        assert!(name != "wide" || used[".vgpr_count"] == 200, "{code}: {used:?}");
        assert_contains(kernel, wanted);
        assert_contains(kernel, &allocated(code.trim_end_matches("-wave64"), &used));
    }
}
