//! Hardware counters: the values that the packet processor handed out come back exactly.

use std::collections::BTreeSet;
use std::fs;

use npu_trace_tests::{Child, Value, json, npu_trace, number, of_type, row, run, tempdir, text};

use super::csv::table;
use super::measuring::{DISPATCHES, measure, place, three_kernels, with_library};
use super::rig::{NEW, OLD, built};

const ORDER: &str = "barrier! barrier! start kernel! read! stop! barrier!";
/// As the stand-in thunk describes its GPUs.
const SIMDS: f64 = 416.0;

fn handed_out(line: &Value, event: &str, reduction: &str) -> u64 {
    number(&line["events"][event][reduction])
}

#[track_caller]
fn assert_close(found: &Value, wanted: f64) {
    assert!((found.as_f64().unwrap() / wanted - 1.0).abs() < 1e-12, "{found} is not {wanted}");
}

#[test]
fn injected_values_come_back_for_each_dispatch_on_four_queues() {
    let chips = [
        (OLD, "gfx90a", "TCC", ["TCC:17", "TCC:19", "SQ:74"]),
        (NEW, "gfx90a", "TCC", ["TCC:17", "TCC:19", "SQ:74"]),
        (NEW, "gfx942", "TCC", ["TCC:17", "TCC:19", "SQ:79"]),
        (NEW, "gfx1100", "GL2C", ["GL2C:42", "GL2C:43", "SQ:24"]),
    ];
    for (version, chip, cache, [hit, miss, cycles]) in chips {
        let names = format!("SQ_WAVE_CYCLES,{cache}_HIT,{cache}_MISS,GRBM_COUNT,GPU_BUSY,TA:15");
        let measured = measure(&three_kernels(version, chip), &["--counters", &names]);
        let pairs = measured.pairs("counters");
        assert_eq!(pairs.len() as u64, 3 * DISPATCHES, "{}", measured.trace.stderr);
        assert_eq!(BTreeSet::from_iter(pairs.iter().map(|pair| number(&pair.0["queue"]))).len(), 4);
        for (record, line) in &pairs {
            let (counters, sum) = (&record["counters"], |event| handed_out(line, event, "sum"));
            let [clock, active] = ["GRBM:0", "GRBM:2"].map(|event| handed_out(line, event, "max"));
            assert_eq!(line["packets"], ORDER);
            assert_eq!(counters.as_object().unwrap().len(), 7, "{record}");
            assert_eq!(counters["SQ_WAVE_CYCLES"], sum(cycles));
            assert_eq!(counters[format!("{cache}_HIT")], sum(hit));
            assert_eq!(counters[format!("{cache}_MISS")], sum(miss));
            assert_eq!(counters["TA:15"], sum("TA:15"));
            assert_eq!(counters["GRBM_COUNT"], clock);
            assert_close(&counters["GPU_BUSY"], 100.0 * active as f64 / clock as f64);
            let requests = (sum(hit) + sum(miss)) as f64;
            assert_close(&counters["L2_HIT_RATE"], 100.0 * sum(hit) as f64 / requests);
        }
        row(&measured.trace.summary, "dispatches", json!({"counted": 3 * DISPATCHES}));
    }
}

#[test]
fn counters_reach_the_kernel_table_and_the_exports() {
    let options = ["--counters", "SQ_WAVES,MFMA_USE", "--kernel", "^second$"];
    let measured = measure(&three_kernels(NEW, "gfx942"), &options);
    let (pairs, trace) = (measured.pairs("counters"), &measured.trace);
    let total =
        |event, reduction| pairs.iter().map(|pair| handed_out(pair.1, event, reduction)).sum();
    let [waves, busy, active]: [u64; 3] =
        [total("SQ:4", "sum"), total("SQ:77", "sum"), total("GRBM:2", "max")];
    let counters = &row(&trace.summary, "kernels", json!({"name": "second"}))["counters"];
    assert_eq!(counters["SQ_WAVES"]["dispatches"], DISPATCHES);
    assert_eq!(counters["SQ_WAVES"]["total"], waves);
    assert_close(&counters["MFMA_USE"]["mean"], 100.0 * busy as f64 / (active as f64 * SIMDS));
    assert!(counters["MFMA_USE"]["total"].is_null());
    assert!(row(&trace.summary, "kernels", json!({"name": "first"}))["counters"].is_null());

    let shown = trace.stderr.lines().find(|line| line.starts_with("  SQ_WAVES")).unwrap();
    let mean = (waves as f64 / DISPATCHES as f64).round().to_string();
    let shown = shown.replace(',', "");
    assert_eq!(Vec::from_iter(shown.split_whitespace()), ["SQ_WAVES", "12", &mean]);

    let header = "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size \
        Kernel_Id Kernel_Name Workgroup_Size LDS_Block_Size Scratch_Size VGPR_Count \
        Accum_VGPR_Count SGPR_Count Counter_Name Counter_Value Start_Timestamp End_Timestamp";
    let rows = table(&trace.recording, "counter", header);
    let general = text(npu_trace().args(["export", "--format", "csv"]).arg(&trace.recording));
    assert_eq!(rows.len() as u64, 2 * DISPATCHES);
    let [kineto, perfetto, sqlite] = ["kineto", "perfetto", "sqlite"].map(|format| {
        let path = trace.recording.with_extension(format);
        text(
            npu_trace().args(["export", "--format", format, "-o"]).arg(&path).arg(&trace.recording),
        );
        String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
    });
    assert!(perfetto.contains("SQ_WAVES"));
    for (record, line) in pairs {
        let ((y, x), waves) = (place(record), handed_out(line, "SQ:4", "sum"));
        let wanted = [(x * y).to_string(), "second".into(), "SQ_WAVES".into(), waves.to_string()];
        let columns = ["Grid_Size", "Kernel_Name", "Counter_Name", "Counter_Value"];
        assert!(
            rows.iter().any(|row| columns.map(|column| &row[column]) == wanted.each_ref()),
            "{rows:?}"
        );
        assert!(general.contains(&format!("\"\"SQ_WAVES\"\":{waves}")), "{general}");
        assert!(
            [&kineto, &sqlite]
                .iter()
                .all(|export| export.contains(&format!("\"SQ_WAVES\":{waves}")))
        );
    }
}

