//! The command line of `export`: its mistakes, its output and its progress.

use std::fs;
use std::process::Stdio;

use npu_trace_tests::*;

use crate::support::*;

#[test]
fn smoke_every_format_is_written() {
    let folder = tempdir().unwrap();
    let sample = sample_in(&folder);
    for format in FORMATS {
        let bytes = fs::read(exported(&[&sample], format, &[])).unwrap();
        let name = b"aclrtSynchronizeStream";
        assert!(bytes.windows(name.len()).any(|window| window == name), "{format}");
    }
}

#[test]
fn a_mistake_is_explained_and_costs_no_earlier_export() {
    let folder = tempdir().unwrap();
    let sample = sample_in(&folder);
    let earlier = folder.path().join("earlier.out");
    fs::write(&earlier, "precious").unwrap();
    let mistakes: [(&[&str], i32, &str); 5] = [
        (&["--from", "soon"], 2, "such as 500ms"),
        (&["--from", "2s", "--to", "1s"], 2, "--from is not before --to"),
        (&["--from", "5h"], 1, "nothing was recorded in that time"),
        (&["--to", "1999-01-01T00:00:00Z"], 1, "nothing was recorded in that time"),
        (&["absent.npt"], 1, "absent.npt"),
    ];
    for format in FORMATS {
        let to = |path, options, status| {
            stderr_of(exporting(&[&sample], format).args(options).arg("-o").arg(path), status)
        };
        for (options, status, cause) in mistakes {
            let error = to(&earlier, options, status);
            assert!(error.contains(cause), "{format} {options:?}: {error}");
        }
        assert!(to(&sample, &[], 2).contains("is a recording"));
    }
    let mut homeless = exporting(&[&sample], "sqlite");
    homeless.env("TMPDIR", folder.path().join("absent")).arg("-o").arg(&earlier);
    assert!(stderr_of(&mut homeless, 1).contains("set TMPDIR"));
    assert_eq!(fs::read_to_string(&earlier).unwrap(), "precious");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn binary_formats_need_a_file_and_a_full_disk_is_an_error() {
    let folder = tempdir().unwrap();
    let sample = sample_in(&folder);
    for format in ["perfetto", "sqlite"] {
        assert!(stderr_of(&mut exporting(&[&sample], format), 2).contains("--output"));
    }
    for format in FORMATS {
        let error = stderr_of(exporting(&[&sample], format).args(["-o", "/dev/full"]), 1);
        assert!(error.contains("cut short"), "{format}: {error}");
    }
}

#[test]
fn a_recording_may_come_through_a_pipe() {
    let folder = tempdir().unwrap();
    let sample = sample_in(&folder);
    let window = ["--from", "1ms"];
    let mut cat = std::process::Command::new("cat").arg(&sample).stdout(Stdio::piped()).spawn();
    let cat = cat.as_mut().unwrap();
    let mut piped = exporting(&["/proc/self/fd/0".as_ref()], "kineto");
    let piped = text(piped.args(window).stdin(cat.stdout.take().unwrap()));
    assert!(cat.wait().unwrap().success());
    assert_eq!(piped, text(exporting(&[&sample], "kineto").args(window)));
}

#[test]
fn only_a_long_export_shows_its_progress() {
    let folder = tempdir().unwrap();
    let sample = sample_in(&folder);
    assert_eq!(stderr_of(&mut exporting(&[&sample], "folded"), 0), "");

    let copies = (4 << 20) / sample.metadata().unwrap().len() as usize + 1;
    let names = Vec::from_iter((0..copies).map(|copy| copy.to_string()));
    names.iter().for_each(|name| _ = fs::copy(&sample, folder.path().join(name)).unwrap());
    let stderr = stderr_of(exporting(&[], "folded").args(names).current_dir(&folder), 0);
    let percent =
        |line: &str| line.strip_prefix("npu-trace: read ")?.split_once('%')?.0.parse().ok();
    let shown: Vec<u32> = stderr.lines().map(|line| percent(line).unwrap()).collect();
    assert!(shown.is_sorted() && (9..=10).contains(&shown.len()), "{stderr}");
}

#[test]
fn hostile_names_stay_text_in_json() {
    let trace = hostile_job();
    let recording = [&*trace.recording];
    for format in ["jsonl", "csv", "kineto", "folded"] {
        let text = text(&mut exporting(&recording, format));
        assert!(
            !text.contains(|character: char| character.is_control() && character != '\n'),
            "{format}"
        );
    }
    let kineto = json_file(&exported(&recording, "kineto", &[]));
    let records = trace.records();
    for name in hostile_names() {
        row(&kineto, "traceEvents", json!({"cat": "kernel", "name": name}));
        assert_eq!(
            of_type(&records, "kernel").iter().filter(|kernel| kernel["name"] == name).count(),
            1
        );
    }
}
