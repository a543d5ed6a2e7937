use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use npu_trace_tests::*;

use crate::support::*;

fn recorded(daemon: &mut Daemon, pid: u32, reason: &str) -> PathBuf {
    let ending = format!("pid{pid}-{reason}.npt");
    let line =
        daemon.child.stderr_line(|line| line.contains("recorded in") && line.ends_with(&ending));
    line.split_once("recorded in ").unwrap().1.into()
}

#[test]
fn a_failed_allocation_a_stuck_call_and_a_kill_can_be_read_later() {
    let folder = tempdir().unwrap();
    let old = folder.path().join("incident-2001.npt");
    let foreign = folder.path().join("notes");
    for file in [&old, &foreign] {
        fs::write(file, vec![0; 1 << 20]).unwrap();
    }
    let mut target =
        Child::ready(&mut rank("gate join=0 reduce=4 malloc=1000 copy=5 oom gate hang"));
    let mut bystander = Child::ready(&mut rank("gate malloc"));
    let place = format!("--incident-dir={}", folder.path().display());
    let options = [NO_SAMPLING, &place, "--incident-max-size=1M", "--stuck-after=1s"];
    let mut daemon = Daemon::on(&[&target, &bystander], &options);
    assert!(bystander.finish().0.success());

    target.go();
    let file = recorded(&mut daemon, target.pid(), "allocation");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!old.exists() && foreign.exists());
    let summary = report(&file);
    let records = export(&file);
    let notes = summary["coverage"]["notes"].to_string();
    assert!(notes.contains("aclrtMalloc failed with ACL_ERROR_RT_MEMORY_ALLOCATION"), "{notes}");
    assert!(notes.contains("held 1000 MiB of device memory"), "{notes}");
    assert_eq!(summary["coverage"]["complete"], false);
    row(&summary, "collectives", json!({"calls": 4, "sequence_from": "init"}));
    assert!((100..1000).contains(&of_type(&records, "memory").len()));
    let last = of_type(&records, "call").pop().unwrap();
    assert_eq!(
        (&last["name"], &last["args"]["bytes"]),
        (&json!("aclrtMalloc"), &json!(1u64 << 50))
    );

    target.go();
    target.at_gate();
    target.at_gate();
    // On a machine that stalls for a second, the stuck call may be an earlier one.
    let stuck = report(&recorded(&mut daemon, target.pid(), "stuck"));
    assert!(stuck["coverage"]["notes"].to_string().contains("had been in"));
    assert_eq!(rows(&stuck, "in_flight", json!({})).len(), 1);

    target.signal(libc::SIGKILL);
    let killed = report(&recorded(&mut daemon, target.pid(), "killed"));
    assert!(killed["coverage"]["notes"].to_string().contains("killed by signal 9"));
    row(&killed, "in_flight", json!({"name": "aclrtSynchronizeDevice"}));
    row(&killed, "apis", json!({"name": "aclrtMalloc", "calls": 1001, "errors": 1}));
    let (status, _, log) = daemon.child.finish();
    assert!(status.success() && !log.contains(&format!("pid{}-killed", bystander.pid())), "{log}");
}

#[test]
fn a_folder_is_tried_at_the_start_and_made_again_if_it_goes() {
    let root = tempdir().unwrap();
    let mut target = Child::ready(&mut rank("gate oom gate"));
    let mut refused = npu_trace();
    refused.args(["daemon", "--listen=127.0.0.1:0", "-p", &target.pid().to_string()]);
    // It exists, and not even root can make a file in it.
    let (status, _, error) = Child::spawn(refused.arg("--incident-dir=/proc/self")).finish();
    assert!(status.code() == Some(1) && error.contains("cannot write to /proc/self"), "{error}");

    let folder = root.path().join("incidents");
    let mut daemon = Daemon::on(&[&target], &[&format!("--incident-dir={}", folder.display())]);
    fs::remove_dir(&folder).unwrap();
    target.go();
    assert!(recorded(&mut daemon, target.pid(), "allocation").exists());
    daemon.stop();
}
