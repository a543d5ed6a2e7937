//! Both versions of the real HSA runtime, without the helper.

use npu_trace_tests::{json, number, of_type, row, rows, run};

use super::rig::{NEW, OLD, assert_summary_counts, between_gates, calls_by_id, executed, on, pair};
use crate::support::{assert_each_contains, by_queue};

#[test]
fn a_late_attach_sees_memory_copies_and_every_dispatch() {
    for version in [OLD, NEW] {
        let mut trace = between_gates(&mut on(version, &["hsa_tour"]), &[]);
        // A doorbell does not say which GPU its queue is on.
        for answer in &mut trace.answers {
            answer.as_object_mut().unwrap().remove("device");
        }
        let (summary, answers, records) = (&trace.summary, &trace.answers, trace.records());
        for record_type in ["memory", "copy", "memset"] {
            assert_each_contains(&of_type(&records, record_type), &of_type(answers, record_type));
        }
        let (kernels, calls) = (by_queue(&records), calls_by_id(&records));
        assert_each_contains(&kernels, &by_queue(answers));
        pair(&kernels, &executed(answers, false));
        assert_summary_counts(summary, &kernels);
        for kernel in &kernels {
            let name = calls[&number(&kernel["correlation_id"])]["name"].as_str().unwrap();
            assert!(name.starts_with("hsa_signal_store_"), "{kernel}");
        }
        let past_32_bits = kernels.iter().find(|kernel| kernel["name"] == "wide").unwrap();
        assert_eq!(past_32_bits["grid"], json!([1 << 24, 15, 7]));
        let widest = kernels.iter().find(|kernel| kernel["name"] == "other_matrix").unwrap();
        assert_eq!(widest["grid"], json!([1 << 26, 1, 1]));
        row(summary, "dispatches", json!({"queues": 2, "gaps": 0, "helper": null}));

        for name in ["queue_create", "amd_memory_lock", "amd_memory_unlock", "executable_freeze"] {
            row(summary, "apis", json!({"name": format!("hsa_{name}"), "calls": 1, "errors": 0}));
        }
        let errors = json!({"HSA_STATUS_ERROR_INVALID_ALLOCATION": 1});
        row(
            summary,
            "apis",
            json!({"name": "hsa_amd_memory_pool_allocate", "error_counts": errors}),
        );
        for hot in ["hsa_signal_wait_scacquire", "hsa_queue_add_write_index_relaxed"] {
            assert!(rows(summary, "apis", json!({"name": hot})).is_empty(), "{hot}");
        }
    }
}

#[test]
fn a_mapped_handle_outlives_its_release() {
    let trace = between_gates(&mut on(NEW, &["hsa_scenes", "virtual"]), &[]);
    for mut ledger in trace.answers {
        ledger.as_object_mut().unwrap().remove("type");
        row(&trace.summary, "memory", ledger);
    }
}

#[test]
fn a_reused_address_gets_its_new_name() {
    let trace = run(&on(NEW, &["hsa_scenes", "reload"]), &[]);
    let records = trace.records();
    let names =
        |lines| by_queue(lines).iter().map(|kernel| kernel["name"].clone()).collect::<Vec<_>>();
    assert_eq!(names(&records), names(&trace.answers));
}
