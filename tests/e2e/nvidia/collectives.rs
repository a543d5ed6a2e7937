//! NCCL, over a stand-in whose public names are weak aliases.

use std::collections::BTreeSet;

use npu_trace_tests::{Child, Tracer, Value, json, npu_trace, of_type, row};

use crate::support::{assert_activity, assert_each_contains, outermost, over_standins};

#[test]
fn two_ranks_agree_on_communicators_and_sequence_numbers() {
    let mut ranks = ["0", "1"].map(|rank| Child::ready(over_standins("ranks").arg(rank)));
    let pids = format!("{},{}", ranks[0].pid(), ranks[1].pid());
    let tracer = Tracer::start(npu_trace().args(["attach", "-p", &pids]));
    let outputs = ranks.each_mut().map(|rank| rank.finish().1);
    let trace = tracer.wait();
    let all_records = trace.records();

    let ids = [0, 1].map(|rank| {
        let pid = ranks[rank].pid();
        let records: Vec<_> =
            all_records.iter().filter(|record| record["pid"] == pid).cloned().collect();
        let answers = outputs[rank].lines().filter_map(|line| serde_json::from_str(line).ok());
        let answers: Vec<Value> = answers.collect();
        assert_each_contains(&outermost(&records), &of_type(&answers, "call"));
        assert_activity(&records, &answers, &["collective"]);

        let collectives = of_type(&records, "collective");
        let [all_reduce, reduce, send, _, on_split, on_early, on_successor] = collectives[..]
        else {
            unreachable!("the workload expects seven");
        };
        let details = [
            json!({"rank": rank, "sequence_from": "init", "count": 1000, "data_type": "fp32"}),
            json!({"root": 1, "communicator_id": all_reduce["communicator_id"]}),
            json!({"peer": 1 - rank, "data_type": "bf16"}),
            json!({"rank": 1 - rank, "sequence_from": "init"}),
            json!({"rank": rank, "sequence_from": "attach", "communicator_id": null}),
        ];
        assert_each_contains(&[all_reduce, reduce, send, on_split, on_early], &details.each_ref());

        let summary = &trace.summary;
        let totals = json!({"pid": pid, "name": "ncclAllReduce", "calls": 1, "bytes": 4000});
        assert_eq!(row(summary, "collectives", totals)["ranks"], 2);
        let errors = json!({"ncclInvalidArgument": 1});
        row(summary, "apis", json!({"pid": pid, "name": "ncclAllReduce", "error_counts": errors}));
        // One of these answered ncclInProgress.
        row(summary, "apis", json!({"pid": pid, "name": "ncclAllGather", "calls": 3, "errors": 0}));
        let mut launches = of_type(&answers, "books")[0]["kernels"][0].clone();
        launches["pid"] = pid.into();
        row(summary, "kernels", launches);

        [all_reduce, on_split, on_successor]
            .map(|record| record["communicator_id"].as_str().map(String::from))
    });
    assert_eq!(ids[0], ids[1]);
    assert_eq!(ids[0].iter().flatten().collect::<BTreeSet<_>>().len(), 3, "{ids:?}");
}
