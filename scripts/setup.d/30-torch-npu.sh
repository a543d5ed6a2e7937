#!/usr/bin/env bash
# Installs Huawei's unmodified torch-npu wheel on conda-forge's CPU PyTorch, and the filler
# libraries that let it load over the stand-in ACL runtime.
set -euo pipefail

version=2.10.0
python=3.11
home=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}/torch-npu
standin_header=$(dirname "$0")/../../tests/standins/acl/acl.h

# once NAME KEY: runs install_NAME into a fresh $home/NAME, unless that was last done for KEY.
once() {
    local stamp=$home/$1.stamp
    [[ -f $stamp && $(<"$stamp") == "$2" ]] && return
    rm -rf "$stamp" "${home:?}/$1"
    "install_$1" "$home/$1"
    echo "$2" >"$stamp"
}

# torch-npu refuses a PyTorch that was built for another accelerator, as PyPI's is.
install_env() {
    echo "installing PyTorch $version (1 GB)"
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge \
        "python=$python" "pytorch=$version=cpu_generic*" numpy=2.4 pyyaml=6.0
}

install_wheel() {
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
        --no-deps --no-compile --only-binary :all: --python-version "$python" \
        --target "$1" "torch-npu==$version"
}

functions_declared_in() {
    grep -ohE '\bacl[A-Za-z0-9_]+\(' "$@" | tr -d '('
}

# What the wheel may call, less what the stand-in implements.
missing_functions() {
    local wheel=$home/wheel/torch_npu
    {
        functions_declared_in "$wheel"/include/third_party/acl/inc/acl/acl*.h
        nm --dynamic --undefined-only --format=just-symbols "$wheel"/lib/*.so "$wheel"/_C.*.so |
            grep -E '^(acl|rt[A-Z]|Msprof)'
    } | sort -u | grep -vxFf <(functions_declared_in "$standin_header")
}

# Our libascendcl.so does nothing but return 0. It takes the place of the split layout's empty one,
# and like that one it leaves the calls that matter to libacl_rt.so.
install_lib() {
    local name
    mkdir -p "$1"
    for name in acl_op_compiler acl_tdt_channel ge_runner graph msprofiler hccl opapi acl_rt; do
        gcc -shared -Wl,-soname,"lib$name.so" -o "$1/lib$name.so" -x c /dev/null
    done
    missing_functions | sed 's/.*/long &(void) { return 0; }/' |
        gcc -shared -fPIC -Wl,-soname,libascendcl.so -o "$1/libascendcl.so" -x c - \
            -L"$1" -Wl,--no-as-needed -lacl_rt
    rm "$1/libacl_rt.so"
}

mkdir -p "$home"
once env "$version $python"
once wheel "$version $python"
once lib "$(cat "$0" "$standin_header" | sha256sum)"
