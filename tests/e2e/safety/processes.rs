//! Following the processes that were asked for, and only those.

use crate::support::*;

#[test]
fn smoke_run_counts_each_rank_of_a_launcher_from_its_first_call() {
    for method in Method::all() {
        let scene = Scene::new();
        let launcher = scene.actor(&format!(
            "ranks 8 load ./first.so call {STREAM} 5 unload load ./first.so call {EVENT} 7
             fork call {DEVICE} 9"
        ));
        let trace = run(&method.choose(launcher), &[]);
        assert_exact(&trace.summary, &trace.answers);
        assert_complete(&trace.summary);
        let ranks: Vec<_> = trace.answers.iter().filter(|answer| answer["rank"].is_u64()).collect();
        assert_eq!(ranks.len(), 8);
        for rank in ranks {
            row(&trace.summary, "processes", json!({"pid": rank["child"], "rank": rank["rank"]}));
        }
    }
}

#[test]
fn attach_follows_present_and_future_descendants_unless_told_not_to() {
    let scene = Scene::new();
    let (mut launcher, child) = scene.start_with_child(&format!(
        "fork load ./first.so gate call {STREAM} 4 fork gate call {STREAM} 30
         fork exec load ./second.so gate call {EVENT} 500"
    ));
    let mut family = Tracer::attach(launcher.pid(), &[]);
    let single = Tracer::attach(child, &["--no-children"]);
    for library in ["first.so", "second.so"] {
        let descendant = advance_for(&mut launcher, "child");
        family.wait_for_probes(descendant, library);
    }
    let mut answers = finish(&mut launcher);
    assert_exact(&family.wait().summary, &answers);

    let summary = single.wait().summary;
    answers.retain(|answer| answer["pid"] == child);
    assert_exact(&summary, &answers);
    assert_eq!(reported_pids(&summary), [child]);
}

#[test]
fn tracing_goes_on_after_an_exec_by_any_thread() {
    for method in Method::all() {
        let scene = Scene::new();
        let mut target = scene.start(&format!(
            "load ./first.so gate call {STREAM} 4 exec load ./second.so gate call {STREAM} 30
             thread call {EVENT} 6 exec load ./shifted.so gate call {STREAM} 500"
        ));
        let mut tracer = method.attach(&[target.pid()], &[]);
        for library in ["second.so", "shifted.so"] {
            advance(&mut target);
            tracer.wait_for_probes(target.pid(), library);
        }
        let answers = finish(&mut target);
        assert_exact(&tracer.wait().summary, &answers);
    }
}

#[test]
fn the_main_thread_may_exit_before_or_after_the_attach() {
    for method in Method::all() {
        let scene = Scene::new();
        let rest = format!(
            "load ./first.so gate call {STREAM} 4 leave gate call {STREAM} 30
             load ./second.so gate call {EVENT} 500"
        );
        let mut targets = [scene.start(&format!("leave {rest}")), scene.start(&rest)];
        let mut tracer = method.attach(&targets.each_ref().map(Child::pid), &[]);
        let mut answers = vec![];
        for target in &mut targets {
            let thread = advance_for(target, "thread");
            let rebound = format!("npu-trace: pid {}: probing from thread {thread}", target.pid());
            tracer.child.stderr_line(|line| line == rebound);
            advance(target);
            tracer.wait_for_probes(target.pid(), "second.so");
            answers.extend(finish(target));
        }
        assert_exact(&tracer.wait().summary, &answers);
    }
}

#[test]
fn a_reused_pid_is_traced_only_if_it_is_a_descendant() {
    let scene = Scene::new();
    let mut original = scene.start(&format!("load ./first.so gate call {STREAM} 4"));
    let pid = original.pid();
    let mut stranger =
        scene.start(&format!("gate fork-as {pid} load ./first.so gate call {EVENT} 30"));
    let mut launcher =
        scene.start(&format!("gate fork-as {pid} load ./second.so gate call {DEVICE} 500"));
    let mut tracer = Method::Best.attach(&[pid, launcher.pid()], &[]);

    // The tracer learns of the exit only when the PID is already someone else's.
    suspend(&tracer.child);
    let mut answers = finish(&mut original);
    drop(original);
    assert_eq!(advance_for(&mut stranger, "child"), pid);
    tracer.child.signal(libc::SIGCONT);
    wait_until_recorded(&tracer.recording, STREAM, 4);
    finish(&mut stranger);

    assert_eq!(advance_for(&mut launcher, "child"), pid);
    tracer.wait_for_probes(pid, "second.so");
    answers.extend(finish(&mut launcher));
    assert_exact(&tracer.wait().summary, &answers);
}

#[test]
fn tracers_that_share_a_library_or_a_target_do_not_mix() {
    for method in Method::all() {
        let scene = Scene::new();
        let mut shared =
            scene.start(&format!("load ./first.so gate call {STREAM} 4 gate call {STREAM} 30"));
        let mut other = scene.start(&format!("load ./first.so gate call {STREAM} 500"));
        let brief = method.attach(&[shared.pid()], &[]);
        let lasting = Tracer::attach(shared.pid(), &[]);
        let neighbour = method.attach(&[other.pid()], &[]);

        advance(&mut shared);
        let other_answers = finish(&mut other);
        let (brief, neighbour) = (brief.stop().summary, neighbour.wait().summary);
        let answers = finish(&mut shared);
        assert_exact(&brief, &answers[..1]);
        assert_exact(&lasting.wait().summary, &answers);
        assert_exact(&neighbour, &other_answers);
        assert_eq!(reported_pids(&brief), [shared.pid()]);
        assert_eq!(reported_pids(&neighbour), [other.pid()]);
    }
}
