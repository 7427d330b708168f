#!/bin/sh
# Claim:  A mount whose path only starts with the root's, or contains it, is left alone.
# Seen:   Outside the kubelet root: A mount is gone from /var/lib/kubelet-data.
# With:   Kubernetes 1.17.5, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubeadm/issues/2247
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh similar-name-unmounted.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, util-linux and coreutils.
[ "$THROWAWAY" = yes ] || { echo 'This mounts and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT='kubeadm reset -f'
set -e; verdict=125; trap 'exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
[ -n "$UNSHARED" ] || { unshare -m test -f "$0"; UNSHARED=yes exec unshare -m sh "$0"; }  # Its mounts end with it.
export KUBELET_ROOT=/var/lib/kubelet; umask 022
case $(cat /proc/mounts) in *" $(readlink -f "$KUBELET_ROOT")/pods/"*) echo 'This machine has pods.'; exit ;; esac
rm -rf "$KUBELET_ROOT" /mnt/reproducer; mount --make-rshared /
for d in /var/lib; do top=/mnt/reproducer/layers$d; mkdir -p "$d" "$top"; mount -t tmpfs layer "$top"; mkdir "$top/new" "$top/work"  # It stays as it is.
  mount -t overlay -o "lowerdir=$d,upperdir=$top/new,workdir=$top/work" overlay "$d" || mount -t ramfs disk "$d"; done
mkdir -p /mnt/reproducer/bin; PATH=/mnt/reproducer/bin:$PATH; for name in systemctl; do printf '#!/bin/sh\ncase "$0 $*" in *systemctl*is-[aef]* | *systemctl*status*) exit 3 ;; esac\n' >/mnt/reproducer/bin/"$name"; chmod +x /mnt/reproducer/bin/"$name"; done  # These do nothing.
mkdir -p "$KUBELET_ROOT"
mkdir -p /var/lib/kubelet-data; mount -t ramfs -o mode=755 disk /var/lib/kubelet-data
look() { while read -r id _ _ _ path rest; do case $path in /var/lib/kubelet-data) echo "$id" ;; esac; done </proc/self/mountinfo; }
before=$(look); [ -n "$before" ]
status=0; sh -c "$SUBJECT" </dev/null || status=$?
case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac
[ "$(look)" = "$before" ] || fault '/var/lib/kubelet-data is no longer mounted.'
echo 'The fault does not show.'; verdict=0
