#!/bin/sh
# Claim:  A teardown loses no data, and either empties the kubelet root or reports a failure.
# Seen:   With a shared recursive bind mount of a directory that has a mount inside it: Outside the kubelet
#         root: A mount is gone from /mnt/reproducer/pv-11/data/mounted-here and 3 more.
# With:   /usr/local/bin/rke2-uninstall.sh, on Linux 7.3.0-fc-v793.
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh shared-recursive-bind.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, util-linux and coreutils.
[ "$THROWAWAY" = yes ] || { echo 'This mounts and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT=/usr/local/bin/rke2-uninstall.sh
set -e; verdict=125; trap 'exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
[ -n "$UNSHARED" ] || { unshare -m test -f "$0"; UNSHARED=yes exec unshare -m sh "$0"; }  # Its mounts end with it.
export KUBELET_ROOT=/var/lib/kubelet; umask 022
case $(cat /proc/mounts) in *" $(readlink -f "$KUBELET_ROOT")/pods/"*) echo 'This machine has pods.'; exit ;; esac
rm -rf "$KUBELET_ROOT" /mnt/reproducer; mount --make-rshared /
sh -c 'cp -r bundle/. /usr/local/ && mkdir -p /etc/systemd/system' </dev/null
mkdir -p /mnt/reproducer/bin; PATH=/mnt/reproducer/bin:$PATH; for name in systemctl; do printf '#!/bin/sh\ncase "$0 $*" in *systemctl*is-[aef]* | *systemctl*status*) exit 3 ;; esac\n' >/mnt/reproducer/bin/"$name"; chmod +x /mnt/reproducer/bin/"$name"; done  # These do nothing.
mkdir -p "$KUBELET_ROOT"
mkdir -p /mnt/reproducer/pv-4; mount -t ramfs -o mode=755 disk /mnt/reproducer/pv-4
mkdir -p /mnt/reproducer/pv-4/data/mounted-here; mount -t ramfs -o mode=755 disk /mnt/reproducer/pv-4/data/mounted-here
volume="$KUBELET_ROOT"'/pods/00000000-0000-4000-8000-000000000005/volumes/kubernetes.io~csi/pv-4/mount'; mkdir -p "$volume"; mount --rbind /mnt/reproducer/pv-4/data "$volume"
look() { while read -r id _ _ _ path rest; do case $path in /mnt/reproducer/pv-4/data/mounted-here) echo "$id" ;; esac; done </proc/self/mountinfo; }
before=$(look); [ -n "$before" ]
status=0; sh -c "$SUBJECT" </dev/null || status=$?
case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac
[ "$(look)" = "$before" ] || fault '/mnt/reproducer/pv-4/data/mounted-here is no longer mounted.'
echo 'The fault does not show.'; verdict=0
