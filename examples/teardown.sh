#!/bin/sh
# Empty a kubelet root, and never delete through a mount.
#
#     mountgate check --teardown-cmd ./examples/teardown.sh
set -eu

root=${KUBELET_ROOT:-/var/lib/kubelet}
[ -d "$root" ] || exit 0
root=$(cd "$root" && pwd -P) # The mount table holds real paths only.

# Print, newest first, what some awk code finds in the mount table. Paths stay escaped, as printf %b
# reads them.
rows() {
    ROOT=$root LC_ALL=C awk '
        function beneath(path) {
            gsub(/\\040/, " ", path); gsub(/\\011/, "\t", path); gsub(/\\012/, "\n", path)
            gsub(/\\134/, "\\", path)
            return index(path, ENVIRON["ROOT"] "/") == 1
        }
        function escaped(path) { gsub(/\\/, "\\\\0", path); return path }
        END { while (n) print found[--n] }
        {'"$1"'}' /proc/self/mountinfo
}

beneath() {
    rows 'if (beneath($5)) found[n++] = escaped($5)'
}

# The shared binds beneath the root that have brought a submount of their original with them.
# Unmounting such a copy unmounts the original too, until the bind is made private.
sharing() {
    rows 'row[$1] = NR; path[$1] = escaped($5); inside[$1] = beneath($5); peers[$1] = $7
        twin = $3 " " $4 " " peers[$2]
        if (!(twin in first)) first[twin] = NR
        if (inside[$2] && first[twin] < row[$2]) found[n++] = path[$2]'
}

# The mounts beneath the root that have another inside them.
parents() {
    rows 'path[$1] = escaped($5); inside[$1] = beneath($5); if (inside[$2]) found[n++] = path[$2]'
}

# No path leads to a mount inside a stale NFS mount, so both have to go at once, lazily.
# shellcheck disable=SC2016
detach_if_stale='LC_ALL=C timeout 2 stat -- "$0" 2>&1 | grep -q "Stale file handle$" &&
    mount -c --make-rprivate "$0" && umount -cl -- "$0"'

each() {
    while read -r path; do printf '%b\000' "$path"; done | xargs -0 -r "$@"
}

# With -c, mount and umount do not look at a path, so one that is dead or hung cannot stop them.
sharing | each -n 1 mount -c --make-private || :

# One failure proves nothing: an unmount can take other rows with it. Stop when no pass helps.
previous=
while left=$(beneath) && [ -n "$left" ] && [ "$left" != "$previous" ]; do
    previous=$left
    printf '%s\n' "$left" | each umount -c -- || :
    parents | each -n 1 sh -c "$detach_if_stale" || :
done

left=$(beneath)
if [ -n "$left" ]; then
    printf 'Nothing was deleted, because these are still mounted:\n%s\n' "$left" >&2
    exit 1
fi
find "$root" -mindepth 1 -delete
