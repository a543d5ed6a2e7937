# shellcheck shell=bash

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -oAcquire::Retries=3 -oDPkg::Lock::Timeout=300)
((EUID == 0)) || apt=(sudo "${apt[@]}")

# install_packages NAME...: installs those of Debian's packages that are missing.
install_packages() {
    local installed package missing=()
    installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n')
    for package in "$@"; do
        grep -qFx "installed $package" <<<"$installed" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "installing ${missing[*]}"
    "${apt[@]}" update
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
}
