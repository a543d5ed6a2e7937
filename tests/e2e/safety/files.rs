//! Whatever file the process really maps is probed.

use std::fs::remove_file;

use crate::support::*;

#[test]
fn deleted_replaced_anonymous_and_static_copies_are_probed() {
    for method in Method::all() {
        let scene = Scene::new();
        let odd_name = "a name: with\nspaces (deleted)";
        scene.add("runtime", odd_name);
        let mut actor = scene.actor("load-memfd first.so load ./first.so load ./second.so");
        actor.args(["load", "./shifted.so", "load", &format!("./{odd_name}"), "gate"]);
        // Powers of two, so that the total shows which copy was missed or counted twice.
        for copy in 0..5 {
            actor.args(["use", &copy.to_string(), "call", STREAM, &(1 << copy).to_string()]);
        }
        let mut target = Child::ready(&mut actor);
        remove_file(scene.path("first.so")).unwrap();
        remove_file(scene.path("second.so")).unwrap();
        scene.add("awkward", "second.so");
        let mut builtin = Child::ready(&mut workload("safety/builtin", &[]));

        let tracer = method.attach(&[target.pid(), builtin.pid()], &[]);
        let answers = [finish(&mut target), as_pid(builtin.pid(), finish(&mut builtin))].concat();
        let summary = tracer.wait().summary;
        assert_exact(&summary, &answers);
        assert_complete(&summary);
    }
}

#[test]
fn a_refused_site_is_named_and_the_rest_attach() {
    for method in Method::all() {
        let scene = Scene::new();
        scene.add("awkward", "awkward.so");
        let mut target = scene.start(&format!(
            "load ./awkward.so gate call {STREAM} 3 call {EVENT} 5 call {DEVICE}WithTimeout 7
             call {DEVICE} 11"
        ));
        let tracer = method.attach(&[target.pid()], &[]);
        let mut answers = finish(&mut target);
        let summary = tracer.wait().summary;

        assert_noted(&summary, "aclrtResetDevice");
        assert_eq!(summary["coverage"]["complete"], false);
        // Whether the atomic instruction can be probed is up to the kernel.
        let atomic_refused = rows(&summary, "apis", json!({"name": DEVICE})).is_empty();
        if atomic_refused {
            assert_noted(&summary, DEVICE);
            answers.pop();
        }
        assert_eq!(summary["coverage"]["refused_sites"], 1 + u64::from(atomic_refused));
        assert_exact(&summary, &answers);
    }
}

#[test]
fn a_library_that_takes_the_place_of_another_has_its_own_names() {
    for method in Method::all() {
        let scene = Scene::new();
        scene.add("awkward", "awkward.so");
        let mut target = scene.start(&format!(
            "load ./first.so gate call {STREAM} 3 call {EVENT} 5 unload
             load ./awkward.so gate call {STREAM} 10 call {EVENT} 20 unload
             load ./second.so gate call {STREAM} 100 call {EVENT} 200"
        ));
        let mut tracer = method.attach(&[target.pid()], &[]);
        for library in ["awkward.so", "second.so"] {
            advance(&mut target);
            tracer.wait_for_probes(target.pid(), library);
        }
        let answers = finish(&mut target);
        let summary = tracer.wait().summary;
        assert_exact(&summary, &answers);
        assert!(number(&summary["coverage"]["blind_intervals"]) > 0, "{}", summary["coverage"]);
    }
}
