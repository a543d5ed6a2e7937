//! Old kernels, missing features and missing privileges.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

#[test]
fn a_dead_tracers_definitions_are_swept_and_no_others() {
    let scene = Scene::new();
    let definitions = Definitions::open(&scene);
    let mut target = scene.start(&format!("load ./first.so gate call {STREAM} 31 gate"));
    let foreign = format!("another_tool_{}/event", target.pid());
    definitions.append(&format!("p:{foreign} /proc/{}/cwd/second.so:0x0", target.pid()));

    let living = Method::Tracefs.attach(&[target.pid()], &[]);
    let mut doomed = Method::Tracefs.attach(&[target.pid()], &[]);
    let tracers = [living.child.pid(), doomed.child.pid()];
    // A reader can miss lines while another test's tracer changes the list.
    let all_defined = |pids: &[u32]| pids.iter().all(|&pid| !definitions.of_tracer(pid).is_empty());
    wait_until("both tracers have definitions", || all_defined(&tracers));
    kill(&mut doomed.child);

    let sweeper = Method::Tracefs.attach(&[target.pid()], &[]);
    let sweeper_pid = sweeper.child.pid();
    wait_until("the dead tracer's are swept", || definitions.of_tracer(tracers[1]).is_empty());
    // This fails if the definition is gone.
    definitions.append(&format!("-:{foreign}"));

    advance(&mut target);
    let traces = [living.stop(), sweeper.stop()];
    wait_until_unpatched(target.pid(), "first.so");
    let answers = finish(&mut target);
    for (trace, pid) in traces.iter().zip([tracers[0], sweeper_pid]) {
        assert_eq!(trace.summary["meta"]["attach"], "tracefs");
        assert_exact(&trace.summary, &answers);
        assert_eq!(definitions.of_tracer(pid), BTreeSet::new());
    }
}

#[test]
fn two_hundred_functions_attach_and_detach_as_a_group() {
    for method in Method::all() {
        let scene = Scene::new();
        scene.add("wide", "libwide.so");
        let calls: String = (100..300).map(|n| format!("call wide_{n} {} ", n % 5 + 1)).collect();
        let mut target = scene.start(&format!("load ./libwide.so gate {calls} gate"));
        let probes: Vec<_> = (100..300).map(|n| format!("libwide:wide_{n}")).collect();
        let tracer = method.attach(&[target.pid()], &["--probe", &list(&probes)]);

        assert!(patched_bytes(target.pid(), "libwide.so") >= 200);
        // Detaching, and each context switch, would cost in proportion to the descriptors.
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", tracer.child.pid())).unwrap();
        let kinds = descriptors.filter_map(|entry| entry.ok()?.path().read_link().ok());
        let links = kinds.filter(|kind| kind.to_string_lossy().contains("link")).count();
        let events = Definitions::open(&scene).of_tracer(tracer.child.pid()).len();
        assert!(links + events < 20, "{links} links and {events} events");

        advance(&mut target);
        let trace = tracer.stop();
        wait_until_unpatched(target.pid(), "libwide.so");
        assert_exact(&trace.summary, &finish(&mut target));
        assert_complete(&trace.summary);
    }
}

#[test]
fn without_mmap_records_a_late_library_is_still_found() {
    let scene = Scene::new();
    let mut target = scene.start(&format!("gate load ./first.so gate call {STREAM} 17"));
    let mut attach = npu_trace();
    attach.env("NPU_TRACE_WITHOUT", "mmap_records");
    let mut tracer = Tracer::start(attach.args(["attach", "-p", &target.pid().to_string()]));
    advance(&mut target);
    tracer.wait_for_probes(target.pid(), "first.so");

    let answers = finish(&mut target);
    let summary = tracer.wait().summary;
    assert_exact(&summary, &answers);
    assert_eq!(summary["coverage"]["complete"], false);
    assert!(number(&summary["coverage"]["blind_intervals"]) > 0);
}

#[test]
fn each_obstacle_has_its_own_message_and_remedy() {
    let scene = Scene::new();
    let mut target = scene.start(&format!("load ./first.so gate call {STREAM} 3"));
    let pid = target.pid().to_string();
    let public_tracer = scene.add_program(npu_trace().get_program(), "npu-trace");

    let switched = |name: &str, value: &str| {
        let mut command = npu_trace();
        command.env(name, value);
        command
    };
    let old_kernel = || switched("NPU_TRACE_ASSUME_KERNEL", "5.4.0");
    let no_way_to_attach = || switched("NPU_TRACE_WITHOUT", "uprobe_multi,tracefs");
    let ordinary_user = || {
        let mut command = Command::new(&public_tracer);
        command.uid(NOBODY).gid(NOBODY).current_dir("/");
        command
    };
    let confined_root = || {
        let mut command = npu_trace();
        drop_capabilities(
            &mut command,
            &[capability::SYS_ADMIN, capability::PERFMON, capability::BPF],
        );
        command
    };
    let obstacles: [(&dyn Fn() -> Command, &str); 4] = [
        (&old_kernel, "5.10"),
        (&no_way_to_attach, "tracefs"),
        (&ordinary_user, "sudo"),
        (&confined_root, "cap_"),
    ];
    for (command, word) in obstacles {
        let error = refusal(command().args(["attach", "-p", &pid]));
        assert!(error.contains(word), "no {word:?} in: {error}");
        let faults = diagnosis(&mut command());
        assert!(faults.contains(word), "no {word:?} in: {faults}");
    }

    assert_eq!(patched_bytes(target.pid(), "first.so"), 0);
    assert_eq!(finish(&mut target)[0]["calls"], 3);
}
