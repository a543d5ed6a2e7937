use std::fs;

use npu_trace_tests::*;

use crate::support::*;

#[test]
fn a_mistake_is_named_with_its_line() {
    let folder = tempdir().unwrap();
    let target = Child::ready(&mut rank("gate"));
    let file = folder.path().join("daemon.toml");
    for (line, expected) in [
        ("budjet = '1%'", "no key `budjet`; the nearest is `budget`"),
        ("budget = 1", "with its sign"),
        ("max_series = 'many'", "'many'"),
        ("kernel-names = 'yes'", "true or false"),
        ("skip = ['aclrtMemcpy', 'nothing']", "no API matches `nothing`"),
        ("otlp-endpoint = 'localhost'", "give a URL"),
        ("otlp-endpoint = 'http://localhost:99999'", "a port from 1 to 65535"),
        ("listen = 'localhost:9464'", "give IP:PORT"),
        ("returns = 'x'", "auto, safe"),
        ("pid = []", "`pid` is empty"),
        ("budget = [[1]]", "wrong type"),
        ("[daemon]", "no sections"),
        ("budget = ", "TOML"),
    ] {
        fs::write(&file, format!("# settings\nlinger = '1s'\n{line}\n")).unwrap();
        let mut daemon = npu_trace();
        daemon.args([
            "daemon",
            "--listen=127.0.0.1:0",
            "-p",
            &target.pid().to_string(),
            "--config",
        ]);
        let (status, _, stderr) = Child::spawn(daemon.arg(&file)).finish();
        assert_eq!(status.code(), Some(2), "{line}: {stderr}");
        assert!(stderr.contains("daemon.toml, line 3: ") && stderr.contains(expected), "{stderr}");
    }
}

#[test]
fn a_pid_on_the_command_line_replaces_the_files_scope() {
    let folder = tempdir().unwrap();
    let target = Child::ready(&mut rank("gate"));
    let file = folder.path().join("daemon.toml");
    // The daemon would refuse to start, if it looked for this one.
    fs::write(&file, format!("cgroup = '{}/absent'", folder.path().display())).unwrap();
    let daemon = Daemon::on(&[&target], &["--config", file.to_str().unwrap()]);
    daemon.wait_for("process_info", &[], 1.0);
    daemon.stop();
}

#[test]
fn a_hangup_takes_all_of_the_file_or_none_and_flags_come_first() {
    let folder = tempdir().unwrap();
    let mut target = Child::ready(&mut rank("gate copy malloc gate"));
    let file = folder.path().join("daemon.toml");
    fs::write(&file, "budget = '50%'\nlisten = '127.0.0.1:0'\nmax-series = 0").unwrap();
    let mut daemon =
        Daemon::on(&[&target], &["--max-series=999", "--config", file.to_str().unwrap()]);
    let mut reload = |text: &str, answer: &str| {
        fs::write(&file, text).unwrap();
        daemon.child.signal(libc::SIGHUP);
        daemon.child.stderr_line(|line| line.contains(answer));
        let budget = daemon.sum("budget_ratio", &[]);
        budget.unwrap()
    };
    assert_eq!(reload("budget = '25%'\nlinger = 'soon'", "line 2"), 0.5);
    assert_eq!(reload("budget = '25%'\nring-size = '8M'", "`ring-size` cannot change"), 0.5);
    reload("budget = '25%'\nskip = ['aclrtMemcpy']\nmax-series = 0", "read again");
    daemon.wait_for("budget_ratio", &[], 0.25);
    target.go();
    daemon.wait_for("api_calls_total", &[r#"api="aclrtMalloc""#], 1.0);
    assert_eq!(daemon.sum("api_calls_total", &[]), Some(1.0));
    daemon.stop();
}
