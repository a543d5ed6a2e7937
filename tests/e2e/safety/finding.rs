//! `ps` and `--cgroup`.

use std::fs::{create_dir_all, read_dir, read_to_string, remove_dir};
use std::path::{Path, PathBuf};

use crate::support::*;

const POD: &str = "0b6c5f4e-1d2a-4c3b-9e8f-7a6b5c4d3e2f";
const SECRET: &str = "not-for-the-tracer";

/// A cgroup of the test's own. Its processes must end before it is dropped.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new(name: &str) -> Self {
        let mounts = read_to_string("/proc/mounts").unwrap();
        let mut mounts = mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        let root = mounts.find(|fields| fields[2] == "cgroup2").expect("cgroup2 is mounted")[1];
        Self(Path::new(root).join(format!("safety-{name}-{}", std::process::id())))
    }

    fn child(&self, path: &str) -> String {
        create_dir_all(self.0.join(path)).unwrap();
        self.0.join(path).to_str().unwrap().to_owned()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for entry in read_dir(&self.0).into_iter().flatten().flatten() {
            if entry.path().is_dir() {
                drop(Self(entry.path()));
            }
        }
        let _ = remove_dir(&self.0);
    }
}

#[test]
fn ps_says_who_uses_which_device() {
    let (scene, cgroup) = (Scene::new(), Cgroup::new("ps"));
    let container = "0123456789abcdef".repeat(4);
    // As seen from another pod of its class, the path does not start with `kubepods`.
    let plain = cgroup.child(&format!("pod{POD}/{container}"));
    let systemd = cgroup.child(&format!(
        "kubepods.slice/kubepods-burstable-pod{}.slice/cri-containerd-{container}.scope",
        POD.replace('-', "_")
    ));
    let batch = cgroup.child("batch");
    let actor = |script: String, environment: &[(&str, &str)]| {
        let mut command = scene.actor(&script);
        command.env_clear().env("API_TOKEN", SECRET).envs(environment.iter().copied());
        command
    };

    // The device is an ordinary file in a /dev that only this process sees.
    let mut pod = Child::spawn(&mut actor(
        format!(
            "cgroup {plain} contain mount tmpfs /dev - open /dev/davinci6 load ./first.so gate"
        ),
        &[("RANK", "11"), ("LOCAL_RANK", "0"), ("ASCEND_RT_VISIBLE_DEVICES", "4,6")],
    ));
    let pod_pid = id(&pod.answer()["child"]);
    pod.at_gate();
    let mut scoped = Child::ready(&mut actor(
        format!("cgroup {systemd} load ./first.so gate"),
        &[("OMPI_COMM_WORLD_RANK", "2"), ("ASCEND_RT_VISIBLE_DEVICES", "5")],
    ));
    let mut job = Child::ready(&mut actor(
        format!("cgroup {batch} load ./first.so gate"),
        &[("SLURM_JOB_ID", "4242"), ("SLURM_PROCID", "19"), ("LOCAL_RANK", "3")],
    ));
    let mut idle = Child::ready(&mut actor(format!("cgroup {batch} gate"), &[("RANK", "1")]));

    let ps =
        |options: &[&str]| text(npu_trace().args(["ps", "--cgroup"]).arg(&cgroup.0).args(options));
    let (table, listed) = (ps(&[]), ps(&["--json"]));
    assert!(!table.contains(SECRET) && !listed.contains(SECRET));
    let listed: Value = serde_json::from_str(&listed).unwrap();
    assert_eq!(reported_pids(&listed), sorted([pod_pid, scoped.pid(), job.pid()]));
    for expected in [
        json!({"pid": pod_pid, "container_pid": 1, "pod_uid": POD, "container": container,
               "slurm_job": null, "rank": 11, "device": 1, "physical_device": 6}),
        json!({"pid": scoped.pid(), "container_pid": null, "pod_uid": POD, "container": container,
               "rank": 2, "device": 0, "physical_device": 5}),
        json!({"pid": job.pid(), "pod_uid": null, "container": null, "slurm_job": "4242", "rank": 19,
               "device": 3}),
    ] {
        assert!(table.contains(&expected["pid"].to_string()), "{table}");
        let process = row(&listed, "processes", expected);
        assert!(process["command"].as_str().unwrap().contains("actor"), "{process}");
        assert_eq!(process["vendors"][0].as_str().unwrap().to_lowercase(), "ascend");
    }
    for workload in [&mut pod, &mut scoped, &mut job, &mut idle] {
        finish(workload);
    }
}

#[test]
fn a_cgroup_selects_its_processes_at_any_depth() {
    let (scene, cgroup) = (Scene::new(), Cgroup::new("attach"));
    let start = |path: &str, calls: u32| {
        let folder = cgroup.child(path);
        let mut actor =
            scene.actor(&format!("cgroup {folder} load ./first.so gate call {STREAM} {calls}"));
        Child::ready(actor.env("API_TOKEN", SECRET))
    };
    let [mut member, mut deeper, mut sibling] =
        [start("job", 4), start("job/a/b", 30), start("job2", 500)];

    let tracer = Tracer::start(npu_trace().args(["attach", "--cgroup", &cgroup.child("job")]));
    finish(&mut sibling);
    let answers = [finish(&mut member), finish(&mut deeper)].concat();
    let trace = tracer.stop();
    assert_exact(&trace.summary, &answers);
    assert_eq!(reported_pids(&trace.summary), sorted([member.pid(), deeper.pid()]));
    assert!(!json!([trace.summary, trace.records(), trace.stderr]).to_string().contains(SECRET));
}
