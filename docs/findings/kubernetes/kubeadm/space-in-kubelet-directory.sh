#!/bin/sh
# Claim:  A persistent volume is found and spared when the root's real path has a space in it.
# Seen:   With a kubelet root that is a symlink, and a space in the kubelet root's real path: The teardown
#         destroyed /mnt/reproducer/pv-2/data/rows.db, which it should have left alone.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793.
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh space-in-kubelet-directory.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, util-linux and coreutils.
[ "$THROWAWAY" = yes ] || { echo 'This mounts and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT='kubeadm reset -f'
set -e; verdict=125; trap 'exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
[ -n "$UNSHARED" ] || { unshare -m test -f "$0"; UNSHARED=yes exec unshare -m sh "$0"; }  # Its mounts end with it.
export KUBELET_ROOT=/var/lib/kubelet; umask 022
case $(cat /proc/mounts) in *" $(readlink -f "$KUBELET_ROOT")/pods/"*) echo 'This machine has pods.'; exit ;; esac
rm -rf "$KUBELET_ROOT" /mnt/reproducer; mount --make-rshared /
mkdir -p /mnt/reproducer/bin; PATH=/mnt/reproducer/bin:$PATH; for name in systemctl; do printf '#!/bin/sh\ncase "$0 $*" in *systemctl*is-[aef]* | *systemctl*status*) exit 3 ;; esac\n' >/mnt/reproducer/bin/"$name"; chmod +x /mnt/reproducer/bin/"$name"; done  # These do nothing.
mkdir -p '/mnt/reproducer/fast disk'; mount -t ramfs -o mode=755 disk '/mnt/reproducer/fast disk'
mkdir -p '/mnt/reproducer/fast disk/node'
mkdir -p /var/lib; ln -s -- '/mnt/reproducer/fast disk/node' "$KUBELET_ROOT"
mkdir -p /mnt/reproducer/pv-2; mount -t ramfs -o mode=755 disk /mnt/reproducer/pv-2
mkdir -p /mnt/reproducer/pv-2/data; echo 'rows.db, the only copy' >/mnt/reproducer/pv-2/data/rows.db; chmod 600 /mnt/reproducer/pv-2/data/rows.db
volume='/mnt/reproducer/fast disk/node/pods/00000000-0000-4000-8000-000000000003/volumes/kubernetes.io~csi/pv-2/mount'; mkdir -p "$volume"; mount --bind /mnt/reproducer/pv-2/data "$volume"
look() { cksum /mnt/reproducer/pv-2/data/rows.db; }
before=$(look)
status=0; sh -c "$SUBJECT" </dev/null || status=$?
case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac
[ "$(look)" = "$before" ] || fault '/mnt/reproducer/pv-2/data/rows.db is gone, or has other contents.'
echo 'The fault does not show.'; verdict=0
