//! The tracer dies, its disk fills, or its recording is damaged.

use std::io::Write;
use std::path::PathBuf;

use crate::support::*;

#[test]
fn after_sigkill_of_attach_the_open_call_returns_and_the_recording_opens() {
    for method in Method::all() {
        let scene = Scene::new();
        let mut target = scene.start(&format!(
            "load ./first.so gate call {DEVICE} 40 block call {DEVICE} 3 gate call {EVENT} 500"
        ));
        let pid = target.pid();
        let mut doomed = method.attach(&[pid], &[]);
        assert!(patched_bytes(pid, "first.so") > 0);
        advance(&mut target);
        wait_until_recorded(&doomed.recording, DEVICE, 40);
        kill(&mut doomed.child);
        wait_until_unpatched(pid, "first.so");
        advance(&mut target);

        let successor = method.attach(&[pid], &[]);
        let answers = finish(&mut target);
        assert_exact(&successor.wait().summary, &answers[3..]);
        assert_eq!(row(&report(&doomed.recording), "apis", json!({"name": DEVICE}))["calls"], 40);
    }
}

/// Starts `run` on a script, and gives the tracer, its recording and the PID that answers first.
pub fn start_run(scene: &Scene, script: &str) -> (Child, PathBuf, u32) {
    let (actor, recording) = (scene.actor(script), scene.path("trace.npt"));
    let mut command = npu_trace();
    command.args(["run", "-o"]).arg(&recording).arg("--");
    let mut tracer = Child::spawn(command.arg(actor.get_program()).args(actor.get_args()));
    let pid = id(&tracer.answer()["pid"]);
    tracer.at_gate();
    (tracer, recording, pid)
}

#[test]
fn after_sigkill_of_run_the_command_goes_on_even_from_a_hold() {
    for in_a_hold in [false, true] {
        let scene = Scene::new();
        let (mut tracer, recording, pid) = start_run(
            &scene,
            &format!(
                "load ./first.so call {DEVICE} 40 block load ./second.so call {EVENT} 7 gate
                 fork exec load ./shifted.so call {STREAM} 9"
            ),
        );
        wait_until_recorded(&recording, DEVICE, 40);
        if in_a_hold {
            suspend(&tracer);
            tracer.go();
            wait_until("the command is held at its dlopen", || is_stopped(pid));
            kill(&mut tracer);
        } else {
            kill(&mut tracer);
            wait_until_unpatched(pid, "first.so");
            tracer.go();
        }
        tracer.at_gate();
        for library in ["first.so", "second.so"] {
            wait_until_unpatched(pid, library);
        }

        let answers = objects(&tracer.finish().1);
        let calls: Vec<_> = answers.iter().filter_map(|answer| answer["calls"].as_u64()).collect();
        assert_eq!(calls, [40, 1, 7, 9]);
        assert_eq!(row(&report(&recording), "apis", json!({"name": DEVICE}))["calls"], 40);
    }
}

#[test]
fn a_full_disk_ends_the_recording_and_not_the_trace() {
    let scene = Scene::new();
    let mut target = scene.start(&format!(
        "private mount tmpfs disk size=1m load ./first.so gate call {DEVICE} 40 gate
         call {STREAM} 20000"
    ));
    let pid = target.pid().to_string();
    let disk = std::fs::File::open(format!("/proc/{pid}/cwd/disk")).unwrap();
    // The descriptor keeps the file system in reach after the target has gone.
    let fd = std::os::fd::AsRawFd::as_raw_fd(&disk);
    let disk = PathBuf::from(format!("/proc/{}/fd/{fd}", std::process::id()));
    let mut attach = scene.npu_trace_after(&format!("mounts-of {pid}"));
    let mut tracer =
        Child::spawn(attach.args(["attach", "-p", &pid, "--json", "-o", "disk/trace.npt"]));
    tracer.stderr_line(|line| line.starts_with("npu-trace: tracing"));
    advance(&mut target);
    wait_until_recorded(&disk.join("trace.npt"), DEVICE, 40);

    let mut ballast = std::fs::File::create(disk.join("ballast")).unwrap();
    assert_eq!(ballast.write_all(&[1; 1 << 20]).unwrap_err().raw_os_error(), Some(libc::ENOSPC));
    let answers = finish(&mut target);
    let (status, stdout, stderr) = tracer.finish();
    assert!(status.success(), "{status}:\n{stderr}");
    assert!(stderr.to_lowercase().contains("no space"), "{stderr}");
    assert_exact(&serde_json::from_str(&stdout).unwrap(), &answers);

    let salvaged = report(&disk.join("trace.npt"));
    assert_eq!(row(&salvaged, "apis", json!({"name": DEVICE}))["calls"], 40);
    assert_eq!(salvaged["coverage"]["damaged_chunks"], 0, "{}", salvaged["coverage"]);
}

mod host {
    use crate::support::*;

    #[test]
    fn a_damaged_chunk_costs_only_itself() {
        let scene = Scene::new();
        let mut target = scene.start(&format!(
            "load ./first.so gate call {DEVICE} 40 gate call {STREAM} 50 gate call {EVENT} 60"
        ));
        let tracer = Tracer::attach(target.pid(), &[]);
        advance(&mut target);
        let first_end = wait_until_recorded(&tracer.recording, DEVICE, 40) as usize;
        // The damage must fall in a chunk that is over before the last calls begin.
        let length = || tracer.recording.metadata().unwrap().len() as usize;
        wait_until("another chunk is written", || length() > first_end);
        advance(&mut target);
        let second_end = wait_until_recorded(&tracer.recording, STREAM, 50) as usize;
        let answers = finish(&mut target);
        let trace = tracer.wait();
        assert_exact(&report(&trace.recording), &answers);
        let (intact, damaged) =
            (std::fs::read(&trace.recording).unwrap(), scene.path("damaged.npt"));

        // A chunk's marker, its length, and the last byte of a chunk's contents.
        for offset in [first_end, first_end + 6, second_end - 1] {
            let mut bytes = intact.clone();
            bytes[offset] ^= 0x55;
            std::fs::write(&damaged, bytes).unwrap();
            let (summary, records) = (report(&damaged), export(&damaged));
            assert_eq!(summary["coverage"]["damaged_chunks"], 1, "{}", summary["coverage"]);
            assert_eq!(summary["coverage"]["complete"], false);
            assert_noted(&summary, "damaged");
            assert_eq!(calls_of(&records, EVENT).len(), 60, "damage at {offset}");
            assert_eq!(calls_of(&records, DEVICE).len(), 40, "damage at {offset}");
        }

        std::fs::write(&damaged, &intact[..first_end + 3]).unwrap();
        assert_eq!(calls_of(&export(&damaged), DEVICE).len(), 40);
        assert_ne!(report(&damaged)["coverage"]["notes"], json!([]));
    }
}
