//! Verdicts on snapshots that the test writes.

use std::fs;

use npu_trace_tests::*;

use crate::support::*;

/// A rank on a host of its own: its state, call and Python line.
type Rank<'a> = (&'a str, Option<&'a str>, u32);

const WAITS: Rank = ("blocked", Some(SYNC), 10);

fn snapshot(rank: usize, (state, api, line): Rank) -> Value {
    let host = format!("node{rank}");
    json!({
        "schema": 1, "notes": [],
        "processes": [{
            "host": host, "pid": 7, "tid": 7, "command": "\u{1b}[2J", "rank": rank, "watched_ns": 5,
        }],
        "threads": [{
            "host": host, "pid": 7, "tid": 7, "rank": rank, "name": "python", "state": state,
            "api": api, "stack": [], "stack_complete": true,
            "outside_runtime": api.is_none() && line != 0,
            "python_stack": [{ "function": "step", "file": format!("/{host}/a.py"), "line": line }],
        }],
    })
}

fn merge(snapshots: &[Value]) -> Value {
    let (folder, mut command) = (tempdir().unwrap(), npu_trace());
    command.args(["stuck", "--merge"]);
    for (index, snapshot) in snapshots.iter().enumerate() {
        let file = folder.path().join(index.to_string());
        fs::write(&file, snapshot.to_string()).unwrap();
        command.arg(file);
    }
    assert!(!text(&mut command).contains('\u{1b}'));
    answer(&mut command)
}

fn snapshots(ranks: &[Rank]) -> Vec<Value> {
    ranks.iter().enumerate().map(|(number, &rank)| snapshot(number, rank)).collect()
}

mod host {
    use super::*;

    #[test]
    fn only_a_rank_that_stands_out_is_suspected() {
        let elsewhere = ("spinning", Some(SYNC), 20);
        let cases: [(&[Rank], Option<bool>, &[u64]); _] = [
            (&[WAITS, elsewhere, WAITS], Some(true), &[1]),
            (&[WAITS, elsewhere], Some(true), &[]),
            (&[WAITS, ("stopped", Some(SYNC), 10)], Some(true), &[1]),
            // A checkpoint looks like this.
            (&[("moving", None, 30), WAITS, WAITS], None, &[0]),
            (&[("working", None, 30), ("working", None, 31), WAITS], None, &[]),
            // Its stack is cut short, or its calls could not be counted.
            (&[WAITS, WAITS, ("blocked", None, 0)], Some(true), &[]),
            (&[WAITS, WAITS, ("running", Some(SYNC), 10)], None, &[]),
            (&[("running", Some(SYNC), 10); 2], None, &[]),
            (&[("blocked", None, 5), ("blocked", None, 5), ("blocked", None, 6)], None, &[2]),
        ];
        for (ranks, stuck, suspected) in cases {
            let seen = merge(&snapshots(ranks));
            let found = (seen["stuck"].as_bool(), suspects(&seen));
            assert_eq!(found, (stuck, suspected.to_vec()), "{ranks:?}: {}", seen["verdict"]);
        }
    }

    #[test]
    fn jobs_launchers_and_repeated_files_are_kept_apart() {
        let job = snapshots(&[WAITS, WAITS, ("blocked", None, 30)]);
        assert_eq!(suspects(&merge(&[job.clone(), job.clone()].concat())), [2]);

        // Slurm gave the launcher of rank 1 a rank of its own.
        let mut launched = job.clone();
        launched[1]["processes"][0]["parent"] = json!(6);
        let mut launcher = snapshot(0, ("blocked", None, 99));
        for table in ["processes", "threads"] {
            let row = &mut launcher[table][0];
            (row["host"], row["pid"], row["tid"]) = (json!("node1"), json!(6), json!(6));
        }
        launched.push(launcher);
        assert_eq!(suspects(&merge(&launched)), [2]);

        let mut other = snapshot(0, ("working", None, 1));
        for table in ["processes", "threads"] {
            other[table][0]["host"] = json!("elsewhere");
        }
        let mixed = merge(&[&job[..], &[other.clone()]].concat());
        assert_says(&mixed, "Rank 0 is there more than once");
        assert!(suspects(&mixed).is_empty());
        other["processes"][0]["job"] = json!("port 1");
        let apart = merge(&[job, vec![other]].concat());
        assert_says(&apart, "[port 1] No sign of a hang");
        assert_eq!((&apart["stuck"], suspects(&apart)), (&json!(true), vec![2]));
    }

    #[test]
    fn bad_input_is_refused_with_a_remedy() {
        let folder = tempdir().unwrap();
        let newer = r#"{"schema":2,"processes":[],"threads":[],"notes":[]}"#;
        for (name, content) in [("empty", ""), ("other", "{}"), ("newer", newer)] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let failure = |arguments: &[&str]| {
            let output = npu_trace().arg("stuck").args(arguments).current_dir(&folder).output();
            let output = output.unwrap();
            (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
        };
        for name in ["empty", "other", "newer", "absent"] {
            let (code, stderr) = failure(&["--merge", name]);
            assert!(code == 1 && stderr.contains(name) && stderr.contains("; "), "{stderr}");
        }
        assert_eq!(failure(&[]).0, 2);
        assert_eq!(failure(&["--merge", "empty", "-p", "2147483647"]).0, 2);
        assert_eq!(failure(&["-p", "2147483647"]).0, 1);
    }
}
