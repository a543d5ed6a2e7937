//! The server, with clients that behave and clients that do not.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use npu_trace_tests::*;

use crate::support::*;

/// 256 that wait and 32 that scrape.
const MAX_CLIENTS: usize = 288;

fn connect(daemon: &Daemon, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&daemon.address).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

/// The head of the next answer, in lower case. A body of known length is read and dropped.
fn read_answer(stream: &mut BufReader<TcpStream>) -> String {
    let lines = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let head = Vec::from_iter(lines).join("\n").to_lowercase();
    if let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: ")) {
        stream.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
    }
    head
}

fn sockets(daemon: &Daemon) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.child.pid())).unwrap();
    let targets = descriptors.flatten().flat_map(|entry| fs::read_link(entry.path()));
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

#[test]
fn a_connection_serves_many_requests_and_gzip_is_used_only_if_wanted() {
    let target = Child::ready(&mut rank("gate"));
    let daemon = Daemon::on(&[&target], &[]);
    let mut stream = BufReader::new(connect(&daemon, ""));
    for (accepted, is_compressed) in [("identity", false), ("gzip;q=0", false), ("br, gzip", true)]
    {
        let request = format!("GET /metrics HTTP/1.1\r\nAccept-Encoding: {accepted}\r\n\r\n");
        stream.get_mut().write_all(request.as_bytes()).unwrap();
        let head = read_answer(&mut stream);
        assert!(head.starts_with("http/1.1 200"), "{head}");
        assert!(head.contains("content-type: text/plain; version=0.0.4"), "{head}");
        assert_eq!(head.contains("content-encoding: gzip"), is_compressed, "{head}");
    }

    let mut half_closed = connect(&daemon, "GET /metrics HTTP/1.1\n\n");
    half_closed.shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    half_closed.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("\nnpu_trace_budget_ratio 0.01\n"), "{answer}");
    daemon.stop();
}

#[test]
fn thousands_of_idle_slow_and_deaf_clients_fail_neither_the_probe_nor_a_scrape() {
    const CROWD: usize = 3000;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid struct for both calls.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_max;
        libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
    }
    let mut target = Child::ready(&mut rank("gate copy=3 gate"));
    let daemon = Daemon::on(&[&target], &[NO_SAMPLING]);
    let at_first = sockets(&daemon);

    // The last sort asks for more than the kernel's buffers hold, and reads none of it.
    let deaf = "GET /metrics HTTP/1.1\r\n\r\n".repeat(500);
    let mut crowd = Vec::new();
    for number in 0..CROWD {
        let request = if number % 50 == 0 { &deaf } else { ["", "GET /hea"][number % 2] };
        crowd.push(connect(&daemon, request));
        if number % 100 == 99 {
            assert_eq!(request_status(&daemon, "/healthz"), 200, "with {number} clients");
        }
    }
    wait_until("the clients are bounded", || sockets(&daemon) <= at_first + MAX_CLIENTS);
    let first_idle = crowd[2].read(&mut [0]).map_err(|error| error.kind());
    assert_eq!(first_idle, Err(ErrorKind::ConnectionReset));

    target.go();
    daemon.wait_for("api_calls_total", &[], 3.0);
    drop(crowd);
    wait_until("all their sockets are closed", || sockets(&daemon) <= at_first);
    daemon.stop();
}

#[test]
fn clients_give_way_when_the_descriptors_run_out() {
    let target = Child::ready(&mut rank("gate"));
    let daemon = Daemon::on(&[&target], &[]);
    assert_eq!(request_status(&daemon, "/healthz"), 200);
    let open = fs::read_dir(format!("/proc/{}/fd", daemon.child.pid())).unwrap().count() as u64;
    let limit = libc::rlimit { rlim_cur: open + 20, rlim_max: open + 20 };
    let pid = daemon.child.pid() as libc::pid_t;
    // SAFETY: `limit` is a valid struct, and the old limit is not asked for.
    let status = unsafe { libc::prlimit(pid, libc::RLIMIT_NOFILE, &limit, std::ptr::null_mut()) };
    assert_eq!(status, 0);

    let _idle = [(); 100].map(|()| connect(&daemon, ""));
    assert_eq!(request_status(&daemon, "/healthz"), 200);
    daemon.stop();
}

fn request_status(daemon: &Daemon, path: &str) -> u32 {
    request(&daemon.address, &format!("GET {path}")).0
}
