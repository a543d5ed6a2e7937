//! The catalog against the symbols of the real libraries and the prototypes in the real headers.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use npu_trace_tests::{Child, Value, npu_trace, tempdir, text};

use super::{MAJOR_VERSIONS, driver, headers, library, source};

/// Rows that stop early, for the reasons given in the catalog.
#[rustfmt::skip]
const CUT_SHORT: &[&str] = &[
    "cuIpcOpenMemHandle", "cuIpcOpenMemHandle_v2", "cuIpcOpenEventHandle", "cudaMalloc3D",
    "cudaMalloc3DArray", "cudaMallocMipmappedArray", "cudaIpcOpenMemHandle",
    "cudaIpcOpenEventHandle", "cudaMemset3D", "cudaMemset3DAsync", "cudaMemPrefetchAsync",
    "cudaMemcpyBatchAsync", "cudaMemcpy3DBatchAsync", "cudaGraphInstantiate", "cudaGraphExecUpdate",
];

fn listed(options: &[&str], domains: &str) -> Vec<Value> {
    let list = text(npu_trace().args(["list", "--json", "--domain", domains]).args(options));
    serde_json::from_str::<Value>(&list).unwrap()["apis"].as_array().unwrap().clone()
}

fn names(apis: &[Value]) -> BTreeSet<&str> {
    apis.iter().map(|api| api["name"].as_str().unwrap()).collect()
}

fn words(text: &str) -> BTreeSet<&str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect()
}

