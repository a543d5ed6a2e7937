use std::fs;
use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

struct Prometheus {
    address: String,
    _child: Child,
    _folder: TempDir,
}

impl Prometheus {
    fn start(daemons: &[Daemon]) -> Self {
        let folder = tempdir().unwrap();
        let targets = Vec::from_iter(daemons.iter().map(|daemon| &daemon.address));
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
            "rule_files": [repository().join("deploy/prometheus/rules.yml")],
            "scrape_configs": [{"job_name": "npu-trace", "static_configs": [{"targets": targets}]}],
        });
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new(installed("fleet/prometheus/usr/bin/prometheus"));
        command
            .current_dir(folder.path())
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        let mut child = Child::spawn(command.arg("--web.listen-address=127.0.0.1:0"));
        let line = child.stderr_line(|line| line.contains("msg=\"Listening on\""));
        child.stderr_line(|line| line.contains("Server is ready"));
        let address = line.rsplit_once("address=").unwrap().1.to_owned();
        Self { address, _child: child, _folder: folder }
    }

    /// Waits until the query has a result.
    #[track_caller]
    fn query(&self, query: &str) -> Vec<Value> {
        let encoded = String::from_iter(query.bytes().map(|byte| format!("%{byte:02x}")));
        let mut result = Vec::new();
        wait_until(query, || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            let (status, body) =
                request(&self.address, &format!("GET /api/v1/query?query={encoded}"));
            assert_eq!(status, 200, "{query}: {body}");
            let answer: Value = serde_json::from_str(&body).unwrap();
            result = answer["data"]["result"].as_array().unwrap().clone();
            !result.is_empty()
        });
        result
    }
}

#[test]
fn three_daemons_give_fleet_wide_quantiles_and_the_rank_that_lags() {
    const SLEEPS_US: [u32; 3] = [5000, 20_000, 80_000];
    let mut ranks = [0, 1, 2].map(|number| {
        let sleep = SLEEPS_US[number];
        let collectives = if number == 1 { 17 } else { 20 };
        let steps = format!(
            "gate join={number} reduce={collectives} malloc copy sleep={sleep} timed=5 gate"
        );
        Child::ready(rank(&steps).env("RANK", number.to_string()))
    });
    let daemons = ranks.each_ref().map(|rank| Daemon::on(&[rank], &[NO_SAMPLING]));
    ranks.iter_mut().for_each(Child::go);
    let mut own_ns = Vec::new();
    for (rank, daemon) in ranks.iter_mut().zip(&daemons) {
        own_ns.extend([(); 5].map(|()| number(&rank.answer()["ns"])));
        daemon.wait_for("api_duration_seconds_count", &["aclrtSynchronizeStream"], 5.0);
    }
    for (daemon, collectives) in daemons.iter().zip([20.0, 17.0, 20.0]) {
        daemon.wait_for("collective_sequence", &[], collectives);
    }
    own_ns.sort_unstable();

    let prometheus = Prometheus::start(&daemons);
    prometheus.query("count(npu_trace_collective_sequence) == 3");
    // A call lasts longer than it sleeps, and less than its caller measures. A bucket spans a factor of two.
    for (share, index) in [(0.1, 1), (0.5, 7), (0.9, 13)] {
        let buckets = r#"npu_trace_api_duration_seconds_bucket{api="aclrtSynchronizeStream"}"#;
        let result =
            prometheus.query(&format!("histogram_quantile({share}, sum by (le) ({buckets}))"));
        let ns = result[0]["value"][1].as_str().unwrap().parse::<f64>().unwrap() * 1e9;
        let lowest = f64::from(1 << (SLEEPS_US[index / 5] * 1000).ilog2());
        let highest = own_ns[index].next_power_of_two() as f64;
        assert!((lowest..=highest * 1.001).contains(&ns), "{share}: {ns} for {own_ns:?}");
    }
    let alerts = prometheus.query("ALERTS");
    assert_eq!(alerts.len(), 1, "{alerts:?}");
    let named =
        ["alertname", "rank", "communicator_rank", "instance"].map(|key| &alerts[0]["metric"][key]);
    assert_eq!(named, ["NpuTraceRankBehind", "1", "1", &daemons[1].address]);

    let dashboard = fs::read(repository().join("deploy/grafana/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "5m");
            prometheus.query(&query.replace("$instance", ".*").replace("$api", ".*"));
        }
    }
    assert!(!request(&prometheus.address, "GET /api/v1/rules").1.contains("lastError"));
}
