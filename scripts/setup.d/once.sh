# shellcheck shell=bash disable=SC2154 # The script that sources this sets $root.

# once NAME INSTALLER PINS...: runs the installer unless NAME already holds these pins.
once() {
    local folder=$root/$1 installer=$2
    shift 2
    [[ -f $folder/stamp && $(<"$folder/stamp") == "$*" ]] && return
    echo "installing $*"
    rm -rf "$folder"
    "$installer" "$folder" "$@"
    echo "$*" >"$folder/stamp"
}
