//! The database, in the sqlite3 shell.

use npu_trace_tests::*;

use super::tools::{count, query, read_with};
use crate::support::*;

const MANUAL: &str = include_str!("../../../../docs/exports.md");

/// Each query in the manual begins with a comment.
fn documented_queries() -> Vec<&'static str> {
    let blocks = MANUAL.split("```sql\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    blocks.flat_map(|block| block.split("\n\n")).collect()
}

#[test]
fn the_documented_queries_agree_with_the_summary_and_the_job() {
    let ranks = two_ranks();
    let recordings = [&*ranks[0].recording, &ranks[1].recording];
    let database = exported(&recordings, "sqlite", &[]);
    let summary: Value =
        serde_json::from_str(&text(npu_trace().args(["report", "--json"]).args(recordings)))
            .unwrap();
    let mut queries = documented_queries();
    let mut ask = |title: &str| {
        let position = queries.iter().position(|query| query.starts_with(&format!("-- {title}")));
        query(&database, queries.remove(position.expect(title)))
    };

    let tables = [
        ("Calls by API", "apis"),
        ("Kernels", "kernels"),
        ("Copies", "copies"),
        ("Live memory", "memory"),
        ("Collectives", "collectives"),
    ];
    let answers = tables.map(|(title, table)| {
        let answer = ask(title);
        let found = rows(&answer, "rows", json!({}));
        assert_eq!(found.len(), rows(&summary, table, json!({})).len(), "{title}: {answer}");
        found.into_iter().for_each(|found| _ = row(&summary, table, found.clone()));
        answer
    });
    for trace in &ranks {
        let job = facts(trace);
        let pid = &facts(trace)["pid"];
        for (name, (launches, ns)) in kernels(trace) {
            let kernel = json!({"pid": pid, "name": name, "launches": launches});
            assert_device_time(number(&row(&answers[1], "rows", kernel)["device_ns"]) as f64, ns);
        }
        row(&answers[2], "rows", json!({"pid": pid, "count": 1, "bytes": job["copy_bytes"]}));
        row(&answers[3], "rows", json!({"pid": pid, "live_bytes": job["live_bytes"][2]}));
    }

    let waits = ask("From launch to start");
    let launches: usize = ranks.iter().map(|rank| of_type(&rank.answers, "kernel").len()).sum();
    let by_call = rows(&waits, "rows", json!({}));
    assert_eq!(by_call.iter().map(|row| number(&row["launches"])).sum::<u64>(), launches as u64);
    // Rank 1 was started after rank 0 had ended.
    let last = json!({"pid": facts(&ranks[1])["pid"], "rank": 1, "times_last": 1});
    assert_fields(row(&ask("Who arrives last"), "rows", json!({})), last);
    assert_eq!(count(&database, "recordings WHERE complete AND to_ns IS NULL"), 2);
    assert_eq!(queries, [""; 0], "these are not checked");

    let totals = "SELECT pid, name, calls, total_ns FROM api_totals JOIN processes ON id = process";
    for total in rows(&query(&database, totals), "rows", json!({})) {
        row(&answers[0], "rows", total.clone());
    }
    assert_eq!(count(&database, "pragma_foreign_key_check"), 0);
    assert_eq!(count(&database, "pragma_integrity_check WHERE integrity_check = 'ok'"), 1);
}

#[test]
fn the_manual_names_every_column_and_a_window_applies() {
    let trace = trace(&mut job(1, "plain"), &["--stacks=cudaLaunchKernel"]);
    let database = exported(&[&trace.recording], "sqlite", &["--to", &middle(&trace)]);
    let launches = launches_in(&trace, "first") as u64;
    assert_eq!(count(&database, "kernels"), launches);
    let window =
        format!("recordings WHERE from_ns IS NULL AND to_ns = {}", facts(&trace)["middle_ns"]);
    assert_eq!(count(&database, &window), 1);
    let from_main = "calls JOIN stacks ON id = stack_id WHERE stacks.stack LIKE '%\"main\"%'";
    assert_eq!(count(&database, &format!("{from_main} AND name = 'cudaLaunchKernel'")), launches);

    let columns =
        "SELECT t.name AS owner, c.name FROM sqlite_schema t, pragma_table_info(t.name) c";
    let line = |start: String| MANUAL.lines().find(|line| line.starts_with(&start)).expect(&start);
    for column in rows(&query(&database, columns), "rows", json!({})) {
        let mut described = line(format!("| `{}` |", string(&column["owner"]))).to_owned();
        if described.contains("the execution") {
            described += line("The execution is".to_owned());
        }
        assert!(described.contains(&format!("`{}`", string(&column["name"]))), "{column}");
    }
}

#[test]
fn hostile_names_stay_text_in_sql_and_csv() {
    let trace = hostile_job();
    let kernels = query(&exported(&[&trace.recording], "sqlite", &[]), "SELECT name FROM kernels");
    for name in hostile_names() {
        row(&kernels, "rows", json!({"name": name}));
    }

    let table = read_with("exports_csv.py", &exported(&[&trace.recording], "csv", &[]));
    let launches = of_type(&trace.answers, "kernel").len() + HOSTILE_NAMES.len();
    assert_eq!(rows(&table, "rows", json!({"type": "kernel"})).len(), launches);
    row(&table, "rows", json!({"name": format!("'{}", hostile_names()[1])}));
}
