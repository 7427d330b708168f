#!/bin/sh
# Claim:  If files stay because the root is read-only, the exit status is not 0.
# Seen:   The teardown reported success, but the kubelet root is not clean.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubeadm/issues/1914
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh exit-0-with-files-left.sh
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
mkdir -p "$KUBELET_ROOT"; mount -t ramfs -o mode=755 disk "$KUBELET_ROOT"
mkdir -p "$KUBELET_ROOT"/device-plugins; mkfifo -m 600 "$KUBELET_ROOT"/device-plugins/kubelet.sock
mount -o remount,bind,ro "$KUBELET_ROOT"
status=0; sh -c "$SUBJECT" </dev/null || status=$?
case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac
left=$(while read -r id _ _ _ path rest; do case $path in /var/lib/kubelet/*) printf '%s ' "$path" ;; esac; done </proc/self/mountinfo)
[ -n "$left" ] || [ ! -d /var/lib/kubelet ] || left=$(ls -A /var/lib/kubelet)
[ $status != 0 ] || [ -z "$left" ] || fault "It exited 0, and left $left"
echo 'The fault does not show.'; verdict=0
