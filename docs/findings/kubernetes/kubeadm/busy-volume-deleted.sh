#!/bin/sh
# Claim:  A persistent volume that is in use keeps its data, and is unmounted once it is free.
# Seen:   With a busy volume: The teardown destroyed /mnt/reproducer/pv-4/data/rows.db, which it
#         should have left alone.
# With:   Kubernetes 1.20.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubeadm/issues/2923
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh busy-volume-deleted.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, util-linux and coreutils.
[ "$THROWAWAY" = yes ] || { echo 'This mounts and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT='kubeadm reset -f'
set -e; verdict=125; trap 'set +e; kill -9 $user 2>/dev/null; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
[ -n "$UNSHARED" ] || { unshare -m test -f "$0"; UNSHARED=yes exec unshare -m sh "$0"; }  # Its mounts end with it.
export KUBELET_ROOT=/var/lib/kubelet; umask 022
case $(cat /proc/mounts) in *" $(readlink -f "$KUBELET_ROOT")/pods/"*) echo 'This machine has pods.'; exit ;; esac
rm -rf "$KUBELET_ROOT" /mnt/reproducer; mount --make-rshared /
mkdir -p /mnt/reproducer/bin; PATH=/mnt/reproducer/bin:$PATH; for name in systemctl; do printf '#!/bin/sh\ncase "$0 $*" in *systemctl*is-[aef]* | *systemctl*status*) exit 3 ;; esac\n' >/mnt/reproducer/bin/"$name"; chmod +x /mnt/reproducer/bin/"$name"; done  # These do nothing.
mkdir -p "$KUBELET_ROOT"
mkdir -p /mnt/reproducer/pv-4; mount -t ramfs -o mode=755 disk /mnt/reproducer/pv-4
mkdir -p /mnt/reproducer/pv-4/data; echo 'rows.db, the only copy' >/mnt/reproducer/pv-4/data/rows.db; chmod 600 /mnt/reproducer/pv-4/data/rows.db
volume="$KUBELET_ROOT"'/pods/00000000-0000-4000-8000-000000000005/volumes/kubernetes.io~csi/pv-4/mount'; mkdir -p "$volume"; mount --bind /mnt/reproducer/pv-4/data "$volume"
cd "$volume"; setsid sleep 600 & user=$!; cd "$OLDPWD"  # It works in there.
look() { cksum /mnt/reproducer/pv-4/data/rows.db; }
before=$(look)
status=0; sh -c "$SUBJECT" </dev/null || status=$?
case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac
[ "$(look)" = "$before" ] || fault '/mnt/reproducer/pv-4/data/rows.db is gone, or has other contents.'
echo 'The fault does not show.'; verdict=0
