#!/usr/bin/env bash
# conda-forge's CPython, at $NPU_TRACE_CACHE/python/3.N: each version whose frames the tracer reads,
# and 3.9, which it must refuse although 3.9 and 3.10 both lack the symbol that gives the version.
set -euo pipefail

root=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}/python

for version in 3.9 3.10 3.11 3.12 3.13; do
    folder=$root/$version
    "$folder/bin/python$version" -I -c 'import ctypes, json, threading' 2>/dev/null && continue
    echo "installing CPython $version"
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
        "python=$version"
done
