//! `cargo xtask`: builds, tests and measures npu-trace.

mod cargo;
mod ebpf;
mod shell;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["build-ebpf"] => ebpf::build(),
        ["build-ebpf", "--check"] => ebpf::check(),
        _ => anyhow::bail!("usage: cargo xtask build-ebpf [--check]"),
    }
}
