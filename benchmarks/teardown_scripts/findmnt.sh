#!/bin/bash
# Descends the mount tree that findmnt reports and unmounts children first, leaving busy mounts.
set -uo pipefail
export LC_ALL=C

[[ -e ${KUBELET_ROOT:?} ]] || exit 0
IFS= read -rd '' root < <(readlink -ze -- "$KUBELET_ROOT") || exit 1
[[ -d $root && $root != / ]] || exit 1

# Sets $first to the first mount point below $1, in sorted order, that is in no failed subtree.
next_below() {
    local table raw skip
    table=$(findmnt --kernel -rn -o TARGET | sort -u) || exit 1
    while IFS= read -r raw; do
        printf -v first %b "$raw"
        [[ $first == "$1"/* ]] || continue
        for skip in "${failed[@]}"; do
            [[ $first/ == "$skip"/* ]] && continue 2
        done
        return 0
    done <<<"$table"
    return 1
}

# Prints the first child of the uppermost mount at $1; children of covered mounts must wait.
children() {
    local table id parent raw path
    local -A here=() under=()
    table=$(findmnt --kernel -rn -o ID,PARENT,TARGET | sort -k3) || exit 1
    while read -r id parent raw; do
        printf -v path %b "$raw"
        [[ $path == "$1" ]] && here[$id]=1 under[$parent]=1
        [[ $path == "$1"/* && ${here[$parent]-} && ! ${under[$parent]-} ]] || continue
        printf '%s\0' "$path"
        return
    done <<<"$table"
}

release() {
    local child
    timeout -s KILL 10 mount -c --make-rslave -- "$1" || return 1
    while IFS= read -rd '' child < <(children "$1"); do
        release "$child" || return 1
    done
    timeout -s KILL 10 umount -ci -- "$1"
}

cd / || exit 1
failed=()
while next_below "$root"; do
    release "$first" || failed+=("$first")
done

failed=()
next_below "$root" && { printf 'still mounted: %q\n' "$first" >&2; exit 1; }
find "$root" -mindepth 1 -maxdepth 1 -exec rm -rf --one-file-system -- {} +
