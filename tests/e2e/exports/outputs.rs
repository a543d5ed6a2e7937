//! What `-o` may replace, and when.

use std::fs::{self, File};
use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

#[test]
fn no_command_writes_over_a_recording_or_records_over_another_file() {
    let folder = tempdir().unwrap();
    let sample = sample_in(&folder);
    let mut newer = fs::read(&sample).unwrap();
    newer[8] = 99;
    fs::write(folder.path().join("newer.npt"), &newer).unwrap();
    fs::write(folder.path().join("train.py"), "precious").unwrap();
    for (command, cause) in [
        ("export --format jsonl -o newer.npt sample.npt", "newer.npt is a recording"),
        ("report --html newer.npt sample.npt", "newer.npt is a recording"),
        ("stuck --merge absent.json -o newer.npt", "newer.npt is a recording"),
        ("run -o train.py -- true", "train.py is not a recording"),
        ("run -o - -- true", "names no file"),
        ("export --format jsonl -o absent/ sample.npt", "names no file"),
        ("report sample.npt ./sample.npt", "given twice"),
        ("report --memory --hist sample.npt", "cannot be used with"),
    ] {
        let error = stderr_of(npu_trace().current_dir(&folder).args(command.split(' ')), 2);
        assert!(error.contains(cause), "{command}: {error}");
    }
    assert_eq!(fs::read(folder.path().join("newer.npt")).unwrap(), newer);
    assert_eq!(fs::read_to_string(folder.path().join("train.py")).unwrap(), "precious");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn a_dash_is_stdout_and_what_the_shell_appends_to_is_kept() {
    let folder = tempdir().unwrap();
    let sample = sample_in(&folder);
    let log = folder.path().join("log");
    let whole = text(&mut exporting(&[&sample], "folded"));
    assert_eq!(text(exporting(&[&sample], "folded").args(["-o", "-"]).current_dir(&folder)), whole);

    fs::write(&log, "kept\n").unwrap();
    let appended = File::options().append(true).open(&log).unwrap();
    stderr_of(exporting(&[&sample], "folded").args(["-o", "/proc/self/fd/1"]).stdout(appended), 0);
    assert_eq!(fs::read_to_string(&log).unwrap(), format!("kept\n{whole}"));
}

mod host {
    use super::*;

    #[test]
    fn an_export_that_fails_halfway_leaves_the_earlier_one() {
        let folder = tempdir().unwrap();
        let sample = sample_in(&folder);
        let earlier = folder.path().join("earlier.out");
        fs::write(&earlier, "precious").unwrap();
        for (format, name) in [("jsonl", "earlier.out"), ("kineto", "earlier.out"), ("csv", "new")]
        {
            let export = exporting(&[&sample], format);
            let mut limited = Command::new("prlimit");
            limited.arg("--fsize=1000").arg(export.get_program()).args(export.get_args());
            let error = stderr_of(limited.arg("-o").arg(folder.path().join(name)), 1);
            assert!(error.contains("cut short") && !error.contains("cannot read"), "{error}");
        }
        let empty = folder.path().join("empty.npt");
        fs::write(&empty, &fs::read(&sample).unwrap()[..12]).unwrap();
        let error = stderr_of(exporting(&[&empty], "jsonl").arg("-o").arg(&earlier), 1);
        assert!(error.contains("holds nothing"), "{error}");
        assert_eq!(fs::read_to_string(&earlier).unwrap(), "precious");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    }

    #[test]
    fn a_kineto_folder_keeps_runs_apart_and_names_what_is_left_of_another() {
        let runs = [0, 0].map(|rank| trace(&mut job(rank, "plain"), &[]));
        let recordings = [&*runs[0].recording, &runs[1].recording];
        let folder = tempdir().unwrap();
        let into =
            |recordings| stderr_of(exporting(recordings, "kineto").arg("-o").arg(folder.path()), 0);
        assert!(!into(&recordings).contains("Not of this export"));
        let second = folder.path().join(format!("pid-{}.json", facts(&runs[1])["pid"]));
        assert!(folder.path().join("rank-0.json").exists() && second.exists());
        let remark = into(&recordings[..1]);
        assert!(remark.contains(&format!("Not of this export: {}.", second.display())), "{remark}");
    }

    #[test]
    fn an_export_of_only_the_slow_calls_says_so() {
        let trace = trace(&mut job(0, "plain"), &["--slower-than=10min"]);
        let remark = stderr_of(&mut exporting(&[&trace.recording], "jsonl"), 0);
        assert!(remark.contains("Only calls of"), "{remark}");
    }
}
