//! The symmetric heap: hybm in both its forms, and ACL SHMEM on top of it.

use npu_trace_tests::{Child, Tracer, assert_has, json, only, row, rows, run, select, trace};

use crate::support::{ascend, assert_complete};

const MIB: u64 = 1 << 20;

fn follows_two_entities(workload: &str) {
    let trace = trace(&mut ascend(workload), &[]);
    let (summary, told) = (&trace.summary, &trace.answers[0]);
    assert_complete(summary);

    assert_eq!(rows(summary, "heaps", json!({})).len(), 2);
    let ended = row(summary, "heaps", json!({"entity": told["ended"]}));
    assert_has(ended, json!({"rank": 3, "state": "destroyed", "live_bytes": 0}));
    let living = row(summary, "heaps", json!({"entity": told["living"]}));
    assert_has(
        living,
        json!({"rank": 5, "state": "mapped", "live_bytes": 6 * MIB, "registered_bytes": 8192}),
    );
    for heap in [ended, living] {
        assert_has(
            heap,
            json!({"peak_bytes": 10 * MIB, "allocations": 2, "exports": 2, "imports": 1}),
        );
    }
    assert_eq!(living["frees"], 1);

    // Only the ACL calls beneath the slices count as device memory.
    assert_has(
        row(summary, "memory", json!({})),
        json!({"kind": "device", "live_bytes": 6 * MIB, "peak_bytes": 16 * MIB, "allocations": 4}),
    );

    // Thirteen steps and the start-up, of which one allocation in each entity and one free fail.
    let apis = rows(summary, "apis", json!({"domain": "hybm"}));
    let sum = |field| apis.iter().map(|api| api[field].as_u64().unwrap()).sum::<u64>();
    assert_eq!((apis.len(), sum("calls"), sum("errors")), (14, 30, 3), "{apis:?}");
    let registered = json!({"domain": "hybm", "args": {"address": told["buffer"], "bytes": 8192}});
    assert_eq!(select(&trace.records(), registered).len(), 2);
}

#[test]
fn hybm_with_the_mangled_names_of_libshmem() {
    follows_two_entities("hybm");
}

#[test]
fn hybm_with_the_plain_names_of_memfabric() {
    follows_two_entities("memfabric");
}

#[test]
fn pieces_of_the_shmem_heap_are_not_more_device_memory() {
    let mut target = Child::ready(&mut ascend("shmem"));
    let tracer = Tracer::attach(target.pid(), &[]);
    target.go();
    target.at_gate();
    let summary = tracer.stop().summary;
    assert_has(
        row(&summary, "heaps", json!({"entity": null})),
        json!({"rank": 2, "size_bytes": 16 * MIB, "live_bytes": 304, "peak_bytes": 21304,
            "allocations": 4, "frees": 2}),
    );
    assert_has(row(&summary, "heaps", json!({"state": "mapped"})), json!({"live_bytes": 16 * MIB}));
    assert_has(
        row(&summary, "memory", json!({})),
        json!({"live_bytes": 16 * MIB, "allocations": 1}),
    );
    assert_has(row(&summary, "apis", json!({"name": "aclshmem_malloc"})), json!({"errors": 1}));

    // Finalizing frees nothing by name, yet ends all of it.
    let summary = run(&ascend("shmem"), &[]).summary;
    assert_eq!(rows(&summary, "heaps", json!({"live_bytes": 0, "rank": 2})).len(), 2, "{summary}");
    assert_has(
        row(&summary, "memory", json!({})),
        json!({"live_bytes": 0, "peak_bytes": 16 * MIB}),
    );
}

#[test]
fn older_shmem_names_are_traced_but_not_in_openshmem() {
    let summary = trace(&mut ascend("old_shmem"), &[]).summary;
    assert_has(row(&summary, "apis", json!({"name": "shmem_malloc"})), json!({"calls": 1}));
    assert_has(
        row(&summary, "heaps", json!({})),
        json!({"rank": 1, "size_bytes": null, "peak_bytes": 500, "live_bytes": 0}),
    );
}

mod host {
    use npu_trace_tests::installed;

    use super::*;

    #[test]
    fn the_real_memfabric_shows_its_true_arguments_and_failures() {
        let library = installed("memfabric/memfabric_hybrid/lib");
        let trace = trace(ascend("memfabric").arg("fail").env("LD_LIBRARY_PATH", &library), &[]);
        let (summary, records) = (&trace.summary, trace.records());
        assert_complete(summary);
        let probed = &row(summary, "processes", json!({}))["libraries"][0]["path"];
        assert_eq!(*probed, json!(library.join("libmf_hybm_core.so").canonicalize().unwrap()));

        let arguments = json!({
            "hybm_init": {"device": 3, "flags": 5_u64 << 32},
            "hybm_create_entity": {"entity_id": 7, "ranks": 8, "rank": 5, "device": 1},
            "hybm_reserve_mem_space": {"entity": "0x0", "flags": 0},
            "hybm_alloc_local_memory": {"memory_type": 2, "bytes": 6144 * MIB, "flags": 9},
            "hybm_register_local_memory": {"bytes": 8192, "flags": 0},
            "hybm_export": {"slice": "0x51", "flags": 1},
            "hybm_import": {"count": 3, "flags": 1},
            "hybm_remove_imported": {"peer": 6},
            "hybm_set_extra_context": {"bytes": 64},
            "hybm_mmap": {"flags": 4},
            "hybm_free_local_memory": {"slice": "0x51", "count": 1},
            "hybm_unreserve_mem_space": {"entity": "0x0"},
        });
        assert_eq!(trace.answers.len(), arguments.as_object().unwrap().len());
        for told in &trace.answers {
            let name = told["name"].as_str().unwrap();
            let call = only(&records, json!({"type": "call", "name": name}));
            assert_has(call, json!({"result": told["result"], "args": arguments[name]}));
            assert_has(
                row(summary, "apis", json!({"name": name})),
                json!({"calls": 1, "errors": 1}),
            );
        }
        assert_has(summary, json!({"heaps": [], "memory": []}));
    }
}
