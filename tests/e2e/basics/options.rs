//! Choosing what is traced and for how long; `list` and `doctor`.

use npu_trace_tests::*;

use crate::support::*;

#[test]
fn api_skip_and_domain_choose_what_is_traced() {
    let mut target = Child::ready(&mut split("tour"));
    let options =
        ["--api", "aclrtMemset*,aclrtGetDeviceCount", "--api", "aclrtFree", "--skip", "*Async"];
    let chosen = Tracer::attach(target.pid(), &options);
    let by_domain = Tracer::attach(target.pid(), &["--domain", "acl"]);
    let other_domain = Tracer::attach(target.pid(), &["--domain", "hccl,cuda"]);
    succeed(&mut target);

    let chosen = chosen.wait();
    assert_eq!(names(&chosen.summary), ["aclrtFree", "aclrtGetDeviceCount", "aclrtMemset"]);
    assert_eq!(chosen.summary["processes"][0]["probed_functions"], 3);
    assert!(chosen.stderr.contains("probing 3 functions in"), "{}", chosen.stderr);
    assert!(chosen.stderr.contains("\nnpu-trace: probe:"), "no probe log in {}", chosen.stderr);

    let catalog = parsed(npu_trace().args(["list", "--json", "--domain", "acl"]));
    let not_hot = json!({"apis": rows(&catalog, "apis", json!({"hot": false}))});
    assert!(names(&not_hot).len() < names(&catalog).len());
    assert_eq!(names(&by_domain.wait().summary), names(&not_hot));
    let other_domain = other_domain.wait();
    assert_eq!(other_domain.summary["apis"], json!([]));
    assert!(other_domain.stderr.contains("has no chosen API"), "{}", other_domain.stderr);
}

#[test]
fn totals_stay_exact_when_a_small_ring_overflows() {
    let mut target = Child::ready(classic("threads").arg("100"));
    let tracer = Tracer::attach(target.pid(), &["--ring-size", "4K"]);
    freeze(&tracer.child);
    target.close_stdin();
    let own = target.answer();
    tracer.child.signal(libc::SIGCONT);
    let summary = tracer.wait().summary;
    for name in names(&own) {
        assert_fields(api(&summary, name), api(&own, name).clone());
    }
    assert_eq!(summary["coverage"]["complete"], false);
    assert!(number(&summary["coverage"]["lost_events"]) > 0);
}

#[test]
fn list_shows_the_catalog_and_what_a_process_has_of_it() {
    let all = parsed(npu_trace().args(["list", "--json"]));
    let malloc = api(&all, "aclrtMalloc");
    assert_fields(malloc, json!({"domain": "acl", "kind": "allocate", "hot": false}));
    assert_eq!(malloc["arguments"][1], json!({"name": "bytes", "type": "u64"}));
    let listed = text(npu_trace().args(["list", "--api", "aclrtMemcpy2d*", "--skip", "*Async"]));
    assert!(listed.contains("aclrtMemcpy2d") && !listed.contains("Async"), "{listed}");

    let target = Child::ready(&mut split("steps"));
    let pid = target.pid().to_string();
    let found = parsed(npu_trace().args(["list", "--json", "-p", &pid]));
    let acl = json!({"apis": rows(&all, "apis", json!({"domain": "acl"}))});
    assert_eq!(names(&found), names(&acl));
    // The symbol is a forwarder, so the probes are in the library that it jumps to.
    let malloc = api(&found, "aclrtMalloc");
    let returns = if cfg!(target_arch = "x86_64") { "exit_site" } else { "ret" };
    assert_fields(malloc, json!({"pid": target.pid(), "returns": returns}));
    assert!(malloc["library"].as_str().unwrap().ends_with("/libacl_rt.so"), "{malloc}");
    for probed in [&malloc["probed_library"], &malloc["exits"][0]["library"]] {
        assert!(probed.as_str().unwrap().ends_with("/libacl_rt_impl.so"), "{malloc}");
    }
    let safe = parsed(npu_trace().args(["list", "--json", "--returns", "safe", "-p", &pid]));
    assert_eq!(api(&safe, "aclrtMalloc")["returns"], "ret");
    let listed = text(npu_trace().args(["list", "-p", &pid]));
    assert!(
        ["aclrtMalloc", returns, "libacl_rt.so"].iter().all(|word| listed.contains(word)),
        "{listed}"
    );
}

#[test]
fn doctor_says_whether_tracing_will_work() {
    let target = Child::ready(&mut split("steps"));
    let healthy = parsed(npu_trace().args(["doctor", "--json", "-p", &target.pid().to_string()]));
    assert_eq!(healthy["ok"], true, "{healthy}");
    assert!(healthy["checks"].to_string().contains("libacl_rt.so"), "{healthy}");

    let doctor = |options: &[&str]| {
        let mut command = npu_trace();
        command.env("NPU_TRACE_WITHOUT", "uprobe_multi,tracefs").arg("doctor").args(options);
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let (sick, screen) = (doctor(&["--json"]), doctor(&[]));
    let sick: Value = serde_json::from_str(&sick).unwrap();
    assert_eq!(sick["ok"], false);
    let failures = rows(&sick, "checks", json!({"ok": false}));
    assert!(!failures.is_empty(), "{sick}");
    for failure in failures {
        assert!(screen.contains(failure["remedy"].as_str().unwrap()), "{failure} in {screen}");
    }
}
