#!/usr/bin/env bash
# The linker of the probe programs.
set -euo pipefail

# shellcheck source=scripts/setup.d/apt.sh
source "$(dirname "$0")/apt.sh"

cache=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}
linker_version=0.13.0

# This must be the LLVM of the Rust compiler.
install_packages llvm-22-dev

if ! grep -qs "bpf-linker $linker_version " "$cache/bpf-linker/.crates.toml"; then
    echo "installing bpf-linker $linker_version"
    PATH=/usr/lib/llvm-22/bin:$PATH cargo install --quiet --locked --root "$cache/bpf-linker" \
        --no-default-features --features llvm-22 "bpf-linker@$linker_version"
fi
