//! Whatever the tracer does not see, it can say why.

use crate::support::*;

#[test]
fn the_empty_probes_of_the_benchmark_make_a_trace_incomplete() {
    let scene = Scene::new();
    let mut target = scene.start(&format!("load ./first.so gate call {STREAM} 5"));
    let mut attach = npu_trace();
    attach.env("NPU_TRACE_EMPTY_PROBES", "1").args(["attach", "-p", &target.pid().to_string()]);
    let tracer = Tracer::start(&mut attach);
    finish(&mut target);
    let summary = tracer.wait().summary;
    assert_eq!(summary["apis"], json!([]));
    assert_eq!(summary["coverage"]["complete"], false);
    assert_noted(&summary, "NPU_TRACE_EMPTY_PROBES");
}

mod host {
    use std::process::Command;

    use crate::support::*;

    const SOURCE: &str = r#"
        int aclrtSynchronizeDevice(void) { return 1; }
        int aclrtSynchronizeEvent(void *event) { return 2; }
        int aclrtSynchronizeStream(void *stream) __attribute__((alias("aclrtSynchronizeEvent")));
        int aclrtGetDeviceCount(int *count) { return 3; }
        int cuStreamDestroy_v2(void *stream) { return 4; }
        int cuStreamDestroy(void *stream) { return cuStreamDestroy_v2(stream); }
    "#;

    #[test]
    fn verbose_says_why_each_function_is_not_probed() {
        let scene = Scene::new();
        std::fs::write(scene.path("odd.c"), SOURCE).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-O2", "-shared", "-fPIC", "-o"]);
        text(compiler.args([scene.path("odd.so"), scene.path("odd.c")]));
        let mut target = scene.start("load ./odd.so gate");
        let pid = target.pid().to_string();
        let mut tracer =
            Child::spawn(npu_trace().args(["attach", "-v", "--skip", DEVICE, "-p", &pid]));
        tracer.stderr_line(|line| line.starts_with("npu-trace: tracing"));
        finish(&mut target);
        let (_, _, log) = tracer.finish();

        let prefix = format!("npu-trace: pid {pid}: not probed in odd.so ");
        let reasons: Vec<_> = log.lines().filter_map(|line| line.strip_prefix(&prefix)).collect();
        let expected = [
            "(not selected; --also adds one): aclrtSynchronizeDevice",
            "(hot, and so off by default; --also adds one): aclrtGetDeviceCount",
            "(only forwards to cuStreamDestroy_v2, which is probed): cuStreamDestroy",
            "(an alias of aclrtSynchronizeEvent, and counted by that name): aclrtSynchronizeStream",
        ];
        assert_eq!(reasons, expected, "{log}");
    }
}
