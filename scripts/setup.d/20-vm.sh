#!/usr/bin/env bash
# The emulator, the cross compiler, and what the virtual machines boot, which is
# under $NPU_TRACE_CACHE/vm: a folder for each machine with
# vmlinuz, overlay.ko and busybox. The packages are unpacked, never installed, and apt works on
# lists of its own, so the system learns of no other release or architecture.
set -euo pipefail

# shellcheck source=scripts/setup.d/apt.sh
source "$(dirname "$0")/apt.sh"

install_packages qemu-system-x86 qemu-system-arm busybox-static cpio debian-archive-keyring \
    gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross

# Name, Debian release, Debian architecture.
machines=("x86_64-5.10 bullseye amd64" "x86_64-6.1 bookworm amd64" "aarch64-5.10 bullseye arm64")
folder=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}/vm

[[ -f $folder/stamp && $(<"$folder/stamp") == "${machines[*]}" ]] && exit
echo "installing the kernels of the virtual machines"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial

# shellcheck disable=SC2016 # apt expands these
mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
    awk '$1 == "bookworm" && $2 == "main" && !seen++ { print $3 }')
if [[ -z $mirror ]]; then
    echo "apt has no source for bookworm's main component; add Debian's mirror" >&2
    exit 1
fi
source="deb [target=Packages signed-by=/usr/share/keyrings/debian-archive-keyring.gpg"
printf '%s\n' "$source arch=amd64,arm64] $mirror "{bullseye,bookworm}" main" >sources.list
private=(
    -oDir::Etc::SourceList="$work/sources.list" -oDir::Etc::SourceParts=-
    -oDir::State::Lists="$work/lists" -oDir::State::Status=/dev/null -oDir::Cache="$work"
    "-oAPT::Architectures=amd64,arm64" -oAPT::Sandbox::User="$(id -un)" -oAcquire::Retries=3
)
apt-get -qq "${private[@]}" --error-on=any update

unpack() {
    apt-get -qq "${private[@]}" download "$1"
    dpkg-deb --extract ./*.deb files
    rm ./*.deb
}

rm -rf "$folder"
for machine in "${machines[@]}"; do
    read -r name release architecture <<<"$machine"
    # Old builds leave the mirror, so ask the metapackage for the current one.
    image=$(apt-cache "${private[@]}" depends \
        "linux-image-cloud-$architecture:$architecture/$release" |
        sed -nE 's/ *Depends: (linux-image-[^:]+).*/\1/p')
    unpack "$image-unsigned:$architecture"
    unpack "busybox-static:$architecture/bookworm"
    mkdir -p "$folder/$name"
    cp files/boot/vmlinuz-* "$folder/$name/vmlinuz"
    cp files/lib/modules/*/kernel/fs/overlayfs/overlay.ko files/bin/busybox "$folder/$name"
    rm -rf files
done
echo "${machines[*]}" >"$folder/stamp"
