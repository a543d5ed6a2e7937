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

    /// Each tracer has a host name of its own, and traces some of the four ranks.
    #[test]
    fn the_late_rank_is_found_in_the_recordings_of_two_hosts() {
        let mut launcher = Child::ready(answers("ranks").arg("late"));
        let children = format!("/proc/{0}/task/{0}/children", launcher.pid());
        let children = std::fs::read_to_string(children).unwrap();
        let pids = Vec::from_iter(children.split_whitespace());
        // The late rank is alone on its host, where nothing could be compared with it.
        let tracers = [("node0", vec![pids[0], pids[1], pids[3]]), ("node1", vec![pids[2]])].map(
            |(host, pids)| {
                let mut attach = std::process::Command::new("unshare");
                attach.args(["--uts", "sh", "-c", r#"hostname "$0" && exec "$@""#, host]);
                attach.arg(npu_trace().get_program()).arg("attach");
                Tracer::start(attach.args(pids.iter().flat_map(|pid| ["-p", pid])))
            },
        );
        launcher.go();
        launcher.answer();
        launcher.at_gate();
        let traces = tracers.map(Tracer::stop);
        assert!(launcher.finish().0.success());

        assert_eq!(finding_kinds(&traces[1].summary), [""; 0]);
        let files = traces.each_ref().map(|trace| &trace.recording);
        let summary: Value =
            text(npu_trace().args(["report", "--json"]).args(files)).parse().unwrap();
        let finding = row(&summary, "findings", json!({"kind": "late_rank"}));
        assert_fields(finding, json!({"host": "node1", "pid": pids[2].parse::<u32>().unwrap()}));
        assert!(string(&finding["text"]).starts_with("Rank 2 arrives last at 40 of"), "{finding}");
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
