use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

const COPY: &str = r#"api="aclrtMemcpy""#;

#[test]
fn figures_are_the_workloads_and_idle_clients_hold_nothing_up() {
    let mut target = Child::ready(&mut rank("gate malloc=5 oom copy=40 join=1 reduce=6 hang gate"));
    let daemon = Daemon::on(&[&target], &[NO_SAMPLING]);
    let mut idle = [(); 4].map(|()| TcpStream::connect(&daemon.address).unwrap());
    idle[0].write_all(b"GET /metr").unwrap();
    idle[1].write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    idle[2].write_all(b"\xff\xfe\n\n").unwrap();
    target.go();
    target.at_gate();

    for (name, label, value) in [
        ("api_calls_total", COPY, 40.0),
        ("api_duration_seconds_count", COPY, 40.0),
        ("sampled_ratio", COPY, 1.0),
        ("api_errors_total", r#"api="aclrtMalloc""#, 1.0),
        ("memory_live_bytes", r#"kind="device""#, 5.0 * MIB),
        ("copy_bytes_total", r#"direction="host_to_host""#, 40.0 * 64.0),
        ("collective_calls_total", r#"api="HcclAllReduce""#, 6.0),
        ("collective_sequence", r#"communicator_rank="1""#, 6.0),
        ("process_info", &format!("pid=\"{}\"", target.pid()), 1.0),
        ("incomplete", "", 0.0),
        ("lost_events_total", "", 0.0),
    ] {
        daemon.wait_for(name, &[label], value);
    }
    for gauge in ["oldest_call_seconds", "overhead_ratio"] {
        wait_until(gauge, || daemon.sum(gauge, &[]) > Some(0.0));
    }
    target.go();
    daemon.wait_for("oldest_call_seconds", &[], 0.0);

    let scrape = tempdir().unwrap();
    fs::write(scrape.path().join("text"), request(&daemon.address, "GET /metrics?a=b").1).unwrap();
    let mut check = Command::new(installed("fleet/prometheus/usr/bin/promtool"));
    text(
        check.args(["check", "metrics"]).stdin(fs::File::open(scrape.path().join("text")).unwrap()),
    );
    let statuses =
        ["GET /healthz", "GET /", "POST /metrics"].map(|line| request(&daemon.address, line).0);
    assert_eq!(statuses, [200, 404, 405]);
    daemon.stop();
}

#[test]
fn a_sampled_function_has_scaled_counters() {
    let mut target = Child::ready(&mut rank("gate hot churn"));
    let daemon = Daemon::on(&[&target], &[]);
    target.go();
    wait_until("the counters are scaled", || {
        let all = daemon.sum("api_calls_total", &[COPY]).unwrap_or(0.0);
        let bytes = daemon.sum("copy_bytes_total", &[]).unwrap_or(0.0);
        let seen = daemon.sum("api_duration_seconds_count", &[COPY]).unwrap_or(f64::MAX);
        all > 2.0 * seen && bytes / 64.0 > 2.0 * seen
    });
    wait_until("the ratio says so", || {
        daemon.sum("sampled_ratio", &[COPY]).is_some_and(|ratio| ratio < 1.0)
    });
    target.go();
    daemon.wait_for("incomplete", &[r#"figure="memory""#], 1.0);
    wait_until("live memory is withdrawn", || daemon.sum("memory_live_bytes", &[]).is_none());
    daemon.stop();
}

#[test]
fn processes_of_a_pod_come_and_go_and_counters_only_rise() {
    let id = "ab".repeat(32);
    let uid = "0f1e2d3c-aaaa-bbbb-cccc-0123456789ab";
    let own = format!("npu-trace-fleet-{}", std::process::id());
    let cgroups = Cgroups::new(&[&own, "kubepods", &format!("pod{uid}"), &id]);
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(format!("train-0_research_main-{id}.log")), "").unwrap();
    let config = folder.path().join("daemon.toml");
    fs::write(&config, "linger = '1h'").unwrap();
    let mut command = npu_trace();
    command
        .args(["daemon", NO_SAMPLING, "--cgroup"])
        .arg(&cgroups.0[0])
        .arg("--config")
        .arg(&config);
    let mut daemon = Daemon::start(command.arg("--container-logs").arg(folder.path()));
    let descriptors = format!("/proc/{}/fd", daemon.child.pid());
    let traced = || {
        let targets = fs::read_dir(&descriptors)
            .unwrap()
            .flatten()
            .flat_map(|entry| fs::read_link(entry.path()));
        targets.filter(|target| !target.to_string_lossy().starts_with("socket:")).count()
    };
    // The daemon opens its last descriptor after it has spoken, and before it answers.
    assert!(daemon.series("", &["process="]).is_empty());
    // The follower's own short-lived descriptors can only raise this.
    let at_first = traced();

    let pod_uid = format!("pod_uid=\"{uid}\"");
    let labels = [
        COPY,
        &pod_uid,
        r#"container="main",device="5",namespace="research",pod="train-0""#,
        r#"process="rank",rank="2",slurm_job="7\"\\n\\",vendor="ascend""#,
    ];
    for round in 1..=3 {
        let environment =
            [("RANK", "2"), ("SLURM_JOB_ID", "7\"\n\\"), ("ASCEND_RT_VISIBLE_DEVICES", "5")];
        let mut target = cgroups.start(rank("gate copy=10").envs(environment));
        let probing = format!("npu-trace: pid {}: probing", target.pid());
        daemon.child.stderr_line(|line| line.starts_with(&probing) && line.contains("libascendcl"));
        assert!(target.finish().0.success());
        daemon.wait_for("api_calls_total", &labels, 10.0 * f64::from(round));
    }
    fs::write(&config, "linger = '1ms'").unwrap();
    daemon.child.signal(libc::SIGHUP);
    wait_until("the series are gone", || daemon.series("", &["process="]).is_empty());
    wait_until("the descriptors are closed", || traced() <= at_first);
    daemon.stop();
}

#[test]
fn past_the_cap_totals_stay_right() {
    let start = |number: u32| {
        Child::ready(rank("gate copy=10 malloc gate").env("RANK", number.to_string()))
    };
    let mut ranks = [0, 1, 2].map(start);
    let daemon = Daemon::on(&ranks.each_ref(), &[NO_SAMPLING, "--max-series=60"]);
    ranks.iter_mut().for_each(Child::go);
    daemon.wait_for("api_calls_total", &[], 33.0);
    daemon.wait_for("api_duration_seconds_count", &[], 33.0);
    daemon.wait_for("memory_live_bytes", &[], 3.0 * MIB);
    assert!(daemon.series("", &["process="]).len() <= 60);
    assert!(daemon.sum("api_duration_seconds_count", &[r#"{overflow="true"}"#]) > Some(0.0));
    daemon.stop();
}

#[test]
fn kernels_are_labels_only_when_asked_for() {
    let mut target = Child::ready(&mut workload("ascend/operators", &["ascend/lib", "acl/split"]));
    // Keeps the daemons running after the first has ended.
    let bystander = Child::ready(&mut rank("gate"));
    let plain = Daemon::on(&[&target, &bystander], &[NO_SAMPLING]);
    let named = Daemon::on(&[&target, &bystander], &[NO_SAMPLING, "--kernel-names"]);
    assert!(target.finish().0.success());

    named.wait_for("kernel_launches_total", &[r#"kernel="paged_attention""#], 5.0);
    named.wait_for("kernel_launches_total", &[r#"kernel="aclnnAdd""#], 4.0);
    named.wait_for("api_errors_total", &[r#"api="aclnnRelu""#], 1.0);
    plain.wait_for("api_errors_total", &[r#"api="aclnn:operator""#], 1.0);
    for name in ["aclnnAdd", "paged_attention"] {
        assert_eq!(plain.series("", &[name]).len(), 0);
    }
    [plain, named].into_iter().for_each(Daemon::stop);
}
