//! `--probe`, for functions that the catalog does not know.

use npu_trace_tests::{assert_has, calls_named, json, number, row, standin, trace};

use crate::support::ascend;

#[test]
fn any_function_can_be_probed_and_may_throw() {
    let by_path = format!("{}:own_weigh", standin("ascend/lib/libown.so").display());
    let options = ["--probe", &by_path, "--probe", "libown:own_halve"];
    let trace = trace(&mut ascend("own_library"), &options);
    let (records, told) = (trace.records(), &trace.answers[0]);

    let weighed = calls_named(&records, "own_weigh");
    assert_eq!(weighed.len(), 1);
    let args = json!({"arg0": 1, "arg1": 2, "arg2": 3, "arg3": 4, "arg4": 5, "arg5": 6});
    assert_has(weighed[0], json!({"domain": "user", "args": args, "result": 654321}));

    let entered = number(&told["returned"]) + number(&told["thrown"]);
    assert_has(
        row(&trace.summary, "apis", json!({"name": "own_halve"})),
        json!({"calls": entered, "errors": 0, "unpaired": told["thrown"]}),
    );
    let halved = calls_named(&records, "own_halve");
    assert_eq!(halved.len() as u64, entered);
    for call in halved {
        let argument = number(&call["args"]["arg0"]);
        assert_eq!(call["result"].as_u64(), argument.is_multiple_of(2).then_some(argument / 2));
        assert_eq!(call["parent_id"], json!(null), "a call that threw is no parent");
    }
}
