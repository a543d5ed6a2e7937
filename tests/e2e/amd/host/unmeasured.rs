//! When counters or a thread trace cannot be had: wrong options, and jobs that run on without.

use std::fs;
use std::process::Command;

use npu_trace_tests::{npu_trace, tempdir, text};

use super::measuring::{DISPATCHES, measure, three_kernels, with_library};
use super::rig::{NEW, OLD, built};
use crate::support::has_note;

#[track_caller]
fn assert_only_timed(workload: &Command, options: &[&str], reason: &str) {
    let measured = measure(workload, options);
    measured.assert_told(reason);
    assert_eq!(measured.kernels.len() as u64, 3 * DISPATCHES);
    assert_eq!(measured.places("counters"), []);
}

/// The workload, on a host of its own whose first GPU has this power level.
fn at_power_level(level: &str) -> Command {
    let script = format!(
        "mount -t tmpfs none /sys/bus && gpu=/sys/bus/pci/devices/fa4e:01:00.0 && mkdir -p $gpu && \
         echo {level} > $gpu/power_dpm_force_performance_level && exec \"$@\""
    );
    let (workload, mut command) = (three_kernels(NEW, "gfx1100"), Command::new("unshare"));
    command.args(["--mount", "sh", "-c", &script, "sh"]);
    command.arg(workload.get_program()).args(workload.get_args());
    command.envs(workload.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

#[test]
fn without_aqlprofile_or_on_another_chip_the_job_is_only_timed() {
    let waves = ["--counters", "SQ_WAVES"];
    for version in [OLD, NEW] {
        let workload = with_library("code", version, &["hsa_measured", "gfx90a"]);
        assert_only_timed(&workload, &waves, "install the package hsa-amd-aqlprofile");
    }
    let other = three_kernels(NEW, "gfx908");
    assert_only_timed(&other, &waves, "(gfx908) gives only times: none of the counters is defined");
    assert_only_timed(&other, &["--counters", "SQ:4"], "does not support this chip (GPU id error)");

    let old = with_library("old-aqlprofile", OLD, &["hsa_measured", "gfx90a"]);
    for (workload, reason) in [(other, "thread trace needs gfx90a"), (old, "too old for thread")] {
        let folder = tempdir().unwrap();
        assert_only_timed(&workload, &["--thread-trace", folder.path().to_str().unwrap()], reason);
    }
}

#[test]
fn counters_that_would_read_zero_or_did_are_explained() {
    let waves = ["--counters", "SQ_WAVES"];
    let remedy = "write profile_standard to /sys/bus/pci/devices/fa4e:01:00.0/power_dpm_force";
    assert_only_timed(&at_power_level("auto"), &waves, remedy);

    let mut workload = at_power_level("profile_standard");
    let measured = measure(workload.env("STANDIN_COUNTS_NOTHING", "1"), &waves);
    assert_eq!(measured.places("counters").len() as u64, 3 * DISPATCHES);
    assert!(has_note(&measured.trace.summary, "read zero"), "{}", measured.trace.stderr);
}

#[test]
fn a_counter_that_the_chip_lacks_is_left_out_alone() {
    let options = ["--counters", "GL2C_HIT,NOSUCH:1,SQ_WAVES"];
    let measured = measure(&three_kernels(NEW, "gfx90a"), &options);
    measured.assert_told("GL2C_HIT is not counted on gfx90a: it is not defined for that chip");
    measured.assert_told("NOSUCH:1 is not counted on gfx90a: it has no such block");
    for kernel in &measured.kernels {
        assert!(kernel["counters"].as_object().unwrap().keys().eq(["SQ_WAVES"]), "{kernel}");
    }
}

#[test]
fn wrong_options_are_refused_before_the_command_starts() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("1_0_shader_engine_0_1.att"), "kept").unwrap();
    let many = Vec::from_iter((0..65).map(|id| format!("SQ:{id}"))).join(",");
    let too_many = format!("--hsa-helper --counters {many}");
    let cases = [
        ("--counters SQ_WAVES", 2, "--hsa-helper"),
        ("--hsa-helper --counters sq_wave", 2, "the nearest are SQ_WAVES, "),
        ("--hsa-helper --counters SQ:four", 2, "write it as BLOCK:ID"),
        (&too_many, 2, "over 64 counters"),
        ("--hsa-helper --kernel gemm", 2, "--counters"),
        ("--hsa-helper --counters SQ:4 --kernel (", 2, "as for grep -E"),
        (r"--hsa-helper --counters SQ:4 --kernel \d", 2, "write [0-9]"),
        ("--hsa-helper --counters SQ:4 --max-dispatches 0", 2, "--max-dispatches"),
        ("--hsa-helper --counters SQ:4 --domain hip", 2, "keep the domain hsa"),
        ("--hsa-helper --counters SQ:4 --slower-than 1ms", 2, "cannot be used with"),
        ("--hsa-helper --counters SQ:4 --thread-trace new", 2, "cannot be used with"),
        ("--hsa-helper --thread-trace new --thread-trace-buffer 4K", 2, "from 1M to 2G"),
        ("--hsa-helper --thread-trace new --thread-trace-engines 0x0", 2, "give a mask"),
        ("--hsa-helper --counters ,", 2, "names none"),
        ("--hsa-helper --thread-trace 1_0_shader_engine_0_1.att", 1, "choose another folder"),
    ];
    for (options, code, message) in cases {
        let mut command = npu_trace();
        command.arg("run").args(options.split(' ')).args(["--", "touch", "started"]);
        let output = command.env("ROCM_PATH", built("code")).current_dir(&folder).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(code) && stderr.contains(message),
            "{options}: {stderr}"
        );
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn the_list_survives_broken_definitions_and_the_help_warns() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("counter_defs.yaml"), "a: [").unwrap();
    let mut list = npu_trace();
    let list = list.args(["list", "--counters"]).env("ROCPROFILER_METRICS_PATH", folder.path());
    let output = list.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && stderr.contains("counter_defs.yaml: "), "{stderr}");
    for name in ["SQ_WAVES", "GPU_BUSY", "L2_HIT_RATE"] {
        let line = stdout.lines().find(|line| line.split(' ').next() == Some(name)).unwrap();
        assert!(line.ends_with(" gfx1100,gfx90a,gfx942,gfx950"), "{stdout}");
    }
    let help = text(npu_trace().args(["run", "--help"]));
    assert!(help.contains("experimental, never run on hardware") && help.contains("deadlock"));
}
