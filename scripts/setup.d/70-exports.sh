#!/usr/bin/env bash
# What reads the exports, at $NPU_TRACE_CACHE/exports: Perfetto's schema and Holistic Trace Analysis.
set -euo pipefail

# With all that they import, since the latter would bring JupyterLab along.
pins=(
    perfetto==0.59.1 protobuf==7.37.1
    HolisticTraceAnalysis==0.5.0 narwhals==2.31.0 networkx==3.6.1 numpy==2.4.6 packaging==26.4
    pandas==3.1.2 plotly==7.3.0 psutil==7.2.2 python-dateutil==4.0.0 PyYAML==6.0.5 tzdata==2026.6
    zstandard==0.26.0 # to move a recording to another host
)
folder=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}/exports

[[ -f $folder/stamp && $(<"$folder/stamp") == "${pins[*]}" ]] && exit
echo "installing perfetto and HolisticTraceAnalysis"
python3 -m venv --clear "$folder"
"$folder/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-deps "${pins[@]}"
echo "${pins[*]}" >"$folder/stamp"
