#!/usr/bin/env bash
# What the daemon is tested against, under $NPU_TRACE_CACHE/fleet: Prometheus, helm and OTLP's schema.
set -euo pipefail

helm=kubernetes-helm=4.2.0
schema=opentelemetry-proto==1.46.2
folder=${NPU_TRACE_CACHE:-$HOME/.cache/npu-trace}/fleet

[[ -f $folder/stamp && $(<"$folder/stamp") == "$helm $schema" ]] && exit
echo "installing prometheus $helm $schema"
rm -rf "$folder"
mkdir -p "$folder/apt/lists/partial"
cd "$folder"

# Unpacked and not installed, since the package would start a server on every interface.
apt=(apt-get -qq -oAcquire::Retries=3 -oDir::State::Lists="$folder/apt/lists" -oDir::Cache="$folder/apt"
    -oAPT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" download prometheus
for package in ./*.deb; do
    dpkg-deb --extract "$package" prometheus
done
rm -rf apt ./*.deb

micromamba create --quiet --yes --prefix "$folder/helm" --override-channels --channel conda-forge "$helm" >/dev/null
python3 -m pip install --quiet --disable-pip-version-check --no-compile --root-user-action=ignore \
    --target "$folder/otlp" "$schema"
echo "$helm $schema" >stamp
