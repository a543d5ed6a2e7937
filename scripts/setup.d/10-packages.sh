#!/usr/bin/env bash
# Debian's packages.
set -euo pipefail

packages=(
    gcc g++ make binutils python3 python3-pip python3-venv ca-certificates
    llvm-22-dev # for bpf-linker; must be the LLVM of the Rust compiler
    gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross
    qemu-system-x86 qemu-system-arm busybox-static cpio debian-archive-keyring
    tmux chromium-headless-shell fonts-dejavu-core # for the tests of top and the HTML page
    bpftrace shellcheck sqlite3
)

if ! command -v apt-get >/dev/null; then
    echo "this needs Debian 12; use a container or a virtual machine that runs it" >&2
    exit 1
fi

installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n')
missing=()
for package in "${packages[@]}"; do
    grep -qFx "installed $package" <<<"$installed" || missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -oAcquire::Retries=3 -oDPkg::Lock::Timeout=300)
((EUID == 0)) || apt=(sudo "${apt[@]}")
echo "installing ${missing[*]}"
"${apt[@]}" update
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
