//! Each bad habit gets its finding and no other, and a healthy job gets none.

mod host {
    use std::ops::Range;

    use npu_trace_tests::*;

    use crate::support::*;

    /// Load stretches a trace and thins out any habit. So the habit is kept up for ever longer,
    /// until the trace's own times put it far from the finding's threshold.
    #[track_caller]
    fn trace_until(name: &str, is_beyond_doubt: impl Fn(&Trace) -> bool) -> Trace {
        let mut traces = (0..7).map(|doublings| trace(&mut habit(name, 1 << doublings), &[]));
        let Some(trace) = traces.find(is_beyond_doubt) else { panic!("{name} never showed") };
        assert_complete(&trace.summary);
        trace
    }

    fn duration_ns(trace: &Trace) -> f64 {
        number(&trace.summary["meta"]["duration_ns"]) as f64
    }

    /// The share of time in an API. It is at least its share of the whole trace, and at most its
    /// share of the time from the first call to the last.
    fn share(trace: &Trace, name: &str) -> Range<f64> {
        let records = trace.records();
        let times =
            |field| of_type(&records, "call").into_iter().map(move |call| number(&call[field]));
        let busy_ns = times("end_ns").max().unwrap() - times("start_ns").min().unwrap();
        let total_ns = number(&api(&trace.summary, name)["total_ns"]) as f64;
        total_ns / duration_ns(trace)..total_ns / busy_ns as f64
    }

    /// The text of the only finding, which must open the screen.
    #[track_caller]
    fn only_finding<'a>(trace: &'a Trace, kind: &str) -> &'a str {
        assert_eq!(finding_kinds(&trace.summary), [kind]);
        assert_eq!(report(&trace.recording)["findings"], trace.summary["findings"]);
        let text = string(&trace.summary["findings"][0]["text"]);
        let screen = screen(&trace.recording, &[]);
        let (above_the_apis, _) = screen.split_once("\nAPI ").unwrap();
        let unwrapped = above_the_apis.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(unwrapped.contains(&format!("1 {text}")), "{screen}");
        text
    }

    #[track_caller]
    fn assert_gives_percentage(text: &str, share: Range<f64>) {
        let word = text.split_once('%').and_then(|(before, _)| before.rsplit([' ', '(']).next());
        let stated: f64 = word.and_then(|word| word.parse().ok()).expect(text);
        let rounded = 100.0 * share.start - 1.0..100.0 * share.end + 1.0;
        assert!(rounded.contains(&stated), "{text}, but the share is {share:?}");
    }

    #[test]
    fn nothing_wrong_gets_none() {
        let trace = trace_until("healthy", |trace| {
            share(trace, "aclrtSynchronizeStream").end < 0.15
                && share(trace, "aclrtMemcpy").end < 0.05
        });
        assert_eq!(api(&trace.summary, "aclrtMemcpyAsync")["calls"], 660);
        assert_eq!(trace.summary["findings"], json!([]));
    }

    #[test]
    fn time_in_syncs() {
        let waiting = |trace: &Trace| share(trace, "aclrtSynchronizeStream");
        let trace = trace_until("sync_share", |trace| waiting(trace).start > 0.4);
        assert_gives_percentage(only_finding(&trace, "sync_share"), waiting(&trace));
    }

    #[test]
    fn many_small_copies() {
        let trace = trace_until("small_copies", |_| true);
        let text = only_finding(&trace, "small_copies");
        assert!(text.contains("1,234"), "{text}");
    }

    #[test]
    fn time_in_synchronous_copies() {
        let copying = |trace: &Trace| share(trace, "aclrtMemcpy");
        let trace = trace_until("synchronous_copies", |trace| copying(trace).start > 0.15);
        assert_gives_percentage(only_finding(&trace, "synchronous_copies"), copying(&trace));
    }

    #[test]
    fn allocation_churn() {
        let trace = trace_until("allocation_churn", |trace| {
            number(&api(&trace.summary, "aclrtFree")["calls"]) as f64 / duration_ns(trace) > 40e-9
        });
        only_finding(&trace, "allocation_churn");
    }

    #[test]
    fn steady_growth() {
        // No pause, the first and the last included, is longer than a tenth of the trace.
        let trace = trace_until("memory_growth", |trace| {
            let start = number(&trace.summary["meta"]["start_ns"]) as f64;
            let mut times = vec![start];
            let records = trace.records();
            times.extend(
                of_type(&records, "memory").iter().map(|record| number(&record["time_ns"]) as f64),
            );
            times.push(start + duration_ns(trace));
            times.windows(2).all(|pair| pair[1] - pair[0] < duration_ns(trace) / 10.0)
        });
        let text = only_finding(&trace, "memory_growth");
        assert!(text.contains("iB/"), "{text}");
    }
}
