#!/bin/sh
# Claim:  A root that is a link to a directory is still that link afterwards.
# Seen:   Mounts are left on
#         /mnt/reproducer/ssd/node/pods/00000000-0000-4002-8000-000000000000/volumes/kubernetes.io~secret/token, so the tree cannot be removed (EBUSY).
# With:   /usr/local/bin/rke2-uninstall.sh, on Linux 7.3.0-fc-v793. Reported as https://github.com/rancher/rke2/issues/4475
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh linked-kubelet-directory.sh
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
mkdir -p /mnt/reproducer/ssd; mount -t ramfs -o mode=755 disk /mnt/reproducer/ssd
mkdir -p /mnt/reproducer/ssd/node
mkdir -p /var/lib; ln -s -- /mnt/reproducer/ssd/node "$KUBELET_ROOT"
volume='/mnt/reproducer/ssd/node/pods/00000000-0000-4002-8000-000000000000/volumes/kubernetes.io~secret/token'; mkdir -p "$volume"; mount -t tmpfs tmpfs "$volume"
status=0; sh -c "$SUBJECT" </dev/null || status=$?
case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac
left=$(while read -r id _ _ _ path rest; do case $path in /mnt/reproducer/ssd/node/* | /run/k3s/*) printf '%s ' "$path" ;; esac; done </proc/self/mountinfo)
[ -n "$left" ] || [ ! -d /mnt/reproducer/ssd/node ] || left=$(ls -A /mnt/reproducer/ssd/node)
[ -z "$left" ] || fault "The kubelet root still has $left"
echo 'The fault does not show.'; verdict=0
