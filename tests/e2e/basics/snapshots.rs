//! Every output of the sample recordings, compared with `tests/snapshots`.
//!
//! These are the tracer's own earlier answers, so they prove nothing right. They show each change
//! that a user would see. After a wanted change, run with `UPDATE_EXPECT=1` and read the diff.

mod host {
    use std::fmt::Write;
    use std::fs;
    use std::process::Command;

    use npu_trace_tests::*;

    /// In the order in which they were made.
    const SAMPLES: [&str; 9] =
        ["acl", "ascend", "mspti", "cuda", "cupti", "doorbells", "counters", "budget", "exec"];
    const COLUMNS: [&str; 5] = ["api", "kernel", "counter", "copy", "allocation"];
    /// An export has up to 13 MB, so only its first lines are kept beside its checksum.
    const LINES_KEPT: usize = 4;

    fn in_short(bytes: &[u8]) -> String {
        let mut short = format!("{} bytes, CRC-32 {:08x}\n", bytes.len(), crc32fast::hash(bytes));
        for line in str::from_utf8(bytes).unwrap_or_default().lines().take(LINES_KEPT) {
            writeln!(short, "{}", String::from_iter(line.chars().take(300)).trim_end()).unwrap();
        }
        short
    }

    /// The stdout and stderr of a command, which may refuse.
    fn answer(arguments: &str, files: &[String]) -> (Vec<u8>, String) {
        let mut command = npu_trace();
        command.current_dir(repository().join("tests/recordings/v1"));
        let output = command.args(arguments.split(' ')).args(files).output().unwrap();
        (output.stdout, String::from_utf8(output.stderr).unwrap())
    }

    fn outputs_of(samples: &[&str]) -> String {
        let files = Vec::from_iter(samples.iter().map(|name| format!("{name}.npt")));
        let mut all = String::new();
        let mut keep = |title: &str, text: &str| writeln!(all, "$ {title}\n{text}").unwrap();
        for arguments in ["report", "report --hist", "report --memory", "export --format folded"] {
            let (stdout, stderr) = answer(arguments, &files);
            keep(arguments, &(String::from_utf8(stdout).unwrap() + &stderr));
        }

        // A row on each line, so that a diff shows which one changed.
        let summary: Value = serde_json::from_slice(&answer("report --json", &files).0).unwrap();
        let mut tables = String::new();
        for (key, table) in summary.as_object().unwrap() {
            let rows = table.as_array().map_or(std::slice::from_ref(table), Vec::as_slice);
            rows.iter().for_each(|row| writeln!(tables, "{key} {row}").unwrap());
        }
        keep("report --json", &tables);

        let tables = COLUMNS.map(|table| format!("csv --columns rocprofv3-{table}"));
        for format in
            ["jsonl", "csv", "kineto"].into_iter().chain(tables.iter().map(|name| &**name))
        {
            let arguments = format!("export --format {format}");
            let (stdout, stderr) = answer(&arguments, &files);
            keep(&arguments, &(in_short(&stdout) + &stderr));
        }

        let folder = tempdir().unwrap();
        for arguments in
            ["report --html", "export --format perfetto -o", "export --format sqlite -o"]
        {
            let path = folder.path().join(arguments.replace(' ', ""));
            answer(&format!("{arguments} {}", path.display()), &files);
            let content = if arguments.contains("sqlite") {
                text(Command::new("sqlite3").args(["-init", "/dev/null"]).arg(&path).arg(".dump"))
                    .into_bytes()
            } else {
                fs::read(&path).unwrap()
            };
            keep(&format!("{arguments} FILE"), &in_short(&content));
        }
        all
    }

    fn check(name: &str, outputs: &str) {
        let path = repository().join(format!("tests/snapshots/{name}.txt"));
        expect_test::expect_file![path].assert_eq(outputs);
    }

    #[test]
    fn each_sample_gives_the_outputs_of_its_snapshot() {
        for sample in SAMPLES {
            check(sample, &outputs_of(&[sample]));
        }
    }

    #[test]
    fn samples_that_are_merged_give_the_outputs_of_their_snapshot() {
        check("merged", &outputs_of(&SAMPLES[..5]));
    }

    #[test]
    fn a_diff_of_two_samples_gives_its_snapshot() {
        let files = ["cuda.npt", "cupti.npt"].map(String::from);
        let outputs = ["diff", "diff --json"].map(|arguments| answer(arguments, &files).0).concat();
        check("diff", str::from_utf8(&outputs).unwrap());
    }
}
