#!/bin/bash
# Walks the tree, detaching each mount point it meets before it looks at what lies there.
set -uo pipefail
export LC_ALL=C
shopt -s nullglob dotglob

[[ -e ${KUBELET_ROOT:?} ]] || exit 0
cd -P -- "$KUBELET_ROOT" || exit 1
root=$PWD
[[ $root != / && $root != // ]] || exit 1
[[ $root == //* ]] && root=${root#/}

declare -A mounted
load() {
    local table field path
    mounted=()
    table=$(cut -d' ' -f5 /proc/self/mountinfo) || exit 1
    while IFS= read -r field; do
        printf -v path %b "${field//\\/\\0}"
        mounted["$path"]=1
    done <<<"$table"
}

detach() {
    timeout -s KILL 10 mount -c --make-rprivate -- "$1" || return 1
    timeout -s KILL 10 umount -cil -- "$1" || return 1
    load
}

sweep() {
    local entry
    for entry in "$1"/*; do
        while [[ ${mounted["$entry"]-} ]]; do
            detach "$entry" || continue 2
        done
        if [[ ! -L $entry && -d $entry ]]; then
            sweep "$entry"
            rmdir -- "$entry"
        else
            rm -f -- "$entry"
        fi
    done
}

load
sweep "$root"
load
for point in "${!mounted[@]}"; do
    [[ $point == "$root"/* ]] && exit 1
done
left=("$root"/*)
((${#left[@]} == 0))
