#!/usr/bin/env bash
# AMD's runtimes, unmodified, and a compiler for their GPUs. Under $NPU_TRACE_CACHE/rocm:
#   5.2.3/   include/ and lib/ of Debian's ROCr, HIP and comgr, unpacked and not installed, so
#            that the system gains no real thunk that a test could load by mistake
#   6.1.0/   include/ and lib/ of conda-forge's ROCr
#   6.3.3/   conda-forge's HIP and ROCr with all that they load. They run only without a device,
#            since that ROCr has its thunk built in
set -euo pipefail

root=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}/rocm
system=(clang-22 clang-tools-22 lld-22 libllvm15 libelf1 libnuma1 libdrm2)

# shellcheck source=scripts/setup.d/apt.sh
source "$(dirname "$0")/apt.sh"
# shellcheck source=scripts/setup.d/once.sh
source "$(dirname "$0")/once.sh"

debian() {
    local folder=$1 package
    shift
    mkdir -p "$folder/packages"
    "${apt[@]}" update
    env --chdir "$folder/packages" \
        apt-get -qq -oAcquire::Retries=3 -oAPT::Sandbox::User="$(id -un)" download "$@"
    for package in "$folder"/packages/*.deb; do
        dpkg-deb --extract "$package" "$folder/packages"
    done
    mv "$folder/packages/usr/include" "$folder/include"
    mv "$folder/packages/usr/lib/x86_64-linux-gnu" "$folder/lib"
    rm -rf "$folder/packages"
}

conda() {
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge --no-deps "$2"
}

conda_with_dependencies() {
    local folder=$1
    shift
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@"
}

install_packages "${system[@]}"

mkdir -p "$root"
# Debian 12 has only this version.
once 5.2.3 debian libhsa-runtime64-1 libhsa-runtime-dev libhsakmt-dev libamdhip64-5 \
    libamdhip64-dev libamd-comgr2
once 6.1.0 conda rocr-runtime=6.1.0
once 6.3.3 conda_with_dependencies hip-runtime-amd=6.3.3 rocr-runtime=6.3.3
