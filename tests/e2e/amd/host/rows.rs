//! The catalog against the symbols of the real libraries and the prototypes in the real headers.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::process::Command;

use npu_trace_tests::{Value, installed, npu_trace, tempdir, text};

use super::rig::{NEW, OLD};

fn listed() -> Vec<Value> {
    let list = text(npu_trace().args(["list", "--json", "--domain", "hsa,hip"]));
    serde_json::from_str::<Value>(&list).unwrap()["apis"].as_array().unwrap().clone()
}

#[test]
fn every_form_of_launch_and_every_per_thread_variant_has_a_row() {
    let apis = listed();
    let rows: BTreeSet<_> = apis.iter().map(|api| api["name"].as_str().unwrap()).collect();
    let mut nm = Command::new("nm");
    nm.args(["-D", "--defined-only", "--without-symbol-versions", "--format=just-symbols"]);
    let symbols = text(nm.arg(installed(&format!("rocm/{OLD}/lib/libamdhip64.so.5"))));
    let is_needed = |name: &&str| {
        name.contains("Launch")
            || name.strip_suffix("_spt").is_some_and(|plain| rows.contains(plain))
    };
    let needed: BTreeSet<_> = symbols.lines().filter(is_needed).collect();
    assert!(needed.len() > 20 && needed.is_subset(&rows), "{:?}", needed.difference(&rows));
}

/// The size of each argument in a row; a struct is a pointer.
fn sizes(row: &str) -> Vec<usize> {
    let list = &row[row.find('(').unwrap() + 1..row.rfind(')').unwrap()];
    let mut in_struct = false;
    let arguments = list.split(|letter| {
        in_struct = letter == '{' || in_struct && letter != '}';
        letter == ',' && !in_struct
    });
    let size = |spelling| match spelling {
        "u8" => 1,
        "u16" => 2,
        "i32" | "u32" | "cuda_copy" => 4,
        "dim3" => 12,
        _ => 8,
    };
    arguments.filter_map(|argument| Some(size(argument.split_once(": ")?.1))).collect()
}

/// A line of gcc's `-aux-info`, as a name and the types of its parameters.
fn prototype(line: &str) -> Option<(&str, Vec<&str>)> {
    let (front, list) = line.split_once("*/ ")?.1.strip_suffix(");")?.split_once(" (")?;
    let mut depth = 0;
    let types = list.split(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    });
    Some((front.rsplit([' ', '*']).next()?, types.filter(|spelling| *spelling != "void").collect()))
}

#[test]
fn argument_lists_match_the_real_headers() {
    let folder = tempdir().unwrap();
    let [source, listing] = ["rows.c", "prototypes"].map(|name| folder.path().join(name));
    let compile = |code: &str| {
        fs::write(&source, code).unwrap();
        let mut gcc = Command::new("gcc");
        gcc.args(["-fsyntax-only", "-w", "-D__HIP_PLATFORM_AMD__", "-aux-info"]).arg(&listing);
        for version in [NEW, OLD] {
            gcc.arg("-I").arg(installed(&format!("rocm/{version}/include")));
        }
        text(gcc.arg(&source));
        fs::read_to_string(&listing).unwrap()
    };
    let mut code = "#include <hsa/hsa_ext_amd.h>\n#include <hip/hip_runtime_api.h>\n".to_owned();
    let listing = compile(&code);
    let prototypes: HashMap<_, _> = listing.lines().filter_map(prototype).collect();

    let mut checked = 0;
    for api in listed() {
        let [symbol, row] = ["name", "row"].map(|key| api[key].as_str().unwrap());
        let name = symbol.trim_end_matches("_spt");
        // The others came with later versions.
        let Some(types) = prototypes.get(name) else { continue };
        let sizes = sizes(row);
        // What follows the arguments that a row reads may be left out.
        assert!(sizes.len() <= types.len(), "{row}\nis declared with {types:?}");
        for (size, real) in sizes.into_iter().zip(types) {
            // A narrow integer is widened in its register.
            let fits = format!("sizeof({real}) == {size} || sizeof({real}) == 1 && {size} <= 4");
            code += &format!("_Static_assert({fits}, \"{row}\");\n");
        }
        checked += 1;
    }
    compile(&code);
    assert!(checked > 150, "only {checked} rows have a prototype");
}