#[test]
fn a_set_that_does_not_fit_rotates_over_each_kernels_dispatches() {
    // A pass has two registers for TA, and both of GRBM's go to GPU_BUSY.
    let options = ["--counters", "TA:1,TA:2,TA:3,TA:4,TA:5,GRBM:7,GPU_BUSY"];
    let passes = [&["GPU_BUSY", "TA:1", "TA:2"][..], &["GRBM:7", "TA:3", "TA:4"], &["TA:5"]];
    for version in [OLD, NEW] {
        let measured = measure(&three_kernels(version, "gfx90a"), &options);
        measured.assert_told("need 3 passes on gfx90a, which rotate");
        let pairs = measured.pairs("counters");
        assert_eq!(pairs.len() as u64, 3 * DISPATCHES);
        for (record, line) in pairs {
            let counters = record["counters"].as_object().unwrap();
            assert!(counters.keys().eq(passes[(place(record).1 as usize - 1) % 3]), "{record}");
            for (name, value) in counters.iter().filter(|(name, _)| name.starts_with("TA:")) {
                assert_eq!(*value, handed_out(line, name, "sum"));
            }
        }
    }
}

#[test]
fn the_filter_and_the_cap_choose_and_the_rest_pass_through() {
    for (version, filter) in [(OLD, "^fir|scale<float>"), (NEW, "first|^_Z5scale")] {
        let options = ["--counters", "SQ_WAVES", "--kernel", filter, "--max-dispatches", "2"];
        let measured = measure(&three_kernels(version, "gfx90a"), &options);
        assert_eq!(measured.places("counters"), [(1, 1), (1, 2), (3, 1), (3, 2)]);
        assert_eq!(measured.kernels.len() as u64, 3 * DISPATCHES);
    }
    let options = ["--counters", "SQ_WAVES", "--kernel", "third"];
    let measured = measure(&three_kernels(NEW, "gfx90a"), &options);
    assert_eq!(measured.places("counters"), []);
    measured.assert_told("No kernel matched --kernel");
}

#[test]
fn counting_outlasts_a_destroyed_queue_and_ends_at_a_restart_of_the_runtime() {
    for version in [OLD, NEW] {
        let mut workload = three_kernels(version, "gfx90a");
        let measured = measure(workload.arg("restart"), &["--counters", "SQ_WAVES"]);
        let pairs = measured.pairs("counters");
        assert_eq!([pairs.len(), measured.kernels.len() / 2], [3 * DISPATCHES as usize; 2]);
        measured.assert_told("the program restarted the runtime");
        for (record, line) in pairs {
            assert_eq!(record["counters"], json!({"SQ_WAVES": handed_out(line, "SQ:4", "sum")}));
        }
    }
}

#[test]
fn a_hip_program_is_counted_with_its_graphs_and_the_runtimes_own_kernels() {
    let code = built("code/kernels.co");
    let tour = with_library("aqlprofile", OLD, &["hip_tour", code.to_str().unwrap()]);
    let trace = run(&tour, &["--hsa-helper", "--counters", "SQ_WAVES"]);
    let records = trace.records();
    let timed =
        of_type(&records, "kernel").into_iter().filter(|kernel| kernel["device_end_ns"].is_u64());
    let mut found = Vec::from_iter(
        timed.map(|kernel| (place(kernel), number(&kernel["counters"]["SQ_WAVES"]))),
    );
    let lines = of_type(&trace.answers, "measured").into_iter();
    let mut wanted =
        Vec::from_iter(lines.map(|line| (place(line), handed_out(line, "SQ:4", "sum"))));
    found.sort_unstable();
    wanted.sort_unstable();
    assert!(found.len() > 5 && found == wanted, "{found:?}\n{wanted:?}");
}