#[test]
fn every_row_resolves_in_a_real_library_and_has_all_its_variants() {
    let toolkit = |major| ["libcudart.so", "libcupti.so"].map(|name| library(major, name));
    let libraries: Vec<PathBuf> = MAJOR_VERSIONS.into_iter().flat_map(toolkit).collect();
    let libraries = [libraries, vec![driver()]].concat();
    let mut shell = Command::new("sh");
    shell.args(["-c", "echo ready; read line"]);
    let target = Child::ready(shell.env("LD_PRELOAD", std::env::join_paths(&libraries).unwrap()));

    let all = listed(&[], "cuda,cudart,cupti");
    let found = listed(&["-p", &target.pid().to_string()], "cuda,cudart,cupti");
    let (all, resolved) = (names(&all), names(&found));
    assert!(all.len() > 300 && all == resolved, "{:?}", all.difference(&resolved));

    let symbols = text(Command::new("nm").args(["-D", "--defined-only"]).args(&libraries));
    let symbols = words(&symbols);
    let suffixes = ["_v2", "_v3", "_v4", "_ptsz", "_ptds"];
    let variants = all.iter().flat_map(|name| suffixes.map(|suffix| format!("{name}{suffix}")));
    let missing: Vec<_> =
        variants.filter(|name| symbols.contains(&**name) && !all.contains(&**name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// NVIDIA's name for a field of a struct that a row reads, and the type of its first part.
fn member<'a>(api: &str, field: &str, spelling: &'a str) -> (&'static str, &'a str) {
    let in_runtime = api.starts_with("cuda");
    let name = match (field, in_runtime) {
        ("grid", false) => return ("gridDimX", "u32"),
        ("block", false) => return ("blockDimX", "u32"),
        ("shared_bytes", false) => "sharedMemBytes",
        ("stream", false) => "hStream",
        ("grid", true) => "gridDim",
        ("block", true) => "blockDim",
        ("shared_bytes", true) => "dynamicSmemBytes",
        ("stream", true) => "stream",
        ("location", _) => "location.type",
        ("device", _) => "location.id",
        ("src_type", _) => "srcMemoryType",
        ("dst_type", _) => "dstMemoryType",
        ("src", _) => "srcDevice",
        ("dst", _) => "dstDevice",
        ("width", _) => "WidthInBytes",
        ("height", _) => "Height",
        ("depth", _) => "Depth",
        _ => panic!("{api}: which member is {field}?"),
    };
    (name, spelling)
}

/// C++ conditions under which the parameter type `real` is what the row says.
fn conditions(api: &str, spelling: &str, real: &str) -> Vec<String> {
    let pointee = format!("Pointee<{real}>");
    if let Some(output) = spelling.strip_prefix('*') {
        vec![format!("is_output<{real}> && is_{output}<{pointee}>")]
    } else if spelling.starts_with("[u64;") {
        vec![format!("std::is_pointer_v<{real}> && is_u64<{pointee}>")]
    } else if let Some(fields) = spelling.strip_prefix('{') {
        let condition = |field: &str| {
            let (field, rest) = field.split_once(": ").unwrap();
            let (spelling, offset) = rest.split_once('@').unwrap();
            let (member, spelling) = member(api, field, spelling);
            let has_type = format!("is_{spelling}<decltype({real}()->{member})>");
            format!("__builtin_offsetof({pointee}, {member}) == {offset} && {has_type}")
        };
        fields.trim_end_matches('}').split(", ").map(condition).collect()
    } else {
        vec![format!("is_{spelling}<{real}>")]
    }
}

/// The types in a row's argument list; a struct is one of them.
fn spellings(row: &str) -> Vec<&str> {
    let list = &row[row.find('(').unwrap() + 1..row.rfind(')').unwrap()];
    let mut in_struct = false;
    let arguments = list.split(|letter| {
        in_struct = letter == '{' || in_struct && letter != '}';
        letter == ',' && !in_struct
    });
    arguments.filter_map(|argument| Some(argument.split_once(": ")?.1)).collect()
}

fn assertions(name: &str, row: &str) -> String {
    let (prototype, spellings) = (format!("Prototype<decltype({name})>"), spellings(row));
    let relation = if CUT_SHORT.contains(&name) { ">=" } else { "==" };
    let result = if row.contains("result=void") { "std::is_void_v" } else { "is_i32" };
    let mut all = vec![
        format!("{prototype}::count {relation} {}", spellings.len()),
        format!("{result}<{prototype}::Result>"),
    ];
    for (index, spelling) in spellings.iter().enumerate() {
        all.extend(conditions(name, spelling, &format!("{prototype}::At<{index}>")));
    }
    all.iter().map(|condition| format!("static_assert({condition}, \"{row}\");\n")).collect()
}

/// The functions that nvcc's generated code calls are in headers that only nvcc can read whole.
fn compiler_declarations(major: u32) -> String {
    let read = |name| fs::read_to_string(headers(major).join("crt").join(name)).unwrap();
    let text = read("host_runtime.h") + &read("device_functions.h");
    let names = ["__cudaRegisterFunction(", "__cudaGetKernel(", "__cudaLaunchKernel("];
    let declarations = text.split("\nextern ").filter_map(|rest| Some(rest.split_once(';')?.0));
    let wanted =
        declarations.filter(|declaration| names.iter().any(|name| declaration.contains(name)));
    wanted.map(|declaration| format!("extern {declaration};\n")).collect()
}

#[test]
fn argument_lists_and_struct_offsets_match_the_real_headers() {
    // With this macro, cuda.h declares every version of a function under its own symbol.
    let cuda = "#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>\n\
                #include <cuda_runtime_api.h>\n";
    let folder = tempdir().unwrap();
    let file = folder.path().join("rows.cpp");
    for (domains, includes) in [("cuda,cudart", cuda), ("cupti", "#include <cupti.h>\n")] {
        let apis = listed(&[], domains);
        let mut unchecked = names(&apis);
        for major in MAJOR_VERSIONS {
            let compile = |mode, code: &str| {
                fs::write(&file, code).unwrap();
                let mut compiler = Command::new("g++");
                compiler.args([mode, "-std=c++17", "-w", "-I"]).arg(headers(major));
                text(compiler.arg("-I").arg(source("workloads")).arg(&file))
            };
            let mut code = includes.to_owned() + &compiler_declarations(major);
            let preprocessed = compile("-E", &code);
            let declared = words(&preprocessed);
            code += "#include <nvidia_rows.h>\n";
            for api in &apis {
                let symbol = api["name"].as_str().unwrap();
                // The headers reach these variants by renaming the one prototype.
                let name = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
                if declared.contains(name) {
                    code += &assertions(name, api["row"].as_str().unwrap());
                    unchecked.remove(symbol);
                }
            }
            compile("-fsyntax-only", &code);
        }
        assert!(unchecked.is_empty(), "no header declares {unchecked:?}");
    }
}
