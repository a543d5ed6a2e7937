//! Other mount and PID namespaces, for the target and for the tracer.

use std::fs::{Permissions, create_dir, set_permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// A scene whose folder `image` can be a layer.
fn scene_with_image() -> Scene {
    let scene = Scene::new();
    create_dir(scene.path("image")).unwrap();
    scene.add("runtime", "image/layered.so");
    scene
}

fn start_container(scene: &Scene, calls: u32) -> (Child, u32) {
    scene.start_with_child(&format!(
        "contain overlay image root load root/merged/layered.so gate call {STREAM} {calls}"
    ))
}

#[test]
fn containers_that_share_a_layer_count_once_each() {
    for method in Method::all() {
        let scene = scene_with_image();
        let [mut first, mut second, mut bystander] =
            [10, 200, 3000].map(|n| start_container(&scene, n));
        let tracer = method.attach(&[first.1, second.1], &[]);
        assert_eq!(patched_bytes(bystander.1, "layered.so"), 0);

        finish(&mut bystander.0);
        // The first container's overlay is gone by the time the second makes its calls.
        let answers =
            [as_pid(first.1, finish(&mut first.0)), as_pid(second.1, finish(&mut second.0))];
        let summary = tracer.wait().summary;
        assert_exact(&summary, &answers.concat());
        assert_complete(&summary);
        assert_eq!(reported_pids(&summary), sorted([first.1, second.1]));
        assert_eq!(rows(&summary, "processes", json!({"container_pid": 1})).len(), 2);
    }
}

#[test]
fn a_file_copied_up_after_mapping_is_probed_or_named() {
    let scene = scene_with_image();
    let (mut container, pid) = start_container(&scene, 14);
    let library = format!("/proc/{pid}/cwd/root/merged/layered.so");
    set_permissions(library, Permissions::from_mode(0o700)).unwrap();
    assert!(std::fs::exists(format!("/proc/{pid}/cwd/root/upper/layered.so")).unwrap());

    let tracer = Tracer::attach(pid, &[]);
    let answers = as_pid(pid, finish(&mut container));
    let summary = tracer.wait().summary;
    if summary["coverage"]["complete"] == true {
        assert_exact(&summary, &answers);
    } else {
        assert_noted(&summary, "layered.so");
    }
}

/// Also the test of `--all`, which here can reach no process but ours.
#[test]
fn a_tracer_in_a_container_sees_all_of_it_and_nothing_else() {
    for method in Method::all() {
        let scene = Scene::new();
        let (_container, init) = scene.start_with_child("contain gate");
        let enter = format!("enter {init}");
        let script = |calls: u32| format!("load ./first.so gate call {STREAM} {calls}");
        let (mut neighbour, neighbour_pid) =
            scene.start_with_child(&format!("{enter} fork {}", script(10)));
        let (mut nested, nested_pid) =
            scene.start_with_child(&format!("{enter} contain {}", script(200)));
        let mut outsider = scene.start(&script(3000));
        let pids = sorted([neighbour_pid, nested_pid]);

        let listed = text(scene.npu_trace_after(&enter).args(["ps", "--json"]));
        assert_eq!(reported_pids(&serde_json::from_str(&listed).unwrap()), pids);

        let mut attach = method.choose(scene.npu_trace_after(&enter));
        let tracer = Tracer::start(attach.args(["attach", "--all"]));
        finish(&mut outsider);
        let answers = [finish(&mut neighbour), as_pid(nested_pid, finish(&mut nested))].concat();
        let summary = tracer.stop().summary;
        assert_exact(&summary, &answers);
        assert_eq!(reported_pids(&summary), pids);
        assert_eq!(row(&summary, "processes", json!({"pid": nested_pid}))["container_pid"], 1);
    }
}
