//! Builds the HSA helper, which the binary embeds. It has no dependencies, so rustc alone will do.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SOURCE: &str = "../tracer-preload/src";

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let output = PathBuf::from(variable("OUT_DIR")).join("libnpu_trace_hsa.so");
    // ROCm is built for glibc, whatever the tracer itself is linked with.
    let target = format!("{}-unknown-linux-gnu", variable("CARGO_CFG_TARGET_ARCH"));
    let rustc = || {
        let mut rustc = Command::new(variable("RUSTC"));
        rustc.args(["--target", &target]);
        rustc
    };
    println!("cargo::rerun-if-changed={SOURCE}");
    if !has_core(rustc()) {
        return fs::write(output, []).expect("OUT_DIR can be written");
    }
    let linker = env::var("RUSTC_LINKER").ok().filter(|_| variable("TARGET") == target);
    let build = |arguments: &[&str], output: &Path| {
        let mut build = rustc();
        build.current_dir(SOURCE).args(arguments).args(["--crate-type=cdylib", "--edition=2024"]);
        build.args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"]);
        build.args(linker.iter().map(|linker| format!("-Clinker={linker}")));
        let status = build.arg("-o").arg(output).status().expect("rustc can be run");
        assert!(status.success(), "the HSA helper did not build");
    };
    let libdl = output.with_file_name("libdl_unversioned.so");
    build(&["libdl.rs", "-Clink-arg=-Wl,-soname,libdl.so.2"], &libdl);
    let folder = format!("-Lnative={}", variable("OUT_DIR"));
    // Its exit handler must outlive a dlclose, and it must call its own functions.
    let flags = "-Clink-arg=-Wl,-z,nodelete,-z,defs,-Bsymbolic";
    // glibc comes second, or it would supply the functions of libdl.
    let libraries = ["-ldl_unversioned", "-lc"];
    build(
        &[&["lib.rs", "--crate-name=npu_trace_hsa", flags, &folder], &libraries[..]].concat(),
        &output,
    );
}

/// A cross build with `-Z build-std` has none.
fn has_core(mut rustc: Command) -> bool {
    let printed = rustc.arg("--print=target-libdir").output().expect("rustc can be run").stdout;
    let files = fs::read_dir(Path::new(String::from_utf8_lossy(&printed).trim()));
    let mut names = files.into_iter().flatten().flatten().map(|file| file.file_name());
    names.any(|name| name.to_string_lossy().starts_with("libcore-"))
}
