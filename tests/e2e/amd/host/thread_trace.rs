//! Thread trace: the files hold what the packet processor wrote, under the viewer's names.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use npu_trace_tests::{Value, json, npu_trace, number, of_type, row, tempdir};

use super::measuring::{Measured, measure, place, three_kernels};
use super::rig::{NEW, OLD, built};
use crate::support::has_note;

fn content(line: &Value, has_header: bool) -> Vec<u8> {
    let header = has_header.then(|| number(&line["header"]).to_le_bytes());
    let unit = line["unit"].as_array().unwrap().iter().flat_map(|word| number(word).to_le_bytes());
    let body = Vec::from_iter(unit).repeat(number(&line["units"]) as usize);
    header.into_iter().flatten().chain(body).collect()
}

/// The process's folder holds exactly these traces, and the workload's two code objects.
#[track_caller]
fn assert_files(folder: &Path, measured: &Measured, chip: &str, engines: usize) {
    let (pid, mut wanted) = (&measured.kernels[0]["pid"], BTreeMap::new());
    let traced = of_type(&measured.trace.answers, "traced");
    for (id, code) in [(1, chip.to_owned()), (2, format!("measured-{chip}"))] {
        let image = fs::read(built(&format!("code/{code}.co"))).unwrap();
        wanted.insert(format!("{pid}_{chip}_code_object_id_{id}.out"), image);
    }
    for (record, line) in measured.pairs("thread_trace") {
        assert_eq!(line["packets"], "barrier! barrier! start! marker! kernel! stop! barrier!");
        assert_eq!(line["code_object"], 2);
        let (dispatch, mut bytes) = (&record["thread_trace"]["dispatch"], 0);
        for engine in traced.iter().filter(|engine| place(engine) == place(record)) {
            let name = format!("{pid}_0_shader_engine_{}_{dispatch}.att", engine["engine"]);
            let content = content(engine, chip.starts_with("gfx9"));
            bytes += content.len();
            wanted.insert(name, content);
        }
        let is_full = record["global_size"][2] != 1;
        let told =
            json!({"dispatch": dispatch, "files": engines, "bytes": bytes, "buffer_full": is_full});
        assert_eq!(record["thread_trace"], told);
    }
    let folder = folder.join(pid.to_string());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), wanted.len());
    for (name, content) in wanted {
        assert!(fs::read(folder.join(&name)).unwrap() == content, "{name}");
    }
}

#[test]
fn each_kernels_first_dispatch_is_traced_and_a_full_buffer_is_reported() {
    let chips = [(OLD, "gfx90a", 8), (NEW, "gfx90a", 8), (NEW, "gfx942", 32), (NEW, "gfx1100", 6)];
    for (version, chip, engines) in chips {
        let root = tempdir().unwrap();
        let folder = root.path().join("new/with space");
        let options = ["--thread-trace", folder.to_str().unwrap(), "--thread-trace-buffer", "1M"];
        let measured = measure(&three_kernels(version, chip), &options);
        assert_eq!(measured.places("thread_trace"), [(1, 1), (2, 1), (3, 1)]);
        assert_files(&folder, &measured, chip, engines);
        let summary = &measured.trace.summary;
        row(summary, "dispatches", json!({"thread_traced": 3}));
        assert!(
            has_note(summary, "buffer filled up in 1 dispatch of"),
            "{}",
            measured.trace.stderr
        );
    }
}

#[test]
fn the_filter_and_the_cap_choose_what_is_traced_before_a_shutdown() {
    for version in [OLD, NEW] {
        let folder = tempdir().unwrap();
        let name = folder.path().to_str().unwrap();
        let options = ["--thread-trace", name, "--kernel", "second", "--max-dispatches", "9"];
        let measured = measure(three_kernels(version, "gfx90a").arg("restart"), &options);
        assert_eq!(measured.places("thread_trace"), Vec::from_iter((1..=9).map(|x| (2, x))));
        assert_files(folder.path(), &measured, "gfx90a", 8);
        assert!(!has_note(&measured.trace.summary, "filled up"));
    }
}

#[test]
fn a_mask_chooses_engines_and_runs_may_share_a_folder() {
    let folder = tempdir().unwrap();
    for (mask, engines) in [("0x5", 2), ("1", 1)] {
        let options =
            ["--thread-trace", folder.path().to_str().unwrap(), "--thread-trace-engines", mask];
        let measured = measure(
            &three_kernels(NEW, "gfx90a"),
            &[&options[..], &["--thread-trace-buffer=1M"]].concat(),
        );
        assert_files(folder.path(), &measured, "gfx90a", engines);
    }
}

#[test]
fn under_sudo_the_folder_is_made_with_the_rights_of_the_job() {
    const NOBODY: u32 = 65534;
    let parent = tempdir().unwrap();
    let attempt = || {
        let mut command = npu_trace();
        command.args(["run", "--hsa-helper", "--thread-trace"]).arg(parent.path().join("traces"));
        command.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string())));
        command.args(["--", "/bin/true"]).output().unwrap()
    };
    let refusal = String::from_utf8(attempt().stderr).unwrap();
    assert!(refusal.contains("cannot write thread traces to "), "{refusal}");
    chown(parent.path(), Some(NOBODY), None).unwrap();
    assert!(attempt().status.success());
    assert_eq!(fs::metadata(parent.path().join("traces")).unwrap().uid(), NOBODY);
}
