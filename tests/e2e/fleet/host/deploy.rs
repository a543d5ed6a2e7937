use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

#[test]
fn the_rules_fire_when_they_should() {
    let promtool = || {
        let mut command = Command::new(installed("fleet/prometheus/usr/bin/promtool"));
        command.current_dir(repository());
        command
    };
    text(promtool().args(["check", "rules", "deploy/prometheus/rules.yml"]));
    text(promtool().args(["test", "rules", "tests/e2e/fleet/host/rules.yml"]));
}

#[test]
fn the_charts_settings_and_capabilities_trace_another_users_process() {
    let folder = tempdir().unwrap();
    let helm =
        |action: &[&str]| {
            let mut helm = Command::new(installed("fleet/helm/bin/helm"));
            helm.env_clear()
                .env("HOME", folder.path())
                .args(action)
                .arg(repository().join("deploy/helm/npu-trace"));
            text(helm.arg(
                "--set=incidents.enabled=true,podMonitor.enabled=true,config.max-series=1000000",
            ))
        };
    helm(&["lint", "--strict"]);
    let manifests = helm(&["template"]);
    let after = |key: &str| manifests.split_once(key).unwrap().1;
    let config = folder.path().join("daemon.toml");
    fs::write(&config, after("daemon.toml: |").split("---").next().unwrap()).unwrap();
    let capabilities = Vec::from_iter(after("add: [").split(']').next().unwrap().split(", "));
    let unit = fs::read_to_string(repository().join("deploy/systemd/npu-trace.service")).unwrap();
    assert!(unit.contains(&format!("CapabilityBoundingSet=CAP_{}\n", capabilities.join(" CAP_"))));

    let programs = [
        "fleet/rank",
        "acl/classic/libascendcl.so",
        "ascend/lib/libhccl.so",
        "ascend/lib/libhcomm.so",
    ];
    for file in programs.map(standin) {
        fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let mut rank = Command::new(folder.path().join("rank"));
    rank.env("LD_LIBRARY_PATH", folder.path()).env("RANK", "4").uid(65534).gid(65534);
    for without in ["", "uprobe_multi"] {
        let mut target = Child::ready(rank.args(["gate", "copy=3", "gate"]));
        let mut limited = Command::new("setpriv");
        limited.arg(format!("--bounding-set=-all,+{}", capabilities.join(",+").to_lowercase()));
        limited.arg(npu_trace().get_program()).args(["daemon", "-p", &target.pid().to_string()]);
        let daemon =
            Daemon::start(limited.env("NPU_TRACE_WITHOUT", without).arg("--config").arg(&config));
        target.go();
        daemon.wait_for("api_calls_total", &[r#"rank="4""#], 3.0);
        daemon.stop();
    }
}

mod full {
    use super::*;

    /// Packages the binary under test, which spares a static build.
    #[test]
    fn the_package_installs_and_traces_outside_the_checkout() {
        let folder = tempdir().unwrap();
        let dist = folder.path().join("dist");
        let root = folder.path().join("root");
        let mut xtask = Command::new(repository().join("target/debug/xtask"));
        text(
            xtask
                .args(["dist", "--binary"])
                .arg(npu_trace().get_program())
                .arg("--into")
                .arg(&dist),
        );
        let sums =
            text(Command::new("sha256sum").current_dir(&dist).args(["--check", "SHA256SUMS"]));
        let packed = |ending| {
            let mut names = sums.lines().map(|line| line.trim_end_matches(": OK"));
            dist.join(names.find(|name| name.ends_with(ending)).unwrap())
        };
        let listing = text(Command::new("tar").arg("-tf").arg(packed(".tar.gz")));
        for file in [
            "bin/npu-trace",
            "man1/npu-trace-daemon.1.gz",
            "completions/npu-trace",
            "npu-trace.service",
        ] {
            assert!(listing.lines().any(|line| line.ends_with(file)), "{file} in {listing}");
        }

        fs::create_dir_all(root.join("var/lib/dpkg")).unwrap();
        let mut dpkg = Command::new("dpkg");
        text(
            dpkg.arg("--root")
                .arg(&root)
                .args(["--log=/dev/null", "--install"])
                .arg(packed(".deb")),
        );
        let mut target = Child::ready(&mut rank("gate copy=3 gate"));
        let mut installed = Command::new(root.join("usr/bin/npu-trace"));
        installed.current_dir(&root).args(["daemon", "-p", &target.pid().to_string()]);
        let daemon = Daemon::start(
            installed.args(["--config=etc/npu-trace/daemon.toml", "--incident-dir=incidents"]),
        );
        target.go();
        daemon.wait_for("api_calls_total", &[], 3.0);
        daemon.stop();
    }
}
