#!/usr/bin/env bash
# The Python linters, in a virtual environment at $NPU_TRACE_CACHE/linters.
set -euo pipefail

pins=(ruff==0.17.8 mypy==2.5.0)
folder=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}/linters

[[ -f $folder/stamp && $(<"$folder/stamp") == "${pins[*]}" ]] && exit
echo "installing ${pins[*]}"
python3 -m venv --clear "$folder"
"$folder/bin/pip" install --quiet --disable-pip-version-check --no-compile "${pins[@]}"
echo "${pins[*]}" >"$folder/stamp"
