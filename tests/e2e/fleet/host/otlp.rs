use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

const DECODE: &str = "
import gzip, json, sys
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
request = ExportMetricsServiceRequest.FromString(gzip.open(sys.argv[1]).read())
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size
print(json.dumps(MessageToDict(request.resource_metrics[0].scope_metrics[0])))
";

/// The body, unless the daemon gave up first.
fn receive(collector: &TcpListener) -> Option<(TcpStream, Vec<u8>)> {
    let mut stream = BufReader::new(collector.accept().unwrap().0);
    let lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = Vec::from_iter(lines.map(|line| line.to_lowercase()));
    assert_eq!(head.first()?, "post /v1/metrics http/1.1");
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).ok()?;
    Some((stream.into_inner(), body))
}

fn answer(collector: &TcpListener, status: u32) -> Vec<u8> {
    let (mut stream, body) =
        std::iter::repeat_with(|| receive(collector)).flatten().next().unwrap();
    let _ =
        stream.write_all(format!("HTTP/1.1 {status} So\r\nContent-Length: 0\r\n\r\n").as_bytes());
    body
}

fn start(target: &Child, interval: &str) -> (TcpListener, Daemon) {
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("--otlp-endpoint=http://{}", collector.local_addr().unwrap());
    (collector, Daemon::on(&[target], &[NO_SAMPLING, &endpoint, "--otlp-interval", interval]))
}

#[test]
fn a_silent_collector_costs_old_pushes_only_and_the_official_schema_reads_the_rest() {
    let mut target = Child::ready(&mut rank("gate copy=12 malloc=2 gate"));
    let (collector, daemon) = start(&target, "1ms");
    target.go();
    daemon.wait_for("api_calls_total", &[], 14.0);
    daemon.wait_for("memory_live_bytes", &[], 2.0 * MIB);
    // More than a queue's worth, so that nothing older than the figures above is left in it.
    let dropped = || daemon.sum("otlp_dropped_pushes_total", &[]).unwrap_or(0.0);
    let before = dropped();
    wait_until("the queue has turned over", || dropped() > before + 18.0);

    let folder = tempdir().unwrap();
    let mut decoded = Value::Null;
    wait_until("a fresh push has come", || {
        fs::write(folder.path().join("body"), answer(&collector, 200)).unwrap();
        let mut decode = Command::new("python3");
        decode.env("PYTHONPATH", installed("fleet/otlp")).args(["-c", DECODE]);
        decoded = serde_json::from_str(&text(decode.arg(folder.path().join("body")))).unwrap();
        let counter =
            rows(&decoded, "metrics", json!({"name": "npu_trace_otlp_dropped_pushes_total"}));
        counter[0]["sum"]["dataPoints"][0]["asDouble"].as_f64() > Some(before + 1.0)
    });
    let metric =
        |name: &str| row(&decoded, "metrics", json!({"name": format!("npu_trace_{name}")}));
    let calls = &metric("api_calls_total")["sum"];
    assert_eq!(calls["aggregationTemporality"], "AGGREGATION_TEMPORALITY_CUMULATIVE");
    assert_eq!(calls["isMonotonic"], true);
    let copies = row(calls, "dataPoints", json!({"asDouble": 12.0}));
    row(copies, "attributes", json!({"key": "api", "value": {"stringValue": "aclrtMemcpy"}}));
    row(&metric("memory_live_bytes")["gauge"], "dataPoints", json!({"asDouble": 2.0 * MIB}));
    let times =
        row(&metric("api_duration_seconds")["histogram"], "dataPoints", json!({"count": "12"}));
    let counts = times["bucketCounts"].as_array().unwrap();
    assert_eq!(counts.len(), times["explicitBounds"].as_array().unwrap().len() + 1);
    assert_eq!(
        counts.iter().map(|count| count.as_str().unwrap().parse::<u64>().unwrap()).sum::<u64>(),
        12
    );
    daemon.stop();
}

#[test]
fn a_push_is_tried_again_while_the_collector_is_busy() {
    let target = Child::ready(&mut rank("gate"));
    // The queue then holds the first push for over a minute.
    let (collector, daemon) = start(&target, "4s");
    let first = answer(&collector, 503);
    assert_eq!(answer(&collector, 429), first);
    assert_eq!(answer(&collector, 200), first);
    drop(daemon);
}

#[test]
fn a_new_endpoint_does_not_wait_behind_the_pushes_to_the_old_one() {
    let folder = tempdir().unwrap();
    let target = Child::ready(&mut rank("gate"));
    let file = folder.path().join("daemon.toml");
    let [old, new] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let choose = |collector: &TcpListener| {
        let address = collector.local_addr().unwrap();
        fs::write(&file, format!("otlp-endpoint = 'http://{address}'")).unwrap();
    };
    choose(&old);
    let mut daemon =
        Daemon::on(&[&target], &["--otlp-interval=2s", "--config", file.to_str().unwrap()]);
    answer(&old, 503);
    drop(old);
    choose(&new);
    daemon.child.signal(libc::SIGHUP);
    daemon.child.stderr_line(|line| line.contains("read again"));
    answer(&new, 200);
    wait_until("the old pushes are counted", || {
        daemon.sum("otlp_dropped_pushes_total", &[]) > Some(0.0)
    });
}

#[test]
fn the_last_values_are_pushed_at_the_end_and_past_any_proxy() {
    let target = Child::ready(&mut rank("gate"));
    let [collector, proxy] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = npu_trace();
    command.args(["daemon", "--otlp-interval=1h", "-p", &target.pid().to_string()]);
    command.arg(format!("--otlp-endpoint=http://{}/", collector.local_addr().unwrap()));
    for variable in ["http_proxy", "HTTP_PROXY", "ALL_PROXY"] {
        command.env(variable, format!("http://{}", proxy.local_addr().unwrap()));
    }
    let daemon = Daemon::start(command.env_remove("no_proxy").env_remove("NO_PROXY"));
    daemon.stop();

    collector.set_nonblocking(true).unwrap();
    let (_, body) = receive(&collector).unwrap();
    assert_eq!(body[..2], [0x1f, 0x8b], "gzip's magic number");
}
