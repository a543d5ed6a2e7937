//! A job that throws, cancels, switches stacks and walks its stack inside calls does as it does untraced.

use std::time::Duration;

use npu_trace::Subscriber;

use crate::support::*;

#[track_caller]
fn assert_as_untraced(answers: &[Value]) {
    let untraced = finish(&mut Child::spawn(&mut linked("unwinder")));
    assert_eq!(as_pid(0, answers.to_vec()), as_pid(0, untraced));
}

#[track_caller]
fn assert_traced_unharmed(trace: &Trace, answers: &[Value]) {
    assert_as_untraced(answers);
    assert_tickets(trace, answers, &["switched"]);
    assert_complete(&trace.summary);
}

#[test]
fn smoke_under_attach() {
    for (&method, returns) in
        Method::all().iter().flat_map(|method| [(method, "auto"), (method, "safe")])
    {
        let mut target = Child::ready(&mut linked("unwinder"));
        let tracer = method.attach(&[target.pid()], &["--returns", returns]);
        let (answers, trace) = (finish(&mut target), tracer.wait());
        assert_traced_unharmed(&trace, &answers);
        assert_eq!(row(&trace.summary, "processes", json!({}))["returns"], returns);
    }
}

#[test]
fn under_run() {
    let trace = run(&linked("unwinder"), &[]);
    assert_traced_unharmed(&trace, &trace.answers);
}

#[test]
fn under_top_and_the_daemon() {
    for command in [["top", "--json"], ["daemon", "--listen=127.0.0.1:0"]] {
        let mut target = Child::ready(&mut linked("unwinder"));
        let mut tracer =
            Child::spawn(npu_trace().args(command).args(["-p", &target.pid().to_string()]));
        tracer.stderr_line(|line| line.starts_with("npu-trace: tracing"));
        assert!(patched_bytes(target.pid(), "libruntime.so") > 0);
        assert_as_untraced(&finish(&mut target));
        assert!(tracer.wait().success());
    }
}

#[test]
fn under_the_library() {
    let mut target = Child::ready(&mut linked("unwinder"));
    let mut subscriber = Subscriber::subscribe(target.pid()).unwrap();
    subscriber.enable_domain("acl").unwrap();
    subscriber.enable_activity("call").unwrap();
    let answers = finish(&mut target);
    assert_as_untraced(&answers);
    subscriber.poll(Duration::ZERO).unwrap();
    let entered = answers.iter().filter(|answer| answer["entered"].is_number()).count();
    assert!(subscriber.unsubscribe().unwrap().len() >= entered);
}

#[test]
fn beside_a_tracer_of_another_job_with_the_same_library() {
    let other = Child::ready(&mut linked("unwinder"));
    let _others_tracer = Tracer::attach(other.pid(), &[]);
    let trace = trace(&mut linked("unwinder"), &["--returns", "safe"]);
    assert_traced_unharmed(&trace, &trace.answers);
}

#[test]
fn a_seccomp_filter_has_no_system_call_of_ours_to_punish() {
    let scene = Scene::new();
    let trace =
        trace(&mut scene.actor(&format!("seccomp load ./first.so gate call {STREAM} 12")), &[]);
    assert_exact(&trace.summary, &trace.answers);
}
