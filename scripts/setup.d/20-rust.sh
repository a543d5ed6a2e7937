#!/usr/bin/env bash
# What stable Rust lacks to build for BPF and for arm64: a linker, and its library's source.
set -euo pipefail

cache=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}
linker_version=0.13.0
rust_version=$(rustc --version | cut -d' ' -f2)

if ! grep -qs "bpf-linker $linker_version " "$cache/bpf-linker/.crates.toml"; then
    echo "installing bpf-linker $linker_version"
    PATH=/usr/lib/llvm-22/bin:$PATH cargo install --quiet --locked --root "$cache/bpf-linker" \
        --no-default-features --features llvm-22 "bpf-linker@$linker_version"
fi

[[ -d $(rustc --print sysroot)/lib/rustlib/src/rust/library ]] && exit
compgen -G "$cache/rust-src/conda-meta/rust-src-$rust_version-*.json" >/dev/null && exit
echo "installing rust-src $rust_version"
rm -rf "$cache/rust-src"
micromamba create --quiet --yes --prefix "$cache/rust-src" --channel conda-forge --no-deps \
    "rust-src=$rust_version"
