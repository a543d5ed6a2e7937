#!/usr/bin/env bash
# The source of Rust's library, which stable Rust lacks and needs to build for BPF and for arm64.
set -euo pipefail

cache=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}
rust_version=$(rustc --version | cut -d' ' -f2)

[[ -d $(rustc --print sysroot)/lib/rustlib/src/rust/library ]] && exit
compgen -G "$cache/rust-src/conda-meta/rust-src-$rust_version-*.json" >/dev/null && exit
echo "installing rust-src $rust_version"
rm -rf "$cache/rust-src"
micromamba create --quiet --yes --prefix "$cache/rust-src" --channel conda-forge --no-deps \
    "rust-src=$rust_version"
