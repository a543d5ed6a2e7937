#!/usr/bin/env bash
# Debian's packages.
set -euo pipefail

# shellcheck source=scripts/setup.d/apt.sh
source "$(dirname "$0")/apt.sh"

packages=(
    gcc g++ make binutils python3 python3-pip python3-venv ca-certificates
    tmux chromium-headless-shell fonts-dejavu-core # for the tests of top and the HTML page
    bpftrace shellcheck sqlite3
)
install_packages "${packages[@]}"
