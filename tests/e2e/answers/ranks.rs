//! The rank that arrives last, and where each rank stands when the trace ends.

mod host {
    use npu_trace_tests::*;

    use crate::support::*;

    /// Stops the trace while three ranks wait for rank 2. Gives the ranks' pids too.
    fn trace_ranks(mode: &str, options: &[&str]) -> (Trace, Value) {
        let mut launcher = Child::ready(answers("ranks").arg(mode));
        let tracer = Tracer::attach(launcher.pid(), options);
        launcher.go();
        let pids = launcher.answer()["pids"].take();
        launcher.at_gate();
        let trace = tracer.stop();
        assert!(launcher.finish().0.success());
        (trace, pids)
    }

    #[test]
    fn the_late_rank_is_named() {
        let (trace, _) = trace_ranks("late", &[]);
        assert_eq!(finding_kinds(&trace.summary), ["late_rank"]);
        let text = string(&trace.summary["findings"][0]["text"]);
        assert!(text.contains("Rank 2"), "{text}");
    }

    #[test]
    fn ranks_that_take_turns_get_no_finding_and_their_last_calls_are_listed() {
        let (trace, pids) = trace_ranks("turns", &[]);
        let summary = &trace.summary;
        assert_eq!(summary["findings"], json!([]));

        let screen = screen(&trace.recording, &[]);
        line_with(&screen, &["IN FLIGHT"]);
        let communicator = &summary["collectives"][0]["communicator_id"];
        assert!(communicator.is_string());
        for rank in 0..4 {
            let (name, sequence) =
                if rank == 2 { ("HcclAllReduce", 40) } else { ("HcclBroadcast", 41) };
            let of_rank = json!({"pid": pids[rank]});
            assert_fields(
                row(summary, "last_collectives", of_rank.clone()),
                json!({"rank": rank, "name": name, "sequence": sequence, "sequence_from": "init",
                    "communicator_id": communicator}),
            );
            line_with(&screen, &[&format!("rank {rank}"), name, &sequence.to_string()]);

            let open = rows(summary, "in_flight", of_rank);
            let open: Vec<_> = open.iter().map(|call| string(&call["name"])).collect();
            assert_eq!(open, if rank == 2 { vec![] } else { vec!["aclrtSynchronizeStream"] });
        }
    }

    #[test]
    fn a_call_that_never_ends_counts_as_slow() {
        let (trace, _) = trace_ranks("turns", &["--slower-than", "1us"]);
        let open = rows(&trace.summary, "in_flight", json!({"name": "aclrtSynchronizeStream"}));
        assert_eq!(open.len(), 3, "{}", trace.summary["in_flight"]);
    }
}