/// The rings are small and fill up, and the packet processor aborts if two measurements overlap.
fn flood_leaks_nothing(version: &str) {
    let flood = with_library("aqlprofile", version, &["hsa_flood", "1", "2500"]);
    let measured = measure(&flood, &["--counters", "SQ_WAVES", "--skip", "hsa_signal_store_*"]);
    let pairs = measured.pairs("counters");
    assert_eq!(pairs.len(), 10_000);
    for (record, line) in pairs {
        assert_eq!(record["counters"], json!({"SQ_WAVES": handed_out(line, "SQ:4", "sum")}));
    }
    // Signals are pooled, so there may be as many as the four rings have slots.
    let resources = of_type(&measured.trace.answers, "resources");
    for (kind, room) in [("signals", 4 * 64), ("buffers", 8)] {
        assert!(number(&resources[1][kind]) <= number(&resources[0][kind]) + room, "{resources:?}");
    }
}

#[test]
fn ten_thousand_counted_dispatches_leak_nothing_on_rocr_5() {
    flood_leaks_nothing(OLD);
}

#[test]
fn ten_thousand_counted_dispatches_leak_nothing_on_rocr_6() {
    flood_leaks_nothing(NEW);
}

#[test]
fn a_job_that_is_being_counted_outlives_a_killed_tracer() {
    let flood = with_library("aqlprofile", NEW, &["hsa_flood", "2", "300"]);
    let mut command = npu_trace();
    command.args(["run", "--hsa-helper", "--counters", "SQ_WAVES", "--"]);
    command.arg(flood.get_program()).args(flood.get_args());
    command.envs(flood.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut tracer = Child::ready(&mut command);
    tracer.go();
    tracer.stdout_line(|line| line.contains("\"measured\""));
    tracer.signal(libc::SIGKILL);
    let (_, stdout, stderr) = tracer.finish();
    let executed = stdout.lines().filter(|line| line.contains("\"internal\":0"));
    assert_eq!(executed.count(), 2 * 4 * 300, "{stderr}");
}

const YAML: &str = "rocprofiler-sdk:
  counters-schema-version: 1
  counters:
  - name: TA_WORK
    description: Work
      < 1
    definitions:
    - architectures: [gfx908]
      block: TA
      event: 8
    - architectures:
      - gfx90a
      block: TA
      event: 9
  - name: Spread
    definitions:
    - architectures: [gfx90a]
      expression: (reduce(TA_WORK,max) - reduce(TA_WORK,min)) / reduce(TA_WORK,avr) * CU_NUM
  - name: CU_NUM
    definitions:
    - architectures: [gfx90a]
      expression: simd_count/simd_per_cu
";
const YAML_OF_2024: &str = "TA_WORK:
  architectures:
    gfx908/gfx90a:
      block: TA
      event: 9
  description: Work < 1
";
const XML: &str = r#"<gfx908>
  <metric name="TA_WORK" block=TA event=9 descr="Work < 1"></metric>
</gfx908>
<gfx90a base="gfx908"></gfx90a>
"#;

#[test]
fn other_counters_come_from_the_installs_definitions() {
    let files = [
        ("share/rocprofiler-sdk/config.yaml", YAML, "TA_WORK,Spread"),
        ("share/rocprofiler-sdk/counter_defs.yaml", YAML_OF_2024, "TA_WORK"),
        ("lib/rocprofiler/gfx_metrics.xml", XML, "TA_WORK"),
    ];
    for (name, content, counters) in files {
        let root = tempdir().unwrap();
        let file = root.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();

        let mut list = npu_trace();
        list.args(["list", "--counters", "--json"]).env("ROCM_PATH", built("code"));
        let listed = text(list.env("ROCPROFILER_METRICS_PATH", file.parent().unwrap()));
        let wanted = json!({
            "name": "TA_WORK", "chips": ["gfx908", "gfx90a"], "description": "Work < 1", "built_in": false,
        });
        row(&serde_json::from_str(&listed).unwrap(), "counters", wanted);

        let mut workload = three_kernels(NEW, "gfx90a");
        let measured = measure(workload.env("ROCM_PATH", root.path()), &["--counters", counters]);
        assert_eq!(measured.pairs("counters").len() as u64, 3 * DISPATCHES);
        for (record, line) in measured.pairs("counters") {
            let [sum, max, min, count] =
                ["sum", "max", "min", "count"].map(|reduction| handed_out(line, "TA:9", reduction));
            assert_eq!(record["counters"]["TA_WORK"], sum);
            if content == YAML {
                let spread = (max - min) as f64 / (sum as f64 / count as f64);
                assert_close(&record["counters"]["Spread"], spread * SIMDS / 4.0);
            }
        }
    }
}
