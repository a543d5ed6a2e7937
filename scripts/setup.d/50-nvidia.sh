#!/usr/bin/env bash
# NVIDIA's libraries and headers, and two CUDA clients, under $NPU_TRACE_CACHE/nvidia:
#   driver/cuda-compat/   the real libcuda
#   11/ 12/ 13/           include/ and lib/ of cudart and CUPTI
#   python/               a virtual environment with numba-cuda and tinygrad
# They come under their makers' licences, so none of it is committed.
set -euo pipefail

root=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}/nvidia

# shellcheck source=scripts/setup.d/once.sh
source "$(dirname "$0")/once.sh"

driver() {
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge --no-deps "$2"
}

# The wheels of each major version lay out their files differently, so they are merged.
toolkit() {
    local folder=$1 part
    shift
    python3 -m pip install --quiet --no-deps --target "$folder/wheels" "$@"
    for part in include lib; do
        mkdir -p "$folder/$part"
        cp -al "$folder"/wheels/nvidia/*/"$part"/. "$folder/$part"
    done
    rm -rf "$folder/wheels"
    # The tests never load the performance-counter libraries, which are most of the size.
    rm -f "$folder"/lib/lib{nvperf,pcsampling,checkpoint}*
}

clients() {
    local folder=$1
    shift
    python3 -m venv --without-pip "$folder"
    python3 -m pip --python "$folder/bin/python" install --quiet --no-compile "$@"
}

export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
mkdir -p "$root"

once driver driver cuda-compat-impl=595.45.04
# The compiler's wheel holds the crt/ headers that cuda_runtime_api.h includes.
once 11 toolkit nvidia-cuda-cupti-cu11==11.8.87 nvidia-cuda-runtime-cu11==11.8.89 \
    nvidia-cuda-nvcc-cu11==11.8.89
once 12 toolkit nvidia-cuda-cupti-cu12==12.9.79 nvidia-cuda-runtime-cu12==12.9.79 \
    nvidia-cuda-nvcc-cu12==12.9.86
once 13 toolkit nvidia-cuda-cupti==13.5.76 nvidia-cuda-runtime==13.5.76 nvidia-cuda-crt==13.5.79
once python clients numba-cuda==0.30.4 numba==0.68.1 llvmlite==0.50.0 numpy==2.4.6 \
    cuda-bindings==12.9.11 cuda-core==1.3.1 cuda-pathfinder==1.10.2 tinygrad==0.14.0 \
    nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvrtc-cu12==12.9.86 \
    nvidia-cuda-nvcc-cu12==12.9.86 nvidia-nvjitlink-cu12==12.9.86
