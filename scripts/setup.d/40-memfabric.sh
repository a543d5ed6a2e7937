#!/usr/bin/env bash
# Huawei's real libmf_hybm_core.so, under $NPU_TRACE_CACHE/memfabric. It loads without a device.
set -euo pipefail

pin=memfabric-hybrid==1.3.0
folder=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}/memfabric

[[ -f $folder/stamp && $(<"$folder/stamp") == "$pin" ]] && exit
echo "installing $pin"
rm -rf "$folder"
# Only the C library is used, so the wheel need not match this machine's Python.
PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet \
    --no-deps --no-compile --only-binary :all: --python-version 3.11 --target "$folder" "$pin"
echo "$pin" >"$folder/stamp"
