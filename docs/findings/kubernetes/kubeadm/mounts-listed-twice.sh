#!/bin/sh
# Claim:  A teardown copes with a shared kubelet root, where the mount table lists each mount twice.
# Seen:   With a kubelet root that is bind-mounted onto itself: The kubelet root is not empty: it
#         has /var/lib/kubelet/.kubelet-lock and 29 more.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/137494
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh mounts-listed-twice.sh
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
mkdir -p "$KUBELET_ROOT"
mount --bind "$KUBELET_ROOT" "$KUBELET_ROOT"
mkdir -p /mnt/reproducer/pv-6; mount -t ramfs -o mode=755 disk /mnt/reproducer/pv-6
volume="$KUBELET_ROOT"'/pods/00000000-0000-4000-8000-000000000007/volumes/kubernetes.io~csi/pv-6/mount'; mkdir -p /mnt/reproducer/pv-6/data "$volume"; mount --bind /mnt/reproducer/pv-6/data "$volume"
status=0; sh -c "$SUBJECT" </dev/null || status=$?
case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac
left=$(while read -r id _ _ _ path rest; do case $path in /var/lib/kubelet/*) printf '%s ' "$path" ;; esac; done </proc/self/mountinfo)
[ -n "$left" ] || [ ! -d /var/lib/kubelet ] || left=$(ls -A /var/lib/kubelet)
[ -z "$left" ] || fault "The kubelet root still has $left"
echo 'The fault does not show.'; verdict=0
