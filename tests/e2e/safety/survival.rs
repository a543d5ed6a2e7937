//! Targets that a uretprobe would kill.

use crate::support::*;

/// Traces the unwinder, and compares what it caught, destroyed and saw with an untraced run.
fn assert_survives(method: Method, mode: &str, options: &[&str], excused: &[&str]) -> Trace {
    let untraced = finish(&mut Child::spawn(linked("unwinder").arg(mode)));
    let mut target = Child::ready(linked("unwinder").arg(mode));
    let tracer = method.attach(&[target.pid()], options);
    let answers = finish(&mut target);
    assert_eq!(as_pid(0, answers.clone()), as_pid(0, untraced));
    let trace = tracer.wait();
    assert_tickets(&trace, &answers, excused);
    assert_complete(&trace.summary);
    trace
}

#[test]
fn smoke_an_exception_from_a_callback_is_caught_with_default_options() {
    let trace = assert_survives(Method::Best, "report", &[], &[]);
    assert_eq!(row(&trace.summary, "processes", json!({}))["returns"], "auto");
}

#[test]
fn safe_returns_spare_exceptions_cancellation_coroutines_and_backtraces() {
    for &method in Method::all() {
        let trace = assert_survives(method, "all", &["--returns", "safe"], &["switched"]);
        assert_eq!(row(&trace.summary, "processes", json!({}))["returns"], "safe");
    }
}

#[test]
fn a_seccomp_filter_gets_safe_returns_where_a_uretprobe_would_trip_it() {
    let scene = Scene::new();
    let script = format!("load ./first.so gate call {STREAM} 12");
    let mut filtered = scene.start(&format!("seccomp {script}"));
    let mut unfiltered = scene.start(&script);
    let assuming = |release: &str| {
        let mut command = npu_trace();
        command.env("NPU_TRACE_ASSUME_KERNEL", release);
        command
    };
    let at_risk = cfg!(target_arch = "x86_64");

    // Only the decision is asked for here: acting on it could be fatal on the real kernel.
    for (release, defect) in [("6.10.9", false), ("6.13.1", at_risk), ("6.14.0", false)] {
        let list = ["list", "--json", "--api", STREAM, "-p", &filtered.pid().to_string()];
        let found: Value = serde_json::from_str(&text(assuming(release).args(list))).unwrap();
        let returns = &row(&found, "apis", json!({"name": STREAM}))["returns"];
        assert_eq!(returns, if defect { "ret" } else { "uretprobe" }, "on {release}");
    }

    let pids = list(&[filtered.pid(), unfiltered.pid()]);
    let tracer = Tracer::start(assuming("6.11.0").args(["attach", "-p", &pids]));
    let answers = [finish(&mut filtered), finish(&mut unfiltered)].concat();
    let summary = tracer.wait().summary;
    assert_exact(&summary, &answers);
    let returns =
        |child: &Child| &row(&summary, "processes", json!({"pid": child.pid()}))["returns"];
    assert_eq!(returns(&filtered), if at_risk { "safe" } else { "auto" });
    assert_eq!(returns(&unfiltered), "auto");
}
