//! The public interface and its examples, against a real process.

use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use npu_trace::{Activity, ErrorKind, Site, Subscriber, Value, read_recording, timestamp_ns};
use npu_trace_tests::{Child, json, npu_trace, number, row, text, trace, wait_until, workload};

fn rounds() -> Command {
    workload("library/rounds", &["acl/classic"])
}

fn one_round(target: &mut Child) {
    target.go();
    target.at_gate();
}

/// Whether the process's code differs from the file's at the site of an API.
fn has_breakpoint(pid: u32, api: &str) -> bool {
    let listed = text(npu_trace().args(["list", "--json", "--api", api, "-p", &pid.to_string()]));
    let listed = serde_json::from_str(&listed).unwrap();
    let site = row(&listed, "apis", json!({}));
    let (library, offset) = (site["library"].as_str().unwrap(), number(&site["offset"]));
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let first = maps.lines().find(|line| line.ends_with(library)).unwrap();
    let base = u64::from_str_radix(first.split('-').next().unwrap(), 16).unwrap();
    let byte_of = |path: &str, at| {
        let mut byte = [0];
        std::fs::File::open(path).unwrap().read_exact_at(&mut byte, at).unwrap();
        byte
    };
    byte_of(&format!("/proc/{pid}/mem"), base + offset) != byte_of(library, offset)
}

#[test]
fn an_api_gives_callbacks_only_while_it_is_switched_on() {
    let mut target = Child::ready(&mut rounds());
    let pid = target.pid();
    let mut subscriber = Subscriber::subscribe(pid).unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    subscriber.on_call(move |site, record, call| {
        let Value::Unsigned(round) = call.args[1].1 else { panic!("{call:?}") };
        assert_eq!(call.end_ns.is_some(), site == Site::Exit);
        sink.lock().unwrap().push((
            call.name.to_string(),
            round,
            site,
            record.correlation_id.unwrap(),
        ));
    });

    one_round(&mut target);
    assert!(!has_breakpoint(pid, "aclrtMemFlush"));
    subscriber.enable_api("aclrtMem?????").unwrap();
    subscriber.enable_api("aclrtMemInvalidate").unwrap();
    assert!(has_breakpoint(pid, "aclrtMemFlush"));
    one_round(&mut target);
    subscriber.disable_api("aclrtMemFlush").unwrap();
    one_round(&mut target);
    wait_until("the breakpoint is gone", || !has_breakpoint(pid, "aclrtMemFlush"));
    subscriber.enable_api("aclrtMemFlush").unwrap();
    one_round(&mut target);
    subscriber.disable_domain("acl").unwrap();
    one_round(&mut target);
    subscriber.flush().unwrap();
    assert_eq!(subscriber.dropped(), 0);

    let seen = seen.lock().unwrap();
    let rounds_of = |name| {
        let entries = seen.iter().filter(|call| call.0 == name && call.2 == Site::Enter);
        entries.map(|call| call.1).collect::<Vec<_>>()
    };
    assert_eq!(rounds_of("aclrtMemFlush"), [2, 2, 4, 4, 4, 4]);
    assert_eq!(rounds_of("aclrtMemInvalidate"), [2, 2, 3, 3, 3, 4, 4, 4, 4]);
    for (index, pair) in seen.chunks(2).enumerate() {
        let id = index as u64 + 1;
        assert_eq!(
            [(pair[0].2, pair[0].3), (pair[1].2, pair[1].3)],
            [(Site::Enter, id), (Site::Exit, id)]
        );
    }
    subscriber.unsubscribe().unwrap();
    assert!(!has_breakpoint(pid, "aclrtMemInvalidate"));
    assert!(target.finish().0.success());
}

#[test]
fn records_come_for_the_enabled_kinds_on_the_trace_clock() {
    let mut target = Child::ready(&mut rounds());
    let mut subscriber = Subscriber::subscribe(target.pid()).unwrap();
    let error = subscriber.enable_activity("copies").unwrap_err().to_string();
    assert!(error.contains("choose from") && error.contains("copy"), "{error}");
    assert!(subscriber.enable_domain("acll").is_err() && subscriber.enable_api("nothing").is_err());
    subscriber.enable_domain("acl").unwrap();
    subscriber.enable_activity("copy").unwrap();

    let before = timestamp_ns();
    one_round(&mut target);
    let during = before..timestamp_ns();
    subscriber.flush().unwrap();
    let records: Vec<_> = subscriber.records().collect();
    let [record] = &records[..] else { panic!("{records:?}") };
    let Activity::Copy(copy) = &record.activity else { panic!("{record:?}") };
    assert_eq!((record.pid, copy.bytes), (target.pid(), Some(1)));
    assert!(during.contains(&copy.execution.start_ns.unwrap()));

    subscriber.disable_activity("copy").unwrap();
    subscriber.enable_activity("call").unwrap();
    assert!(target.finish().0.success());
    let mut kinds = Vec::new();
    while subscriber.poll(Duration::from_millis(10)).unwrap() {
        // What is not taken stays for the next round.
        kinds.extend(subscriber.records().next().map(|record| record.activity.kind()));
    }
    assert_eq!(kinds, ["call"; 2 * (2 + 3 + 4 + 5) + 4]);
}

#[test]
fn errors_tell_their_kind_and_their_remedy() {
    let Err(error) = Subscriber::subscribe(std::process::id()) else { panic!("it subscribed") };
    assert_eq!(error.kind(), ErrorKind::Process);
    assert_eq!(error.remedy(), Some("choose another process"));
    assert_eq!(read_recording("/dev/null", drop).unwrap_err().kind(), ErrorKind::Recording);
    let target = Child::ready(&mut rounds());
    let mut subscriber = Subscriber::subscribe(target.pid()).unwrap();
    assert_eq!(subscriber.enable_api("nothing").unwrap_err().kind(), ErrorKind::UnknownName);
}

#[test]
fn the_examples_run_with_either_way_to_attach() {
    let example = |name| {
        let deps = std::env::current_exe().unwrap();
        Command::new(deps.ancestors().nth(2).unwrap().join("examples").join(name))
    };
    for without in ["", "uprobe_multi"] {
        let mut target = Child::ready(&mut rounds());
        let pid = target.pid().to_string();
        let mut subscribers =
            [("callbacks", &[&pid, "aclrtMemcpy"][..]), ("copied_bytes", &[&pid])].map(
                |(name, arguments)| {
                    Child::spawn(example(name).args(arguments).env("NPU_TRACE_WITHOUT", without))
                },
            );
        for subscriber in &mut subscribers {
            subscriber.stderr_line(|line| line == "subscribed");
        }
        assert!(target.finish().0.success());
        let [callbacks, copied] = subscribers.map(|mut subscriber| subscriber.finish().1);
        assert_eq!(callbacks.matches("aclrtMemcpy = 0").count(), 5, "{callbacks}");
        assert_eq!(copied, "host_to_device 15\n");
    }
    let recording = trace(&mut rounds(), &[]);
    assert_eq!(text(example("copied_bytes").arg(&recording.recording)), "host_to_device 15\n");
    let error = read_recording("/dev/null", drop).unwrap_err().to_string();
    assert!(error.contains("not a recording"), "{error}");
}
