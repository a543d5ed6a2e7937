//! What a person sees: the summary, histograms, printed calls and the status line.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;

use npu_trace_tests::*;

use crate::support::*;

/// The words of the first line that starts with `start`.
#[track_caller]
fn words<'a>(screen: &'a str, start: &str) -> Vec<&'a str> {
    let line = screen.lines().find(|line| line.starts_with(start));
    line.unwrap_or_else(|| panic!("no {start} in\n{screen}")).split_whitespace().collect()
}

#[track_caller]
fn assert_shows(screen: &str, texts: &[&str]) {
    for text in texts {
        assert!(screen.contains(text), "no {text:?} in\n{screen}");
    }
}

#[track_caller]
fn assert_fits(screen: &str) {
    assert!(screen.lines().count() <= 40, "too long:\n{screen}");
    assert!(screen.lines().all(|line| line.chars().count() <= 100), "too wide:\n{screen}");
    assert!(!screen.contains(['\x1b', '\r']), "control characters in a pipe: {screen:?}");
}

fn has_bars(screen: &str) -> bool {
    screen.contains("####")
}

#[test]
fn the_summary_answers_without_options_and_calls_print_as_they_happen() {
    let mut target = Child::ready(split("steps").env("LOCAL_RANK", "1"));
    let mut plain = tracing(&mut attach(&target));
    let mut printing = tracing(attach(&target).args(["--print", "--hist"]));
    target.go();
    target.at_gate();

    // The target is still at its gate, so these lines are live.
    let copy = printing.stdout_line(|line| line.contains("aclrtMemcpyAsync("));
    assert_shows(&copy, &["bytes=4096", "direction=host_to_device", "stream=0x"]);
    let failure = printing.stdout_line(|line| line.contains("bytes=1099511627776"));
    assert_shows(&failure, &["aclrtMalloc(", "ACL_ERROR_RT_MEMORY_ALLOCATION"]);
    succeed(&mut target);
    let ((screen, stderr), (printed, _)) = (succeed(&mut plain), succeed(&mut printing));

    assert_fits(&screen);
    assert!(!stderr.contains(['\x1b', '\r']), "a status line in a pipe: {stderr:?}");
    assert_eq!(words(&screen, "API"), ["API", "calls", "errors", "total", "p50", "p99", "max"]);
    assert_eq!(words(&screen, "aclrtMalloc ")[1..3], ["23", "3"]);
    assert_shows(&screen, &["steps", &format!("pid {}", target.pid()), "attached late"]);
    assert_shows(&screen, &["device 1", "inferred", "growth since attach", "10 MiB", "18 MiB"]);
    assert_shows(&screen, &["ACL_ERROR_RT_MEMORY_ALLOCATION", "40 KiB", "40 B"]);
    assert!(words(&screen, "COVERAGE")[1].starts_with("complete"), "{screen}");
    assert_shows(&screen, &["TRACING", "slowed the job by"]);
    assert!(!has_bars(&screen) && has_bars(&printed), "{screen}\n{printed}");
    for (name, calls) in STEPS_CALLS {
        assert_eq!(printed.matches(&format!("{name}(")).count() as u64, calls, "{printed}");
    }
}

#[test]
fn a_summary_of_many_apis_still_fits_and_report_shows_the_rest() {
    let trace = trace(&mut classic("tour"), &[]);
    let report =
        |options: &[&str]| text(npu_trace().arg("report").arg(&trace.recording).args(options));
    let screen = report(&[]);
    assert_fits(&screen);
    assert_shows(&screen, &["more (--api GLOB)"]);

    let chosen = report(&["--api", "aclrtMemset*", "--hist"]);
    assert_eq!(words(&chosen, "aclrtMemsetAsync ")[1..3], ["1", "0"]);
    assert!(has_bars(&chosen) && !chosen.contains("aclrtMemcpy"), "{chosen}");
}

#[test]
fn with_no_calls_it_ends_on_time_and_says_what_to_try() {
    let mut idle = Child::ready(&mut split("steps"));
    let screen = text(attach(&idle).args(["--duration", "200ms"]));
    assert_shows(&screen.to_lowercase(), &["no calls", "libacl_rt.so", "--duration"]);
    succeed(&mut idle);

    let without_runtime = Child::ready(&mut split("family"));
    let screen = text(attach(&without_runtime).args(["-d", "200ms"]));
    assert_shows(&screen.to_lowercase(), &["no calls", "nothing was probed", "npu-trace ps"]);
}

/// The two ends of a new terminal: what it shows, and what a program writes to.
fn terminal() -> (File, File) {
    let mut options = File::options();
    let screen = options.read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx");
    let screen = screen.unwrap();
    let descriptor = screen.as_raw_fd();
    // SAFETY: neither call takes a pointer, and the new descriptor has no other owner.
    let device = unsafe {
        libc::unlockpt(descriptor);
        let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
        let device = libc::ioctl(descriptor, libc::TIOCGPTPEER, flags);
        assert!(device >= 0, "{}", std::io::Error::last_os_error());
        File::from_raw_fd(device)
    };
    (screen, device)
}

#[test]
fn a_terminal_shows_one_status_line() {
    let mut target = Child::ready(&mut split("steps"));
    let (mut screen, device) = terminal();
    let mut tracer =
        attach(&target).stdout(device.try_clone().unwrap()).stderr(device).spawn().unwrap();
    let (sender, output) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = screen.read(&mut buffer) {
            let _ = sender.send(String::from_utf8_lossy(&buffer[..length]).into_owned());
        }
    });
    let mut shown = String::new();
    let mut wait_for = |text: &str| {
        wait_until(&format!("the terminal shows {text:?}"), || {
            shown.extend(output.try_iter());
            shown.contains(text)
        });
        shown.clone()
    };

    wait_for(" 0 calls");
    target.go();
    let while_tracing = wait_for("64 calls");
    assert!(while_tracing.starts_with("npu-trace: tracing"), "{while_tracing:?}");
    assert_eq!(
        while_tracing.matches('\n').count(),
        1,
        "it must redraw in place: {while_tracing:?}"
    );
    succeed(&mut target);
    let at_the_end = wait_for("COVERAGE");
    assert!(tracer.wait().unwrap().success());
    let last_status = at_the_end[while_tracing.len()..].lines().next().unwrap();
    let left_standing = last_status.rsplit('\r').next().unwrap();
    assert!(!left_standing.contains("64 calls"), "the status line was not erased: {at_the_end:?}");
}
