#!/bin/sh
# Claim:  With a busy mount, the exit status is 0 if and only if the root ends up clean.
# Seen:   With a busy volume: The teardown reported success, but the kubelet root is not clean.
# With:   /usr/local/bin/rke2-uninstall.sh, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubeadm/issues/2923
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh exit-0-with-mounts-left.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, util-linux and coreutils.
[ "$THROWAWAY" = yes ] || { echo 'This mounts and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT=/usr/local/bin/rke2-uninstall.sh
set -e; verdict=125; trap 'set +e; kill -9 $user 2>/dev/null; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
[ -n "$UNSHARED" ] || { unshare -m test -f "$0"; UNSHARED=yes exec unshare -m sh "$0"; }  # Its mounts end with it.
export KUBELET_ROOT=/var/lib/kubelet; umask 022
case $(cat /proc/mounts) in *" $(readlink -f "$KUBELET_ROOT")/pods/"*) echo 'This machine has pods.'; exit ;; esac
rm -rf "$KUBELET_ROOT" /mnt/reproducer; mount --make-rshared /
sh -c 'cp -r bundle/. /usr/local/ && mkdir -p /etc/systemd/system' </dev/null
mkdir -p /mnt/reproducer/bin; PATH=/mnt/reproducer/bin:$PATH; for name in systemctl; do printf '#!/bin/sh\ncase "$0 $*" in *systemctl*is-[aef]* | *systemctl*status*) exit 3 ;; esac\n' >/mnt/reproducer/bin/"$name"; chmod +x /mnt/reproducer/bin/"$name"; done  # These do nothing.
mkdir -p "$KUBELET_ROOT"
mkdir -p /mnt/reproducer/pv-11; mount -t ramfs -o mode=755 disk /mnt/reproducer/pv-11
volume='/run/k3s/pods/00000000-0000-4000-8000-000000000012/volumes/kubernetes.io~csi/pv-11/mount'; mkdir -p /mnt/reproducer/pv-11/data "$volume"; mount --bind /mnt/reproducer/pv-11/data "$volume"
cd "$volume"; setsid sleep 600 & user=$!; cd "$OLDPWD"  # It works in there.
status=0; sh -c "$SUBJECT" </dev/null || status=$?
case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac
left=$(while read -r id _ _ _ path rest; do case $path in /var/lib/kubelet/* | /run/k3s/*) printf '%s ' "$path" ;; esac; done </proc/self/mountinfo)
[ -n "$left" ] || [ ! -d /var/lib/kubelet ] || left=$(ls -A /var/lib/kubelet)
[ $status != 0 ] || [ -z "$left" ] || fault "It exited 0, and left $left"
echo 'The fault does not show.'; verdict=0
