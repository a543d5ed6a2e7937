//! `run` holds a thread that loads a library. The job never notices, whatever becomes of the tracer.

use std::io::Read;
use std::process::Stdio;

use crate::faults::start_run;
use crate::support::*;

/// Each takes another signal to hold: none is blocked, all but glibc's own, or that one is unsafe too.
const MASKS: [&str; 3] = ["", "thread mask", "mask"];

#[test]
fn smoke_a_thread_is_held_whatever_it_blocks() {
    for mask in MASKS {
        let (scene, check) = (Scene::new(), if mask.is_empty() { "" } else { "unnoticed" });
        let trace =
            run(&scene.actor(&format!("{mask} load ./first.so call {DEVICE} 40 {check}")), &[]);
        assert_exact(&trace.summary, &trace.answers);
        assert_complete(&trace.summary);
    }
}

#[test]
fn a_thread_is_held_on_a_kernel_without_btf() {
    let scene = Scene::new();
    let mut actor = scene.actor(&format!(
        "load ./first.so call {DEVICE} 40 mask load ./second.so call {EVENT} 7 unnoticed"
    ));
    let trace = run(actor.env("NPU_TRACE_WITHOUT", "btf"), &[]);
    assert_exact(&trace.summary, &trace.answers);
}

#[test]
fn the_job_runs_on_when_all_our_processes_are_killed_while_it_loads_libraries() {
    for mask in MASKS.repeat(2) {
        let scene = Scene::new();
        let script = format!("load ./first.so call {DEVICE} 1 {mask} gate load ./second.so unload");
        let (mut tracer, _, _) =
            start_run(&scene, &format!("{script} use 0 reload ./second.so call {EVENT} 7"));
        tracer.go();
        let children = format!("/proc/{0}/task/{0}/children", tracer.pid());
        let is_ours = |pid: &&str| {
            std::fs::read_to_string(format!("/proc/{pid}/comm"))
                .is_ok_and(|name| name.starts_with("np"))
        };
        let children = std::fs::read_to_string(children).unwrap_or_default();
        text(
            std::process::Command::new("sh")
                .args(["-c", "kill -9 \"$@\"; true", "sh", &tracer.pid().to_string()])
                .args(children.split_whitespace().filter(is_ours)),
        );
        tracer.wait();
        assert_eq!(objects(&tracer.finish().1).last().unwrap()["calls"], 7, "with `{mask}`");
    }
}

#[test]
fn a_job_that_its_user_stopped_stays_stopped_when_run_is_killed() {
    let scene = Scene::new();
    let (mut tracer, _, pid) =
        start_run(&scene, &format!("load ./first.so call {DEVICE} 1 gate call {EVENT} 7"));
    let send = |signal| {
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(pid as i32, signal) }
    };
    let status = || std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    send(libc::SIGSTOP);
    wait_until("the job has stopped", || {
        is_stopped(pid) && status().contains("ShdPnd:\t0000000000000000")
    });
    kill(&mut tracer);
    wait_until_unpatched(pid, "first.so");
    let group = tracer.pid().to_string();
    wait_until("nothing of ours is left in the job's group", || {
        let stats = std::fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| std::fs::read_to_string(entry.ok()?.path().join("stat")).ok());
        !stats
            .filter(|stat| stat.contains("(np"))
            .any(|stat| stat.split(' ').nth(4) == Some(&group))
    });
    wait_until("it is stopped, and not by ptrace", || status().contains("State:\tT"));
    send(libc::SIGCONT);
    assert_eq!(objects(&tracer.finish().1).last().unwrap()["calls"], 7);
}

#[test]
fn the_duration_and_a_signal_take_the_probes_out_though_nobody_reads_the_output() {
    for options in [&["-d", "3s"][..], &[]] {
        let scene = Scene::new();
        let mut target = scene.start(&format!("load ./first.so gate call {DEVICE} 5000 gate"));
        let mut attach = npu_trace();
        attach.args(["attach", "-v", "--print", "-p", &target.pid().to_string()]).args(options);
        // As in `2>&1 | less`.
        let (mut output, input) = std::io::pipe().unwrap();
        let mut tracer = attach
            .stdin(Stdio::null())
            .stdout(input.try_clone().unwrap())
            .stderr(input)
            .spawn()
            .unwrap();
        drop(attach);
        let mut said = Vec::new();
        while !said.ends_with(b"npu-trace: tracing") {
            let mut byte = [0];
            output.read_exact(&mut byte).unwrap();
            said.extend(byte);
        }
        advance(&mut target);
        if options.is_empty() {
            // SAFETY: `kill` takes no pointers.
            unsafe { libc::kill(tracer.id() as i32, libc::SIGTERM) };
        }
        wait_until_unpatched(target.pid(), "first.so");
        assert!(std::io::read_to_string(output).unwrap().contains("COVERAGE"));
        assert!(tracer.wait().unwrap().success());
    }
}

#[test]
fn a_death_by_a_signal_is_the_first_finding() {
    let scene = Scene::new();
    let script = format!("load ./first.so gate call {DEVICE} 3 raise {}", libc::SIGUSR2);
    let assert_said = |summary: &Value| {
        assert_fields(
            &summary["findings"][0],
            json!({"kind": "killed", "text": "The process died of SIGUSR2 (signal 12)"}),
        );
        row(summary, "processes", json!({"killed_by": libc::SIGUSR2}));
    };
    // Its parent has not collected it yet when the tracer ends.
    let mut target = scene.start(&script);
    let tracer = Tracer::attach(target.pid(), &[]);
    target.go();
    assert_said(&tracer.wait().summary);

    for options in [&[][..], &["--no-hold"]] {
        let (actor, recording) = (scene.actor(&script), scene.path("trace.npt"));
        let mut command = npu_trace();
        command.arg("run").args(options).arg("-o").arg(&recording).arg("--");
        let (_, _, screen) =
            Child::spawn(command.arg(actor.get_program()).args(actor.get_args())).finish();
        assert!(screen.contains("\n1 The process died of SIGUSR2"), "{screen}");
        assert_said(&report(&recording));
    }
}

mod host {
    use std::process::Command;

    use crate::support::*;

    fn build(scene: &Scene, flags: &[&str], source: &str) -> Command {
        std::fs::write(scene.path("main.c"), source).unwrap();
        let mut gcc = Command::new("gcc");
        gcc.args(flags).arg(scene.path("main.c")).arg(scene.path("first.so"));
        text(gcc.arg("-o").arg(scene.path("main")));
        Command::new(scene.path("main"))
    }

    #[test]
    fn a_sanitizer_gets_ptrace_for_its_leak_check() {
        for flags in [
            &["-fsanitize=address"][..],
            &["-fsanitize=leak"],
            &["-fsanitize=address", "-static-libasan"],
        ] {
            let scene = Scene::new();
            let source = format!("int {DEVICE}(void); int main(void) {{ return {DEVICE}(); }}");
            let trace = run(&build(&scene, flags, &source), &[]);
            row(&trace.summary, "apis", json!({"name": DEVICE, "calls": 1, "unpaired": 0}));
        }
    }

    #[test]
    fn another_program_that_needs_ptrace_gets_the_remedy() {
        let scene = Scene::new();
        let source = "#include <sys/ptrace.h>\nint main(void) { return ptrace(PTRACE_TRACEME, 0, 0, 0) != 0; }";
        let program = build(&scene, &[], source);
        let (status, _, stderr) =
            Child::spawn(npu_trace().arg("run").arg(program.get_program())).finish();
        assert!(status.code() == Some(1) && stderr.contains("--no-hold"), "{stderr}");
        run(&program, &["--no-hold"]);
    }
}
