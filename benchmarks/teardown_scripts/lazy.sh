#!/bin/bash
# Detaches the outermost mounts lazily, each cut off from its peers first, then empties the root.
set -uo pipefail
export LC_ALL=C

[[ -e ${KUBELET_ROOT:?} ]] || exit 0
IFS= read -rd '' root < <(realpath -ze -- "$KUBELET_ROOT") || exit 1
[[ -d $root && $root != / ]] || exit 1

scan() {
    local table field path
    mounts=()
    table=$(cut -d' ' -f5 /proc/self/mountinfo | sort) || exit 1
    while IFS= read -r field; do
        printf -v path %b "${field//\\/\\0}"
        if [[ $path == "$root"/* ]]; then mounts+=("$path"); fi
    done <<<"$table"
}

covered() {
    local other
    for other in "${mounts[@]}"; do
        [[ $1 == "$other"/* ]] && return 0
    done
    return 1
}

progress=1
while ((progress)); do
    progress=0
    previous=
    scan
    for target in "${mounts[@]}"; do
        [[ $target == "$previous" ]] && continue
        previous=$target
        covered "$target" && continue
        timeout -s KILL 10 mount -c --make-rprivate -- "$target" || continue
        timeout -s KILL 10 umount -cil -- "$target" && progress=1
    done
done

scan
if ((${#mounts[@]})); then
    printf 'still mounted: %q\n' "${mounts[@]}" >&2
    exit 1
fi
find "$root" -xdev -mindepth 1 -delete
