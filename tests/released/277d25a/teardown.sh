#!/bin/sh
# Empty a kubelet root, and never delete through a mount.
#
#     mountgate check --teardown-cmd ./examples/teardown.sh
set -eu

root=${KUBELET_ROOT:-/var/lib/kubelet}
[ -d "$root" ] || exit 0
root=$(cd "$root" && pwd -P) # The mount table holds real paths only.

# The mount points beneath the root, newest first. They stay escaped, as printf %b reads them.
beneath() {
    ROOT=$root awk '
        function decoded(path) {
            gsub(/\\040/, " ", path); gsub(/\\011/, "\t", path); gsub(/\\012/, "\n", path)
            gsub(/\\134/, "\\", path)
            return path
        }
        index(decoded($5), ENVIRON["ROOT"] "/") == 1 { gsub(/\\/, "\\\\0", $5); found[n++] = $5 }
        END { while (n) print found[--n] }
    ' /proc/self/mountinfo
}

# One failure proves nothing: an unmount can take other rows with it. Stop when no pass helps.
previous=
while left=$(beneath) && [ -n "$left" ] && [ "$left" != "$previous" ]; do
    previous=$left
    printf '%s\n' "$left" | while read -r path; do printf '%b\000' "$path"; done |
        xargs -0 umount -- || :
done

left=$(beneath)
if [ -n "$left" ]; then
    printf 'Nothing was deleted, because these are still mounted:\n%s\n' "$left" >&2
    exit 1
fi
find "$root" -mindepth 1 -delete
